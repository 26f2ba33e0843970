"""Reads a TOML file so that each complaint names its place."""

import difflib
import tomllib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self, TypeVar

from lt_harness.check.expressions import BadExpression, evaluate
from lt_harness.check.toml_positions import KeyPath, positions
from lt_harness.errors import UsageError
from lt_harness.model.places import shown
from lt_harness.units import MIB

_LARGEST_FILE = MIB
_TYPE_NAMES: dict[type, str] = {str: "text in quotes", list: "a list in [ ]", dict: "a table"}
T = TypeVar("T")


@dataclass(frozen=True)
class Item:
    """A value, with the way to it."""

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
        return self.text.count("\n", 0, positions(self.text)[self.keys]) + 1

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
        """With `optional`, no other keys are allowed."""
        items = {key: self._member(key, value) for key, value in self.as_type(dict).items()}
        for key, item in items.items():
            if optional is not None and key not in (known := [*required, *optional]):
                close = difflib.get_close_matches(key.lower(), known, n=1)
                raise item.error(
                    "unknown key; " + (f"did you mean {close[0]}?" if close else f"use {', '.join(known)}")
                )
        if missing := [key for key in required if key not in items]:
            raise self.error(f"the key {missing[0]} is missing")
        return items

    def items(self) -> list[Self]:
        return [self._member(number, value) for number, value in enumerate(self.as_type(list))]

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
