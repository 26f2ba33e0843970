"""Says, for a profile, how high the exact peak was, when it came, and which lines held it."""

from collections import Counter
from typing import Any

import pandas as pd

from lt_harness.model.allocations import MODELLED, VIRTUAL, LineShare, StackedTimeline, line_name
from lt_harness.reports import modelled_card
from lt_harness.reports.document import Column, Line, Plot, Section, Table
from lt_harness.results.record import DOES_NOT_FIT, Status
from lt_harness.text import clip
from lt_harness.units import MIB, counted, format_bytes

Row = dict[Any, Any]  # a result, as the table has it

_TOP_LINES = 10
_LINES_OF_EACH = 5  # where there are many results; allocations.csv has them all
_MOST_NAMED = 3
_LONGEST_NAME = 50


def _profiled_rows(table: pd.DataFrame) -> list[Row]:
    """Return the results of programs, tests and blocks that have an exact peak, the largest first."""
    rows = table[table["peak_bytes"].notna() & table["input_bytes"].isna()]
    return rows.sort_values("peak_bytes", ascending=False, kind="stable").to_dict("records")


def headline(table: pd.DataFrame) -> str:
    """Return the largest peak, to follow the verdict. An exact one goes before NVML's, and that before the host's."""
    if rows := _profiled_rows(table):
        row = rows[0]
        where = " on the virtual GPU" if row["device"] == VIRTUAL else ""
        doubt = row["bound"].partition(",")[0]
        peak = f"{format_bytes(row['peak_bytes'])} of tensors{where}{f' ({doubt})' if doubt else ''}"
        if row["memory_source"] == MODELLED:
            peak += f", and {format_bytes(row['max_mib'] * MIB)} in NVML by the model"
        too_large = int((table["cause"] == DOES_NOT_FIT).sum())
        if len(rows) == 1:
            return f"{'; it does not fit' if too_large else ''}; peak {peak}"
        return f"{f'; {too_large:,} did not fit' if too_large else ''}; largest peak {peak}, in {clip(row['case'], 80)}"
    for device, memory in (("cuda", "GPU memory"), ("cpu", "host memory")):
        if largest := table.loc[table["device"] == device, "max_mib"].fillna(0).to_numpy().max(initial=0):
            return f"; peak {format_bytes(largest * MIB)} of {memory}"
    return ""


def summary(table: pd.DataFrame) -> list[str]:
    rows, lines = _profiled_rows(table), []
    is_single = len(rows) == 1
    passed = table[(table["status"] == Status.PASSED) & (table["detail"] != "")]
    remarks = [(row["case"], f"The figures are {row['bound']}.") for row in rows if row["bound"]]
    remarks += [(case, text) for case, text in zip(passed["case"], passed["detail"], strict=True)]
    lines += [text if is_single else f"{case}: {text}" for case, text in remarks[:_MOST_NAMED]]
    if len(remarks) > _MOST_NAMED:
        lines.append(f"results.csv has {counted(len(remarks) - _MOST_NAMED, 'more remark')}, in `bound` and `detail`.")
    splittable = [row for row in rows if row["reserved_bytes"] > 0 and row["max_mib"] > 0]
    lines += [("" if is_single else f"{row['case']}: ") + _split(row) for row in splittable[:1]]
    return lines


def _split(row: Row) -> str:
    nvml, tensors, reserved = row["max_mib"] * MIB, row["peak_bytes"], row["reserved_bytes"]
    parts = f"{format_bytes(tensors)} is tensors, {format_bytes(reserved - tensors)} is PyTorch's cache and rounding"
    if row["memory_source"] == MODELLED:
        parts = f"{format_bytes(tensors)} is tensors, {format_bytes(max(0, nvml - tensors - row['context_bytes']))}"
        context = f"{format_bytes(row['context_bytes'])} is the context"
        return f"Of the model's {format_bytes(nvml)} in NVML, {parts} is cache and workspaces, and {context}."
    if nvml < reserved:
        return f"NVML's samples missed the peak: of the {format_bytes(reserved)} that PyTorch reserved, {parts}."
    rest = f"{format_bytes(nvml - reserved)} is neither (the CUDA context, and what other libraries took)"
    return f"Of NVML's maximum of {format_bytes(nvml)}, {parts}, and {rest}."


