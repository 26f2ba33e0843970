"""Reads as much of a host module's LLVM IR as instrumenting needs: its functions, calls and source lines."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from lt_harness.sim import unescaped

SYMBOL = r'(?:"[^"]*"|[-\w.$]+)'
INSTRUCTION = re.compile(rf"  (?:(%{SYMBOL}) = )?(?:(?:tail|notail) )?(\w+) (.*)")
LABEL = re.compile(rf"({SYMBOL}):\s*(?:; preds = (.*))?")
_CALLEE = re.compile(rf"([@%]{SYMBOL})\(")
_NODE = re.compile(r"^(!\d+) = (?:distinct )?!DI(?:Location|Subprogram|LexicalBlock\w*|File)\((.*)\)$", re.MULTILINE)
_FIELD = re.compile(r'\b(file|scope|line|column|filename|directory): ("[^"]*"|[!\d]+)')
_DEBUG = re.compile(r"!dbg (!\d+)")
_PUNCTUATION = re.compile(r'"[^"]*"|[][(){}<>,]')


class Argument(NamedTuple):
    """One argument of a call, or one parameter of a function."""

    type: str  # its first word, which is enough to tell a scalar
    value: str
    by_value: str  # the type of the struct, if a copy of what it points to is passed


class Call(NamedTuple):
    result_type: str  # its last word
    callee: str
    arguments: list[Argument]


class DebugLocation(NamedTuple):
    file: str
    line: int
    column: int


@dataclass
class HostFunction:
    name: str
    heading: str
    body: str

    @property
    def is_stub(self) -> bool:
        """Whether it is what host code calls in the place of a kernel."""
        return "__device_stub__" in self.name

    @property
    def entry(self) -> str:
        """The label of its first block, which has the number after the parameters' unless it is written out."""
        label = LABEL.fullmatch(self.body.partition("\n")[0])
        return f"%{label[1] if label else len(re.findall(r' %[0-9]+[,)]', self.heading))}"


class HostModule:
    def __init__(self, text: str, library_folders: Sequence[Path]) -> None:
        self.functions: dict[str, HostFunction] = {}
        preamble, *definitions = text.split("\ndefine ")
        self.rest = [preamble]  # everything but the functions' definitions
        for definition in definitions:
            code, _, after = definition.partition("\n}\n")
            heading, _, body = code.partition("\n")
            callee = _CALLEE.search(heading)
            assert callee
            self.functions[callee[1]] = HostFunction(callee[1], f"define {heading}", body)
            self.rest.append(after)
        self._nodes = dict(_NODE.findall(self.rest[-1]))
        self._files: dict[str, str] = {}
        self._library = tuple(f"{folder}{os.sep}" for folder in library_folders)

    def file_of(self, function: HostFunction) -> str:
        """The file that defines it, or nothing if the compiler made it up."""
        node = _DEBUG.search(function.heading)
        return self._file(node[1]) if node else ""

    def is_users(self, function: HostFunction) -> bool:
        """A kernel's stub is placed at the kernel, but it is the launch that matters."""
        file = self.file_of(function)
        return bool(file) and not file.startswith(self._library) and not function.is_stub

    def users_lines(self) -> set[DebugLocation]:
        """The places in the user's files that have code."""
        functions = filter(self.is_users, self.functions.values())
        return {line for function in functions for line in map(self.line_of, function.body.split("\n")) if line}

    def line_of(self, instruction: str) -> DebugLocation | None:
        node = _DEBUG.search(instruction)
        if node is None:
            return None
        fields = self._fields(node[1])
        file = self._file(fields["scope"] if "file" not in fields else node[1])
        line = int(fields.get("line", 0))
        return (
            DebugLocation(file, line, int(fields.get("column", 0)))
            if line and not file.startswith(self._library)
            else None
        )

    def _fields(self, node: str) -> dict[str, str]:
        return dict(_FIELD.findall(self._nodes.get(node, "")))

    def _file(self, scope: str) -> str:
        if scope not in self._files:
            file = self._fields(self._fields(scope).get("file", ""))
            parts = (os.fsdecode(unescaped(file.get(part, "").strip('"'))) for part in ("directory", "filename"))
            self._files[scope] = os.path.normpath(Path(*parts)) if file else ""
        return self._files[scope]


def blocks_of(function: HostFunction) -> dict[str, str]:
    """Returns the text of each block, by its label."""
    entry, *rest = re.split(rf"(?m)^({SYMBOL}):.*\n", function.body)
    return {function.entry: entry} | {f"%{label}": text for label, text in zip(rest[::2], rest[1::2], strict=True)}


def read_call(text: str) -> Call | None:
    """Read a call, an invoke or a function's heading. Inline assembly gives None."""
    callee = _CALLEE.search(text)
    if callee is None or " asm " in text[: callee.start()]:
        return None
    before = re.sub(r" \([^()]*\.\.\.\) $", " ", text[: callee.start()])  # the type of a variadic function
    arguments = []
    for argument in split_list(text, callee.end()):
        by_value = re.search(r"byval\((.*)\) align", argument)
        arguments.append(Argument(argument.split()[0], argument.split()[-1], by_value[1] if by_value else ""))
    return Call(before.split()[-1], callee[1], arguments)


def split_list(text: str, start: int = 0) -> list[str]:
    """The items between commas, from `start` to the end or to a bracket that closes one from before `start`."""
    items, depth, end = [], 0, len(text)
    for mark in _PUNCTUATION.finditer(text, start):
        if mark[0] in "([{<":
            depth += 1
        elif mark[0] in ")]}>":
            depth -= 1
            if depth < 0:
                end = mark.start()
                break
        elif mark[0] == "," and depth == 0:
            items.append(text[start : mark.start()].strip())
            start = mark.end()
    return [*items, last] if (last := text[start:end].strip()) else items
