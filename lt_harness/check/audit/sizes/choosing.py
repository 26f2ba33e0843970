"""Gives each size that a run meets its name and its value, and keeps the list of them."""

import argparse
import contextlib
import functools
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from typing import Any

from lt_harness.check.audit.parameters import resize
from lt_harness.check.audit.sizes.words import names_offsets
from lt_harness.model.sizes import Size


class SizeChooser:
    """Places that have one name and one value are one size. A second value under that name becomes `name#2`."""

    def __init__(
        self,
        chosen: Mapping[str, int],
        row: Mapping[str, int],
        fixtures: Container[str] = (),
        count_launches: Callable[[], int] = lambda: 0,
    ) -> None:
        self._chosen, self._row, self._fixtures, self._count_launches = chosen, row, fixtures, count_launches
        self._names = {(name, value): name for name, value in row.items()}
        self._met: dict[str, tuple[int, bool, int]] = {}  # the value, whether it is likely, and the launches before
        self._entry = ""

    @property
    def names(self) -> list[str]:
        return [*self._row, *self._met]

    def offered(self) -> list[Size]:
        """A size that comes after the last launch matters only if it has to move with an equal one."""
        launches = self._count_launches()
        early = {*self._row.values(), *(value for value, _, before in self._met.values() if before < launches)}
        ranked = sorted(self._met.items(), key=lambda item: (item[1][2] == launches, not item[1][1]))
        is_packed = any(map(names_offsets, self.names))  # then a batch of 1 holds all the sequences
        return [
            Size(name, value)
            for name, (value, _, before) in ranked
            if before < launches or not launches or (value in early and value > 1)
            if not (is_packed and value == 1 and name.endswith(".shape[0]"))
        ]

    def size(self, name: str, value: Any, is_likely: bool = True) -> Any:
        return resize(name, value, functools.partial(self._choose, is_likely=is_likely)) if name else value

    def default(self, name: str, value: Any, default: Any) -> Any:
        """An argument that the caller gave is the caller's size."""
        try:
            is_default = type(value) is type(default) and bool(value == default)
        except (RuntimeError, ValueError):  # it holds arrays
            is_default = False
        return self.size(name, value) if is_default else value

    def argument(self, function: str, name: str, value: Any) -> Any:
        """Whatever decorator gives the test an argument, its integers are sizes. pytest's own are the row's."""
        if function not in self._fixtures:
            self._entry = self._entry or function
        return self.size(name, value) if function == self._entry and name not in self._fixtures else value

    def options(self, parsed: Any) -> Any:
        options = parsed[0] if isinstance(parsed, tuple) else parsed
        if isinstance(options, argparse.Namespace):
            vars(options).update({name: self.size(name, value) for name, value in vars(options).items()})
        return parsed

    def choices(self, names: Any, values: Iterable[Any]) -> list[Any]:
        """A loop's variable is one size, which is the largest of its values. The others scale with that."""
        values = list(values)
        largest: dict[str, int] = {}

        def note(name: str, value: int) -> int:
            largest[name] = max(largest.get(name, 0), value)
            return value

        for value in values:
            _unpacked(names, value, note)
        chosen = {name: self._choose(name, value, True) for name, value in largest.items()}

        def scale(name: str, value: int) -> int:
            return max(1, value * chosen[name] // largest[name])

        return [_unpacked(names, value, scale) for value in values]

    @contextlib.contextmanager
    def tentatively(self) -> Iterator[None]:
        """Forgets the sizes that were met within this, if the example that they belong to is rejected."""
        names, met = dict(self._names), dict(self._met)
        try:
            yield
        except BaseException as error:
            if type(error).__module__ == "hypothesis.errors":
                self._names, self._met = names, met
            raise

    def _choose(self, label: str, value: int, is_likely: bool) -> int:
        if (label, value) not in self._names:
            namesakes = sum(each == label for each, _ in self._names)
            name = self._names[label, value] = f"{label}#{namesakes + 1}" if namesakes else label
            self._met[name] = value, is_likely, self._count_launches()
        return self._chosen.get(self._names[label, value], value)


def _unpacked(names: Any, value: Any, choose: Callable[[str, int], int]) -> Any:
    if isinstance(names, str):
        return resize(names, value, choose) if names.strip("_") else value
    if not isinstance(value, Sequence) or len(value) != len(names):
        return value
    return tuple(_unpacked(name, part, choose) for name, part in zip(names, value, strict=True))
