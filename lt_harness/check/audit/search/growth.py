"""How each quantity grows with the sizes: as a product of their powers, fitted to the samples so far."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from lt_harness.check.audit.search.directions import Direction, Point
from lt_harness.check.audit.search.quantities import Quantity
from lt_harness.check.audit.search.samples import Sample, Samples

_ROUNDING = 0.15  # a power that is this near a whole number is that number
_FAR_ENOUGH = 1.9  # between two values, for a power to be read from them
_THRIFT = 0.1  # among samples with like values, the one that takes less memory is the anchor


class PowerLaw(NamedTuple):
    anchor: Sample  # at which it is exact
    amount: int
    powers: Mapping[Direction, float]  # lacks the directions for which no two samples tell

    def at(self, point: Point) -> float:
        moves = ((point[each] / self.anchor.point[each]) ** power for each, power in self.powers.items() if power)
        return self.amount * math.prod(moves)

    @property
    def growing(self) -> list[Direction]:
        return [direction for direction, power in self.powers.items() if power > 0]


class Growth:
    def __init__(self, samples: Samples) -> None:
        self._samples = samples
        self._count = 0  # of the samples when the tables were made
        self._lines: dict[Direction, list[list[Sample]]] = {}
        self._laws: dict[Quantity, PowerLaw | None] = {}

    def law(self, quantity: Quantity) -> PowerLaw | None:
        """Returns None if it has never been above zero."""
        self._catch_up()
        if quantity not in self._laws:
            self._laws[quantity] = self._fit(quantity)
        return self._laws[quantity]

    def _catch_up(self) -> None:
        if self._count == len(self._samples):
            return
        self._count, self._laws = len(self._samples), {}
        for direction in self._samples.directions:
            lines: dict[Point, list[Sample]] = {}
            for sample in sorted(self._samples, key=lambda sample: sample.point[direction]):
                lines.setdefault(sample.point.without(direction), []).append(sample)
            self._lines[direction] = [line for line in lines.values() if len(line) > 1]

    def _fit(self, quantity: Quantity) -> PowerLaw | None:
        present = [sample for sample in self._samples if sample.values.get(quantity)]
        if not present:
            return None
        anchor = max(present, key=lambda sample: sample.values[quantity] / (sample.bytes + 1) ** _THRIFT)
        powers = {direction: self._power(quantity, direction, anchor) for direction in self._samples.directions}
        return PowerLaw(
            anchor, anchor.values[quantity], {key: power for key, power in powers.items() if power is not None}
        )

    def _power(self, quantity: Quantity, direction: Direction, anchor: Sample) -> float | None:
        """Goes by the line through the anchor if there is one, and else by the far end of the longest line.

        Near the test's own sizes, an offset such as `(rows - 1) * stride` is far from any power.
        """
        best: tuple[tuple[bool, int], float] | None = None
        for line in self._lines[direction]:
            points = [(each.point[direction], each.values[quantity]) for each in line if each.values.get(quantity)]
            lower = [point for point in points if point[0] * _FAR_ENOUGH <= points[-1][0]]
            if lower:
                (low, low_amount), (high, high_amount) = lower[-1], points[-1]
                merit = anchor in line, high
                if best is None or merit > best[0]:
                    best = merit, math.log(high_amount / low_amount) / math.log(high / low)
        if best is None:
            return None
        return round(best[1]) if abs(best[1] - round(best[1])) <= _ROUNDING else best[1]
