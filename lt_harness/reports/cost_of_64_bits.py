"""Ranks a run's operators by what the int64 build costs them, and lists their kernels' resources."""

import pandas as pd

from lt_harness.reports.document import Column, Section, Table
from lt_harness.reports.figures import FIGURE, LARGE_BYTES, footprint, pair_columns, percent
from lt_harness.reports.kernel_counts import COUNTS, STATIC_COUNTS, count_columns
from lt_harness.results.record import Status
from lt_harness.results.table import percent_change

_PAIR = ("int32", "int64")


def cost_sections(table: pd.DataFrame) -> list[Section]:
    passed = table[table["status"] == Status.PASSED]
    sections = [_operators(str(device), rows) for device, rows in passed.groupby("device", sort=False)]
    return [section for section in (*sections, _kernels(table)) if section]


def _operators(device: str, table: pd.DataFrame) -> Section | None:
    builds = {build: table[table["build"] == build].set_index(["op", "case"]) for build in (*_PAIR, "auto")}

    def totals(metric: str, build: str, how: str = "sum") -> pd.DataFrame:
        """Only cases that have the figure in both builds count."""
        both = pd.concat({name: builds[name][metric] for name in ("int32", build)}, axis=1).dropna()
        return both.groupby("op").agg(how)

    time, peak = totals("time_ms", "int64"), totals("peak_bytes", "int64")
    if time.empty or peak.empty:
        return None
    ops = percent_change(time["int32"], time["int64"]).sort_values(ascending=False).index
    has_large = ops.isin(table.loc[footprint(table) >= LARGE_BYTES, "op"])
    ops, large = ops[has_large].append(ops[~has_large]), int(has_large.sum())
    columns = [Column("operator", ops.tolist())]
    for metric, how in (("time_ms", "sum"), ("peak_bytes", "sum"), ("shared_bytes", "max")):
        figure, wide = FIGURE[metric], totals(metric, "int64", how).reindex(ops)
        if not wide["int64"].any():
            continue
        narrow_column, wide_column, _, change = pair_columns(figure, _PAIR, wide["int32"], wide["int64"])
        change.bars = "%" if how == "sum" else ""
        columns += [narrow_column, wide_column, change]
        if how == "sum" and not builds["auto"].empty:
            auto = totals(metric, "auto").reindex(ops)
            columns.append(
                Column("auto", percent_change(auto["int32"], auto["auto"]).tolist(), percent, figure.heading)
            )
    note = "Operators, slowest in int64 first, with totals over the cases that passed in both builds."
    if not large:
        note += " Every case is small, so the times are mostly launch overhead and noise."
    ranking = Table(columns, large or len(ops), "operators with only small cases")
    return Section(f"The cost of 64 bits on {device}", [note], ranking, terminal_rows=5 if large > 1 else 0)


def _kernels(table: pd.DataFrame) -> Section | None:
    uses = pd.DataFrame(
        vars(kernel) | {"build": build, "kernel": kernel.name.partition("<")[0]}
        for build, kernels in zip(table["build"], table["kernels"], strict=True)
        if build in _PAIR
        for kernel in kernels
    )
    if uses.empty or uses["build"].nunique() < len(_PAIR):
        return None
    worst = {name: "min" if name == "occupancy" else "max" for name in COUNTS}
    by_build = uses.astype(dict.fromkeys(COUNTS, float)).groupby(["build", "kernel", "arch"]).agg(worst)
    narrow, wide = by_build.xs(_PAIR[0]).align(by_build.xs(_PAIR[1]))
    order = (wide["registers"] - narrow["registers"]).sort_values(ascending=False, kind="stable").index
    columns = [Column(name, order.get_level_values(name).tolist()) for name in ("kernel", "arch")]
    columns += count_columns(_PAIR, pd.DataFrame(narrow.reindex(order)), pd.DataFrame(wide.reindex(order)))
    note = f"The worst of each kernel's instances in this run. {STATIC_COUNTS}"
    return Section("The cost of 64 bits per kernel", [note], Table(columns, len(order), keys=2), terminal_rows=0)
