"""CSV files in which a name stays text: a spreadsheet would run one that starts like a formula."""

import re
from pathlib import Path

import pandas as pd

_FORMULA = re.compile(r"'*[=+\-@\t\r]")


def write_csv(table: pd.DataFrame, path: Path) -> None:
    guarded = table.copy()
    for name in table.select_dtypes(exclude=["number", "bool"]):
        unique = table[name].unique()
        if risky := {text: f"'{text}" for text in unique if isinstance(text, str) and _FORMULA.match(text)}:
            guarded[name] = [risky.get(text, text) for text in table[name]]
    guarded.to_csv(path, index=False, errors="backslashreplace", float_format="%.15g")


def unguard(text: str) -> str:
    """The name that `write_csv` was given."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text
