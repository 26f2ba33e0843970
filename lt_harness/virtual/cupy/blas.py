"""The functions of cuBLAS that CuPy's products and `cupy.cublas` call. Matrices are column-major."""

import ctypes
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import cupy
import ml_dtypes
import numpy as np

from lt_harness.model.tensors import Array, DType
from lt_harness.virtual.cupy.closed import compute
from lt_harness.virtual.cupy.runtime import refusal, the_runtime
from lt_harness.virtual.cupy.views import ArrayView

_VERSION = 130601
_PREFIXES: dict[str, DType] = {"s": np.dtype("f4"), "d": np.dtype("f8"), "c": np.dtype("c8"), "z": np.dtype("c16")}
_CUDA_TYPES = {  # by cudaDataType
    number: np.dtype(name)
    for number, name in {
        0: "f4",
        1: "f8",
        2: "f2",
        3: "i1",
        4: "c8",
        5: "c16",
        10: "i4",
        14: ml_dtypes.bfloat16,
    }.items()
}
_HALF_COMPUTE_TYPES = (2, 64, 65)
_EITHER_WAY = 4  # cudaMemcpyDefault
_CONJUGATED = 2  # a cublasOperation_t


class _Matrices(NamedTuple):
    address: int
    dtype: DType
    leading: int
    stride: int = 0  # from one of a batch to the next

    def view(self, rows: int, cols: int, count: int = 1, operation: int = 0) -> ArrayView:
        steps = (self.stride, *((self.leading, 1) if operation else (1, self.leading)))
        return ArrayView(
            self.address, self.dtype, (count, rows, cols), tuple(self.dtype.itemsize * each for each in steps)
        )


def _scalar(address: int, dtype: DType) -> Any:
    """It may lie on the host or on the card."""
    view = ArrayView.dense(address, dtype)
    return view.values()[()] if view.allocation else np.frombuffer(ctypes.string_at(address, dtype.itemsize), dtype)[0]


def _operand(values: Array, operation: int, dtype: DType) -> Array:
    return (values.conj() if operation == _CONJUGATED else values).astype(dtype, copy=False)


def _multiply(
    operations: Sequence[int],
    sizes: Sequence[int],
    scales: Sequence[int],
    matrices: Sequence[_Matrices],
    count: int = 1,
    compute_type: int = 0,
) -> None:
    (m, n, k), (a, b, c) = sizes, matrices
    work = np.dtype("f4") if c.dtype.itemsize == 2 else c.dtype
    alpha, beta = (_scalar(each, np.dtype("f2") if compute_type in _HALF_COMPUTE_TYPES else work) for each in scales)
    output = c.view(m, n, count)
    inputs = [a.view(m, k, count, operations[0]), b.view(k, n, count, operations[1]), *([output] if beta else [])]

    def product(left: Array, right: Array, *earlier: Array) -> Any:
        result = alpha * (_operand(left, operations[0], work) @ _operand(right, operations[1], work))
        return result + beta * earlier[0].astype(work) if earlier else result

    compute("cuBLAS", "gemm", output, inputs, product)


def _gemm(dtype: DType, handle: int, *words: int) -> None:
    op_a, op_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc = words
    matrices = [_Matrices(address, dtype, leading) for address, leading in ((a, lda), (b, ldb), (c, ldc))]
    _multiply((op_a, op_b), (m, n, k), (alpha, beta), matrices)


def _gemm_strided(dtype: DType, handle: int, *words: int) -> None:
    matrices = [_Matrices(words[at], dtype, *words[at + 1 : at + 3]) for at in (6, 9, 13)]
    _multiply(words[:2], words[2:5], (words[5], words[12]), matrices, words[16])


def _gemm_ex(handle: int, *words: int) -> None:
    matrices = [_Matrices(words[at], _CUDA_TYPES[words[at + 1]], words[at + 2]) for at in (6, 9, 13)]
    _multiply(words[:2], words[2:5], (words[5], words[12]), matrices, 1, *words[16:17])


def _gemm_strided_ex(handle: int, *words: int) -> None:
    matrices = [_Matrices(words[at], _CUDA_TYPES[words[at + 1]], *words[at + 2 : at + 4]) for at in (6, 10, 15)]
    _multiply(words[:2], words[2:5], (words[5], words[14]), matrices, words[19], words[20])


def _for_each_of_batch(function: Callable[..., None], tables: Sequence[int], count_at: int, *words: int) -> None:
    """The words at the positions `tables` point to the addresses of the matrices."""
    addresses = [ArrayView.dense(words[at], np.uint64, words[count_at]) for at in tables]
    if not all(each.can_be_read for each in addresses):
        raise refusal("a batch of cuBLAS whose addresses were not computed")
    for row in zip(*(each.values().tolist() for each in addresses), strict=True):
        own = dict(zip(tables, row, strict=True))
        function(*(own.get(at, word) for at, word in enumerate(words) if at != count_at))


