"""Thrust's sorts, which CuPy has precompiled. Each sorts along the last axis, and is stable."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lt_harness.model.tensors import Array
from lt_harness.virtual.contents import Range, as_range
from lt_harness.virtual.cupy.closed import compute, workspace
from lt_harness.virtual.cupy.views import ArraySummary, ArrayView, as_integers

_INDEX = np.dtype(np.int64)


def _order(values: Array, descending: bool) -> Array:
    """NaNs come last in either direction."""
    if not descending:
        return np.argsort(values, kind="stable")
    return np.argsort(~values if values.dtype.kind in "biu" else -values, kind="stable")


def _positions(count: int) -> ArraySummary:
    return ArraySummary(Range(_INDEX, 0, count - 1))


def _second_buffer(count: int, bytes_each: int) -> None:
    """A sort moves all that it is given to and fro."""
    workspace("Thrust's sort", count * bytes_each)


def _sort(dtype: Any, data: int, keys: int, shape: Sequence[int], descending: bool = False) -> None:
    view = ArrayView.dense(data, dtype, *shape)
    contents, integers = view.summary().contents, as_integers(view.dtype)
    same_range = ArraySummary((integers is not None and as_range(contents, integers, view.nbytes)) or contents)
    _second_buffer(view.size, view.dtype.itemsize + _INDEX.itemsize * bool(keys))
    compute("Thrust", "sort", view, [view], lambda x: np.take_along_axis(x, _order(x, descending), -1), same_range)


def _argsort(dtype: Any, result: int, data: int, keys: int, shape: Sequence[int], descending: bool = False) -> None:
    output, view = ArrayView.dense(result, _INDEX, *shape), ArrayView.dense(data, dtype, *shape)
    _second_buffer(view.size, view.dtype.itemsize + _INDEX.itemsize * (1 + bool(keys)))
    compute("Thrust", "argsort", output, [view], lambda values: _order(values, descending), _positions(shape[-1]))


def _lexsort(dtype: Any, result: int, keys: int, key_count: int, length: int) -> None:
    output, view = ArrayView.dense(result, _INDEX, length), ArrayView.dense(keys, dtype, key_count, length)
    _second_buffer(length, _INDEX.itemsize)
    compute("Thrust", "lexsort", output, [view], np.lexsort, _positions(length))


FUNCTIONS: dict[str, Callable[..., None]] = {"sort": _sort, "argsort": _argsort, "lexsort": _lexsort}
