"""Finds the size of the terms behind an answer, by running the reference again on inputs that are slightly off.

A sum that cancels to 1e-9 moves as much as its terms do, while a softmax of 1e-9 moves only by its own size.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from lt_harness.model.dtypes import is_float
from lt_harness.model.lazy import FetchedArray, LazyArray, mix
from lt_harness.model.tensors import Array, Window

_NUDGE = 2**-6  # the largest relative change of an input; above the rounding of 16-bit floats
_DRAWS = 8  # one draw's changes may cancel too
_FLOAT64_NOISE = 1e-12  # what a long float64 sum of terms near 1 may leave of zero
Rerun = Callable[[int, Window], Array]  # a window of the reference's answer, for a draw of nudged inputs


def nudged(inputs: Sequence[LazyArray], draw: int) -> list[LazyArray]:
    """Return the inputs, with each float changed by a small random share of itself."""
    return [
        _nudge(values, draw * len(inputs) + number) if is_float(values.dtype) else values
        for number, values in enumerate(inputs)
    ]


def term_sizes(rerun: Rerun, window: Window, expected: Array) -> Iterator[Array]:
    """Return estimates for each element of the window."""
    for draw in range(_DRAWS):
        try:
            answer = rerun(draw, window).astype(np.float64)
            moved = np.abs(answer - expected)
        except Exception:  # a reference may refuse such inputs, and then nothing excuses the error
            return
        if _is_noise(expected, answer):
            yield np.ones(expected.shape)
        yield np.where(np.isfinite(moved), moved / _NUDGE, 0)


def _is_noise(expected: Array, answer: Array) -> bool:
    """Return whether the answer is zero for any input, as a sum of centred values is, so that no nudge shows its terms.

    What the reference returns is then its own rounding, which takes either sign. A small true answer keeps its sign.
    """
    is_tiny = np.maximum(np.abs(expected), np.abs(answer)) < _FLOAT64_NOISE
    return bool(is_tiny.all() and np.mean(np.sign(expected) != np.sign(answer)) >= 0.25)


def _nudge(values: LazyArray, key: int) -> LazyArray:
    dtype = np.dtype(np.float32) if values.dtype.itemsize == 1 else values.dtype  # 8 bits would round it away

    def fetch(starts: Array, length: int) -> Array:
        uniform = mix(starts[:, None] + np.arange(length), key) * 2.0**-64
        changed: Array = values.runs(starts, length) * (1 + _NUDGE * (2 * uniform - 1))
        return changed.astype(dtype)

    return FetchedArray(values.shape, np.empty(0, dtype), fetch=fetch)
