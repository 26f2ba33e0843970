"""TTIR's operations on each lane by itself: constants, arithmetic, comparisons and conversions."""

import re
from collections.abc import Callable

import numpy as np

from lt_harness.model.dtypes import ELEMENT_TYPES
from lt_harness.sim import ir
from lt_harness.sim.ir import Operation, Predicate
from lt_harness.sim.triton import maths, ttir
from lt_harness.sim.triton.tiles import FLOAT32, INT32, TileBuilder, Value, constant
from lt_harness.sim.triton.ttir import Element

Lowering = Callable[[TileBuilder, ttir.TtirOperation, list[Value]], Value]

# TTIR's integers have no sign. The caller of `read_kernel` puts this attribute on arithmetic of unsigned types.
UNSIGNED_MARK = "lt.unsigned"
_FLOAT_TYPES = {
    "f8E4M3FN": ELEMENT_TYPES["float8_e4m3fn"],
    "f8E5M2": ELEMENT_TYPES["float8_e5m2"],
    "bf16": ELEMENT_TYPES["bfloat16"],
    "f16": ELEMENT_TYPES["float16"],
    "f32": ELEMENT_TYPES["float32"],
    "f64": ELEMENT_TYPES["float64"],
}
_PREDICATES = {
    "eq": Predicate.EQUAL,
    "ne": Predicate.NOT_EQUAL,
    "lt": Predicate.LESS,
    "le": Predicate.AT_MOST,
    "gt": Predicate.GREATER,
    "ge": Predicate.AT_LEAST,
    "rd": Predicate.NOT_EQUAL | Predicate.EQUAL,  # of "ord"
    "no": Predicate.NEVER,  # of "uno"
}
_ON_BOOLS = {Operation.ADD: Operation.XOR, Operation.SUBTRACT: Operation.XOR, Operation.MULTIPLY: Operation.AND}


def _constant(_: TileBuilder, operation: ttir.TtirOperation, __: list[Value]) -> Value:
    literal = re.findall(r"(?:dense<)?([^\s>]+)", re.sub(r"\{.*?\}", "", operation.text))[0]
    is_bool = literal in ("true", "false")
    of, shape = ttir.tile_type("i1") if is_bool and ":" not in operation.text else operation.result_type
    if is_bool:
        bits = int(literal == "true")
    elif of.is_float and not literal.startswith("0x"):
        bits = int.from_bytes(np.array(float(literal), _FLOAT_TYPES[of.name].dtype).tobytes(), "little")
    else:
        bits = int(literal, 0)
    return Value(ir.sign_extended(bits, of.type.bits), of).spread_over(shape)


def _poison(_: TileBuilder, operation: ttir.TtirOperation, __: list[Value]) -> Value:
    of, shape = operation.result_type
    return Value(0, of).spread_over(shape)


def _wrapping(op: Operation) -> Lowering:
    def lower(out: TileBuilder, operation: ttir.TtirOperation, values: list[Value]) -> Value:
        if values[0].element.type == ir.BOOL:
            return out.arithmetic(_ON_BOOLS[op], *values)
        return out.arithmetic(op, *values, signed=UNSIGNED_MARK not in operation.text)

    return lower


def _plain(op: Operation, signed: bool = False) -> Lowering:
    return lambda out, _, values: out.arithmetic(op, *values, signed=signed)


def _extreme(predicate: Predicate, signed: bool) -> Lowering:
    return lambda out, _, values: out.where(out.test(predicate, values[0], values[1], signed), *values)


def _absolute(out: TileBuilder, _: ttir.TtirOperation, values: list[Value]) -> Value:
    return maths.absolute(out, values[0])


def _compare(out: TileBuilder, operation: ttir.TtirOperation, values: list[Value]) -> Value:
    name = operation.keyword
    predicate = _PREDICATES[name[-2:]]
    if values[0].element.is_float and name.startswith("u"):
        predicate |= Predicate.UNORDERED
    return out.test(predicate, values[0], values[1], signed=name.startswith("s"))


def _extend(signed: bool) -> Lowering:
    def lower(out: TileBuilder, operation: ttir.TtirOperation, values: list[Value]) -> Value:
        (value,), to = values, operation.result_type.element
        if signed and value.element.type == ir.BOOL:
            return out.where(value, constant(-1, to), constant(0, to))
        if isinstance(value.operand, int):
            number = value.operand if signed else value.operand % 2**value.element.type.bits
            return value._replace(operand=number, element=to)
        return out.apply(Operation.EXTEND, to, value, signed=signed)

    return lower


def _truncate(out: TileBuilder, operation: ttir.TtirOperation, values: list[Value]) -> Value:
    (value,), to = values, operation.result_type.element
    if to.type == ir.BOOL:
        lowest_bit = out.arithmetic(Operation.AND, value, constant(1, value.element))
        return out.test(Predicate.NOT_EQUAL, lowest_bit, constant(0, value.element))
    return out.apply(Operation.TRUNCATE, to, value, signed=UNSIGNED_MARK not in operation.text)


def _computed_in(of: Element) -> Element:
    return of if of.type.bits >= 32 else FLOAT32


def _to_float(signed: bool) -> Lowering:
    def lower(out: TileBuilder, operation: ttir.TtirOperation, values: list[Value]) -> Value:
        (value,), to = values, operation.result_type.element
        if value.element.type == ir.BOOL:
            value = out.where(value, constant(-1 if signed else 1, INT32), constant(0, INT32))
        return out.narrowed(out.apply(Operation.TO_FLOAT, _computed_in(to), value, signed=signed), to)

    return lower


def _to_integer(signed: bool) -> Lowering:
    def lower(out: TileBuilder, operation: ttir.TtirOperation, values: list[Value]) -> Value:
        return out.apply(Operation.TO_INTEGER, operation.result_type.element, out.widened(values[0]), signed=signed)

    return lower


