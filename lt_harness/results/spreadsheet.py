"""Writes CSV files in which a name stays text: a spreadsheet would run one that starts like a formula."""

import csv
import io
import math
import re
from pathlib import Path
from typing import Any

import pandas as pd

from lt_harness.results.replacing import replace_text
from lt_harness.text import printable

_FORMULA = re.compile(r"'*[=+\-@]")


def write_csv(table: pd.DataFrame, path: Path) -> None:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(table.columns)
    writer.writerows(zip(*(_cells(column) for _, column in table.items()), strict=True))
    replace_text(path, text.getvalue())


def _cells(column: "pd.Series[Any]") -> list[object]:
    if column.dtype == float:
        return ["" if math.isnan(value) else f"{value:.15g}" for value in column.round(6).tolist()]
    values = column.tolist()
    guarded = {text: _guard(text) for text in set(values) if isinstance(text, str)}
    return [guarded.get(value, value) for value in values]


def as_saved(text: str) -> str:
    """Return what comes back of a text from a CSV file. A bare carriage return, for one, would start a new row."""
    return printable(text).strip()


def _guard(text: str) -> str:
    text = as_saved(text)
    return f"'{text}" if _FORMULA.match(text) else text


def unguard(text: str) -> str:
    """Remove the mark that `write_csv` put before the text."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text
