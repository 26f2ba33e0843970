"""Mathematical functions: those of libm, and the rest of CUDA's libdevice in terms of them."""

import functools
import math
import re
from collections.abc import Callable

from lt_harness.sim import ir
from lt_harness.sim.ir import Operation, Predicate
from lt_harness.sim.triton.tiles import FLOAT64, INT32, TileBuilder, Value, constant
from lt_harness.sim.triton.ttir import Element, TileType

_ARITHMETIC = {
    "add": Operation.FLOAT_ADD,
    "sub": Operation.FLOAT_SUBTRACT,
    "mul": Operation.FLOAT_MULTIPLY,
    "div": Operation.FLOAT_DIVIDE,
    "fdivide": Operation.FLOAT_DIVIDE,
}
_ROUNDINGS = {"rn": "rint", "rz": "trunc", "rd": "floor", "ru": "ceil"}
_BIT_COUNTS = {"popc": Operation.POP_COUNT, "clz": Operation.LEADING_ZEROS, "brev": Operation.REVERSE_BITS}
_NOT_OF_FLOATS_ALONE = ("jn", "yn", "ilogb")  # libm has these, but they take or give an integer
_PTX_NAMES = {"ex2": "exp2", "lg2": "log2"}
_PTX_FUNCTION = re.compile(
    r"(tanh|ex2|lg2|sin|cos|rcp|rsqrt|sqrt|div)\.(?:approx|full|rn)(?:\.ftz)?\.f32 \$0(?:, ?\$\d)+"
)
_NEWTON_STEPS = 4


class _Formula:
    """Calls functions by name on values of one float type, and on numbers."""

    def __init__(self, out: TileBuilder, of: Element) -> None:
        self.out, self._of = out, of

    def __call__(self, name: str, *arguments: Value | float) -> Value:
        values = [each if isinstance(each, Value) else constant(each, self._of) for each in arguments]
        return call(self.out, name, *values)


def _inverse_erf(f: _Formula, y: Value) -> Value:
    """Winitzki's approximation, which Newton's method then corrects."""
    a = 0.147
    logarithm = f("log1p", f("mul", f("mul", y, y), -1))
    middle = f("add", 2 / (math.pi * a), f("div", logarithm, 2))
    root = f("sqrt", f("sub", f("mul", middle, middle), f("div", logarithm, a)))
    estimate = x = f("copysign", f("sqrt", f("fabs", f("sub", root, middle))), y)
    for _ in range(_NEWTON_STEPS):
        slope = f("mul", 2 / math.sqrt(math.pi), f("exp", f("mul", f("mul", x, x), -1)))
        x = f("sub", x, f("div", f("sub", f("erf", x), y), slope))
    return f.out.where(f.out.test(Predicate.UNORDERED, x, x), estimate, x)


def _norm(f: _Formula, *values: Value) -> Value:
    return functools.reduce(lambda a, b: f("hypot", a, b), values)


_FORMULAS: dict[str, Callable[..., Value]] = {
    "rcp": lambda f, x: f("div", 1, x),
    "rsqrt": lambda f, x: f("rcp", f("sqrt", x)),
    "rcbrt": lambda f, x: f("rcp", f("cbrt", x)),
    "saturate": lambda f, x: f("fmin", f("fmax", x, 0), 1),
    "sinpi": lambda f, x: f("sin", f("mul", f("fmod", x, 2), math.pi)),
    "cospi": lambda f, x: f("cos", f("mul", f("fmod", x, 2), math.pi)),
    "normcdf": lambda f, x: f("mul", 0.5, f("erfc", f("mul", x, -math.sqrt(0.5)))),
    "erfinv": _inverse_erf,
    "scalbn": lambda f, x, n: f("ldexp", x, n),
    "powi": lambda f, x, n: f("pow", x, f.out.apply(Operation.TO_FLOAT, x.element, n, signed=True)),
    **dict.fromkeys(("norm3d", "norm4d"), _norm),
    **dict.fromkeys(("rhypot", "rnorm3d", "rnorm4d"), lambda f, *values: f("rcp", _norm(f, *values))),
}


def call(out: TileBuilder, name: str, *values: Value) -> Value:
    """Calls a function on floats, by the name of its version for doubles."""
    wide = [out.widened(value) for value in values]
    of = wide[0].element
    if name in _ARITHMETIC:
        result = out.arithmetic(_ARITHMETIC[name], *wide)
    elif name in _FORMULAS:
        result = _FORMULAS[name](_Formula(out, of), *wide)
    else:
        result = out.apply(Operation.MATH, of, *wide, callee=name if of == FLOAT64 else f"{name}f")
    return out.narrowed(result, values[0].element)


