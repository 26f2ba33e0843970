import math

import numpy as np

import lt_harness as lt

from ._fill import zeros
from ._layout import FLOATS, PIECE, require_dtype


def expect_matmul(a: lt.LazyArray, b: lt.LazyArray) -> lt.Expected:
    (m, k), n = a.shape, b.shape[1]

    def values(window: lt.Window) -> lt.Array:
        rows, cols = window
        product = np.zeros([part.stop - part.start for part in window])
        step = max(1, PIECE // max(product.shape))
        for terms in (slice(first, first + step) for first in range(0, k, step)):
            product += a[rows, terms].astype(np.float64) @ b[terms, cols].astype(np.float64)
        return product

    cols = max(1, min(n, max(math.isqrt(PIECE), PIECE // max(1, m))))
    return lt.Expected((m, n), values, dtype=a.dtype, tile=(min(PIECE // cols, max(1024, PIECE // max(1, k))), cols))


@lt.operator(windowed=expect_matmul)
def matmul(dev: lt.Device, a: lt.Tensor, b: lt.Tensor) -> lt.Tensor:
    """The product of two matrices, by BLAS or cuBLAS."""
    require_dtype(a, FLOATS)
    if a.ndim != 2 or b.ndim != 2 or a.shape[1] != b.shape[0]:
        raise ValueError(f"cannot multiply matrices of shapes {a.shape} and {b.shape}")
    if not a.shape[1]:
        return zeros(dev, (a.shape[0], b.shape[1]), a.dtype)
    out = dev.empty((a.shape[0], b.shape[1]), a.dtype)
    dev.gemm(out, a, b)
    return out
