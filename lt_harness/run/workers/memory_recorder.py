"""Samples a worker's memory while it runs, and at each of its marks, for the measuring pass."""

from lt_harness.measure.meter import Meter, Trace
from lt_harness.results.record import Result
from lt_harness.run.workers.protocol import Mark, Reading
from lt_harness.units import MIB


class MemoryRecorder:
    def __init__(self, meter: Meter | None) -> None:
        self._meter = meter
        self._baseline: int | None = None
        self._trace = Trace()
        self._running = False
        self._whole = False

    @property
    def interval(self) -> float | None:
        """Return seconds until the next sample, or None while the operator is not being measured."""
        return self._meter.interval if self._meter and self._running else None

    def sample(self) -> None:
        if self._meter and self._running:
            self._trace.add(self._meter.read(), self._meter.now())

    def answer(self, mark: Mark) -> Reading:
        if not (meter := self._meter):
            return Reading(None, 0)
        used = meter.read()
        if mark is Mark.BASELINE:
            self._baseline, self._trace = used, Trace(used or 0)
            self._whole = True
        elif mark is Mark.START:
            meter.reset_peak()
            self._running = True
        if mark is not Mark.LEVEL:
            self._whole &= used is not None  # a peak that was missed would leave the figures too low
        if self._running:
            self._trace.add(used, meter.now())
        if mark is Mark.STOP:
            self._trace.add_peak(meter.peak())
            self._running = False
        return Reading(used if meter.per_process else None, meter.interval)

    def record(self, result: Result) -> None:
        if self._meter and self._baseline is not None and self._whole and len(self._trace) and not self._running:
            result.avg_mib, result.max_mib = round(self._trace.avg_mib, 2), round(self._trace.max_mib, 2)
            result.baseline_mib = round(self._baseline / MIB, 2)
            result.memory_source, result.samples = self._meter.source, len(self._trace)
            result.timeline = self._trace.timeline()
