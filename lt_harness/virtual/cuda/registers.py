"""Checks that a block fits the card's registers, for launch files and programs alike."""

import functools

from lt_harness.model.builds import IndexType
from lt_harness.model.cards import REGISTERS_PER_MULTIPROCESSOR, WARP_SIZE
from lt_harness.model.kernels import Kernel
from lt_harness.model.launches import THREAD_LIMIT
from lt_harness.model.places import Place
from lt_harness.sim import CLANG_FLAGS, Program
from lt_harness.toolchain.nvrtc import has_nvrtc
from lt_harness.toolchain.register_counts import count_registers
from lt_harness.verdicts.doubts import Doubt, DoubtKind
from lt_harness.verdicts.findings import Finding
from lt_harness.verdicts.kinds import FindingKind

MOST_PER_THREAD = 255
# A card hands out registers to warps in fours, and to each thread in eights.
_THREAD_UNIT, _REGISTER_UNIT = 4 * WARP_SIZE, 8


class RegisterCheck:
    """Only NVRTC knows how many a thread takes. It is slow, so it is asked only about a block that might not fit."""

    def __init__(self, kernel: Kernel, program: Program, index_type: IndexType, cap: int | None = None) -> None:
        """`cap` is what `-maxrregcount` gives the compiler."""
        self._kernel, self._program, self._index_type = kernel, program, index_type
        self._cap = cap or MOST_PER_THREAD

    def findings(self, threads: int, place: Place | None) -> tuple[Finding, ...]:
        allowed = _allowed_per_thread(threads)
        if self._surely_fits(threads) or self._count is None or self._count <= allowed:
            return ()
        headline = (
            f"CUDA refuses this launch: each thread takes {self._count} registers on {self._kernel.arch}, "
            f"but a block of {threads:,} leaves each {allowed}"
        )
        advice = f"use a smaller block, or give the kernel `__launch_bounds__({threads})`"
        return (Finding(FindingKind.LAUNCH_LIMIT, place, headline, (), advice),)

    def doubts(self, threads: int) -> tuple[Doubt, ...]:
        if self._surely_fits(threads) or self._count is not None:
            return ()
        allowed = _allowed_per_thread(threads)
        limit = f"A block of {threads:,} threads launches only if each takes at most {allowed} registers"
        if has_nvrtc():
            why = f"That was not checked for {self._kernel.name.partition('<')[0]}, which NVRTC cannot compile alone"
        else:
            why = "That was not checked: it needs NVRTC, from the extra [cuda12] or [cuda13]"
        return (Doubt(DoubtKind.NOT_CHECKED, f"{limit}. {why}."),)

    def admits(self, threads: int) -> bool:
        return 0 < threads <= (self._program.most_threads or THREAD_LIMIT) and not self.findings(threads, None)

    def most_threads(self) -> int:
        """Returns the size of the largest block that is not refused."""
        sizes = range(THREAD_LIMIT, 0, -_THREAD_UNIT)
        return self._program.most_threads or next(filter(self.admits, sizes))

    def _surely_fits(self, threads: int) -> bool:
        """The compiler keeps within `__launch_bounds__`. A block that is too large is refused for that."""
        return bool(self._program.most_threads) or threads > THREAD_LIMIT or _allowed_per_thread(threads) >= self._cap

    @functools.cached_property
    def _count(self) -> int | None:
        count = count_registers(self._kernel, self._index_type, CLANG_FLAGS) if has_nvrtc() else None
        return count and min(count, self._cap)


def _allowed_per_thread(threads: int) -> int:
    rounded_up = -(-max(threads, 1) // _THREAD_UNIT) * _THREAD_UNIT
    return REGISTERS_PER_MULTIPROCESSOR // rounded_up // _REGISTER_UNIT * _REGISTER_UNIT
