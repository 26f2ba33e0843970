"""Makes the run report's main tables: a row per case, with the builds beside each other."""

import math

import pandas as pd

from lt_harness.model.allocations import MODELLED
from lt_harness.reports.document import Column, Line, Plot, Section, Table
from lt_harness.reports.figures import (
    FIGURE,
    LARGE_BYTES,
    describe_sources,
    footprint,
    memory_label,
    ordered_builds,
    pair_columns,
    percent,
    status_tone,
)
from lt_harness.results.record import Status
from lt_harness.results.table import SEVERITY

_FEW_CASES = 12
_SMALL_CASES_IN_TERMINAL = 4
_OWN_PASS = (
    "Memory is sampled in a pass of its own, which repeats the operator and allocates afresh for every call. So it "
    "lasts longer than a timed call, which reuses its memory."
)
_PAGE_FAULTS = (
    " On the host most of that time goes to page faults, so the average and the slopes say little about the operator."
)


def memory_sections(device: str, table: pd.DataFrame) -> list[Section]:
    """`table` has one device's results, with seeds folded."""
    size = footprint(table).groupby(table["case"], sort=False).max().sort_values(ascending=False, kind="stable")
    large = int((size >= LARGE_BYTES).sum())
    lead = large if large and len(size) > _FEW_CASES else len(size)
    terminal_rows = _FEW_CASES if large else _SMALL_CASES_IN_TERMINAL
    builds = {
        build: table[table["build"] == build].set_index("case").reindex(size.index) for build in ordered_builds(table)
    }
    names = Column("case", size.index.tolist())
    source = describe_sources(table["memory_source"])
    has_baseline = bool((table["baseline_mib"] > 0).any())

    # An operator is sampled in a pass of its own. A program's or a test's samples are of the very run that was timed.
    has_own_pass = has_baseline and not (table["suite"] == "pytest").any()
    has_own_pass &= not (table["memory_source"] == MODELLED).any()  # the model takes no samples, and no time
    plots = _timelines(builds, memory_label(max(table["memory_source"])))

    def section(title: str, notes: list[str], columns: list[Column], rows: int, charted: bool = False) -> list[Section]:
        cases = Table([names, *columns], lead, "smaller cases", plots=plots if charted else (), x_label="ms")
        return [Section(f"{title} on {device}", notes, cases, terminal_rows=rows)] if columns else []

    notes = []
    if table["peak_bytes"].notna().any():
        of_operators = table["input_bytes"].notna().any()
        counted = "the operator's outputs and workspace" if of_operators else "the bytes of live tensors"
        notes.append(f"Exact peak: {counted}.")
    if source:
        scope = "inputs included, above the idle worker" if has_baseline else "whole processes"
        notes.append(f"Maximum: {source}; {scope}.")
    memory = [*_outcomes(builds), *_figures(builds, ("peak_bytes", "max_mib"))]
    held = _figures(builds, ("held_bytes",))
    if len(builds) == 1:  # one more column still fits
        memory, held = memory + held, []
    sections = section("Memory", [" ".join(notes)] if notes else [], memory, terminal_rows, charted=not has_own_pass)
    sections += section("Held memory", [], held, terminal_rows)
    if not has_own_pass:
        title = "Time and average memory" if table["time_ms"].notna().any() else "Average memory"
        sections += section(title, [], _figures(builds, ("time_ms", "avg_mib")), terminal_rows)
    else:
        is_host = table["memory_source"].str.startswith("rss").any()
        sections += section("Time", [], _figures(builds, ("time_ms",)), terminal_rows)
        note = _OWN_PASS + (_PAGE_FAULTS if is_host else "")
        rows = 0 if is_host else large and terminal_rows
        sections += section("The sampling pass", [note], _sampling_pass(builds), rows, charted=True)
    if has_baseline:
        note = f"Baseline plus figure, as a process monitor shows it: {source}."
        if has_own_pass and table["memory_source"].str.startswith("rss").any():
            note += " The host's average is mostly a measure of page faults."
        sections += section("Process totals", [note], _totals(builds), large and terminal_rows)
    return sections


def _sampling_pass(builds: dict[str, pd.DataFrame]) -> list[Column]:
    """Return the figures that the timelines show."""
    lasted = {
        build: [points[-1][0] if isinstance(points, list) else math.nan for points in rows["timeline"]]
        for build, rows in builds.items()
    }
    columns = [
        Column(build, rows[metric].tolist(), FIGURE[metric].spell, FIGURE[metric].heading)
        for metric in ("max_mib", "avg_mib")
        for build, rows in builds.items()
    ]
    return columns + [
        Column(build, times, FIGURE["time_ms"].spell, "sampled for, ms") for build, times in lasted.items()
    ]


def _totals(builds: dict[str, pd.DataFrame]) -> list[Column]:
    columns = []
    for build, rows in builds.items():
        for metric, title in (("avg_mib", "avg"), ("max_mib", "max")):
            total = rows[metric] + rows["baseline_mib"]
            columns.append(Column(title, total.tolist(), FIGURE[metric].spell, f"{build}, MiB"))
    return columns


def _outcomes(builds: dict[str, pd.DataFrame]) -> list[Column]:
    """Return one column that names each build that did not simply pass."""
    texts, tones = [], []
    outcomes = [
        rows["status"].mask((rows["status"] == Status.PASSED) & (rows["coverage"] == "sampled"), "sampled").tolist()
        for rows in builds.values()
    ]
    for statuses in zip(*outcomes, strict=True):
        ran = {build: status for build, status in zip(builds, statuses, strict=True) if isinstance(status, str)}
        worst = min(ran.values(), key=lambda status: SEVERITY.get(status, SEVERITY[Status.REFUSED]))
        odd = ", ".join(f"{build} {status}" for build, status in ran.items() if status != Status.PASSED)
        texts.append(worst if len(set(ran.values())) == 1 else odd)
        tones.append(status_tone(worst))
    return [Column("status", texts, tones=tones)] if set(texts) != {Status.PASSED} else []


def _figures(builds: dict[str, pd.DataFrame], metrics: tuple[str, ...]) -> list[Column]:
    """The second build is set against the first in full, and any other by its percentage."""
    first, *others = builds
    columns = []
    for metric in metrics:
        figure, values = FIGURE[metric], {build: rows[metric] for build, rows in builds.items()}
        if all(series.isna().all() for series in values.values()):
            continue
        if others:
            before, after, delta, share = pair_columns(figure, (first, others[0]), values[first], values[others[0]])
            if metric in ("peak_bytes", "max_mib"):
                delta.bars = "MiB" if metric == "max_mib" else "bytes"
            columns += [before, after, delta, share]
        else:
            columns.append(Column(first, values[first].tolist(), figure.spell, figure.heading))
        for build in others[1:]:
            columns.append(Column(build, values[build].tolist(), figure.spell, figure.heading))
            columns.append(Column("%", figure.percents(values[first], values[build]), percent, figure.heading))
    return columns


def _timelines(builds: dict[str, pd.DataFrame], y_label: str) -> list[list[Plot]]:
    plots = []
    for results in zip(*(rows[["timeline", "max_mib"]].to_numpy() for rows in builds.values()), strict=True):
        lines = [
            Line(build, ys=[mib for _, mib in points], xs=[ms for ms, _ in points], maximum=maximum)
            for build, (points, maximum) in zip(builds, results, strict=True)
            if isinstance(points, list) and not math.isnan(maximum)
        ]
        plots.append([Plot(y_label, lines)] if lines else [])
    return plots
