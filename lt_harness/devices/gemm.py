"""A matrix product, and its division into pieces that a library's interface can take whole."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from lt_harness.errors import Fault
from lt_harness.model.dtypes import is_float
from lt_harness.model.tensors import Array, Tensor

_PANEL_ELEMENTS = 2**22


@dataclass(frozen=True)
class Gemm:
    """out = a @ b, all row-major."""

    out: Tensor
    a: Tensor
    b: Tensor

    def __post_init__(self) -> None:
        out, a, b = self.out, self.a, self.b
        can_multiply = a.ndim == b.ndim == 2 and a.shape[1] == b.shape[0] > 0
        if not can_multiply or out.shape != (a.shape[0], b.shape[1]):
            raise Fault(f"gemm cannot make shape {out.shape} from {a.shape} and {b.shape}")
        if not (out.dtype == a.dtype == b.dtype and is_float(a.dtype) and a.dtype.itemsize > 1):
            raise Fault(f"gemm takes one float dtype, of 16 bits or more, not {a.dtype} and {b.dtype} into {out.dtype}")
        for matrix in (out, a, b):
            if not matrix.is_contiguous:
                raise Fault(f"gemm takes contiguous matrices, not shape {matrix.shape} with strides {matrix.strides}")


def spans(extent: int, longest: int) -> Iterator[slice]:
    return (slice(first, min(first + longest, extent)) for first in range(0, extent, longest))


def multiply_on_host(out: Array, a: Array, b: Array) -> None:
    """Multiplies with NumPy's 64-bit BLAS. That has no 16-bit floats, which go in panels of float32."""
    with np.errstate(all="ignore"):
        if out.dtype.itemsize > 2:
            np.matmul(a, b, out=out)
            return
        height, width = out.shape
        width = min(width, max(2048, _PANEL_ELEMENTS // height))
        height = min(height, _PANEL_ELEMENTS // width)
        for rows in spans(out.shape[0], height):
            for cols in spans(out.shape[1], width):
                terms = spans(a.shape[1], _PANEL_ELEMENTS // max(height, width))
                out[rows, cols] = sum(a[rows, k].astype(np.float32) @ b[k, cols].astype(np.float32) for k in terms)
