"""Elementwise maths, unary and broadcasting binary: one table, one kernel."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import lt_harness as lt

from ._layout import FLOATS, MAX_RANK, NUMBERS, axes_struct, merge_axes, require_dtype, row_major_strides, tiling

SOURCE = Path(__file__).with_suffix(".cu")
PACK_BYTES = 16
PACKS_PER_BLOCK = 1024


@dataclass(frozen=True)
class Function:
    name: str
    reference: Callable[..., lt.Array]
    expression: str = ""  # of x and y; by default the C function of this name, and glibc's vector version on cpu
    operands: int = 1
    vector_function: str = ""
    integers: bool = False
    exact: bool = False
    scale: float = 0  # errors are relative to each value alone, unless the function cancels near its zeros


def _scipy(name: str) -> Callable[[lt.Array], lt.Array]:
    def reference(x: lt.Array) -> lt.Array:
        from scipy import special  # slow to import, and few cases need it

        return np.asarray(getattr(special, name)(x))

    return reference


def _lgamma(x: lt.Array) -> lt.Array:
    """SciPy's, but for -inf and subnormals, where it differs from C."""
    return np.select([np.isinf(x), np.abs(x) < 1e-300], [np.inf, -np.log(np.abs(x))], _scipy("gammaln")(x))


def _round_half_away(x: lt.Array) -> lt.Array:
    whole = np.trunc(x)
    return np.where(np.abs(x - whole) >= 0.5, whole + np.sign(x), whole)


TABLE = [
    *(
        Function(name, getattr(np, name))
        for names in (
            ("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
            ("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "cbrt"),
        )
        for name in names
    ),
    Function("exp10", lambda x: np.power(10, x)),
    Function("erf", _scipy("erf")),
    Function("lgamma", _lgamma, "lgamma(x)", vector_function="vector_lgamma", scale=1),
    Function("tgamma", _scipy("gamma"), "tgamma(x)", vector_function="vector_tgamma"),
    Function("sqrt", np.sqrt, "sqrt(x)", exact=True),
    *(Function(name, getattr(np, name), f"{name}(x)", exact=True) for name in ("ceil", "floor", "trunc")),
    Function("round", _round_half_away, "round(x)", exact=True),
    Function("abs", np.abs, "magnitude(x)", integers=True, exact=True),
    Function("square", np.square, "wrapping(x) * wrapping(x)", integers=True, exact=True),
    Function("relu", lambda x: np.where(x <= 0, 0, x), "x <= 0 ? 0 : x", integers=True, exact=True),
    Function("add", np.add, "wrapping(x) + wrapping(y)", 2, integers=True, exact=True),
    Function("sub", np.subtract, "wrapping(x) - wrapping(y)", 2, integers=True, exact=True),
    Function("mul", np.multiply, "wrapping(x) * wrapping(y)", 2, integers=True, exact=True),
    Function("pow", np.power, "power(x, y)", 2, vector_function="vector_pow"),
    Function("hypot", np.hypot, "hypotenuse(x, y)", 2, vector_function="vector_hypot"),
    # From the gradient, and relu's input or output.
    Function("relu_backward", lambda grad, y: np.where(y > 0, grad, 0), "y > 0 ? x : 0", 2, exact=True),
]


def _source(function: Function) -> lt.Source:
    defines: dict[str, object] = {"OPERANDS": function.operands, "EXPRESSION": function.expression}
    if not function.expression:
        arguments = ", ".join("xy"[: function.operands])
        defines |= {"EXPRESSION": f"{function.name}({arguments})", "LIBMVEC": function.name}
    if function.vector_function:
        defines["VECTOR_FUNCTION"] = function.vector_function
    return lt.Source(SOURCE, defines=defines)


def _broadcast(*shapes: lt.Shape) -> tuple[lt.Shape, list[lt.Shape]]:
    """The output's shape, and the operands' with as many axes."""
    rank = max(map(len, shapes))
    padded = [(1,) * (rank - len(shape)) + shape for shape in shapes]
    choices = [set(extents) - {1} or {1} for extents in zip(*padded, strict=True)]
    if any(len(extents) > 1 for extents in choices):
        raise ValueError(f"shapes {' and '.join(map(str, shapes))} do not broadcast")
    return tuple(extents.pop() for extents in choices), padded


def _declare(function: Function) -> lt.Operator[..., lt.Tensor]:
    source = _source(function)

    def expect(*operands: lt.LazyArray) -> lt.Expected:
        shape, padded = _broadcast(*(operand.shape for operand in operands))
        dtype = operands[0].dtype
        # Exact results need no more precision than the kernel has; the others are judged from a wider type.
        wide = dtype if not lt.is_float(dtype) else np.float32 if function.exact and dtype.itemsize <= 4 else np.float64

        def values(window: lt.Window) -> lt.Array:
            parts = [
                operand.reshape(*own)[tuple(slice(1) if n == 1 else part for n, part in zip(own, window, strict=True))]
                for operand, own in zip(operands, padded, strict=True)
            ]
            return function.reference(*(part.astype(wide, copy=False) for part in parts))

        return lt.Expected(shape, values, dtype=dtype, scale=function.scale)

    def host(dev: lt.Device, *operands: lt.Tensor) -> lt.Tensor:
        if len(operands) != function.operands:
            raise ValueError(f"{function.name} takes {function.operands} inputs, not {len(operands)}")
        require_dtype(operands[0], NUMBERS if function.integers else FLOATS)
        require_dtype(operands[-1], [operands[0].dtype.name], "the second input")
        return _launch(dev, source.kernel("elementwise", operands[0].dtype), operands[0], operands[-1])

    return lt.operator(windowed=expect, tolerance=0 if function.exact else None, name=function.name)(host)


def _launch(dev: lt.Device, kernel: lt.Kernel, x: lt.Tensor, y: lt.Tensor) -> lt.Tensor:
    shape, padded = _broadcast(x.shape, y.shape)
    out = dev.empty(shape, x.dtype)
    if not out.size:
        return out
    strides = ([0 if n == 1 else step for n, step in zip(own, row_major_strides(own), strict=True)] for own in padded)
    extents, (x_strides, y_strides) = merge_axes(shape, *strides)
    cols, x_runs, y_runs = (extents.pop(), x_strides.pop(), y_strides.pop()) if extents else (1, 1, 1)
    if len(extents) > MAX_RANK:
        raise ValueError(f"this broadcast alternates over {len(extents) + 1} axes, and the limit is {MAX_RANK + 1}")
    lanes = PACK_BYTES // x.dtype.itemsize
    aligned = not extents or cols % lanes == 0
    grid, block, tiles = tiling(dev, math.prod(extents), cols, PACKS_PER_BLOCK * lanes, lanes if aligned else 1)
    rows = axes_struct(dev, extents, x_strides, y_strides)
    dev.launch(kernel, grid, block, out, x, y, tiles, rows, x_runs, y_runs, aligned, any_block_size=True)
    return out


OPERATORS = [_declare(function) for function in TABLE]
