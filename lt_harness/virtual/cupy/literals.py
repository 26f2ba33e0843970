"""Finds the pieces of CUDA source that a program holds in the strings of its Python files, and in files nearby."""

import ast
import functools
import itertools
import os
import re
import sys
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from lt_harness.model.frames import is_project_file, users_frames

_CUDA_SUFFIXES = (".cu", ".cuh", ".cuda", ".h", ".hpp", ".cpp", ".c", ".in", ".j2", ".jinja", ".tmpl")
_MOST_FOLDERS = 2000
_OPENING_QUOTE = re.compile(r"""\s*(?:[rRfFuU]{0,2}(?:\"\"\"|'''|"|'))?""")
_CLOSING_QUOTE = re.compile(r"""(?:\"\"\"|'''|"|'|\\)\s*(?:#.*)?$""")
_MOST_TELLING_LINES = 12


class Fragment(NamedTuple):
    """One line of source, or a part of one."""

    file: str
    line: int
    column: int  # of its first character
    text: str


def users_files() -> list[str]:
    """Returns the Python files that may hold a kernel's source, with those that are running first."""
    running = list(users_frames())
    packages = {str(frame.f_globals.get("__name__")).partition(".")[0] for frame in running}
    files = [frame.f_code.co_filename for frame in running]
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        if isinstance(file, str) and (name.partition(".")[0] in packages or _is_projects(file)):
            files.append(file)
    return [file for file in dict.fromkeys(files) if file.endswith(".py")]


_is_projects = functools.cache(is_project_file)


def has_string(files: Iterable[str], text: str) -> bool:
    """Whether a file has this as a whole string."""
    return any(f'"{text}"' in text_of(file) or f"'{text}'" in text_of(file) for file in files)


def fragments_like(source: str, name: str, files: list[str]) -> list[Fragment]:
    """Returns all fragments of each file that has a telling part of the source, or the kernel's name."""
    lines = sorted({line.strip().removesuffix(";") for line in source.split("\n")}, key=len, reverse=True)
    telling = [line for line in lines if len(line) > _MOST_TELLING_LINES and not line.startswith("#include")]

    def has_a_line(file: str) -> bool:
        return any(map(text_of(file).__contains__, telling))

    in_python = [file for file in files if has_a_line(file) or name in text_of(file) or "Kernel(" in text_of(file)]
    fragments = [each for file in in_python for each in _in_strings(file)]
    if not any("__global__" in each.text and name in each.text for each in fragments) and "CUPY_FOR" not in source:
        for file in filter(has_a_line, _cuda_files_near(tuple(files[:1]))):
            fragments += _stripped(file, enumerate(text_of(file).split("\n"), 1))
    return fragments


@functools.cache
def text_of(file: str) -> str:
    try:
        return Path(file).read_text(encoding="utf-8-sig", errors="replace")
    except OSError:
        return ""


@functools.cache
def _in_strings(file: str) -> list[Fragment]:
    lines = text_of(file).split("\n")
    fragments = []
    for node in sorted(_strings(_parsed(text_of(file))), key=lambda node: (node.lineno, node.col_offset)):
        last = node.end_lineno or node.lineno
        for number in range(node.lineno, last + 1):
            encoded = lines[number - 1].encode()  # `ast` counts bytes
            start = len(encoded[: node.col_offset].decode()) if number == node.lineno else 0
            line = encoded[: node.end_col_offset if number == last else None].decode()
            start += len(_OPENING_QUOTE.split(line[start:])[0]) + len(_OPENING_QUOTE.findall(line[start:])[0])
            line = _CLOSING_QUOTE.sub("", line[start:])
            # `\n` ends a line of the source, unless it lies in a string of the source's own.
            for part in [line] if '"' in line else line.split("\\n"):
                fragments += _stripped(file, [(number, " " * start + part.removesuffix("\\n"))])
                start += len(part) + len("\\n")
    return fragments


def _strings(node: ast.AST) -> Iterator[ast.expr]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.JoinedStr) or (isinstance(child, ast.Constant) and isinstance(child.value, str)):
            yield child
        else:
            yield from _strings(child)


def _parsed(text: str) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text)
    except (SyntaxError, ValueError):  # it was edited after it was imported
        return ast.parse("")


def _stripped(file: str, lines: Iterable[tuple[int, str]]) -> list[Fragment]:
    return [
        Fragment(file, number, len(line) - len(line.lstrip()) + 1, line.strip())
        for number, line in lines
        if line.strip()
    ]


@functools.cache
def _cuda_files_near(python_files: tuple[str, ...]) -> list[str]:
    """Looks in the package or the folder of each file, and in the working folder."""
    roots = [_top_package(Path(file).absolute().parent) for file in python_files]
    found = []
    for root in dict.fromkeys([*roots, Path.cwd()]):
        for folder, folders, names in itertools.islice(os.walk(root), _MOST_FOLDERS):
            folders[:] = sorted(name for name in folders if not name.startswith(".") and name != "site-packages")
            found += [str(Path(folder, name)) for name in sorted(names) if name.endswith(_CUDA_SUFFIXES)]
    return list(dict.fromkeys(found))


def _top_package(folder: Path) -> Path:
    return _top_package(folder.parent) if (folder.parent / "__init__.py").exists() else folder
