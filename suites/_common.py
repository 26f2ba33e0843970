"""What the shipped suites share."""

import math

import numpy as np

import lt_harness as lt

FLOATS = ("float16", "float32", "float64")
NUMBERS = (*FLOATS, "int8", "int32", "int64")
INT32_LIMIT = 2**31 - 1
OVER_2P31, OVER_2P32 = lt.BOUNDARY_SIZES["over-2p31"], lt.BOUNDARY_SIZES["over-2p32"]
SPECIALS = (math.nan, math.inf, -math.inf, 0.0, -0.0, -math.nan, 0.0, math.inf)


def with_specials(shape: tuple[int, ...], dtype: str) -> lt.Random:
    """Random data, strewn with NaN, infinities and both zeros, or with an integer type's extremes."""
    size = math.prod(shape)
    values = SPECIALS if dtype in FLOATS else (np.iinfo(dtype).max, np.iinfo(dtype).min, 0, -1)
    return lt.Random(shape, dtype, plant={(7 + 37 * n) % size: values[n % len(values)] for n in range(24)})


def rows_for(size: int, cols: int) -> int:
    """Rows that bring a matrix to this boundary size: just past it, or just within int32's limit."""
    return size // cols if size == INT32_LIMIT else -(-size // cols)
