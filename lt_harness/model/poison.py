"""The bytes that stand in memory which nothing has written."""

from lt_harness.model.dtypes import is_float
from lt_harness.model.tensors import Array, DType


def poison_byte(dtype: DType) -> int:
    """Makes floats a NaN that no arithmetic produces, and integers a value that few results have."""
    return 0xFF if is_float(dtype) else 0xA5


def is_poison(values: Array) -> Array:
    size = values.dtype.itemsize
    poisoned: Array = bits(values) == int.from_bytes(bytes([poison_byte(values.dtype)]) * size)
    return poisoned


def bits(values: Array) -> Array:
    return values.view(f"u{values.dtype.itemsize}")
