"""The ways in which a row's sizes can move, and how far."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from lt_harness.model.sizes import Size
from lt_harness.verdicts.doubts import Doubt

LARGEST_SIZE = 2**40


class Wall(NamedTuple):
    """What keeps a size from growing further."""

    most: int  # the largest value that is known to be fine
    reason: str
    doubt: Doubt | None = None  # None for a true limit: a refusal, or one that the project declares
    blocked: int | None = None  # the least value that is known not to be fine, while the gap has not been searched


@dataclass(eq=False)
class Direction:
    """One size, with those that must grow in proportion to it."""

    size: Size
    companions: tuple[Size, ...] = ()
    is_odd: bool = False  # an even value stands for the odd one above it
    step: int | None = None  # every multiple of this is a valid value; None if only doublings are known to be
    wall: Wall | None = None

    @property
    def name(self) -> str:
        return self.size.name

    @property
    def own(self) -> int:
        return self.size.value

    @property
    def declared_most(self) -> int:
        members = (self.size, *self.companions)
        bounds = [max(each.up_to * self.own // each.value, self.own) for each in members if each.up_to]
        return min(bounds, default=LARGEST_SIZE)

    @property
    def most(self) -> int:
        return self.wall.most if self.wall else LARGEST_SIZE

    def at_most(self, value: float) -> int:
        """Returns the largest valid value that is not above this one, or else the least valid one."""
        if self.step:
            return max(int(value) // self.step, 1) * self.step
        return self.own << max((int(value) // self.own).bit_length() - 1, 0)

    def at_least(self, value: float) -> int:
        below = self.at_most(value)
        return below if below >= value else self.after(below)

    def after(self, value: int) -> int:
        return value + self.step if self.step else 2 * value

    def before(self, value: int) -> int:
        return value - self.step if self.step else value // 2


class Point(Mapping[Direction, int]):
    """A value for each direction. It holds only those that differ from the row's own."""

    def __init__(self, values: Mapping[Direction, int] | None = None) -> None:
        self._values = {direction: value for direction, value in (values or {}).items() if value != direction.own}
        self._hash = hash(frozenset(self._values.items()))

    def __getitem__(self, direction: Direction) -> int:
        return self._values.get(direction, direction.own)

    def __contains__(self, direction: object) -> bool:
        return direction in self._values

    def __iter__(self) -> Iterator[Direction]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Point) and self._values == other._values

    def moved(self, direction: Direction, value: int) -> "Point":
        return Point(self._values | {direction: value})

    def without(self, direction: Direction) -> "Point":
        return self.moved(direction, direction.own)

    def sizes(self) -> dict[str, int]:
        """Returns the sizes that differ from the row's own. One that is in several directions grows by them all."""
        scaled: dict[Size, tuple[int, int]] = {}
        for direction, value in self._values.items():
            for size in (direction.size, *direction.companions):
                numerator, denominator = scaled.get(size, (size.value, 1))
                scaled[size] = numerator * value, denominator * direction.own
        values = {
            size: -(-top // (bottom * size.multiple_of)) * size.multiple_of for size, (top, bottom) in scaled.items()
        }
        values |= {each.size: values[each.size] | 1 for each in self._values if each.is_odd}
        return {size.name: value for size, value in values.items() if value != size.value}

    def most_grown(self) -> Direction:
        return max(self._values, key=lambda direction: math.log(self[direction] / direction.own))
