"""Renders a report as GitHub's Markdown, cut down until it fits a pull-request comment."""

import html
import re

from lt_harness.reports import kind_entries
from lt_harness.reports.document import Callout, Column, Report, Section, Table
from lt_harness.text import clip, one_line, printable

COMMENT_LIMIT = 65_536
_MOST_ROWS = 64
_MOST_COLUMNS = 9  # more would not fit the width of a comment
_MARKUP = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])")
# GitHub makes mentions and links of these even in plain text.
_LINKS = {"#": "#&#8203;", "@": "@&#8203;", "://": "&#58;//", "www.": "www&#46;"}


def render_markdown(report: Report) -> str:
    rows = _MOST_ROWS
    while len((text := _render(report, rows)).encode()) > COMMENT_LIMIT and rows:
        rows //= 2
    return text


def _render(report: Report, rows: int) -> str:
    blocks = [f"## {_escape(report.verdict)}", _bullets(report.summary)]
    for section in report.sections:
        blocks += _section(section, rows)
    if kinds := kind_entries.kinds_in(report):
        blocks.append(_folded(kind_entries.TITLE, "\n".join(f"- **{kind}**: {kind.entry}" for kind in kinds)))
    facts = [f"{name}: {text}" for name, text in report.facts.items()]
    blocks.append(_folded(f"About this {report.title}", _bullets(facts)))
    # Without the empty line at the end, the heading of a report that is joined to this one would be part of its HTML.
    return "\n\n".join(filter(None, blocks)) + "\n\n"


def _section(section: Section, rows: int) -> list[str]:
    blocks = [f"### {_escape(section.title)}", *map(_escape, section.notes)]
    callouts = [*map(_callout, section.callouts[:rows]), _left_out(len(section.callouts) - rows)]
    blocks += [_folded("Details", "\n\n".join(callouts))] if section.is_folded else callouts
    if (table := section.table) is not None:
        if table.lead:
            blocks.append(_table(table, 0, table.lead, rows))
        if folded := len(table) - table.lead:
            blocks.append(_folded(f"{folded:,} {table.rest}", _table(table, table.lead, len(table), rows // 2)))
    return blocks


def _callout(callout: Callout) -> str:
    text = printable(clip(callout.detail, 2000) + (f"\n\n{clip(callout.command, 2000)}" if callout.command else ""))
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"**{_escape(callout.title)}**\n\n{fence}text\n{text}\n{fence}"


def _table(table: Table, start: int, stop: int, most: int) -> str:
    rows = slice(start, min(stop, start + most))
    bands = [_band(columns, rows) for columns in _bands(table)]
    return "\n\n".join([*bands, _left_out(stop - rows.stop)]).rstrip()


def _bands(table: Table) -> list[list[Column]]:
    """Split a wide table between its groups of columns. Each part repeats the columns that name a row."""
    keys = table.columns[: table.keys]
    bands = [list(keys)]
    for name, columns in table.groups():
        if name and any(column.group for column in bands[-1]) and len(bands[-1] + columns) > _MOST_COLUMNS:
            bands.append(list(keys))
        bands[-1] += columns
    return bands


def _band(columns: list[Column], rows: slice) -> str:
    cells = [[_escape(text, 200) for text in column.texts(rows)] for column in columns]
    lines = [
        ["<br>".join(map(_escape, filter(None, (column.group, column.title)))) for column in columns],
        ["--:" if column.spell else "---" for column in columns],
        *zip(*cells, strict=True),
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _left_out(count: int) -> str:
    return f"{count:,} more are in report.html and the CSV file." if count > 0 else ""


def _bullets(texts: list[str]) -> str:
    return "\n".join(f"- {_escape(text)}" for text in texts)


def _folded(summary: str, body: str) -> str:
    return f"<details><summary>{html.escape(summary)}</summary>\n\n{body}\n\n</details>"


def _escape(text: str, length: int = 600) -> str:
    text = _MARKUP.sub(r"\\\g<0>", html.escape(one_line(clip(text, length)), quote=False))
    for trigger, harmless in _LINKS.items():
        text = text.replace(trigger, harmless)
    return text
