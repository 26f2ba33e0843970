"""Read a table of figures from a CSV file, as a program writes it or as a spreadsheet saves it."""

import csv
import io
import math
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import pandas as pd

from lt_harness.errors import UsageError
from lt_harness.results.record import OpenSide
from lt_harness.results.spreadsheet import unguard
from lt_harness.results.table import COUNTS, FIGURES, SEVERITY, make_table

_TEXTS = ("case", "build", "device", "seed", "suite", "status", "detail", "coverage", "memory_source", "machine")
_KNOWN = {
    *_TEXTS,
    *FIGURES,
    "stands_in_for",
    "reproduce",
    "output_dtypes",
    "cause",
    "bound",
    "open_side",
    "least_bytes",
}
_IDENTITY = ("case", "build", "device", "seed")
_HEADER_WITHIN = 50  # lines
_EMPTY = {"", "-", "n/a", "#n/a", "na", "nan", "null", "none"}
_SPACES = str.maketrans("\u00a0\u202f\u2019'\u2212", "    -")
# For each decimal mark, a number whose digits may be grouped in threes by the other mark or by spaces.
_NUMBERS = {
    mark: re.compile(rf"[-+]?(?:\d+|[1-9]\d{{0,2}}(?:[ {other}]\d{{3}})+|(?=[{mark}]\d))(?:[{mark}]\d*)?(?:e[-+]?\d+)?")
    for mark, other in (".,", ",.")
}
_Row = dict[str, str]


def read_table(path: Path) -> pd.DataFrame:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text; save it as 'CSV UTF-8'") from None
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    delimiter, header_line = _find_header(path, text)
    rows = dict(_rows(path, text, delimiter, header_line))
    mark = _decimal_mark(rows, delimiter)
    if mark == "," and delimiter != ";":
        _refuse_mixed_marks(path, rows)
    records, first_seen = [], dict[tuple[object, ...], int]()
    for line, row in rows.items():
        try:
            record = _record(row, mark)
            if (first := first_seen.setdefault(tuple(map(record.get, _IDENTITY)), line)) != line:
                raise ValueError(f"it repeats the case and build of line {first}; remove or rename one")
        except ValueError as error:
            raise UsageError(f"{path}, line {line}: {error}") from None
        records.append(record)
    return make_table(records)


def _find_header(path: Path, text: str) -> tuple[str, int]:
    for number, line in enumerate(islice(io.StringIO(text), _HEADER_WITHIN), 1):
        for delimiter in ",;\t|":
            names = _column_names(line.split(delimiter))
            if not {"case", "build"} <= set(names):
                continue
            if not {*FIGURES, "status"}.intersection(names):
                raise UsageError(f"{path} has no column to compare; name one of them {', '.join(FIGURES)} or status")
            if twice := sorted(name for name in _KNOWN if names.count(name) > 1):
                raise UsageError(f"{path}, line {number}: there are two columns named {twice[0]}; remove one")
            return delimiter, number
    raise UsageError(
        f"{path} has no header with the columns case and build; give a run folder, or a CSV table with case, build "
        f"and any of {', '.join(FIGURES)}"
    )


def _column_names(cells: list[str]) -> list[str]:
    return ["_".join(re.findall(r"[^\W_]+", cell.lower())) for cell in cells]


def _rows(path: Path, text: str, delimiter: str, header_line: int) -> Iterator[tuple[int, _Row]]:
    lines = islice(io.StringIO(text), header_line - 1, None)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        names = _column_names(next(reader))
        needed = max(index for index, name in enumerate(names) if name in _KNOWN) + 1
        for cells in reader:
            line, cells = header_line - 1 + reader.line_num, [cell.strip() for cell in cells]
            row = {name: cell for name, cell in zip(names, cells, strict=False) if name in _KNOWN}
            if not any(cells) or _column_names([row.get("case", ""), row.get("build", "")]) == ["case", "build"]:
                continue
            if len(cells) < needed or any(cells[len(names) :]):
                raise UsageError(
                    f"{path}, line {line}: it has {len(cells)} cells and the header has {len(names)}; "
                    f"the file is truncated, or a value with {delimiter!r} in it needs quotes"
                )
            yield line, row
    except csv.Error as error:
        raise UsageError(f"{path}, line {header_line - 1 + reader.line_num}: truncated or corrupt: {error}") from None


