"""Where each instruction came from, read from the IR's debug metadata."""

import functools
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from lt_harness.devices.sim.ir_values import unescaped

SILENCER = "lt-harness: ignore"
_NODE = re.compile(r"^(!\d+) = (?:distinct )?!\w+\((.*)\)$", re.MULTILINE)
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
        return SILENCER in self.text or (self.caller is not None and self.caller.silenced)


@dataclass(frozen=True)
class Variable:
    name: str
    type_name: str
    bits: int
    signed: bool
    place: Place


class DebugInfo:
    def __init__(self, module: str, library_folders: Sequence[Path]) -> None:
        self._text = dict(_NODE.findall(module))
        self._library = tuple(f"{folder}{os.sep}" for folder in library_folders)
        self._fields = functools.cache(self._read_fields)
        self._file = functools.cache(self._read_file)
        self.place = functools.cache(self._read_place)

    def in_library(self, location: str) -> bool:
        return self._file(self._fields(location)["scope"]).startswith(self._library)

    def variable(self, node: str, location: str) -> Variable | None:
        """A variable of the user's. A parameter of an inlined function is placed at the call."""
        if self.in_library(location):
            return None
        fields, call = self._fields(node), self._fields(location).get("inlinedAt")
        declared = Place(self._file(node), int(fields.get("line", 0)), 0, self.place(call) if call else None)
        of = self._fields(fields.get("type", ""))
        names = [of.get("name")]
        while of.get("tag") in ("DW_TAG_typedef", "DW_TAG_const_type", "DW_TAG_volatile_type"):
            of = self._fields(of.get("baseType", ""))
            names.append(of.get("name"))
        signed = of.get("encoding", "").startswith("DW_ATE_signed")
        place = declared.caller if "arg" in fields and declared.caller else declared
        return Variable(fields.get("name", ""), next(filter(None, names), ""), int(of.get("size", 0)), signed, place)

    def global_name(self, expression: str) -> str:
        return self._fields(self._fields(expression).get("var", "")).get("name", "")

    def _read_place(self, location: str) -> Place | None:
        """The innermost line that is the user's."""
        fields = self._fields(location)
        caller = self.place(fields["inlinedAt"]) if "inlinedAt" in fields else None
        if self.in_library(location) or fields["line"] == "0":
            return caller
        return Place(self._file(fields["scope"]), int(fields["line"]), int(fields.get("column", 0)), caller)

    def _read_fields(self, node: str) -> dict[str, str]:
        return {name: value.strip('"') for name, value in _FIELD.findall(self._text.get(node, ""))}

    def _read_file(self, scope: str) -> str:
        file = self._fields(self._fields(scope).get("file", ""))
        return os.path.normpath(
            Path(*(os.fsdecode(unescaped(file.get(part, ""))) for part in ("directory", "filename")))
        )


@functools.cache
def _lines(file: str, changed_ns: int) -> list[str]:
    return Path(file).read_text(encoding="utf-8-sig", errors="replace").split("\n")
