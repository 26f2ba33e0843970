"""The first k of each row, in NumPy, reading a long row a piece at a time."""

import functools
from collections.abc import Callable

import numpy as np

import lt_harness as lt

from ._layout import PIECE, Around

Leaders = Callable[[slice, slice], tuple[lt.Array, lt.Array]]


def sort_keys(values: lt.Array, descending: bool) -> lt.Array:
    """Integers whose ascending order is the wanted one: NaN is highest, and the two zeros are equal."""
    keys = values
    if lt.is_float(values.dtype):
        bits = values.view(f"i{values.dtype.itemsize}")
        top = np.iinfo(bits.dtype).max
        keys = np.where(np.isnan(values), top, np.where(bits < 0, -(bits & top), bits))
    return ~keys if descending else keys


def row_tile(axis: Around, length: int) -> lt.Shape:
    """Windows of `length` along the axis, and as many rows as make up one piece of input."""
    inners = max(1, min(axis.inner, PIECE // max(1, min(axis.length, 4096))))
    return max(1, PIECE // max(1, axis.length * inners)), length, inners


def leaders(data: lt.LazyArray, axis: Around, k: int, descending: bool) -> Leaders:
    """For a block of rows, their first k values and indices, each as (outers, k, inners)."""
    viewed = data.reshape(*axis)

    @functools.lru_cache(maxsize=8)  # values and indices are asked for one after the other
    def find(outers: range, inners: range) -> tuple[lt.Array, lt.Array]:
        rows = len(outers) * len(inners)
        step = max(k, PIECE // rows)
        values, indices = np.empty((rows, 0), data.dtype), np.empty((rows, 0), np.int64)
        for first in range(0, axis.length, step):
            piece = viewed[outers.start : outers.stop, first : first + step, inners.start : inners.stop]
            piece = piece.transpose(0, 2, 1).reshape(rows, -1)
            keys = sort_keys(piece, descending)
            if first and not (keys.min(axis=1) < sort_keys(values[:, -1], descending)).any():
                continue
            best = _first_places(keys, k)
            values = np.hstack([values, np.take_along_axis(piece, best, axis=1)])
            indices = np.hstack([indices, best + first])
            if first:
                best = _first_places(sort_keys(values, descending), k)
                values, indices = np.take_along_axis(values, best, axis=1), np.take_along_axis(indices, best, axis=1)
        shape = (len(outers), len(inners), k)
        return values.reshape(shape).transpose(0, 2, 1), indices.reshape(shape).transpose(0, 2, 1)

    return lambda outers, inners: find(range(outers.start, outers.stop), range(inners.start, inners.stop))


def _first_places(keys: lt.Array, k: int) -> lt.Array:
    """The places of each row's k smallest keys, in stable order."""
    rows, length = keys.shape
    if length < 16 * k:
        return np.argsort(keys, axis=1, kind="stable")[:, :k]
    # Each of k groups has a key that is at most its minimum's bound, so nothing above that bound can place.
    bound = keys[:, : length // k * k].reshape(rows, k, -1).min(axis=2).max(axis=1, keepdims=True)
    row_of, place = np.divmod(np.flatnonzero(keys <= bound), length)
    ordered = place[np.lexsort((keys[row_of, place], row_of))]
    first: lt.Array = ordered[np.searchsorted(row_of, np.arange(rows))[:, None] + np.arange(k)]
    return first
