"""Triton's real compiler and ptxas, which need no GPU."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler.compiler import compile as real_compile  # taken before compiling.py replaces it

from lt_harness.model.cards import WARP_SIZE, Card
from lt_harness.model.kernels import KernelUse
from lt_harness.toolchain import machine_code
from lt_harness.toolchain.cache import cache_folder


class Metadata(SimpleNamespace):
    """Stands for a compiled kernel's. Only its shared memory needs the real compiler."""

    __slots__ = ("_use",)

    def __init__(self, use: Callable[[], KernelUse], /, **known: Any) -> None:
        super().__init__(**known)
        self._use = use

    @property
    def shared(self) -> int:
        return self._use().static_shared_bytes


def compile_for(card: Card, source: Any, options: dict[str, Any]) -> Any:
    """Returns Triton's `CompiledKernel`. The user's own cache of kernels is left alone."""
    target = GPUTarget("cuda", 10 * card.capability[0] + card.capability[1], WARP_SIZE)
    with triton.knobs.cache.scope():
        triton.knobs.cache.dir = str(cache_folder() / "triton")
        return real_compile(source, target, options)


def use_of(compiled: Any, card: Card) -> KernelUse:
    cubin, metadata = compiled.asm["cubin"], compiled.metadata
    registers = machine_code.registers(cubin)
    return KernelUse(
        compiled.name,
        card.arch,
        registers,
        metadata.shared,
        machine_code.local_bytes(cubin),
        machine_code.instructions(cubin, compiled.name),
        machine_code.wide_divisions(compiled.asm["ptx"], compiled.name),
        card.occupancy(WARP_SIZE * metadata.num_warps, registers, metadata.shared),
    )