def line_sections(table: pd.DataFrame) -> list[Section]:
    rows = _profiled_rows(table)
    named = _named(rows)
    modelled = [(name, row) for name, row in named if row["memory_source"] == MODELLED]
    most_held_first = sorted((each for each in named if each[1]["held"]), key=lambda each: -each[1]["held_bytes"])
    sections = [
        modelled_card.card_section(modelled),
        modelled_card.category_section(modelled),
        modelled_card.module_section(modelled),
        _timelines([(name, row) for name, row in named if row["stacked"]]),
        _lines("Lines that hold the peak", [(name, row["allocations"]) for name, row in named], len(rows) == 1),
        _lines("Still allocated at the end", [(name, row["held"]) for name, row in most_held_first], len(rows) == 1),
        modelled_card.holder_section(modelled),
    ]
    return [section for section in sections if section]


def _named(rows: list[Row]) -> list[tuple[str, Row]]:
    """The end of a long name tells most, and is all that is shown unless another name ends alike."""
    has_builds = len({row["build"] for row in rows}) > 1
    names = [f"{row['case']} [{row['build']}]" if has_builds else row["case"] for row in rows]
    ends = [name if len(name) <= _LONGEST_NAME else f"...{name[3 - _LONGEST_NAME :]}" for name in names]
    counts = Counter(ends)
    return [(end if counts[end] == 1 else name, row) for name, end, row in zip(names, ends, rows, strict=True)]


def _timelines(named: list[tuple[str, Row]]) -> Section | None:
    if not named:
        return None
    timelines: list[StackedTimeline] = [row["stacked"] for _, row in named]
    columns = [
        Column("case", [name for name, _ in named]),
        Column("peak", [row["peak_bytes"] for _, row in named], format_bytes),
        Column("at allocation", [f"{each.peak:,} of {each.allocations[-1]:,}" for each in timelines]),
        Column("made by", [each.peak_line for each in timelines]),
    ]
    seconds = [row["peak_ms"] / 1000 for _, row in named]
    if not pd.isna(seconds).all():
        columns.append(Column("after, s", seconds, "{:,.2f}".format))
    plots = [[_stacked_plot(row)] for _, row in named]
    table = Table(columns, len(named), plots=plots, x_label="allocations")
    return Section("When the peak came", table=table, terminal_rows=_MOST_NAMED)


def _stacked_plot(row: Row) -> Plot:
    timeline: StackedTimeline = row["stacked"]
    is_large = max(max(band.mib) for band in timeline.bands) >= 2048
    unit, scale = ("GiB", 1024) if is_large else ("MiB", 1)
    lines = [
        Line(band.name, [round(mib / scale, 4) for mib in band.mib], timeline.allocations) for band in timeline.bands
    ]
    is_near = row["limit_bytes"] < 2 * row["peak_bytes"]  # a far limit would flatten the chart
    limit = row["limit_bytes"] / MIB / scale if is_near else None
    return Plot(f"{unit} of tensors", lines, marks=[(timeline.peak, "peak")], stacked=True, limit=limit)


def _lines(title: str, named: list[tuple[str, list[LineShare]]], is_single: bool) -> Section | None:
    rows = []
    for name, shares in named:
        total = sum(share.bytes for share in shares)
        rows += [(name, share, total) for share in (shares if is_single else shares[:_LINES_OF_EACH])]
    if not rows:
        return None
    columns = [
        Column("line", [line_name(share.file, share.line) for _, share, _ in rows]),
        Column("operator", [share.op for _, share, _ in rows]),
        Column("bytes", [share.bytes for _, share, _ in rows], format_bytes),
        Column("share", [100 * share.bytes / total for _, share, total in rows], "{:.1f}%".format),
        Column("source", [clip(share.source, 48) for _, share, _ in rows]),
    ]
    if any(share.called_from for _, share, _ in rows):
        columns.insert(1, Column("called from", [share.called_from for _, share, _ in rows]))
    if is_single:
        return Section(title, table=Table(columns, min(len(rows), _TOP_LINES), "smaller lines"))
    columns.insert(0, Column("case", [name for name, _, _ in rows]))
    note = f"The largest {_LINES_OF_EACH} of each result."
    return Section(title, [note], Table(columns[:-1], len(rows), keys=2), terminal_rows=_TOP_LINES)
