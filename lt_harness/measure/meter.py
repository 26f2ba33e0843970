"""A meter reads memory from outside a process, and a trace keeps its readings over time."""

import itertools
import time
from abc import ABC, abstractmethod

from lt_harness.units import MIB

_TIMELINE_POINTS = 60


class Meter(ABC):
    source: str  # recorded as `memory_source`
    interval: float = 0.001  # seconds between samples
    per_process = True  # False where other programs' memory is in the figure

    @abstractmethod
    def read(self) -> int | None:
        """Return bytes in use now, or None if that cannot be told."""

    def now(self) -> float:
        """Return the time of a reading, in seconds."""
        return time.perf_counter()

    def reset_peak(self) -> None:  # noqa: B027 - most meters keep no peak of their own
        """Start `peak` afresh."""

    def peak(self) -> int | None:
        """Return the most bytes in use since `reset_peak`, where the system keeps count between samples."""
        return None


class Trace:
    def __init__(self, baseline: int = 0) -> None:
        self._baseline = baseline
        self._samples: list[tuple[float, int]] = []  # seconds, and bytes above the baseline
        self._peak = 0

    def __len__(self) -> int:
        return len(self._samples)

    def add(self, used: int | None, at: float | None = None) -> None:
        """A reading that failed is left out."""
        if used is not None:
            self._samples.append((time.perf_counter() if at is None else at, max(0, used - self._baseline)))
            self.add_peak(used)

    def add_peak(self, used: int | None) -> None:
        """Record a level that is known to have been reached at some time."""
        if used is not None:
            self._peak = max(self._peak, used - self._baseline)

    @property
    def max_mib(self) -> float:
        return self._peak / MIB

    @property
    def avg_mib(self) -> float:
        """The mean is weighted by time: each sample stands for half the gap on either side of it."""
        span = self._samples[-1][0] - self._samples[0][0]
        if span <= 0:
            return self._samples[0][1] / MIB
        area = sum((end - start) * (a + b) / 2 for (start, a), (end, b) in itertools.pairwise(self._samples))
        return min(area / span / MIB, self.max_mib)

    def timeline(self, points: int = _TIMELINE_POINTS) -> list[tuple[float, float]]:
        """Return (ms, MiB) pairs. Thinning keeps the lowest and the highest sample of each stretch."""
        step = -(-2 * len(self._samples) // points)
        kept: set[tuple[float, int]] = set()
        for first in range(0, len(self._samples), step):
            stretch = self._samples[first : first + step]
            kept.update(pick(stretch, key=lambda sample: sample[1]) for pick in (min, max))
        origin = self._samples[0][0]
        return [(round((at - origin) * 1000, 3), round(used / MIB, 2)) for at, used in sorted(kept)]
