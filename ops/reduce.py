from collections.abc import Iterator
from pathlib import Path

import numpy as np

import lt_harness as lt

from ._fill import zeros
from ._layout import (
    NUMBERS,
    PIECE,
    THREADS,
    WARP,
    Around,
    around,
    cdiv,
    divisor,
    pack,
    power_of_two_above,
    require_dtype,
    tiling,
    with_axis,
)
from ._ordering_reference import row_tile, sort_keys

KERNELS = lt.Source(Path(__file__).with_suffix(".cu"))
LONGEST_PART = 2**20
# For reduce_rows and for reduce_columns: how many results at once fill a GPU, and the least work worth one.
ENOUGH_TEAMS, SHORTEST_TEAM_PART = 8192, 4096
ENOUGH_COLUMNS, SHORTEST_COLUMN_PART = 2**19, 128
ELEMENTS_PER_BLOCK = 8192
COLUMNS_PER_BLOCK = 1024


def reduced_shape(shape: lt.Shape, axis: int | None) -> lt.Shape:
    """As in MXNet, reducing everything leaves one axis of size 1."""
    return with_axis(shape, axis) or (1,)


def pieces(data: lt.LazyArray, rows: Around, window: lt.Window) -> Iterator[tuple[int, lt.Array]]:
    """The rows behind a window of the (outer, 1, inner) output, a stretch of the axis at a time."""
    outers, _, inners = window
    step = max(1, PIECE // ((outers.stop - outers.start) * (inners.stop - inners.start)))
    for first in range(0, rows.length, step):
        yield first, data.reshape(*rows)[outers, first : first + step, inners]


def sum_dtype(dtype: lt.DType) -> lt.DType:
    return dtype if lt.is_float(dtype) else np.dtype(np.int64)


def expect_sum(data: lt.LazyArray, *, axis: int | None) -> lt.Expected:
    rows = around(data.shape, axis)

    def values(window: lt.Window) -> lt.Array:
        total = np.zeros(
            [part.stop - part.start for part in window], np.float64 if lt.is_float(data.dtype) else np.int64
        )
        for _, piece in pieces(data, rows, window):
            total += piece.sum(axis=1, dtype=total.dtype, keepdims=True)
        return total

    view, tile = (rows.outer, 1, rows.inner), row_tile(rows, 1)
    return lt.Expected(reduced_shape(data.shape, axis), values, dtype=sum_dtype(data.dtype), view=view, tile=tile)


def expect_first_maximum(data: lt.LazyArray, axis: int | None, *, index: bool) -> lt.Expected:
    rows = around(data.shape, axis)

    def values(window: lt.Window) -> lt.Array:
        best, where = None, None
        for first, piece in pieces(data, rows, window):
            places = sort_keys(piece, False).argmax(axis=1, keepdims=True)
            found = np.take_along_axis(piece, places, axis=1)
            if best is None or where is None:
                best, where = found, places
            better = sort_keys(found, False) > sort_keys(best, False)
            best, where = np.where(better, found, best), np.where(better, places + first, where)
        return np.asarray(where if index else best)

    view, tile = (rows.outer, 1, rows.inner), row_tile(rows, 1)
    return lt.Expected(
        reduced_shape(data.shape, axis), values, dtype=None if index else data.dtype, view=view, tile=tile
    )


@lt.operator(windowed=expect_sum, name="sum")
def total(dev: lt.Device, data: lt.Tensor, *, axis: int | None = None) -> lt.Tensor:
    """Floats are added in float64. Integers give int64."""
    require_dtype(data, NUMBERS)
    if not data.size:
        return zeros(dev, reduced_shape(data.shape, axis), sum_dtype(data.dtype))
    out = dev.empty(reduced_shape(data.shape, axis), sum_dtype(data.dtype))
    sum_into(dev, out, data, around(data.shape, axis))
    return out


def sum_into(dev: lt.Device, out: lt.Tensor, data: lt.Tensor, rows: Around) -> None:
    while (parts := _parts(rows)) > 1:
        partial = dev.empty((rows.outer, parts, rows.inner), "float64" if lt.is_float(data.dtype) else "int64")
        _reduce(dev, "Sum", (None, partial), (data, None), rows)
        data, rows = partial, Around(*partial.shape)
    _reduce(dev, "Sum", (None, out), (data, None), rows)


@lt.operator(windowed=lambda data, axis: expect_first_maximum(data, axis, index=False), tolerance=0, name="max")
def maximum(dev: lt.Device, data: lt.Tensor, *, axis: int | None = None) -> lt.Tensor:
    out = dev.empty(reduced_shape(data.shape, axis), data.dtype)
    _first_maximum(dev, (out, None), data, around(data.shape, axis))
    return out


@lt.operator(windowed=lambda data, axis: expect_first_maximum(data, axis, index=True), tolerance=0)
def argmax(dev: lt.Device, data: lt.Tensor, *, axis: int | None = None) -> lt.Tensor:
    rows = around(data.shape, axis)
    out = dev.empty(reduced_shape(data.shape, axis), dev.index_output_dtype, range=(0, rows.length - 1))
    _first_maximum(dev, (None, out), data, rows)
    return out


Pair = tuple[lt.Tensor | None, lt.Tensor | None]


def _first_maximum(dev: lt.Device, outputs: Pair, data: lt.Tensor, rows: Around) -> None:
    require_dtype(data, NUMBERS)
    if not rows.length:
        raise ValueError("an empty axis has no maximum")
    origins, reach = None, (0, rows.length - 1)
    while (parts := _parts(rows)) > 1:
        shape = Around(rows.outer, parts, rows.inner)
        partial = dev.empty(shape, data.dtype), dev.empty(shape, dev.index_dtype, range=reach) if outputs[1] else None
        _reduce(dev, "Maximum", partial, (data, origins), rows)
        (data, origins), rows = partial, shape
    _reduce(dev, "Maximum", outputs, (data, origins), rows)


def _part_length(rows: Around) -> int:
    enough, shortest = (ENOUGH_TEAMS, SHORTEST_TEAM_PART) if rows.inner == 1 else (ENOUGH_COLUMNS, SHORTEST_COLUMN_PART)
    wanted = cdiv(rows.length, max(1, enough // max(1, rows.rows)))
    longest = max(shortest, LONGEST_PART // min(max(1, rows.inner), COLUMNS_PER_BLOCK))
    return min(longest, cdiv(wanted, shortest) * shortest)


def _parts(rows: Around) -> int:
    return cdiv(rows.length, _part_length(rows))


def _reduce(
    dev: lt.Device, reducer: str, outputs: Pair, inputs: tuple[lt.Tensor, lt.Tensor | None], rows: Around
) -> None:
    if not rows.rows:
        return
    part_length, results = min(rows.length, _part_length(rows)), rows.outer * _parts(rows)
    arguments = (*outputs, *inputs, pack(dev, rows.length, part_length, *divisor(dev, _parts(rows))))
    types = reducer, inputs[0].dtype, outputs[1].dtype if outputs[1] else dev.index_dtype
    if rows.inner > 1:
        # A thread holds four columns, and a narrow matrix would give it as many rows to walk one after the other.
        per_block = COLUMNS_PER_BLOCK if rows.inner > THREADS else THREADS
        grid, block, tiles = tiling(dev, results, rows.inner, per_block)
        dev.launch(KERNELS.kernel("reduce_columns", *types), grid, block, *arguments, tiles, any_block_size=True)
        return
    lanes = min(WARP, power_of_two_above(cdiv(part_length, 8)))
    teams = THREADS // lanes
    per_block = teams * max(1, ELEMENTS_PER_BLOCK // (teams * part_length))
    kernel = KERNELS.kernel("reduce_rows", *types)
    dev.launch(kernel, cdiv(results, per_block), (lanes, teams), *arguments, results, per_block, any_block_size=True)
