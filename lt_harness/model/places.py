"""Places in users' source files, and how messages show them."""

import functools
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

SILENCER = "lt-harness: ignore"
# The first comment on the line starts with those words, and anything after them is set off as a reason.
_SILENCING_LINE = re.compile(
    rf"""(?:"(?:\\.|[^"\\])*"|'\\?.'|/\*(?!\s*{SILENCER}).*?\*/|[^"/]|/(?![/*]))*+/[/*]\s*{SILENCER}\s*(?:$|[-:;,.(*\\])"""
)

_SILENCING_PYTHON_LINE = re.compile(
    rf"""(?:"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[^"'#])*+#\s*{SILENCER}\s*(?:$|[-:;,.(#])"""
)


class Span(NamedTuple):
    """Columns count bytes from 1, and the end is just past the last one."""

    line: int
    column: int
    end_line: int
    end_column: int


@dataclass(frozen=True)
class Place:
    file: str
    line: int
    column: int = 0
    caller: "Place | None" = None
    span: Span | None = field(default=None, compare=False)  # of the whole expression; see spans.py

    def __str__(self) -> str:
        return f"{shown(Path(self.file))}:{self.line}"

    @property
    def file_lines(self) -> list[str]:
        try:
            return _lines(self.file, os.stat(self.file).st_ctime_ns)  # noqa: PTH116 - pathlib takes far longer
        except OSError:
            return []

    @property
    def text(self) -> str:
        lines = self.file_lines
        return lines[self.line - 1] if 0 < self.line <= len(lines) else ""

    @functools.cached_property
    def silenced(self) -> bool:
        silencing = _SILENCING_PYTHON_LINE if self.file.endswith(".py") else _SILENCING_LINE
        return bool(silencing.match(self.text)) or (self.caller is not None and self.caller.silenced)


def spot(place: Place | None) -> str:
    return str(place) if place else "an unknown line"


@functools.cache
def _lines(file: str, changed_ns: int) -> list[str]:
    return Path(file).read_text(encoding="utf-8-sig", errors="replace").split("\n")


def shown(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
