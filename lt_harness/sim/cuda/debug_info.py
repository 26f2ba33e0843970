"""Where each instruction came from, read from the IR's debug metadata."""

import functools
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from lt_harness.model.places import Place
from lt_harness.sim.cuda.tokens import unescaped
from lt_harness.sim.ir import Variable
from lt_harness.toolchain.extraction.columns import original_column

_NODE = re.compile(r"^(!\d+) = (?:distinct )?!\w+\((.*)\)$", re.MULTILINE)
_LIST = re.compile(r"^(!\d+) = (?:distinct )?!\{(.*)\}$", re.MULTILINE)
_FIELD = re.compile(r'(\w+): ("[^"]*"|[^,]*)')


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
        """Returns the variable if it is the user's. A parameter of an inlined function is placed at the call."""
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
        """Returns the innermost line that is the user's."""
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
