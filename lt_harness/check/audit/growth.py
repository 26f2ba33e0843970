"""Foretells, from the trials so far, the value of a size at which a tensor, an offset or a grid reaches a mark."""

import math
from collections.abc import Iterator, Mapping
from enum import Enum, auto

from lt_harness.check.audit.trials import Trial
from lt_harness.verdicts.records import KernelId

_NEARLY_LINEAR = 1.25  # as an exponent


class Measure(Enum):
    ELEMENTS = auto()  # of a tensor that a kernel is given
    BYTES = auto()
    OFFSET = auto()  # the largest that a kernel uses
    GRID_Y_OR_Z = auto()


_Quantity = tuple[Measure, KernelId, int]  # the last is the number of the tensor or the axis


class Growth:
    def __init__(self, trials: Mapping[int, Trial]) -> None:
        """`trials` are by the value of one size."""
        self._points: dict[_Quantity, dict[int, int]] = {}
        for value in sorted(trials):
            for quantity, amount in _quantities(trials[value]):
                points = self._points.setdefault(quantity, {})
                points[value] = max(amount, points.get(value, 0))

    def growing_kernels(self) -> set[KernelId]:
        return {kernel for (_, kernel, _), points in self._series(Measure.ELEMENTS) if _grows(points)}

    def crossings(self, measure: Measure, mark: float, kernel: KernelId | None = None) -> list[int]:
        """For each quantity that grows, the first value at which it is above the mark; in rising order."""
        series = [points for (_, of, _), points in self._series(measure) if kernel in (None, of) and _grows(points)]
        return sorted({_crossing(points, mark) for points in series})

    def first_crossing(self, measure: Measure, mark: float, kernel: KernelId | None = None) -> int | None:
        return min(self.crossings(measure, mark, kernel), default=None)

    def _series(self, measure: Measure) -> Iterator[tuple[_Quantity, list[tuple[int, int]]]]:
        return ((key, list(points.items())) for key, points in self._points.items() if key[0] is measure)


def _quantities(trial: Trial) -> Iterator[tuple[_Quantity, int]]:
    for launch in trial.launches:
        kernel = launch.kernel_id
        for number, tensor in enumerate(launch.tensors):
            yield (Measure.ELEMENTS, kernel, number), tensor.elements
            yield (Measure.BYTES, kernel, number), tensor.elements * tensor.itemsize
        for axis in (1, 2):
            yield (Measure.GRID_Y_OR_Z, kernel, axis), launch.grid[axis]
        if not launch.findings and not any(doubt.forbids_clean for doubt in launch.doubts):
            yield (Measure.OFFSET, kernel, 0), launch.largest_offset + 1


def _grows(points: list[tuple[int, int]]) -> bool:
    return points[-1][1] > points[0][1] > 0


def _crossing(points: list[tuple[int, int]], mark: float) -> int:
    """Goes by two points that are far apart, since a quantity may grow in steps."""
    high, high_amount = points[-1]
    lower = [point for point in points if point[0] <= high // 2 and 0 < point[1] < high_amount]
    low, low_amount = lower[-1] if lower else points[0]
    exponent = math.log(high_amount / low_amount) / math.log(high / low)
    if exponent > _NEARLY_LINEAR:
        return int(high * (mark / high_amount) ** (1 / exponent)) + 1
    return max(1, high + (int(mark) - high_amount) * (high - low) // (high_amount - low_amount) + 1)
