"""Writes the headers that stand in for those which a compiler here lacks."""

from collections.abc import Mapping
from pathlib import Path


def including(*headers: str) -> str:
    return "".join(f"#include <{header}>\n" for header in headers)


def write_headers(folder: Path, texts: Mapping[str, str]) -> None:
    for name, text in texts.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, "utf-8", errors="surrogateescape")  # a text may hold a path
