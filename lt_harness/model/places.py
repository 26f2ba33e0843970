"""Where in a user's file something was declared, for messages about it."""

import inspect
from pathlib import Path
from typing import NamedTuple


class Place(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        return f"{shown(Path(self.file))}:{self.line}"


def caller() -> Place:
    """The nearest frame outside the harness."""
    frame = inspect.currentframe()
    while frame and frame.f_back and _is_ours(frame.f_globals.get("__name__", ""), frame.f_code.co_filename):
        frame = frame.f_back
    return Place(frame.f_code.co_filename, frame.f_lineno) if frame else Place("?", 0)


def _is_ours(module: str, file: str) -> bool:
    return module.partition(".")[0] in ("lt_harness", "dataclasses") or file == "<string>"


def shown(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
