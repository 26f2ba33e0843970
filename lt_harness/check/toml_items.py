"""Reads a TOML file so that each complaint names its place."""

import difflib
import functools
import re
import tomllib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self, TypeVar

from lt_harness.check.expressions import BadExpression, evaluate
from lt_harness.errors import UsageError
from lt_harness.model.places import shown
from lt_harness.units import MIB

_LARGEST_FILE = MIB
_TYPE_NAMES: dict[type, str] = {str: "text in quotes", list: "a list in [ ]", dict: "a table"}
_TOKEN = re.compile(
    r"#[^\n]*"
    r'|"""(?:\\.|[^\\])*?"{3,5}'
    r"|'''.*?'{3,5}"
    r'|"(?:\\.|[^\\"])*"'
    r"|'[^']*'"
    r"|[\n\[\]{},=.]"
    r"|[^\s\[\]{},=.#\"']+",
    re.DOTALL,
)
T = TypeVar("T")
KeyPath = tuple[str | int, ...]  # the keys and list indices that lead from the top of a file to a value


@dataclass(frozen=True)
class TomlItem:
    """A value of a TOML file, which knows where it stands there."""

    value: Any
    file: Path
    text: str = field(repr=False)
    keys: KeyPath = ()

    @classmethod
    def read(cls, file: Path) -> Self:
        try:
            if file.stat().st_size > _LARGEST_FILE:
                raise UsageError(f"{shown(file)} is over 1 MiB, which is too large for a launch file")
            text = file.read_text(encoding="utf-8-sig")
            return cls(tomllib.loads(text), file, text)
        except OSError as error:
            raise UsageError(f"cannot read {shown(file)}: {error.strerror}") from None
        except UnicodeDecodeError:
            raise UsageError(f"{shown(file)} is not UTF-8 text; save it as UTF-8") from None
        except (ValueError, RecursionError) as error:
            raise UsageError(f"{shown(file)} is not valid TOML: {error}") from None

    @property
    def line(self) -> int:
        return self.text.count("\n", 0, _positions(self.text)[self.keys]) + 1

    @property
    def path(self) -> str:
        return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in self.keys).removeprefix(".")

    def error(self, problem: str) -> UsageError:
        place = f":{self.line}: {self.path}" if self.path else ""
        return UsageError(f"{shown(self.file)}{place}: {problem}")

    def as_type(self, of: type[T]) -> T:
        if not isinstance(self.value, of):
            raise self.error(f"expected {_TYPE_NAMES[of]}, not {self._brief()}")
        return self.value

    def table(self, required: Collection[str] = (), optional: Collection[str] | None = None) -> dict[str, Self]:
        """Returns the items of a table. If `optional` is given, a key that is in neither collection is an error."""
        items = {key: self._member(key, value) for key, value in self.as_type(dict).items()}
        if optional is not None:
            known = [*required, *optional]
            for key, item in items.items():
                if key not in known:
                    close = difflib.get_close_matches(key.lower(), known, n=1)
                    advice = f"did you mean {close[0]}?" if close else f"use {', '.join(known)}"
                    raise item.error(f"unknown key; {advice}")
        if missing := [key for key in required if key not in items]:
            raise self.error(f"the key {missing[0]} is missing")
        return items

    def items(self) -> list[Self]:
        return [self._member(number, value) for number, value in enumerate(self.as_type(list))]

    def limited_items(self, least: int, most: int) -> list[Self]:
        count = len(self.as_type(list))
        if not least <= count <= most:
            raise self.error(f"expected {least} to {most} entries, not {count:,}")
        return self.items()

    def choice(self, choices: Collection[str]) -> str:
        if self.as_type(str) not in choices:
            raise self.error(f"{self._brief()} is not one of {', '.join(choices)}")
        return str(self.value)

    def number(self, names: Mapping[str, int]) -> int | float:
        if isinstance(self.value, int | float):
            return self.value
        if not isinstance(self.value, str):
            raise self.error(f"expected a number, or an expression in quotes, not {self._brief()}")
        try:
            return evaluate(self.value, names)
        except BadExpression as problem:
            raise self.error(str(problem)) from None

    def integer(self, names: Mapping[str, int], least: int | None = None) -> int:
        number = self.number(names)
        if isinstance(number, bool) or (isinstance(number, float) and not number.is_integer()):
            raise self.error(f"expected an integer, not {self._brief()}")
        if least is not None and number < least:
            raise self.error(f"it comes to {int(number):,}, and must be at least {least}")
        if abs(number) >= 2**128:
            raise self.error("it is too large: it has over 128 bits")
        return int(number)

    def _member(self, key: str | int, value: Any) -> Self:
        return replace(self, value=value, keys=(*self.keys, key))

    def _brief(self) -> str:
        return repr(self.value)[:60]


@functools.lru_cache(maxsize=1)
def _positions(text: str) -> dict[KeyPath, int]:
    """Returns the offset at which each path is first named. The text must be valid TOML."""
    return _Scanner(text).scan()


class _Scanner:
    """Finds where each key and each entry of a list stands, which tomllib does not keep."""

    def __init__(self, text: str) -> None:
        tokens = [(found[0], found.start()) for found in _TOKEN.finditer(text) if found[0][0] != "#"]
        self._rest = [("", len(text)), *reversed(tokens)]  # a stack, with the next token on top
        self._positions: dict[KeyPath, int] = {(): 0}
        self._last_entries: dict[KeyPath, int] = {}  # of each list that is written as [[tables]]

    def scan(self) -> dict[KeyPath, int]:
        table: KeyPath = ()
        while self._peek():
            if self._accept("["):
                table = self._heading()
            elif not self._accept("\n"):
                self._assignment(table)
        return self._positions

    def _peek(self) -> str:
        return self._rest[-1][0]

    def _offset(self) -> int:
        return self._rest[-1][1]

    def _accept(self, token: str) -> bool:
        if self._peek() != token:
            return False
        self._rest.pop()
        return True

    def _heading(self) -> KeyPath:
        start = self._offset()
        is_entry = self._accept("[")
        path = self._key(())
        if is_entry:
            self._last_entries[path] = self._last_entries.get(path, -1) + 1
            path = (*path, self._last_entries[path])
        self._positions[path] = start
        while self._accept("]"):
            pass
        return path

    def _key(self, path: KeyPath) -> KeyPath:
        while True:
            name, start = self._rest.pop()
            if name[0] in "\"'":
                (name,) = tomllib.loads(f"{name} = 0")  # takes off the quotes and escapes
            path = (*path, name)
            self._positions.setdefault(path, start)
            if not self._accept("."):
                return path
            if path in self._last_entries:
                path = (*path, self._last_entries[path])

    def _assignment(self, table: KeyPath) -> None:
        path = self._key(table)
        self._accept("=")
        self._value(path)

    def _value(self, path: KeyPath) -> None:
        if self._accept("["):
            count = 0
            while not self._accept("]"):
                if not (self._accept(",") or self._accept("\n")):
                    self._positions[(*path, count)] = self._offset()
                    self._value((*path, count))
                    count += 1
        elif self._accept("{"):
            while not self._accept("}"):
                if not (self._accept(",") or self._accept("\n")):
                    self._assignment(path)
        else:
            while self._peek() not in ("", "\n", ",", "]", "}"):
                self._rest.pop()
