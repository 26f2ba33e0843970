"""Matrix products through cuBLAS, whose sizes, strides and offsets are 32-bit. A larger product goes in pieces."""

import functools
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lt_harness.devices.gemm import Gemm, spans
from lt_harness.devices.physical import PhysicalBackend
from lt_harness.errors import DeviceLost, DoesNotFit, UsageError
from lt_harness.model.kernels import Source
from lt_harness.model.launches import Launch
from lt_harness.model.tensors import Tensor
from lt_harness.units import MIB

LONGEST_SPAN = 2**30  # elements from the first of a piece to its last, which bounds its sides and stride too
_SCRATCH_ELEMENTS = 2**24
_KERNELS = Source(Path(__file__).with_name("round_to_half.cu"))
_DATA_TYPES = {"float32": 0, "float64": 1, "float16": 2, "bfloat16": 14}  # cudaDataType
_COMPUTE_32F, _COMPUTE_64F, _DEFAULT_ALGORITHM = 68, 70, -1
_NO_REDUCED_PRECISION_SUMS = 16
_ALLOC_FAILED = 3  # a cublasStatus_t
_ROOM_TO_START = 512 * MIB  # for its kernels and workspace


class _Piece(NamedTuple):
    """A rectangle of a matrix."""

    tensor: Tensor
    rows: slice
    cols: slice


def multiply(gemm: Gemm, backend: PhysicalBackend) -> None:
    out = gemm.out
    m, k = gemm.a.shape
    n = gemm.b.shape[1]
    library = _library(backend)
    # A matrix whose rows are longer than a piece goes one row at a time, so that its stride is never passed.
    height = max(1, LONGEST_SPAN // max(k, n))
    depth = max(1, LONGEST_SPAN // n)
    width = LONGEST_SPAN
    scratch = None
    if out.dtype.itemsize == 2 and depth < k:  # partial sums would be rounded
        width = min(n, _SCRATCH_ELEMENTS)
        height = min(m, height, _SCRATCH_ELEMENTS // width)  # whole rows or part of one, so contiguous in `out`
        scratch = backend.scratch((height, width), np.dtype(np.float32))
    for rows in spans(m, height):
        for cols in spans(n, width):
            row_count, col_count = rows.stop - rows.start, cols.stop - cols.start
            target = _Piece(scratch, slice(0, row_count), slice(0, col_count)) if scratch else _Piece(out, rows, cols)
            for terms in spans(k, depth):
                a, b = _Piece(gemm.a, rows, terms), _Piece(gemm.b, terms, cols)
                _accumulate(library, target, a, b, onto_earlier=terms.start > 0)
            if scratch:
                count = row_count * col_count
                arguments = (out, rows.start * n + cols.start, scratch, count)
                grid = (-(-count // 256), 1, 1)
                rounding = _KERNELS.kernel("round_to_half", out.dtype)
                backend.launch(Launch(rounding, "int64", grid, (256, 1, 1), arguments))


def _accumulate(library: tuple[Any, int], out: _Piece, a: _Piece, b: _Piece, *, onto_earlier: bool) -> None:
    cublas, handle = library
    is_double = a.tensor.dtype == np.float64
    alpha = np.array(1, np.float64 if is_double else np.float32)
    beta = np.array(1 if onto_earlier else 0, alpha.dtype)
    m, n, k = (part.stop - part.start for part in (out.rows, out.cols, a.cols))
    try:
        # cuBLAS is column-major, so it is asked for the transpose, b' a'.
        cublas.gemmEx(
            *(handle, 0, 0, n, m, k, alpha.ctypes.data, *_matrix(*b), *_matrix(*a), beta.ctypes.data, *_matrix(*out)),
            *(_COMPUTE_64F if is_double else _COMPUTE_32F, _DEFAULT_ALGORITHM),
        )
    except cublas.CUBLASError as error:
        if error.status == _ALLOC_FAILED:
            raise DoesNotFit("the GPU has no room for cuBLAS's workspace") from None
        raise DeviceLost(f"cuBLAS failed on a product of {m:,} x {k:,} by {k:,} x {n:,}: {error}") from None


def _matrix(tensor: Tensor, rows: slice, cols: slice) -> tuple[int, int, int]:
    """Returns the address, the data type and the stride by which cuBLAS knows a matrix."""
    address = tensor.address + (rows.start * tensor.shape[1] + cols.start) * tensor.dtype.itemsize
    stride = tensor.shape[1] if rows.stop - rows.start > 1 else cols.stop - cols.start
    return address, _DATA_TYPES[tensor.dtype.name], stride


@functools.cache
def _library(backend: PhysicalBackend) -> tuple[Any, int]:
    try:
        from cupy.cuda import cublas

        try:
            handle = cublas.create()
        except cublas.CUBLASError as error:
            raise _why_no_handle(error, backend) from None
    except (ImportError, RuntimeError) as error:
        raise UsageError(f"cuBLAS does not load ({error}); install lt-harness with [cuda12] or [cuda13]") from None
    cublas.setMathMode(handle, _NO_REDUCED_PRECISION_SUMS)
    return cublas, handle


def _why_no_handle(error: Any, backend: PhysicalBackend) -> Exception:
    """cuBLAS says NOT_INITIALIZED for a full card, an earlier kernel's fault and an unsuitable driver alike."""
    backend.synchronize()  # raises that earlier fault
    if error.status == _ALLOC_FAILED or backend.free_bytes() < _ROOM_TO_START:
        return DoesNotFit(f"the GPU has no room to start cuBLAS ({error})")
    return UsageError(f"cuBLAS loads but does not start ({error}); check that its version suits this driver and GPU")