def _geam(dtype: DType, handle: int, *words: int) -> None:
    op_a, op_b, m, n, alpha, a, lda, beta, b, ldb, c, ldc = words
    terms = [(_scalar(alpha, dtype), a, lda, op_a), (_scalar(beta, dtype), b, ldb, op_b)]
    terms = [term for term in terms if term[0]]

    def total(*values: Array) -> Any:
        parts = [term[0] * _operand(each, term[3], dtype) for term, each in zip(terms, values, strict=True)]
        return functools.reduce(np.add, parts) if parts else 0

    inputs = [_Matrices(address, dtype, leading).view(m, n, 1, op) for _, address, leading, op in terms]
    compute("cuBLAS", "geam", _Matrices(c, dtype, ldc).view(m, n), inputs, total)


def _gemv(dtype: DType, handle: int, *words: int) -> None:
    operation, m, n, alpha, a, lda, x, x_step, beta, y, y_step = words
    rows, terms = (n, m) if operation else (m, n)
    output, scale = _vector(y, dtype, rows, y_step), _scalar(beta, dtype)
    inputs = [_Matrices(a, dtype, lda).view(rows, terms, 1, operation), _vector(x, dtype, terms, x_step)]

    def product(matrix: Array, vector: Array, *earlier: Array) -> Any:
        result = _scalar(alpha, dtype) * (_operand(matrix[0], operation, dtype) @ vector)
        return result + scale * earlier[0] if earlier else result

    compute("cuBLAS", "gemv", output, [*inputs, *([output] if scale else [])], product)


def _vector(address: int, dtype: DType, length: int, step: int) -> ArrayView:
    first = address + max(0, (1 - length) * step * dtype.itemsize)
    return ArrayView(first, dtype, (length,), (step * dtype.itemsize,))


def _axpy(dtype: DType, handle: int, n: int, alpha: int, x: int, x_step: int, y: int, y_step: int) -> None:
    output = _vector(y, dtype, n, y_step)
    inputs = [_vector(x, dtype, n, x_step), output]
    compute("cuBLAS", "axpy", output, inputs, lambda first, second: _scalar(alpha, dtype) * first + second)


def _scal(dtype: DType, handle: int, n: int, alpha: int, x: int, step: int) -> None:
    vector = _vector(x, dtype, n, step)
    compute("cuBLAS", "scal", vector, [vector], lambda values: _scalar(alpha, dtype) * values)


def _reduce(name: str, function: Callable[..., Any], dtype: DType, handle: int, n: int, *words: int) -> None:
    """`words` has the address and the step of each vector, and then the result's address."""
    vectors = [_vector(words[at], dtype, n, words[at + 1]) for at in range(0, len(words) - 1, 2)]
    of_result = dtype if "dot" in name else np.empty(0, dtype).real.dtype
    on_card = cupy.empty((), of_result)
    compute("cuBLAS", name, ArrayView.of(on_card), vectors, function)
    the_runtime().memory.cudaMemcpy(words[-1], on_card.data.ptr, of_result.itemsize, _EITHER_WAY)


def _absolute_sum(values: Array) -> Any:
    return np.abs(values.real).sum() + np.abs(values.imag).sum()


def _nothing(*arguments: Any) -> int:
    return 0


_REDUCTIONS: dict[str, tuple[Callable[..., Any], tuple[str, ...]]] = {
    "dot": (np.dot, ("s", "d")),
    "dotu": (np.dot, ("c", "z")),
    "dotc": (np.vdot, ("c", "z")),
    "nrm2": (np.linalg.norm, ("s", "d", "sc", "dz")),
    "asum": (_absolute_sum, ("s", "d", "sc", "dz")),
}
_FOR_EACH_TYPE: dict[str, Callable[..., None]] = {
    "gemm": _gemm,
    "gemmStridedBatched": _gemm_strided,
    "geam": _geam,
    "gemv": _gemv,
    "axpy": _axpy,
    "scal": _scal,
}
FUNCTIONS: dict[str, Callable[..., Any]] = {
    "create": lambda: 1,
    "getVersion": lambda handle: _VERSION,
    **dict.fromkeys(("destroy", "setStream", "getStream", "setMathMode", "getMathMode"), _nothing),
    **dict.fromkeys(("setPointerMode", "getPointerMode"), _nothing),
    **dict.fromkeys(("gemmEx", "sgemmEx"), _gemm_ex),
    "gemmStridedBatchedEx": _gemm_strided_ex,
    "gemmBatchedEx": functools.partial(_for_each_of_batch, _gemm_ex, (7, 10, 14), 17),
    **{
        prefix + name: functools.partial(function, dtype)
        for prefix, dtype in _PREFIXES.items()
        for name, function in _FOR_EACH_TYPE.items()
    },
    **{
        f"{prefix}gemmBatched": functools.partial(_for_each_of_batch, functools.partial(_gemm, dtype), (7, 9, 12), 14)
        for prefix, dtype in _PREFIXES.items()
    },
    **{
        prefix + name: functools.partial(_reduce, name, function, _PREFIXES[prefix[-1]])
        for name, (function, prefixes) in _REDUCTIONS.items()
        for prefix in prefixes
    },
}
