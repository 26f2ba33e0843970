"""Registers and shared memory per kernel, from NVRTC where it is installed. That needs no GPU."""

import functools
from collections.abc import Sequence
from contextlib import suppress

from lt_harness.devices.cuda.nvrtc import DEFAULT_ARCH, compile_cubin
from lt_harness.devices.physical import GpuIdentity
from lt_harness.errors import CompileError, UsageError
from lt_harness.model.builds import IndexType
from lt_harness.model.kernels import Kernel
from lt_harness.results.record import KernelUse, Result
from lt_harness.running.passes import LARGE_CASE_BYTES


class KernelResources:
    def __init__(self) -> None:
        self._described: set[tuple[str, str]] = set()
        self._use = functools.cache(_use)

    def of(
        self, result: Result, kernels: Sequence[tuple[Kernel, IndexType]], gpu: GpuIdentity | None
    ) -> list[KernelUse]:
        """On cpu each costs an extra compile, so only an operator's first case and its large ones get them."""
        is_large = (result.input_bytes or 0) + (result.peak_bytes or 0) >= LARGE_CASE_BYTES
        if not gpu and not is_large and (result.op, result.build) in self._described:
            return []
        if kernels:
            self._described.add((result.op, result.build))
        uses = (self._use(kernel, index_type, gpu.arch if gpu else DEFAULT_ARCH) for kernel, index_type in kernels)
        return [use for use in uses if use]


def _use(kernel: Kernel, index_type: IndexType, arch: str) -> KernelUse | None:
    with suppress(UsageError, CompileError):  # a cpu run needs neither NVRTC nor source that it accepts
        return compile_cubin(kernel, index_type, arch=arch).use
    return None