def _convert_float(out: TileBuilder, operation: ttir.TtirOperation, values: list[Value]) -> Value:
    value, to = out.widened(values[0]), operation.result_type.element
    if value.element != _computed_in(to):
        value = out.apply(Operation.FLOAT_CONVERT, _computed_in(to), value)
    return out.narrowed(value, to, toward_zero="rtz" in operation.text)


def _same_bits(_: TileBuilder, operation: ttir.TtirOperation, values: list[Value]) -> Value:
    return values[0]._replace(element=operation.result_type.element)


def _move(out: TileBuilder, operation: ttir.TtirOperation, values: list[Value]) -> Value:
    return out.apply(Operation.MOVE, operation.result_type.element, values[0])


def _add_to_pointer(out: TileBuilder, _: ttir.TtirOperation, values: list[Value]) -> Value:
    pointer = values[0].element
    assert pointer.pointee
    return out.apply(Operation.OFFSET, pointer, *values, stride=pointer.pointee.size)


def _function(name: str) -> Lowering:
    return lambda out, _, values: maths.call(out, name, *values)


def _extreme_or_nan(out: TileBuilder, name: str, a: Value, b: Value) -> Value:
    has_nan = out.test(Predicate.UNORDERED, a, b)
    return out.where(has_nan, out.arithmetic(Operation.FLOAT_ADD, a, b), maths.call(out, name, a, b))


def _clamp(out: TileBuilder, operation: ttir.TtirOperation, values: list[Value]) -> Value:
    value, low, high = values
    extreme = _extreme_or_nan if "propagateNan = all" in operation.text else maths.call
    return extreme(out, "fmin", extreme(out, "fmax", value, low), high)


def _external(out: TileBuilder, operation: ttir.TtirOperation, values: list[Value]) -> Value:
    return maths.call_libdevice(out, operation.strings[-1], operation.result_type.element, values)


def _assembly(out: TileBuilder, operation: ttir.TtirOperation, values: list[Value]) -> Value:
    return maths.run_assembly(out, operation.strings[0], operation.result_type, values)


_MATH_NAMES = ("exp", "exp2", "log", "log2", "sin", "cos", "tanh", "sqrt", "rsqrt", "erf", "floor", "ceil", "fma")

ELEMENTWISE: dict[str, Lowering] = {
    "arith.constant": _constant,
    "ub.poison": _poison,
    "arith.addi": _wrapping(Operation.ADD),
    "arith.subi": _wrapping(Operation.SUBTRACT),
    "arith.muli": _wrapping(Operation.MULTIPLY),
    "arith.divsi": _plain(Operation.DIVIDE, signed=True),
    "arith.divui": _plain(Operation.DIVIDE),
    "arith.remsi": _plain(Operation.REMAINDER, signed=True),
    "arith.remui": _plain(Operation.REMAINDER),
    "arith.shli": _plain(Operation.SHIFT_LEFT),
    "arith.shrsi": _plain(Operation.SHIFT_RIGHT, signed=True),
    "arith.shrui": _plain(Operation.SHIFT_RIGHT),
    "arith.andi": _plain(Operation.AND),
    "arith.ori": _plain(Operation.OR),
    "arith.xori": _plain(Operation.XOR),
    "tt.mulhiui": _plain(Operation.MULTIPLY_HIGH),
    "arith.minsi": _extreme(Predicate.LESS, signed=True),
    "arith.minui": _extreme(Predicate.LESS, signed=False),
    "arith.maxsi": _extreme(Predicate.GREATER, signed=True),
    "arith.maxui": _extreme(Predicate.GREATER, signed=False),
    "math.absi": _absolute,
    "arith.cmpi": _compare,
    "arith.cmpf": _compare,
    "arith.select": lambda out, _, values: out.where(*values),
    "arith.addf": _plain(Operation.FLOAT_ADD),
    "arith.subf": _plain(Operation.FLOAT_SUBTRACT),
    "arith.mulf": _plain(Operation.FLOAT_MULTIPLY),
    "arith.divf": _plain(Operation.FLOAT_DIVIDE),
    "tt.precise_divf": _plain(Operation.FLOAT_DIVIDE),
    "tt.approx_divf": _plain(Operation.FLOAT_DIVIDE),
    "arith.negf": _plain(Operation.FLOAT_NEGATE),
    "arith.remf": _function("fmod"),
    "arith.minnumf": _function("fmin"),
    "arith.maxnumf": _function("fmax"),
    "arith.minimumf": lambda out, _, values: _extreme_or_nan(out, "fmin", *values),
    "arith.maximumf": lambda out, _, values: _extreme_or_nan(out, "fmax", *values),
    "tt.clampf": _clamp,
    "math.absf": _function("fabs"),
    "tt.precise_sqrt": _function("sqrt"),
    **{f"math.{name}": _function(name) for name in _MATH_NAMES},
    "tt.extern_elementwise": _external,
    "tt.elementwise_inline_asm": _assembly,
    "arith.extsi": _extend(signed=True),
    "arith.extui": _extend(signed=False),
    "arith.trunci": _truncate,
    "arith.sitofp": _to_float(signed=True),
    "arith.uitofp": _to_float(signed=False),
    "arith.fptosi": _to_integer(signed=True),
    "arith.fptoui": _to_integer(signed=False),
    "arith.extf": _convert_float,
    "arith.truncf": _convert_float,
    "tt.fp_to_fp": _convert_float,
    "arith.bitcast": _same_bits,
    "tt.bitcast": _same_bits,
    "tt.int_to_ptr": _move,
    "tt.ptr_to_int": _move,
    "tt.addptr": _add_to_pointer,
}
