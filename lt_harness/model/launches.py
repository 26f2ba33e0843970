"""One kernel launch, and CUDA's limits on its geometry."""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, SupportsIndex

import numpy as np

from lt_harness.errors import Fault
from lt_harness.model.builds import IndexType
from lt_harness.model.kernels import Kernel
from lt_harness.model.tensors import Array, Tensor

Dim3 = tuple[int, int, int]
Argument = Tensor | int | float | np.generic | Array | None  # a NumPy array or record is a struct by value

GRID_LIMIT = (2**31 - 1, 65535, 65535)
BLOCK_LIMIT = (1024, 1024, 64)
THREAD_LIMIT = 1024
SHARED_LIMIT = 48 * 1024


@dataclass(frozen=True)
class Launch:
    kernel: Kernel
    index_type: IndexType
    grid: Dim3
    block: Dim3
    arguments: tuple[Argument, ...]
    shared_bytes: int = 0  # dynamic
    any_block_size: bool = False  # right with one thread per block, which is how cpu then runs it
    host_kernel: Kernel | None = None  # cpu runs this instead: same grid and arguments, one thread per block
    max_shared_bytes: int | None = None  # the opt-in to more dynamic shared memory


def as_dim3(extents: int | Sequence[int]) -> Dim3:
    given = [extents] if isinstance(extents, SupportsIndex) else list(extents)
    if not 1 <= len(given) <= 3:
        raise Fault(f"a grid or block has one to three extents, not {extents}")
    x, y, z = (*map(operator.index, given), 1, 1)[:3]
    return x, y, z


class GeometryProblem(NamedTuple):
    part: str  # "grid", "block" or "shared_bytes"
    text: str


class SharedMemory(NamedTuple):
    """What a launch asks of each block's shared memory, in bytes."""

    dynamic: int
    static: int = 0
    opt_in: int | None = None  # the dynamic bytes that cudaFuncSetAttribute was asked to allow


def geometry_problem(grid: Dim3, block: Dim3, shared: SharedMemory, card_shared_bytes: int) -> GeometryProblem | None:
    """Says why CUDA would refuse this launch, on a card that can give a block so much shared memory."""
    for part, extents, limits in (("grid", grid, GRID_LIMIT), ("block", block, BLOCK_LIMIT)):
        for axis, extent, limit in zip("xyz", extents, limits, strict=True):
            if not 1 <= extent <= limit:
                fold = "" if axis == "x" else ", or fold it into x"
                advice = f"; cap it and loop in the kernel{fold}" if part == "grid" and extent > 0 else ""
                return GeometryProblem(part, f"{part}.{axis} is {extent:,}, but CUDA allows 1 to {limit:,}{advice}")
    if math.prod(block) > THREAD_LIMIT:
        text = f"a block of {block} has {math.prod(block):,} threads, but CUDA allows {THREAD_LIMIT:,}"
        return GeometryProblem("block", text)
    text = _shared_memory_problem(shared, card_shared_bytes)
    return GeometryProblem("shared_bytes", text) if text else None


def _shared_memory_problem(shared: SharedMemory, card_shared_bytes: int) -> str:
    dynamic, static, opt_in = shared
    if static > SHARED_LIMIT:
        return f"a block has {static:,} bytes of static shared memory, but CUDA allows {SHARED_LIMIT:,}"
    if opt_in is None:
        if dynamic >= 0 and static + dynamic <= SHARED_LIMIT:
            return ""
        return (
            f"a block asks for {static + dynamic:,} bytes of shared memory, but CUDA allows {SHARED_LIMIT:,}, "
            f"or {card_shared_bytes:,} after an opt-in"
        )
    if static + opt_in > card_shared_bytes:
        return (
            f"it opts in to {opt_in:,} bytes of shared memory beside {static:,} static ones, "
            f"but the architecture allows {card_shared_bytes:,} in all"
        )
    if not 0 <= dynamic <= opt_in:
        return f"a block asks for {dynamic:,} bytes of dynamic shared memory, but the opt-in allows {opt_in:,}"
    return ""


def check_geometry(launch: Launch, static_shared_bytes: int, card_shared_bytes: int) -> None:
    shared = SharedMemory(launch.shared_bytes, static_shared_bytes, launch.max_shared_bytes)
    if problem := geometry_problem(launch.grid, launch.block, shared, card_shared_bytes):
        raise Fault(f"launch of {launch.kernel.name}: {problem.text}")
