"""Shape arithmetic, and the host's half of the structs in common.cuh."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

import lt_harness as lt

THREADS = 256
WARP = 32
MAX_RANK = 8
PIECE = 2**20  # elements that a reference holds at a time
FLOATS = ("float16", "bfloat16", "float32", "float64")
NUMBERS = (*FLOATS, "int8", "int32", "int64")


def cdiv(a: int, b: int) -> int:
    return -(-a // b)


def power_of_two_above(n: int) -> int:
    return 1 << max(n - 1, 0).bit_length()


def require_dtype(tensor: lt.Tensor, allowed: Sequence[str], what: str = "data") -> None:
    require_packed(tensor)
    if tensor.dtype.name not in allowed:
        raise ValueError(f"{what} must be one of {', '.join(allowed)}, not {tensor.dtype}")


def require_packed(*tensors: lt.Tensor) -> None:
    """The kernels take no strides, and load 16 bytes at a time."""
    for tensor in tensors:
        if not tensor.is_contiguous or tensor.offset * tensor.dtype.itemsize % 16:
            raise ValueError(
                "this operator takes contiguous tensors that start at a multiple of 16 bytes, "
                f"not a view with strides {tensor.strides} and offset {tensor.offset:,}"
            )


def positive_axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise ValueError(f"axis {axis} does not exist in a tensor of rank {rank}")
    return axis % rank


class Around(NamedTuple):
    """A tensor as (outer, length, inner) around one of its axes."""

    outer: int
    length: int
    inner: int

    @property
    def rows(self) -> int:
        return self.outer * self.inner


def around(shape: Sequence[int], axis: int | None) -> Around:
    """With no axis, the tensor is flattened."""
    if axis is None:
        return Around(1, math.prod(shape), 1)
    axis = positive_axis(axis, len(shape))
    return Around(math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :]))


def with_axis(shape: Sequence[int], axis: int | None, *extents: int) -> lt.Shape:
    """`shape` with this axis replaced by `extents`."""
    if axis is None:
        return extents
    axis = positive_axis(axis, len(shape))
    return (*shape[:axis], *extents, *shape[axis + 1 :])


def row_major_strides(shape: Sequence[int]) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def widest_word(nbytes: int) -> int:
    return math.gcd(nbytes, 16)


def pack(dev: lt.Device, *fields: int) -> lt.Array:
    """A struct whose fields are all as wide as index_t. NumPy refuses a value that does not fit."""
    return np.array(fields, dev.index_dtype)


def divisor(dev: lt.Device, value: int) -> tuple[int, int, int]:
    """The fields of a Divisor, after Granlund and Montgomery's division by invariant integers."""
    bits = 8 * dev.index_dtype.itemsize
    shift = (value - 1).bit_length()
    magic = 2**bits * (2**shift - value) // value + 1
    return value, magic - (2**bits if magic >> (bits - 1) else 0), shift  # the unsigned magic's bits, as signed


def axes_struct(dev: lt.Device, extents: Sequence[int], *strides: Sequence[int]) -> lt.Array:
    """An Axes with one operand for each list of strides. All are given outermost first."""
    fields = [len(extents)]
    for axis in reversed(range(len(extents))):
        fields += [*divisor(dev, extents[axis]), *(operand[axis] for operand in strides)]
    return pack(dev, *fields, *[0] * ((MAX_RANK - len(extents)) * (3 + len(strides))))


def merge_axes(extents: Sequence[int], *strides: Sequence[int]) -> tuple[list[int], list[list[int]]]:
    """Drop axes of size 1, and join neighbours that every operand walks as one."""
    merged: list[tuple[int, list[int]]] = []
    for axis, extent in enumerate(extents):
        steps = [operand[axis] for operand in strides]
        if merged and merged[-1][1] == [step * extent for step in steps]:
            merged[-1] = merged[-1][0] * extent, steps
        elif extent != 1:
            merged.append((extent, steps))
    return [extent for extent, _ in merged], [[steps[o] for _, steps in merged] for o in range(len(strides))]


def tiling(
    dev: lt.Device, rows: int, cols: int, per_block: int = 2048, lanes: int = 1
) -> tuple[int, tuple[int, int], lt.Array]:
    """The grid, the block and the Tiling for a matrix that is not empty, for threads that take `lanes` columns each."""
    across = cdiv(cols, per_block)
    tile_cols = min(cols, cdiv(cols, across * WARP * lanes) * WARP * lanes)
    tile_rows = min(rows, max(1, per_block // tile_cols))
    threads_across = min(WARP, power_of_two_above(cdiv(tile_cols, lanes)))
    threads_down = min(1 << tile_rows.bit_length() - 1, THREADS // threads_across)
    tile_rows -= tile_rows % threads_down
    struct = pack(dev, rows, cols, tile_rows, tile_cols, *divisor(dev, across))
    return cdiv(rows, tile_rows) * across, (THREADS // threads_down, threads_down), struct
