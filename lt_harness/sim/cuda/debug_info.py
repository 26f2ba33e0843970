"""Where each instruction came from, read from the IR's debug metadata."""

import difflib
import functools
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from lt_harness.sim.cuda.tokens import unescaped

SILENCER = "lt-harness: ignore"
# The first comment on the line starts with those words, and anything after them is set off as a reason.
_SILENCING_LINE = re.compile(
    rf"""(?:"(?:\\.|[^"\\])*"|'\\?.'|/\*(?!\s*{SILENCER}).*?\*/|[^"/]|/(?![/*]))*+/[/*]\s*{SILENCER}\s*(?:$|[-:;,.(*\\])"""
)
_LONGEST_MATCHED = 500
_NODE = re.compile(r"^(!\d+) = (?:distinct )?!\w+\((.*)\)$", re.MULTILINE)
_LIST = re.compile(r"^(!\d+) = (?:distinct )?!\{(.*)\}$", re.MULTILINE)
_FIELD = re.compile(r'(\w+): ("[^"]*"|[^,]*)')


@dataclass(frozen=True)
class Place:
    file: str
    line: int
    column: int = 0
    caller: "Place | None" = None

    @property
    def text(self) -> str:
        lines = _lines(self.file, Path(self.file).stat().st_ctime_ns) if Path(self.file).is_file() else []
        return lines[self.line - 1] if 0 < self.line <= len(lines) else ""

    @functools.cached_property
    def silenced(self) -> bool:
        return bool(_SILENCING_LINE.match(self.text)) or (self.caller is not None and self.caller.silenced)


@dataclass(frozen=True)
class Variable:
    name: str
    type_name: str
    bits: int
    signed: bool
    place: Place


def original_column(place: Place, preprocessed: str, column: int) -> int:
    """Where a column of the preprocessed line lies in the line itself; 0 if it came from a macro."""
    lines = (line[:_LONGEST_MATCHED].encode() for line in (preprocessed, place.text))  # clang counts bytes
    for start, original, size in _matches(*lines):
        if start < column <= start + size:
            return column - start + original
    return 0


@functools.lru_cache(maxsize=64)
def _matches(preprocessed: bytes, original: bytes) -> list[tuple[int, int, int]]:
    """Of whole tokens, as their start in each and their size."""
    ours, theirs = (list(re.finditer(rb"\w+|\S", line)) for line in (preprocessed, original))
    matcher = difflib.SequenceMatcher(None, [each[0] for each in ours], [each[0] for each in theirs], autojunk=False)
    return [
        (ours[a + n].start(), theirs[b + n].start(), len(ours[a + n][0]))
        for a, b, size in matcher.get_matching_blocks()
        for n in range(size)
    ]


class DebugInfo:
    def __init__(self, module: str, library_paths: Sequence[Path], preprocessed: Mapping[tuple[str, int], str]) -> None:
        """`preprocessed` has the lines as clang saw them, by file and number, if it saw them preprocessed."""
        self._text, self._lists = dict(_NODE.findall(module)), dict(_LIST.findall(module))
        self._library = tuple(f"{path}{os.sep * path.is_dir()}" for path in library_paths)
        self._preprocessed = preprocessed
        self.fields = functools.cache(self._read_fields)
        self.file = functools.cache(self._read_file)
        self.place = functools.cache(self._read_place)

    def in_library(self, location: str) -> bool:
        return self.file(self.fields(location)["scope"]).startswith(self._library)

    def is_library_file(self, file: str) -> bool:
        return file.startswith(self._library)

    def variable(self, node: str, location: str) -> Variable | None:
        """A variable of the user's. A parameter of an inlined function is placed at the call."""
        if self.in_library(location):
            return None
        fields, call = self.fields(node), self.fields(location).get("inlinedAt")
        declared = Place(self.file(node), int(fields.get("line", 0)), 0, self.place(call) if call else None)
        of = self.fields(fields.get("type", ""))
        names = [of.get("name")]
        while of.get("tag") in ("DW_TAG_typedef", "DW_TAG_const_type", "DW_TAG_volatile_type"):
            of = self.fields(of.get("baseType", ""))
            names.append(of.get("name"))
        signed = of.get("encoding", "").startswith("DW_ATE_signed")
        place = declared.caller if "arg" in fields and declared.caller else declared
        return Variable(fields.get("name", ""), next(filter(None, names), ""), int(of.get("size", 0)), signed, place)

    def listed(self, node: str) -> list[str]:
        return self._lists[node].split(", ") if self._lists.get(node) else []

    def parameter_types(self, function: str) -> list[str]:
        return self.listed(self.fields(self.fields(function)["type"])["types"])[1:]

    def global_declaration(self, expression: str) -> tuple[str, Place]:
        """Returns a global variable's type, as a debug node, and its line."""
        node = self.fields(expression)["var"]
        return self.fields(node)["type"], Place(self.file(node), int(self.fields(node).get("line", 0)))

    def global_name(self, expression: str) -> str:
        return self.fields(self.fields(expression).get("var", "")).get("name", "")

    def _read_place(self, location: str) -> Place | None:
        """The innermost line that is the user's."""
        fields = self.fields(location)
        caller = self.place(fields["inlinedAt"]) if "inlinedAt" in fields else None
        if self.in_library(location) or fields["line"] == "0":
            return caller
        place = Place(self.file(fields["scope"]), int(fields["line"]), int(fields.get("column", 0)), caller)
        seen = self._preprocessed.get((place.file, place.line))
        return replace(place, column=original_column(place, seen, place.column)) if seen else place

    def _read_fields(self, node: str) -> dict[str, str]:
        return {name: value.strip('"') for name, value in _FIELD.findall(self._text.get(node, ""))}

    def _read_file(self, scope: str) -> str:
        file = self.fields(self.fields(scope).get("file", ""))
        return os.path.normpath(
            Path(*(os.fsdecode(unescaped(file.get(part, ""))) for part in ("directory", "filename")))
        )


@functools.cache
def _lines(file: str, changed_ns: int) -> list[str]:
    return Path(file).read_text(encoding="utf-8-sig", errors="replace").split("\n")
