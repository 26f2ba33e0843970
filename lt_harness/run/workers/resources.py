"""Gets each kernel's registers, memory and instructions from NVRTC, where it is installed. That needs no GPU."""

import math
from collections.abc import Sequence
from dataclasses import replace

from lt_harness.devices.physical import GpuIdentity
from lt_harness.errors import CompileError
from lt_harness.model import cards
from lt_harness.model.builds import IndexType
from lt_harness.model.kernels import Kernel, KernelUse
from lt_harness.model.launches import Launch
from lt_harness.results.record import Result, Status
from lt_harness.run.workers.passes import LARGE_CASE_BYTES
from lt_harness.toolchain.cache import kernel_key
from lt_harness.toolchain.nvrtc import DEFAULT_ARCH, compile_cubin, has_nvrtc

Variant = tuple[Kernel, IndexType]


class KernelResources:
    def __init__(self) -> None:
        self._described: set[tuple[str, str]] = set()
        self._refusals: dict[Variant, tuple[list[str], str]] = {}  # the source's cache key, and NVRTC's words

    def record(self, result: Result, launches: Sequence[Launch], gpu: GpuIdentity | None) -> None:
        """Add the kernels' resources to a result, or fail it if NVRTC refuses one, since no GPU could run that.

        On cpu each costs an extra compile, so only an operator's first case and its large ones get them.
        """
        kernels = [(launch.kernel, launch.index_type) for launch in launches]
        is_large = (result.input_bytes or 0) + (result.peak_bytes or 0) >= LARGE_CASE_BYTES
        is_due = gpu or is_large or (result.op, result.build) not in self._described
        if not kernels or not (is_due or self._refusals.keys() & kernels) or not has_nvrtc():
            return
        try:
            result.kernels = [self._of_launch(launch, gpu) for launch in launches]
            self._described.add((result.op, result.build))
        except CompileError as error:
            if result.status is Status.PASSED:
                result.status, result.detail = Status.FAILED, f"it ran on {result.device}, but for a GPU {error}"

    def _of_launch(self, launch: Launch, gpu: GpuIdentity | None) -> KernelUse:
        chosen = DEFAULT_ARCH if launch.kernel.arch == cards.DEFAULT_ARCH else launch.kernel.arch
        use = self._use((launch.kernel, launch.index_type), gpu.arch if gpu else chosen)
        if card := cards.ARCHITECTURES.get(use.arch):
            shared_bytes = use.static_shared_bytes + launch.shared_bytes
            return replace(use, occupancy=card.occupancy(math.prod(launch.block), use.registers, shared_bytes))
        return use

    def _use(self, variant: Variant, arch: str) -> KernelUse:
        source_key = kernel_key(variant[0])
        if variant in self._refusals and self._refusals[variant][0] == source_key:
            raise CompileError(self._refusals[variant][1])
        try:
            return compile_cubin(*variant, arch=arch).use
        except CompileError as error:
            self._refusals[variant] = source_key, str(error)
            raise
