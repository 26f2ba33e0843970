"""Matrix products through cuBLAS, whose sizes and strides are 32-bit. A larger product goes in pieces."""

import functools
from pathlib import Path
from typing import Any

import numpy as np

from lt_harness.devices.gemm import Gemm, spans
from lt_harness.devices.launch import Launch
from lt_harness.devices.physical import PhysicalBackend
from lt_harness.errors import DeviceLost, UsageError
from lt_harness.model.kernels import Source
from lt_harness.model.tensors import Tensor

LONGEST_SIDE = 2**30
_SCRATCH_ELEMENTS = 2**24
_KERNELS = Source(Path(__file__).with_name("round_to_half.cu"))
_DATA_TYPES = {4: 0, 8: 1, 2: 2}  # cudaDataType, by element size
_COMPUTE_32F, _COMPUTE_64F, _DEFAULT_ALGORITHM = 68, 70, -1
_NO_REDUCED_PRECISION_SUMS = 16


def multiply(gemm: Gemm, backend: PhysicalBackend) -> None:
    out, (m, k), n = gemm.out, gemm.a.shape, gemm.b.shape[1]
    # A stride that does not fit is never passed: such a matrix goes one row at a time.
    height = 1 if max(k, n) > LONGEST_SIDE else LONGEST_SIDE
    depth, width = 1 if n > LONGEST_SIDE else LONGEST_SIDE, LONGEST_SIDE
    scratch = None
    if out.dtype == np.float16 and depth < k:  # partial sums would be rounded
        width = min(n, _SCRATCH_ELEMENTS)
        scratch = backend.scratch((1, width), np.dtype(np.float32))
    for rows in spans(m, height):
        for cols in spans(n, width):
            target = (scratch, slice(0, 1), slice(0, cols.stop - cols.start)) if scratch else (out, rows, cols)
            for terms in spans(k, depth):
                _accumulate(target, (gemm.a, rows, terms), (gemm.b, terms, cols), onto_earlier=terms.start > 0)
            if scratch:
                count = cols.stop - cols.start
                arguments = (out, rows.start * n + cols.start, scratch, count)
                grid = (-(-count // 256), 1, 1)
                backend.launch(Launch(_KERNELS.kernel("round_to_half"), "int64", grid, (256, 1, 1), arguments))


Block = tuple[Tensor, slice, slice]


def _accumulate(out: Block, a: Block, b: Block, *, onto_earlier: bool) -> None:
    cublas, handle = _library()
    is_double = a[0].dtype == np.float64
    alpha, beta = (np.array(value, np.float64 if is_double else np.float32) for value in (1, onto_earlier))
    m, n, k = (part.stop - part.start for part in (out[1], out[2], a[2]))
    try:
        # cuBLAS is column-major, so it is asked for the transpose, b' a'.
        cublas.gemmEx(
            *(handle, 0, 0, n, m, k, alpha.ctypes.data, *_matrix(*b), *_matrix(*a), beta.ctypes.data, *_matrix(*out)),
            *(_COMPUTE_64F if is_double else _COMPUTE_32F, _DEFAULT_ALGORITHM),
        )
    except cublas.CUBLASError as error:
        raise DeviceLost(f"cuBLAS failed on a product of {m:,} x {k:,} by {k:,} x {n:,}: {error}") from None


def _matrix(tensor: Tensor, rows: slice, cols: slice) -> tuple[int, int, int]:
    """Address, type and stride."""
    address = tensor.address + (rows.start * tensor.shape[1] + cols.start) * tensor.dtype.itemsize
    stride = tensor.shape[1] if rows.stop - rows.start > 1 else cols.stop - cols.start
    return address, _DATA_TYPES[tensor.dtype.itemsize], stride


@functools.cache
def _library() -> tuple[Any, int]:
    try:
        from cupy.cuda import cublas

        handle = cublas.create()
    except (ImportError, RuntimeError) as error:
        raise UsageError(f"cuBLAS does not load ({error}); install lt-harness with [cuda12] or [cuda13]") from None
    cublas.setMathMode(handle, _NO_REDUCED_PRECISION_SUMS)
    return cublas, handle
