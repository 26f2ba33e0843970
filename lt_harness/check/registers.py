"""Checks that a block fits the card's registers. Only NVIDIA's compiler knows how many a thread takes."""

import math

from lt_harness.check.launch_file import LaunchFile, SizedLaunch
from lt_harness.errors import CompileError
from lt_harness.model.builds import IndexType
from lt_harness.model.places import Place
from lt_harness.sim import Program
from lt_harness.toolchain.nvrtc import compile_cubin, has_nvrtc
from lt_harness.verdicts.findings import Finding
from lt_harness.verdicts.kinds import FindingKind

_BLOCK_REGISTERS = 65536
_MOST_PER_THREAD = 256
_WARP = 32
# A card hands out registers to warps in fours, and to each thread in eights.
_WARP_UNIT, _REGISTER_UNIT = 4, 8


class RegisterCheck:
    def __init__(self, file: LaunchFile, program: Program, index_type: IndexType) -> None:
        self._file, self._program, self._index_type = file, program, index_type
        self.unchecked = ""  # a sentence, once there has been a block that may not fit and no count to tell by

    def findings(self, sized: SizedLaunch) -> list[Finding]:
        """NVRTC is slow, so it is asked only if the block could be too large. It keeps within `__launch_bounds__`."""
        threads = math.prod(sized.block)
        allowed = _BLOCK_REGISTERS // _rounded_up(max(threads, 1), _WARP * _WARP_UNIT)
        allowed -= allowed % _REGISTER_UNIT
        if allowed >= _MOST_PER_THREAD or self._program.most_threads or self.unchecked:
            return []
        registers = self._count(
            f"A block of {threads:,} threads launches only if each takes at most {allowed} registers"
        )
        if registers is None or registers <= allowed:
            return []
        headline = (
            f"CUDA refuses this launch: each thread takes {registers} registers on {self._file.kernel.arch}, "
            f"but a block of {threads:,} leaves each {allowed}"
        )
        advice = f"use a smaller block, or give the kernel `__launch_bounds__({threads})`"
        return [
            Finding(
                FindingKind.LAUNCH_LIMIT,
                Place(str(self._file.path), self._file.keys["block"].line),
                headline,
                (),
                advice,
            )
        ]

    def _count(self, limit: str) -> int | None:
        if not has_nvrtc():
            self.unchecked = f"{limit}. That was not checked: it needs NVRTC, from the extra [cuda12] or [cuda13]."
            return None
        kernel = self._file.kernel
        try:
            return compile_cubin(kernel, self._index_type, arch=kernel.arch).use.registers
        except CompileError:
            self.unchecked = f"{limit}. That was not checked, since NVRTC cannot compile the file as it stands."
            return None


def _rounded_up(number: int, unit: int) -> int:
    return -(-number // unit) * unit
