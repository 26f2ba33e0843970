"""The tables of what a modelled card would show, and of what the peak is made of."""

from collections import Counter
from typing import Any

import pandas as pd

from lt_harness.model.allocations import Category, Holder, PeakPart
from lt_harness.reports.document import Column, Line, Plot, Section, Table
from lt_harness.reports.figures import FIGURE, status_tone
from lt_harness.results.record import Status
from lt_harness.units import MIB, format_bytes

Named = list[tuple[str, dict[Any, Any]]]  # results as the table has them, each with its name in the report

_TOP_ROWS = 8
_ROWS_OF_EACH = 3  # where there are many results
_NVML = "NVML, MiB"


def card_section(named: Named) -> Section | None:
    if not named:
        return None
    rows = [row for _, row in named]

    def column(title: str, name: str, group: str) -> Column:
        spell = FIGURE[name].spell if group == _NVML else format_bytes
        return Column(title, [row[name] for row in rows], spell, group)

    columns = [Column("case", [name for name, _ in named])]
    if any(row["status"] != Status.PASSED for row in rows):
        statuses = [row["status"] for row in rows]
        columns.append(Column("status", statuses, tones=list(map(status_tone, statuses))))
    columns += [
        column("peak", "peak_bytes", "tensors"),
        column("at the end", "held_bytes", "tensors"),
        column("allocated", "allocated_bytes", "allocator's maximum"),
        column("reserved", "reserved_bytes", "allocator's maximum"),
        column("average", "avg_mib", _NVML),
        column("maximum", "max_mib", _NVML),
    ]
    note = "The allocator's and NVML's figures are a model's, and were not measured on a card."
    table = Table(columns, len(rows), plots=[[_nvml_plot(row)] for row in rows], x_label="estimated ms")
    return Section("Memory as the card would show it", [note], table)


def _nvml_plot(row: dict[Any, Any]) -> Plot:
    times, levels = [ms for ms, _ in row["timeline"]], [mib for _, mib in row["timeline"]]
    lines = [Line("NVML", levels, times, maximum=row["max_mib"])]
    if times and row["limit_bytes"] / MIB < 2 * row["max_mib"]:  # a far one would flatten the chart
        lines.append(Line("the card's memory", [row["limit_bytes"] / MIB] * 2, [times[0], times[-1]]))
    return Plot("MiB of GPU memory, by a model", lines)


def category_section(named: Named) -> Section | None:
    named = [(name, row) for name, row in named if _has_models(row["parts"])]
    if not named:
        return None
    columns = [Column("case", [name for name, _ in named]), *_by_category([row["parts"] for _, row in named])]
    return Section("The peak by category", table=Table(columns, len(named)), terminal_rows=_TOP_ROWS)


def module_section(named: Named) -> Section | None:
    rows: list[tuple[str, str, list[PeakPart]]] = []
    for name, row in named:
        totals: Counter[str] = Counter()
        for part in row["parts"]:
            totals[part.module] += part.bytes
        for module, _ in totals.most_common(None if len(named) == 1 else _ROWS_OF_EACH) if any(totals) else ():
            rows.append(
                (name, module or "(outside any module)", [each for each in row["parts"] if each.module == module])
            )
    if not rows:
        return None
    columns = [Column("case", [name for name, _, _ in rows])] if len(named) > 1 else []
    keys = len(columns) + 1
    columns.append(Column("module", [module for _, module, _ in rows]))
    columns.append(Column("bytes", [sum(part.bytes for part in parts) for _, _, parts in rows], format_bytes))
    columns += _by_category([parts for _, _, parts in rows], least_share=0.01)
    note = "Each tensor counts in its innermost module. An asterisk stands for all the numbered layers."
    table = Table(columns, min(len(rows), _TOP_ROWS) if len(named) == 1 else len(rows), "smaller modules", keys)
    return Section("The peak by module", [note], table, terminal_rows=_TOP_ROWS)


def holder_section(named: Named) -> Section | None:
    most = None if len(named) == 1 else _ROWS_OF_EACH
    rows: list[tuple[str, Holder]] = [(name, holder) for name, row in named for holder in row["holders"][:most]]
    if not rows:
        return None
    rows.sort(key=lambda row: -row[1].bytes)
    columns = [Column("case", [name for name, _ in rows])] if len(named) > 1 else []
    columns += [
        Column("held by", [holder.name for _, holder in rows]),
        Column("tensors", [holder.tensors for _, holder in rows], "{:,.0f}".format),
        Column("bytes", [holder.bytes for _, holder in rows], format_bytes),
    ]
    return Section("What holds it", table=Table(columns, min(len(rows), _TOP_ROWS), "that hold less", len(columns) - 2))


def _has_models(parts: list[PeakPart]) -> bool:
    return any(part.category is not Category.OTHER for part in parts)


def _by_category(rows: list[list[PeakPart]], least_share: float = 0.0) -> list[Column]:
    totals = pd.DataFrame([{each: _total(parts, each) for each in Category} for parts in rows])
    shown = [each for each in Category if totals[each].sum() > least_share * totals.to_numpy().sum()]
    return [Column(str(each), totals[each].tolist(), format_bytes) for each in shown]


def _total(parts: list[PeakPart], category: Category) -> int:
    return sum(part.bytes for part in parts if part.category is category)
