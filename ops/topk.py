from collections.abc import Sequence
from pathlib import Path

import numpy as np

import lt_harness as lt

from ._fill import zeros
from ._layout import FLOATS, NUMBERS, PIECE, THREADS, around, axes_struct, cdiv, require_dtype, with_axis
from ._ordering import Winners, index_dtype, select
from ._ordering_reference import leaders, row_tile

KERNELS = lt.Source(Path(__file__).with_suffix(".cu"))
RETURN_TYPES = ("value", "indices", "both", "mask")
GRADIENTS_PER_BLOCK = 1024


def expect_topk(
    data: lt.LazyArray, *, axis: int | None, k: int, ret_typ: str, is_ascend: bool, dtype: str | None
) -> list[lt.Expected]:
    rows = around(data.shape, axis)
    k = k if k > 0 else rows.length
    first = leaders(data, rows, k, not is_ascend)

    def marks(window: lt.Window) -> lt.Array:
        outers, places, inners = window
        marked = np.zeros([part.stop - part.start for part in window], data.dtype)
        indices = first(outers, inners)[1]
        outer, rank, inner = np.nonzero((indices >= places.start) & (indices < places.stop))
        marked[outer, indices[outer, rank, inner] - places.start, inner] = 1
        return marked

    def column(which: int, of: lt.DType | None) -> lt.Expected:
        return lt.Expected(
            with_axis(data.shape, axis, k),
            lambda window: first(window[0], window[2])[which][:, window[1]],
            dtype=of,
            view=(rows.outer, k, rows.inner),
            tile=row_tile(rows, k),
        )

    if ret_typ == "mask":
        outers, _, inners = row_tile(rows, k)
        return [lt.Expected(data.shape, marks, dtype=data.dtype, view=rows, tile=(outers, PIECE // inners, inners))]
    values, indices = column(0, data.dtype), column(1, np.dtype(dtype) if dtype else None)
    return {"value": [values], "indices": [indices], "both": [values, indices]}[ret_typ]


@lt.operator(windowed=expect_topk, tolerance=0)
def topk(
    dev: lt.Device,
    data: lt.Tensor,
    *,
    axis: int | None = -1,
    k: int = 1,
    ret_typ: str = "indices",
    is_ascend: bool = False,
    dtype: str | None = None,
) -> tuple[lt.Tensor, ...]:
    """The k largest along `axis`, or the smallest with `is_ascend`. A k of 0 or less takes the whole axis."""
    require_dtype(data, NUMBERS)
    if ret_typ not in RETURN_TYPES:
        raise ValueError(f"ret_typ must be one of {', '.join(RETURN_TYPES)}, not {ret_typ!r}")
    rows = around(data.shape, axis)
    if k > rows.length:
        raise ValueError(f"k is {k:,}, but the axis has only {rows.length:,} elements")
    k = k if k > 0 else rows.length
    shape = with_axis(data.shape, axis, k)
    winners = Winners(
        dev.empty(shape, data.dtype) if ret_typ in ("value", "both") else None,
        dev.empty(shape, index_dtype(dev, dtype, rows.length), range=(0, rows.length - 1))
        if ret_typ in ("indices", "both")
        else None,
        zeros(dev, data.shape, data.dtype) if ret_typ == "mask" else None,
    )
    select(dev, data, rows, k, winners, descending=not is_ascend)
    return tuple(filter(None, winners))


def expect_topk_backward(
    grad: lt.LazyArray, indices: lt.LazyArray, *, shape: Sequence[int], axis: int | None
) -> lt.Expected:
    rows, taken = around(shape, axis), around(grad.shape, axis)

    def values(window: lt.Window) -> lt.Array:
        outers, places, inners = window
        sums = np.zeros([part.stop - part.start for part in window], np.promote_types(grad.dtype, np.float32))
        step = max(1, PIECE // sums[:, 0].size)
        for first in range(0, taken.length, step):
            part = outers, slice(first, first + step), inners
            targets = indices.reshape(*taken)[part].astype(np.int64)
            hit = np.nonzero((targets >= places.start) & (targets < places.stop))
            np.add.at(sums, (hit[0], targets[hit] - places.start, hit[2]), grad.reshape(*taken)[part][hit])
        return sums

    return lt.Expected(tuple(shape), values, dtype=grad.dtype, view=rows)


@lt.operator(windowed=expect_topk_backward)
def topk_backward(
    dev: lt.Device, grad: lt.Tensor, indices: lt.Tensor, *, shape: Sequence[int], axis: int | None = -1
) -> lt.Tensor:
    """The gradient for topk's data, which has this `shape`, from that of its values and the indices it returned."""
    require_dtype(grad, FLOATS, "the gradient")
    require_dtype(indices, ("int32", "int64"), "the indices")
    rows, taken = around(shape, axis), around(grad.shape, axis)
    if not grad.shape == indices.shape == with_axis(shape, axis, taken.length):
        raise ValueError(f"gradient {grad.shape} and indices {indices.shape} are not topk's outputs for {tuple(shape)}")
    out = zeros(dev, shape, grad.dtype)
    if out.size and grad.size:
        row_starts = axes_struct(dev, taken, [rows.length * rows.inner, 0, 1])
        dev.launch(
            KERNELS.kernel("scatter_gradient", grad.dtype, indices.dtype),
            cdiv(grad.size, GRADIENTS_PER_BLOCK),
            THREADS,
            *(out, grad, indices, grad.size, GRADIENTS_PER_BLOCK, row_starts, rows.length, rows.inner),
            any_block_size=True,
        )
    return out