def _decimal_mark(rows: dict[int, _Row], delimiter: str) -> str | None:
    """Return the mark that the file's numbers prove, if they do. In 1,256 alone the comma could be either."""
    cells = {_tidy(row[name]) for row in rows.values() for name in FIGURES if name in row}
    readings = [[mark for mark, number in _NUMBERS.items() if number.fullmatch(cell)] for cell in cells]
    proven = {marks[0] for marks in readings if len(marks) == 1}
    if proven:
        return "." if "." in proven else ","
    return "." if delimiter == "," and not any("," in cell for cell in cells) else None


def _refuse_mixed_marks(path: Path, rows: dict[int, _Row]) -> None:
    """Outside a table with semicolons, one decimal comma may be a slip, and does not prove that 1.250 is 1250."""
    cells = [(line, name, _tidy(row[name])) for line, row in rows.items() for name in FIGURES if name in row]
    with_comma = [(line, name, text) for line, name, text in cells if "," in text]
    if not with_comma or any("." in text for _, _, text in with_comma):  # 1.250,5 settles both marks
        return
    for line, name, text in cells:
        if "." in text and name not in COUNTS and _NUMBERS["."].fullmatch(text):
            comma_line, comma_name, comma_text = with_comma[0]
            raise UsageError(
                f"{path}, line {line}: {name} {text!r} is ambiguous: it could be {float(text.replace(' ', '')):g} or "
                f"{text.replace('.', '')}, since {comma_name} {comma_text!r} on line {comma_line} has a decimal comma; "
                "write every number with one decimal mark and no thousands separators"
            )


def _tidy(cell: str) -> str:
    return cell.lower().translate(_SPACES).strip()


def _record(row: _Row, mark: str | None) -> dict[str, object]:
    for name in ("case", "build"):
        if not row[name]:
            raise ValueError(f"its {name} is empty; fill it in, or remove the line")
    record: dict[str, object] = {
        name: _number(name, cell, mark) if name in (*FIGURES, *COUNTS) else unguard(cell) for name, cell in row.items()
    }
    # A spreadsheet capitalises as one types.
    for name in row.keys() & {"build", "device", "status", "coverage"}:
        if row[name].lower() in ("int32", "int64", "auto", "cpu", "cuda", "sim", "full", "sampled", *SEVERITY):
            record[name] = row[name].lower()
    if "output_dtypes" in row:  # however they are spaced, or a retyped cell would be a change of dtype
        dtypes = _tidy(row["output_dtypes"])
        record["output_dtypes"] = "" if dtypes in _EMPTY else ", ".join(re.findall(r"\w+", dtypes))
    if record.get("status", "") not in ("", *SEVERITY):
        raise ValueError(f"the status {row['status']!r:.40} is none of {', '.join(SEVERITY)}")
    if record.get("open_side", "") not in list(OpenSide):
        raise ValueError(f"its open_side {row['open_side']!r:.40} is none of {', '.join(filter(None, OpenSide))}")
    return record


def _read_number(text: str, decimal_mark: str) -> float:
    group_mark = "," if decimal_mark == "." else "."
    return float(text.replace(" ", "").replace(group_mark, "").replace(decimal_mark, "."))


def _number(name: str, cell: str, mark: str | None) -> float | None:
    text = _tidy(cell)
    if text in _EMPTY:
        return None
    readings = {_read_number(text, candidate) for candidate in (mark or ".,") if _NUMBERS[candidate].fullmatch(text)}
    if name in COUNTS:
        if "e" in text and readings:
            raise ValueError(f"{name} {cell!r:.40} has lost digits to scientific notation; format it as a number")
        readings = {value for value in readings if value.is_integer() and value >= 0}
    if len(readings) > 1:
        low, high = sorted(readings)
        raise ValueError(f"{name} {cell!r} could be {low:g} or {high:g}; save the table without thousands separators")
    if not readings or not math.isfinite(value := readings.pop()):
        kind = "a whole number of bytes" if name in COUNTS else f"a number like 1234{mark or '.'}5"
        raise ValueError(f"{name} {cell!r:.40} is not {kind}; correct it, or leave it empty")
    return value
