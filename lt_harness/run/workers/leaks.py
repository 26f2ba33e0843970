"""Finds memory that an operator takes behind the device's back and keeps. A cache grows once; a leak grows again."""

import gc
import time
from collections.abc import Callable
from dataclasses import dataclass

from lt_harness.devices.physical import PhysicalBackend
from lt_harness.errors import Fault
from lt_harness.run.workers.protocol import Mark, Reading
from lt_harness.units import MIB, format_bytes

_COUNTED_NOISE = 16 * 1024  # bytes a call
_SAMPLED_NOISE = 3 * MIB // 2  # bytes in all; below NVML's step
_ROUNDS = 3
_CALLS_A_ROUND = 16
_SECONDS_A_ROUND = 0.25
_SHARE_OF_FREE_MEMORY = 16  # repeats may lose one part in this many


@dataclass(frozen=True)
class MemoryInUse:
    """A level is the memory in use between two calls."""

    counted: int  # exact, but only what the backend's `library_bytes` sees
    sampled: int | None  # everything, but coarse

    def growth_since(self, before: "MemoryInUse", calls: int) -> int:
        """Return bytes gained, or 0 if that may be noise."""
        counted = self.counted - before.counted
        if counted >= calls * _COUNTED_NOISE:
            return counted
        sampled = 0 if self.sampled is None or before.sampled is None else self.sampled - before.sampled
        return sampled if sampled > _SAMPLED_NOISE else 0


def repeat(run_once: Callable[[], None], backend: PhysicalBackend, seconds: float, most: int | None = None) -> int:
    """Call at least once, and stop before a leak can fill the device. Returns the number of calls."""
    free = backend.free_bytes() if seconds else 0
    started, calls = time.perf_counter(), 0
    while True:
        run_once()
        calls += 1
        if calls == most or time.perf_counter() - started >= seconds:
            return calls
        # Only as the count doubles, since asking takes time that the mean would include.
        if calls.bit_count() == 1 and free - backend.free_bytes() > free // _SHARE_OF_FREE_MEMORY:
            return calls


def check_level_holds(run_once: Callable[[], None], backend: PhysicalBackend, mark: Callable[[Mark], Reading]) -> None:
    def settled() -> MemoryInUse:
        gc.collect()
        backend.trim()
        return MemoryInUse(backend.library_bytes(), mark(Mark.LEVEL).own_bytes)

    before = settled()
    for _ in range(_ROUNDS):
        calls = repeat(run_once, backend, _SECONDS_A_ROUND, _CALLS_A_ROUND)
        after = settled()
        growth = after.growth_since(before, calls)
        if not growth:
            return
        if backend.free_bytes() < 2 * growth:
            break  # another round might not fit
        before = after
    raise Fault(f"the operator leaks about {format_bytes(growth / calls)} a call, allocated outside the device")
