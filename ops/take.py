import functools
from collections.abc import Sequence
from pathlib import Path

import numpy as np

import lt_harness as lt

from ._fill import zeros
from ._layout import (
    FLOATS,
    PIECE,
    THREADS,
    around,
    cdiv,
    divisor,
    pack,
    require_dtype,
    require_packed,
    tiling,
    widest_word,
    with_axis,
)
from ._ordering import Winners, select

KERNELS = lt.Source(Path(__file__).with_suffix(".cu"))
INDEX_DTYPES = ("int32", "int64")
SLOTS_PER_BLOCK = 2048
GROUP = 256  # as in take.cu


def slots_of(indices: lt.Array, length: int, mode: str) -> lt.Array:
    wide = indices.astype(np.int64)
    return wide % length if mode == "wrap" else np.clip(wide, 0, length - 1)


def expect_take(data: lt.LazyArray, indices: lt.LazyArray, *, axis: int, mode: str) -> lt.Expected:
    outer, length, inner = around(data.shape, axis)

    def values(window: lt.Window) -> lt.Array:
        outers, picks, inners = window
        slots = slots_of(indices.reshape(-1)[picks], length, mode)
        rows = np.arange(outers.start, outers.stop)[:, None] * length + slots
        return data.runs(rows * inner + inners.start, inners.stop - inners.start)

    shape = with_axis(data.shape, axis, *indices.shape)
    return lt.Expected(shape, values, dtype=data.dtype, view=(outer, indices.size, inner))


@lt.operator(windowed=expect_take, tolerance=0)
def take(dev: lt.Device, data: lt.Tensor, indices: lt.Tensor, *, axis: int = 0, mode: str = "clip") -> lt.Tensor:
    outer, length, inner = around(data.shape, axis)
    wrap = _wraps(indices, length, mode)
    require_packed(data)
    out = dev.empty(with_axis(data.shape, axis, *indices.shape), data.dtype)
    if not out.size:
        return out
    row_bytes = inner * data.dtype.itemsize
    word = widest_word(row_bytes)
    if word == row_bytes:
        kernel = KERNELS.kernel("take_elements", word, indices.dtype)
        grid, block, tiles = tiling(dev, outer, indices.size)
        dev.launch(kernel, grid, block, out, data, indices, tiles, length, wrap, any_block_size=True)
    else:
        kernel = KERNELS.kernel("take_rows", word, indices.dtype)
        grid, block, tiles = tiling(dev, outer * indices.size, row_bytes // word)
        picks = pack(dev, *divisor(dev, indices.size))
        dev.launch(kernel, grid, block, out, data, indices, tiles, picks, length, wrap, any_block_size=True)
    return out


def expect_take_backward(
    grad: lt.LazyArray, indices: lt.LazyArray, *, shape: Sequence[int], axis: int, mode: str
) -> lt.Expected:
    outer, length, inner = around(shape, axis)

    @functools.lru_cache(maxsize=8)
    def sorted_chunk(first: int) -> tuple[lt.Array, lt.Array]:
        slots = slots_of(indices.reshape(-1)[first : first + PIECE], length, mode)
        order = np.argsort(slots)
        return slots[order], order + first

    def values(window: lt.Window) -> lt.Array:
        outers, targets, inners = window
        sums = np.zeros([part.stop - part.start for part in window])
        batch = max(1, PIECE // sums[:, 0].size)
        rows = np.arange(outers.start, outers.stop)[:, None] * indices.size
        for first in range(0, indices.size, PIECE):
            slots, picks = sorted_chunk(first)
            low, high = np.searchsorted(slots, [targets.start, targets.stop])
            for part in (slice(at, min(at + batch, high)) for at in range(low, high, batch)):
                terms = grad.runs((rows + picks[part]) * inner + inners.start, sums.shape[2])
                hit, openings = np.unique(slots[part], return_index=True)
                sums[:, hit - targets.start] += np.add.reduceat(terms.astype(np.float64), openings, axis=1)
        return sums

    return lt.Expected(tuple(shape), values, dtype=grad.dtype, view=(outer, length, inner))


@lt.operator(windowed=expect_take_backward)
def take_backward(
    dev: lt.Device, grad: lt.Tensor, indices: lt.Tensor, *, shape: Sequence[int], axis: int = 0, mode: str = "clip"
) -> lt.Tensor:
    """The gradient for take's data, which has this `shape`."""
    require_dtype(grad, FLOATS, "the gradient")
    outer, length, inner = around(shape, axis)
    wrap = _wraps(indices, length, mode)
    if grad.shape != (taken := with_axis(shape, axis, *indices.shape)):
        raise ValueError(f"the gradient has shape {grad.shape}, but take's output has {taken}")
    out = zeros(dev, shape, grad.dtype)
    if grad.size:
        slots, origins = _sorted_slots(dev, indices, length, wrap)
        subtotals = _subtotals(dev, grad, slots, origins, outer, inner)
        grid, block, tiles = tiling(dev, outer * indices.size, inner)
        picks = pack(dev, *divisor(dev, indices.size))
        kernel = KERNELS.kernel("sum_runs", grad.dtype)
        arguments = (out, grad, subtotals, slots, origins, tiles, picks, length, subtotals.shape[1])
        dev.launch(kernel, grid, block, *arguments, any_block_size=True)
    return out


def _subtotals(
    dev: lt.Device, grad: lt.Tensor, slots: lt.Tensor, origins: lt.Tensor, outer: int, inner: int
) -> lt.Tensor:
    """Sum each group of picks that lies within one run. Every group has room, so the bytes depend on shapes alone."""
    picks = slots.size
    spans = [GROUP**level for level in range(1, picks.bit_length()) if GROUP**level <= picks]
    subtotal_rows = sum(picks // span for span in spans)
    subtotals = dev.empty((outer, subtotal_rows, inner), "float64")
    terms, below, first_row = grad, pack(dev, picks, 0), 0
    for span in spans:
        groups, level = picks // span, pack(dev, subtotal_rows, first_row)
        grid, block, tiles = tiling(dev, outer * groups, inner, per_block=THREADS)
        dev.launch(
            KERNELS.kernel("sum_groups", terms.dtype),
            grid,
            block,
            *(subtotals, terms, slots, origins if terms is grad else None),
            *(tiles, pack(dev, *divisor(dev, groups)), span, level, below),
            any_block_size=True,
        )
        terms, below, first_row = subtotals, level, first_row + groups
    return subtotals


def _sorted_slots(dev: lt.Device, indices: lt.Tensor, length: int, wrap: bool) -> tuple[lt.Tensor, lt.Tensor]:
    picks = indices.size
    unsorted, slots = (dev.empty(picks, dev.index_dtype, range=(0, length - 1)) for _ in range(2))
    origins = dev.empty(picks, dev.index_dtype, range=(0, picks - 1))
    kernel, grid = KERNELS.kernel("find_slots", indices.dtype), cdiv(picks, SLOTS_PER_BLOCK)
    dev.launch(kernel, grid, THREADS, unsorted, indices, picks, SLOTS_PER_BLOCK, length, wrap, any_block_size=True)
    select(dev, unsorted, around(unsorted.shape, 0), picks, Winners(slots, origins), descending=False)
    return slots, origins


def _wraps(indices: lt.Tensor, length: int, mode: str) -> bool:
    require_dtype(indices, INDEX_DTYPES, "the indices")
    if mode not in ("clip", "wrap"):
        raise ValueError(f"mode must be 'clip' or 'wrap', not {mode!r}")
    if indices.size and not length:
        raise ValueError("cannot take from an empty axis")
    return mode == "wrap"
