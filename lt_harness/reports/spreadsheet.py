"""CSV files in which a name stays text: a spreadsheet would run one that starts like a formula."""

import csv
import re
from pathlib import Path
from typing import Any

import pandas as pd

_FORMULA = re.compile(r"'*[=+\-@\t\r]")


def write_csv(table: pd.DataFrame, path: Path) -> None:
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(table.columns)
        writer.writerows(zip(*(_cells(column) for _, column in table.items()), strict=True))


def _cells(column: "pd.Series[Any]") -> list[object]:
    if column.dtype == float:
        return ["" if value != value else f"{value:.15g}" for value in column.round(6).tolist()]
    values = column.tolist()
    guarded = {text: _guard(text) for text in set(values) if isinstance(text, str)}
    return [guarded.get(value, value) for value in values]


def _guard(text: str) -> str:
    # The csv module leaves a bare carriage return unquoted, and it would start a new row.
    return ("'" if _FORMULA.match(text) else "") + text.replace("\r", "\\r")


def unguard(text: str) -> str:
    """The name that `write_csv` was given."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text
