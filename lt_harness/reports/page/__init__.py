"""Renders a report as one offline HTML file.

Each table's first rows are in the markup, so the page reads without scripts. All its rows travel as JSON, and the
script draws only those in view, which keeps a table of 100,000 rows quick.
"""

import json
import math
import re
from pathlib import Path

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape

from lt_harness.model.builds import BUILDS
from lt_harness.reports import kind_entries
from lt_harness.reports.document import Column, Report, Table
from lt_harness.text import printable

_PAGE_ROWS = 16
_OPEN_CALLOUTS = 10
_LARGEST = 1e300


def render_page(report: Report) -> str:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: printable(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(with_links=_with_links, with_code=_with_code)
    return environment.get_template("page.html").render(
        report=report,
        table_json=_table_json,
        first_rows=_first_rows,
        open_callouts=_OPEN_CALLOUTS,
        kind_entries=kind_entries,
    )


def _with_links(detail: str) -> Markup:
    """Links each finding to the entry of its kind."""
    link = rf'<a href="#{kind_entries.kind_anchor("")}\1">\1</a>'
    return Markup(kind_entries.NAMED_KIND.sub(link, str(escape(printable(detail)))))


def _with_code(entry: str) -> Markup:
    return Markup(re.sub(r"`(.*?)`", r"<code>\1</code>", str(escape(entry))))


def _first_rows(table: Table) -> list[tuple[str, ...]]:
    rows = slice(min(table.lead, _PAGE_ROWS))
    return list(zip(*(column.texts(rows) for column in table.columns), strict=True))


def _table_json(table: Table) -> Markup:
    content = {
        "columns": [_column(column) for column in table.columns],
        "keys": table.keys,
        "lead": table.lead,
        "rest": table.rest,
        "pageRows": _PAGE_ROWS,
        "plots": table.plots,
        "xLabel": table.x_label,
        "xNames": table.x_names,
    }
    text = json.dumps(content, separators=(",", ":"), allow_nan=False, default=vars)
    return Markup(text.replace("<", "\\u003c"))


def _column(column: Column) -> dict[str, object]:
    content: dict[str, object] = {"texts": column.texts(slice(None)), "tones": column.tones}
    if column.spell:
        # JSON has no infinity, and a growth from 0 must still sort as the largest share.
        values = np.clip(np.round(column.values, 4), -_LARGEST, _LARGEST).tolist()
        content["values"] = [None if math.isnan(value) else value for value in values]
    if column.links:
        content["links"] = column.links
    if build := next((word for word in (column.title, column.group.partition(",")[0]) if word in BUILDS), None):
        content["build"] = build
    if column.bars:
        content["bars"] = {"title": f"{column.group.partition(',')[0]}: difference", "unit": column.bars}
    return content
