"""Prints a report. A table too wide for the terminal is split into bands, so that no figure is ever cut."""

import io
import re
import shutil
import sys
import textwrap
from dataclasses import dataclass
from itertools import zip_longest

from rich.cells import cell_len, chop_cells, set_cell_size
from rich.console import Console
from rich.text import Text

from lt_harness.reports.document import Callout, Column, Report, Section, Table
from lt_harness.text import clip, one_line, printable

_STYLES = {"": "", "good": "green", "warn": "yellow", "bad": "red", "muted": "dim"}
_PIPED_WIDTH = 120
_MOST_DETAIL_LINES = 20
_NARROWEST_TEXT, _NARROWEST_NAME = 24, 14
_GAP, _GROUP_GAP = 2, 3


@dataclass
class _Laid:
    column: Column
    texts: list[str]
    width: int
    gap: int  # before it


def print_report(report: Report, footer: str, *, verdict_last: bool = False) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    console = Console(width=shutil.get_terminal_size((_PIPED_WIDTH, 0)).columns, highlight=False, soft_wrap=True)
    verdict = _wrapped(report.verdict, console.width, f"bold {_STYLES[report.tone]}")
    verdict += [line for text in report.summary for line in _wrapped(text, console.width)]
    blocks = [_section(section, console.width) for section in report.sections if section.terminal_rows]
    blocks.append([Text(one_line(footer))])
    blocks.insert(len(blocks) if verdict_last else 0, verdict)
    console.print(Text("\n\n").join(Text("\n").join(block) for block in blocks))


def _wrapped(text: str, width: int, style: str = "") -> list[Text]:
    lines = textwrap.wrap(one_line(text), width, break_on_hyphens=False, break_long_words=False)
    return [Text(line, style) for line in lines]


def _section(section: Section, width: int) -> list[Text]:
    if section.table is not None and not section.table.lead:
        return _wrapped(f"{section.title}: {len(section.table):,} {section.table.rest}", width, "dim")
    lines = _wrapped(section.title, width, "bold underline")
    lines += [line for note in section.notes for line in _wrapped(note, width)]
    for callout in section.callouts[: section.terminal_callouts]:
        lines += _callout(callout)
    if (unshown := len(section.callouts) - section.terminal_callouts) > 0:
        lines += [Text(), Text(f"... and {unshown:,} more in the report", "dim")]
    if (table := section.table) is not None:
        shown = min(table.lead, section.terminal_rows)
        for band in _bands(table, shown, width):
            lines += [Text(), *_band(band)]
        folded = [(table.lead - shown, "more"), (len(table) - table.lead, table.rest)]
        if words := " and ".join(f"{count:,} {name}" for count, name in folded if count):
            lines.append(Text(f"... folded: {words}", "dim"))
    return lines


def _callout(callout: Callout) -> list[Text]:
    detail = printable(callout.detail).splitlines()
    if len(detail) > _MOST_DETAIL_LINES:
        detail[_MOST_DETAIL_LINES // 2 : -_MOST_DETAIL_LINES // 2] = ["..."]
    title = Text(one_line(callout.title), f"bold {_STYLES[callout.tone]}")
    lines = [Text(), title, *(Text(f"  {clip(line, 1000)}") for line in detail)]
    # Never wrapped, so that it can be pasted.
    return [*lines, Text(f"  reproduce: {printable(callout.command)}", "cyan")] if callout.command else lines


def _bands(table: Table, shown: int, width: int) -> list[list[_Laid]]:
    keys = _lay(table.columns[: table.keys], "", shown)
    keys[0].gap = 0
    groups = [
        _lay(together, name, shown)
        for name, columns in table.groups()
        for together in ([columns] if name else [[column] for column in columns if any(column.texts(slice(shown)))])
    ]
    _squeeze(keys, width - max((_narrowest(group) for group in groups), default=0), _NARROWEST_NAME)
    room = width - _span(keys)
    bands: list[list[_Laid]] = [[]]
    for group in groups:
        if bands[-1] and _narrowest(bands[-1] + group) > room:
            bands.append([])
        bands[-1] += group
    for band in bands:
        _squeeze(band, room)
    return [keys + band for band in bands]


def _lay(columns: list[Column], heading: str, shown: int) -> list[_Laid]:
    group = []
    for column in columns:
        texts = [clip(text, 300) for text in column.texts(slice(shown))]
        group.append(_Laid(column, texts, max(map(cell_len, [column.title, *texts])), _GAP))
    group[0].width += max(0, len(heading) + _GAP - _span(group))
    group[0].gap = _GROUP_GAP
    return group


def _span(band: list[_Laid]) -> int:
    return sum(laid.gap + laid.width for laid in band)


def _slack(laid: _Laid, narrowest: int = _NARROWEST_TEXT) -> int:
    return 0 if laid.column.spell else max(0, laid.width - narrowest)


def _narrowest(band: list[_Laid]) -> int:
    return _span(band) - sum(map(_slack, band))


def _squeeze(band: list[_Laid], room: int, narrowest: int = _NARROWEST_TEXT) -> None:
    for laid in sorted(band, key=lambda laid: -laid.width):
        laid.width -= min(_slack(laid, narrowest), max(0, _span(band) - room))


def _band(band: list[_Laid]) -> list[Text]:
    headings, offset, previous = "", 0, ""
    for laid in band:
        if laid.column.group not in (previous, ""):
            headings = headings.ljust(offset + laid.gap) + laid.column.group
        offset, previous = offset + laid.gap + laid.width, laid.column.group
    lines = [Text(one_line(headings), "bold")] if headings else []
    lines.append(_line(band, [one_line(laid.column.title) for laid in band], ["bold"] * len(band)))
    lines.append(
        Text("".join((" " if laid.gap != _GAP else "-") * laid.gap + "-" * laid.width for laid in band), "dim")
    )
    for row in range(len(band[0].texts)):
        styles = [_STYLES[laid.column.tones[row]] if laid.column.tones else "" for laid in band]
        pieces = [_fold(laid.texts[row], laid.width) for laid in band]
        lines += [_line(band, list(texts), styles) for texts in zip_longest(*pieces, fillvalue="")]
    return lines


def _fold(text: str, width: int) -> list[str]:
    """Breaks between words and between the folders of a path, so that a line number stays whole."""
    if cell_len(text) <= width:
        return [text]
    lines = [""]
    for part in re.split(r"(?<=[ /])|(?<=\w-)", text):
        if lines[-1] and cell_len(lines[-1] + part.rstrip()) > width:
            lines.append("")
        lines[-1] += part
    return [piece for line in lines for piece in chop_cells(line.rstrip(), width)]


def _line(band: list[_Laid], texts: list[str], styles: list[str]) -> Text:
    line = Text()
    for laid, text, style in zip(band, texts, styles, strict=True):
        line.append(" " * laid.gap)
        line.append(text.rjust(laid.width) if laid.column.spell else set_cell_size(text, laid.width), style)
    line.rstrip()
    return line
