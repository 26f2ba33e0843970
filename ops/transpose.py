import math
from collections.abc import Sequence
from pathlib import Path

import lt_harness as lt

from ._layout import (
    MAX_RANK,
    PIECE,
    THREADS,
    axes_struct,
    cdiv,
    merge_axes,
    pack,
    positive_axis,
    power_of_two_above,
    require_packed,
    row_major_strides,
    tiling,
    widest_word,
)

KERNELS = lt.Source(Path(__file__).with_suffix(".cu"))
TILE_BYTES = 16 * 1024
TILE_WORDS = 4096
SMALLEST_PLANE = 128  # below this many words, most of a tile's threads would idle


def permutation(axes: Sequence[int] | None, rank: int) -> list[int]:
    """With no axes, their order is reversed."""
    if rank > MAX_RANK:
        raise ValueError(f"transpose handles up to {MAX_RANK} axes, not {rank}")
    order = [positive_axis(axis, rank) for axis in axes or reversed(range(rank))]
    if sorted(order) != list(range(rank)):
        raise ValueError(f"axes {axes} are not a permutation of {rank} axes")
    return order


def expect_transpose(data: lt.LazyArray, *, axes: Sequence[int] | None) -> lt.Expected:
    order = permutation(axes, data.ndim)
    shape = tuple(data.shape[axis] for axis in order)

    def values(window: lt.Window) -> lt.Array:
        return data[tuple(window[order.index(axis)] for axis in range(data.ndim))].transpose(order)

    tile = list(shape)  # as square as can be, so that both sides have long runs
    while math.prod(tile) > PIECE:
        tile[tile.index(max(tile))] = power_of_two_above(max(tile)) // 2
    return lt.Expected(shape, values, dtype=data.dtype, tile=tuple(tile))


@lt.operator(windowed=expect_transpose, tolerance=0)
def transpose(dev: lt.Device, data: lt.Tensor, *, axes: Sequence[int] | None = None) -> lt.Tensor:
    order = permutation(axes, data.ndim)
    require_packed(data)
    out = dev.empty([data.shape[axis] for axis in order], data.dtype)
    if not out.size:
        return out
    data_strides = row_major_strides(data.shape)
    extents, (strides,) = merge_axes(out.shape, [data_strides[axis] for axis in order])
    row = 1
    if strides and strides[-1] == 1:
        row, _ = extents.pop(), strides.pop()
    word = widest_word(row * data.dtype.itemsize)
    per_word = word // data.dtype.itemsize
    strides = [stride // per_word for stride in strides]
    if row == per_word and extents and extents[strides.index(1)] * extents[-1] >= SMALLEST_PLANE:
        _through_tiles(dev, out, data, word, extents, strides)
    else:
        grid, block, tiles = tiling(dev, math.prod(extents), row // per_word)
        rows = axes_struct(dev, extents, strides)
        dev.launch(KERNELS.kernel("transpose_rows", word), grid, block, out, data, tiles, rows, any_block_size=True)
    return out


def _through_tiles(
    dev: lt.Device, out: lt.Tensor, data: lt.Tensor, word: int, extents: list[int], in_strides: list[int]
) -> None:
    out_strides = row_major_strides(extents)
    x, y = in_strides.index(1), len(extents) - 1
    words = min(TILE_WORDS, TILE_BYTES // word)
    height = min(power_of_two_above(extents[y]), max(64, words // power_of_two_above(extents[x])))
    width = min(power_of_two_above(extents[x]), words // height)
    sides = [{x: width, y: height}.get(axis, 1) for axis in range(len(extents))]
    counts = [cdiv(extent, side) for extent, side in zip(extents, sides, strict=True)]
    # An axis that one tile covers is never stepped along, and its step might not fit index_t.
    steps = [side if count > 1 else 0 for side, count in zip(sides, counts, strict=True)]
    units = (in_strides, out_strides, *([int(axis == along) for axis in range(len(extents))] for along in (x, y)))
    blocks = axes_struct(dev, counts, *([a * b for a, b in zip(steps, unit, strict=True)] for unit in units))
    logs = (side.bit_length() - 1 for side in (width, height))
    plane = pack(dev, extents[x], extents[y], in_strides[y], out_strides[x], *logs)
    dev.launch(
        KERNELS.kernel("transpose_tiles", word),
        math.prod(counts),
        THREADS,
        *(out, data, plane, blocks),
        shared_bytes=(width + 1) * height * word,
        host_kernel=KERNELS.kernel("transpose_tiles_on_host", word),
    )
