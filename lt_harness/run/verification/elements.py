"""Decides whether an element counts as right.

An error is judged against the size of the right answer. Where terms cancel, an answer is far smaller than its
rounding errors suggest, so its size is the largest of three: its own magnitude, that of its neighbours, and that of
the terms which went into it. The last two count only up to 1, so that large values never excuse small ones.
"""

from collections.abc import Iterable

import numpy as np

from lt_harness.errors import Fault
from lt_harness.model.dtypes import element_type, is_float
from lt_harness.model.poison import bits, is_poison
from lt_harness.model.references import EXACT, Mismatch, Tolerance
from lt_harness.model.tensors import Array, Window

# A 16-bit float may be rounded four times on its way. An 8-bit one is only ever a result, and is rounded once.
DEFAULT_TOLERANCES = {
    "float8_e5m2": 0.14,
    "float8_e4m3fn": 0.07,
    "bfloat16": 1.6e-2,
    "float16": 2e-3,
    "float32": 2e-5,
    "float64": 1e-9,
}
# Relative errors that say nothing about a kernel.
ROUNDING = DEFAULT_TOLERANCES | {"bfloat16": 4.8e-3, "float16": 6e-4, "float32": 5e-7, "float64": 1e-15}
_SMALLEST_FLOAT32 = float(np.finfo(np.float32).smallest_normal)
_LARGEST_BORROWED_SIZE = 1
_SHORTEST_ROW = 16  # a shorter one may be small by chance


def compare(
    window: Window,
    expected: Array,
    actual: Array,
    tolerance: Tolerance,
    scale: float | None = None,
    term_sizes: Iterable[Array] = (),
) -> None:
    """Raise `Mismatch` for the window's first wrong element.

    `scale` takes the place of both borrowed sizes. `term_sizes` are estimates, each drawn only if it is needed.
    """
    if expected.shape != actual.shape:
        raise Fault(f"the reference returned shape {expected.shape} for a window of shape {actual.shape}")
    with np.errstate(all="ignore"):
        if not is_float(actual.dtype):
            right = np.asarray(expected == actual)
        elif not is_float(expected.dtype):  # an index held in a float must be exact
            right = np.asarray(expected == actual.astype(np.float64))
        else:
            right = _right_floats(expected, actual, tolerance, scale, term_sizes)
    if not right.all():
        at = np.unravel_index(np.argmin(right), right.shape)
        position = tuple(int(part.start + offset) for part, offset in zip(window, at, strict=True))
        raise Mismatch(position, expected[at], actual[at])


def _right_floats(
    expected: Array, actual: Array, tolerance: Tolerance, scale: float | None, term_sizes: Iterable[Array]
) -> Array:
    right: Array = np.asarray(bits(expected.astype(actual.dtype, copy=False)) == bits(actual))
    if actual.dtype.itemsize == 1:  # the poison is also what a negative overflow or NaN rounds to
        right &= ~is_poison(actual) | np.isnan(expected)
    if right.all():
        return right
    if (is_nan := np.isnan(expected)).any():
        right |= is_nan & np.isnan(actual) & ~is_poison(actual)
    if tolerance == EXACT:
        return right

    relative = DEFAULT_TOLERANCES[actual.dtype.name] if tolerance.relative is None else tolerance.relative
    smallest = float(element_type(actual.dtype).finfo.smallest_normal)  # below it, precision runs out
    flushed = smallest if smallest <= _SMALLEST_FLOAT32 else 0  # fast maths sends such values to zero
    wide = expected.astype(np.promote_types(expected.dtype, np.promote_types(actual.dtype, np.float32)), copy=False)
    magnitude = np.abs(wide)
    excess = np.abs(wide - actual) - (tolerance.absolute + flushed)

    def is_within(size: Array | float) -> Array:
        # A quotient, so that an infinite answer accepts nothing else.
        return np.asarray(excess / np.maximum(magnitude, size) <= relative)

    right |= is_within(max(smallest, scale or 0))
    if scale is not None or right.all():
        return right
    right |= is_within(np.minimum(_neighbour_size(magnitude), _LARGEST_BORROWED_SIZE))
    if right.all():
        return right
    at_best: Array = right | is_within(_LARGEST_BORROWED_SIZE)
    if not at_best.all():
        return at_best  # surely wrong, so the reference need not run again
    for size in term_sizes:
        right |= is_within(size)
        if right.all():
            break
    return right


def _neighbour_size(magnitude: Array) -> Array:
    """Return the window's upper quartile, which no outlier moves, or the mean of an element's row if that is less."""
    finite = np.where(np.isfinite(magnitude), magnitude, 0)
    nonzero = finite[finite > 0]
    size = np.asarray(np.quantile(nonzero, 0.75, method="lower") if nonzero.size else 0.0)
    long_axes = [axis for axis, extent in enumerate(finite.shape) if extent >= _SHORTEST_ROW]
    if long_axes:
        size = np.minimum(size, finite.mean(axis=long_axes[-1], keepdims=True))
    return size
