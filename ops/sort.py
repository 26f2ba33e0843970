"""sort and argsort: topk's merge sort, keeping everything."""

import numpy as np

import lt_harness as lt

from ._layout import NUMBERS, PIECE, Around, around, require_dtype, with_axis
from ._ordering import Winners, index_dtype, select
from ._ordering_reference import leaders, row_tile, sort_keys


def expect_sorted(data: lt.LazyArray, axis: int | None, is_ascend: bool, *, indices: bool) -> lt.Expected:
    rows = around(data.shape, axis)
    shape, dtype = with_axis(data.shape, axis, rows.length), None if indices else data.dtype
    if rows.length > PIECE:
        check = _check_permutation if indices else _check_values
        return lt.Expected(
            shape,
            verifier=lambda window, actual: check(data.reshape(*rows), window, actual, not is_ascend),
            dtype=dtype,
            view=rows,
            tile=(1, PIECE, 1),
        )
    first = leaders(data, rows, rows.length, not is_ascend)
    outers = max(1, PIECE // max(1, rows.length * rows.inner))
    tile = outers, rows.length, max(1, min(row_tile(rows, 0)[2], PIECE // max(1, rows.length)))
    return lt.Expected(shape, lambda at: first(at[0], at[2])[indices][:, at[1]], dtype=dtype, view=rows, tile=tile)


def _with_predecessor(window: lt.Window, actual: lt.Reader) -> tuple[int, lt.Array]:
    first = max(0, window[1].start - 1)
    return first, actual((window[0], slice(first, window[1].stop), window[2])).ravel()


def _require(right: lt.Array, window: lt.Window, first: int, expected: str, found: lt.Array) -> None:
    if not right.all():
        at = int(right.argmin())
        raise lt.Mismatch((window[0].start, first + at, window[2].start), expected, found[at])


def _check_permutation(data: lt.LazyArray, window: lt.Window, actual: lt.Reader, descending: bool) -> None:
    """Valid indices whose (key, index) pairs strictly rise can only be the stable order."""
    rows = Around(*data.shape)
    first, found = _with_predecessor(window, actual)
    _require((found >= 0) & (found < rows.length), window, first, f"an index below {rows.length:,}", found)
    keys = sort_keys(
        data.at((window[0].start * rows.length + found.astype(np.int64)) * rows.inner + window[2].start), descending
    )
    rises = (keys[:-1] < keys[1:]) | ((keys[:-1] == keys[1:]) & (found[:-1] < found[1:]))
    _require(rises, window, first + 1, "an index that ranks after the one before", found[1:])


def _check_values(data: lt.LazyArray, window: lt.Window, actual: lt.Reader, descending: bool) -> None:
    """In order, and with the same checksum as the row that went in."""
    first, found = _with_predecessor(window, actual)
    keys = sort_keys(found, descending)
    _require(keys[:-1] <= keys[1:], window, first + 1, "a value that does not rank before the one before", found[1:])
    if window[1].start == 0:
        length = data.shape[1]
        parts = [(window[0], slice(at, min(at + PIECE, length)), window[2]) for at in range(0, length, PIECE)]
        if sum(_checksum(data[part]) - _checksum(actual(part)) for part in parts) % 2**64:
            raise lt.Mismatch((window[0].start, 0, window[2].start), "the row's own values from here on", "others")


def _checksum(values: lt.Array) -> int:
    bits = (values.view(f"u{values.dtype.itemsize}").astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    return int((bits ^ (bits >> np.uint64(29))).sum())


@lt.operator(windowed=lambda data, axis, is_ascend: expect_sorted(data, axis, is_ascend, indices=False), tolerance=0)
def sort(dev: lt.Device, data: lt.Tensor, *, axis: int | None = -1, is_ascend: bool = True) -> lt.Tensor:
    require_dtype(data, NUMBERS)
    rows = around(data.shape, axis)
    out = dev.empty(with_axis(data.shape, axis, rows.length), data.dtype)
    select(dev, data, rows, rows.length, Winners(values=out), descending=not is_ascend)
    return out


@lt.operator(
    windowed=lambda data, axis, is_ascend, dtype: expect_sorted(data, axis, is_ascend, indices=True), tolerance=0
)
def argsort(
    dev: lt.Device, data: lt.Tensor, *, axis: int | None = -1, is_ascend: bool = True, dtype: str | None = None
) -> lt.Tensor:
    require_dtype(data, NUMBERS)
    rows = around(data.shape, axis)
    shape = with_axis(data.shape, axis, rows.length)
    out = dev.empty(shape, index_dtype(dev, dtype, rows.length), range=(0, rows.length - 1))
    select(dev, data, rows, rows.length, Winners(indices=out), descending=not is_ascend)
    return out
