"""What the shipped suites share."""

import dataclasses
import math
from typing import Any

import numpy as np

import lt_harness as lt

FLOATS = ("float16", "float32", "float64")
NUMBERS = (*FLOATS, "int8", "int32", "int64")
INT32_LIMIT = 2**31 - 1
OVER_2P31, OVER_2P32 = lt.BOUNDARY_SIZES["over-2p31"], lt.BOUNDARY_SIZES["over-2p32"]
EDGES = {"at-2p31-limit": INT32_LIMIT, "over-2p32": OVER_2P32}  # the last size of one build, and past every wrap
SPECIALS = (math.nan, math.inf, -math.inf, 0.0, -0.0, -math.nan, 0.0, math.inf)


def with_specials(shape: tuple[int, ...], dtype: str) -> lt.Random:
    """Random data, strewn with NaN, infinities and both zeros, or with an integer type's extremes."""
    size = math.prod(shape)
    values = SPECIALS if "float" in dtype else (np.iinfo(dtype).max, np.iinfo(dtype).min, 0, -1)
    return lt.Random(shape, dtype, plant={(7 + 37 * n) % size: values[n % len(values)] for n in range(24)})


def rows_for(size: int, cols: int) -> int:
    """Rows for this boundary size: just within int32's limit, else with a row that starts past it."""
    return size // cols if size == INT32_LIMIT else size // cols + 2


BINARY = ("add", "sub", "mul", "pow", "hypot", "relu_backward")
# Every elementwise operator, with a range on which it is defined and varies.
DOMAINS: dict[str, tuple[float, float]] = {
    **dict.fromkeys(("abs", "square", "relu", "ceil", "floor", "trunc", "round", "cbrt", "atan", "asinh"), (-50, 50)),
    **dict.fromkeys(("sin", "cos", "tan", "sinh", "cosh", "tanh", "exp", "exp2", "expm1"), (-10, 10)),
    **dict.fromkeys(("add", "sub", "mul", "hypot", "relu_backward", "exp10", "erf"), (-4, 4)),
    **dict.fromkeys(("asin", "acos", "atanh"), (-1, 1)),
    **dict.fromkeys(("log", "log2", "log10", "log1p", "sqrt", "lgamma"), (0, 100)),
    **dict.fromkeys(("tgamma", "pow"), (0.1, 5)),
    "acosh": (1, 100),
}


def _slid(image: lt.Shape, kernel: lt.Shape, stride: lt.Shape, pad: lt.Shape) -> list[int]:
    return [(n + 2 * p - k) // s + 1 for n, k, s, p in zip(image[2:], kernel, stride, pad, strict=True)]


def _like(data: lt.Random, shape: lt.Shape) -> lt.Random:
    return lt.Random(shape, data.dtype, range=(data.low, data.high), whole=data.whole)


def convolutions(
    data: lt.Random, filters: lt.Shape, stride: lt.Shape = (1, 1), pad: lt.Shape = (0, 0), **options: Any
) -> list[lt.Case]:
    """conv2d and both its gradients."""
    weight = _like(data, filters)
    grad = _like(data, (data.shape[0], filters[0], *_slid(data.shape, filters[2:], stride, pad)))
    params = {"stride": stride, "pad": pad}
    return [
        lt.Case("conv2d", [data, weight], params, **options),
        lt.Case("conv2d_backward_data", [grad, weight], params | {"shape": data.shape}, **options),
        lt.Case("conv2d_backward_filter", [grad, data], params | {"shape": filters}, **options),
    ]


def poolings(
    data: lt.Random, kernel: lt.Shape, stride: lt.Shape = (1, 1), pad: lt.Shape = (0, 0), **options: Any
) -> list[lt.Case]:
    """max_pool2d and its gradient."""
    grad_dtype = data.dtype if lt.is_float(data.dtype) else "float16"
    grad = lt.Random((*data.shape[:2], *_slid(data.shape, kernel, stride, pad)), grad_dtype)
    params = {"kernel": kernel, "stride": stride, "pad": pad}
    return [
        lt.Case("max_pool2d", [data], params, **options),
        lt.Case("max_pool2d_backward", [grad, data], params, **options),
    ]


def named(cases: list[lt.Case], label: str) -> list[lt.Case]:
    return [dataclasses.replace(case, name=f"{case.op}-{label}") for case in cases]