def absolute(out: TileBuilder, value: Value) -> Value:
    zero = constant(0, value.element)
    negated = out.arithmetic(Operation.SUBTRACT, zero, value, signed=True)
    return out.where(out.test(Predicate.LESS, value, zero), negated, value)


def call_libdevice(out: TileBuilder, symbol: str, to: Element, values: list[Value]) -> Value:
    name, first = symbol.removeprefix("__nv_").removeprefix("fast_"), values[0]
    if "_as_" in name:
        return first._replace(element=to)
    if first.element.is_float and to == first.element:
        result = _float_function(out, name, values)
    elif first.element.is_float:
        result = _from_float(out, name, to, first)
    elif re.fullmatch(r"u?(int|ll)2(float|double)_rn", name):
        result = out.apply(Operation.TO_FLOAT, to, first, signed=not name.startswith("u"))
    else:
        result = _integer_function(out, name, to, values)
    if result is None:
        raise ir.Unsupported(f"the external function {symbol}")
    return result


def _float_function(out: TileBuilder, name: str, values: list[Value]) -> Value | None:
    if rounded := re.fullmatch(r"[fd](add|sub|mul|div|rcp|sqrt|rsqrt)_rn|(fma)f?_rn", name):
        name = rounded[1] or rounded[2]
    elif values[0].element != FLOAT64:
        name = name.removesuffix("f")
    is_known = name in _ARITHMETIC or name in _FORMULAS or ir.is_math_function(name)
    return call(out, name, *values) if is_known and name not in _NOT_OF_FLOATS_ALONE else None


def _from_float(out: TileBuilder, name: str, to: Element, value: Value) -> Value | None:
    infinity = constant(math.inf, value.element)
    if conversion := re.fullmatch(r"(?:float|double)2(u?)(?:int|ll)_(r.)", name):
        whole = call(out, _ROUNDINGS[conversion[2]], value)
        return out.apply(Operation.TO_INTEGER, to, whole, signed=not conversion[1])
    if rounding := re.fullmatch(r"ll(rint|round)f?", name):
        return out.apply(Operation.TO_INTEGER, to, call(out, rounding[1], value), signed=True)
    if name == "double2float_rn":
        return out.apply(Operation.FLOAT_CONVERT, to, value)
    if name.startswith("isnan"):
        holds = out.test(Predicate.UNORDERED, value, value)
    elif name.startswith("isinf"):
        holds = out.test(Predicate.EQUAL, call(out, "fabs", value), infinity)
    elif "finite" in name:
        holds = out.test(Predicate.LESS, call(out, "fabs", value), infinity)
    elif name.startswith("signbit"):
        holds = out.test(Predicate.LESS, call(out, "copysign", infinity, value), infinity)
    else:
        return None
    return out.apply(Operation.EXTEND, to, holds)


def _integer_function(out: TileBuilder, name: str, to: Element, values: list[Value]) -> Value | None:
    first, stem = values[0], name.removesuffix("ll")
    if name in ("abs", "llabs"):
        return absolute(out, first)
    if name in ("umulhi", "umul64hi"):
        return out.arithmetic(Operation.MULTIPLY_HIGH, *values)
    if stem in _BIT_COUNTS:
        return out.arithmetic(_BIT_COUNTS[stem], first)._replace(element=to)
    if stem == "ffs":
        zeros = out.arithmetic(Operation.TRAILING_ZEROS, first)._replace(element=INT32)
        is_zero = out.test(Predicate.EQUAL, first, constant(0, first.element))
        return out.where(is_zero, constant(0, INT32), out.arithmetic(Operation.ADD, zeros, constant(1, INT32)))
    return None


def run_assembly(out: TileBuilder, assembly: str, result: TileType, values: list[Value]) -> Value:
    """Only a single function of floats is known, and the instructions that order one launch after another."""
    text = " ".join(assembly.split()).strip("{}; ")
    if text.startswith("griddepcontrol.") and ";" not in text:
        return Value(0, result.element).spread_over(result.shape)
    function = _PTX_FUNCTION.fullmatch(text)
    if not function or any(value.element.name != "f32" for value in values):
        raise ir.Unsupported(f"the inline PTX `{text[:60]}`")
    arguments = [values[int(number) - 1] for number in re.findall(r"\$(\d)", text)[1:]]
    return call(out, _PTX_NAMES.get(function[1], function[1]), *arguments)._replace(element=result.element)
