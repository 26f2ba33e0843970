"""When an element counts as right."""

import numpy as np

from lt_harness.errors import Fault
from lt_harness.model.expected import Mismatch
from lt_harness.model.tensors import Array, DType, Window

DEFAULT_TOLERANCES = {"float16": 2e-3, "float32": 2e-5, "float64": 1e-9}


def poison_byte(dtype: DType) -> int:
    """Makes floats a NaN that no arithmetic produces, and integers a value that few results have."""
    return 0xFF if dtype.kind == "f" else 0xA5


def is_poison(values: Array) -> Array:
    size = values.dtype.itemsize
    poisoned: Array = _bits(values) == int.from_bytes(bytes([poison_byte(values.dtype)]) * size)
    return poisoned


def compare(window: Window, expected: Array, actual: Array, tolerance: float | None, scale: float = 1) -> None:
    """Raise `Mismatch` for the window's first wrong element."""
    if expected.shape != actual.shape:
        raise Fault(f"the reference returned shape {expected.shape} for a window of shape {actual.shape}")
    with np.errstate(all="ignore"):
        right = _right(expected, actual, tolerance, scale) if actual.dtype.kind == "f" else expected == actual
    if not right.all():
        at = np.unravel_index(np.argmin(right), right.shape)
        position = tuple(int(part.start + offset) for part, offset in zip(window, at, strict=True))
        raise Mismatch(position, expected[at], actual[at])


def _right(expected: Array, actual: Array, tolerance: float | None, scale: float) -> Array:
    if expected.dtype.kind != "f":  # an index held in a float must be exact
        return np.asarray(expected == actual.astype(np.float64))
    rounded = expected.astype(actual.dtype, copy=False)
    right: Array = np.asarray(_bits(rounded) == _bits(actual))
    if tolerance != 0 and not right.all():
        bound = DEFAULT_TOLERANCES[actual.dtype.name] if tolerance is None else tolerance
        floor = max(scale, float(np.finfo(actual.dtype).smallest_normal))  # below it, precision runs out
        wide = expected.astype(np.promote_types(expected.dtype, np.float32), copy=False)
        right |= np.abs(wide - actual) / np.maximum(floor, np.abs(wide)) <= bound
    if not right.all():
        right |= np.isnan(expected) & np.isnan(actual) & ~is_poison(actual)
    return right


def _bits(values: Array) -> Array:
    return values.view(f"u{values.dtype.itemsize}")
