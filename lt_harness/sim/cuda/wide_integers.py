"""Rewrites arithmetic on 128-bit integers as arithmetic on their two 64-bit halves."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from lt_harness.sim import ir
from lt_harness.sim.cuda.splicing import Splicer, TypedValue, integer_type
from lt_harness.sim.ir import INT64, Instruction, Operand, Operation, Predicate

INT128 = integer_type(128)


class _Pair(NamedTuple):
    low: TypedValue
    high: TypedValue

    @property
    def is_negative(self) -> TypedValue:
        return self.high.test(Predicate.LESS, 0, signed=True)


def split_wide_integers(code: Splicer, wide_inputs: list[str]) -> None:
    """Rewrites the blocks in place. Each of `wide_inputs` is a parameter that now points at its value."""
    entry = next(iter(code.blocks))
    for label, block in list(code.blocks.items()):
        code.block, code.blocks[label] = label, []
        for name in wide_inputs if label == entry else ():
            _define(code, name, _load(code, Instruction(Operation.LOAD, operands=[name], alignments=(8,))))
        for instruction in block:
            if INT128 in (instruction.type, instruction.operand_type):
                code.place, code.in_library = instruction.place, instruction.in_library
                _rewrite(code, instruction)
            else:
                code.blocks[label].append(instruction)


def _halves(code: Splicer, operand: Operand) -> _Pair:
    if isinstance(operand, int):
        return _Pair(code.constant(operand, INT64), code.constant(operand >> 64, INT64))
    return _Pair(TypedValue(code, f"{operand}/low", INT64), TypedValue(code, f"{operand}/high", INT64))


def _define(code: Splicer, name: str, value: _Pair) -> None:
    for half, word in zip(_halves(code, name), value, strict=True):
        _name(code, str(half.value), word)


def _name(code: Splicer, name: str, word: TypedValue) -> None:
    code.add(Instruction(Operation.MOVE, name, word.type, [word.value], word.type))


def _rewrite(code: Splicer, instruction: Instruction) -> None:
    op, signed, result = instruction.op, instruction.signed, instruction.result
    pairs = [_halves(code, operand) for operand in instruction.operands]
    first = instruction.operands[0] if pairs else 0
    match op:
        case Operation.PHI | Operation.SELECT:
            kept = instruction.operands[:1] if op is Operation.SELECT else []
            for number, half in enumerate(_halves(code, result)):
                operands = [*kept, *(pair[number].value for pair in pairs[len(kept) :])]
                code.add(
                    replace(instruction, result=str(half.value), type=INT64, operand_type=INT64, operands=operands)
                )
        case Operation.LOAD:
            _define(code, result, _load(code, instruction))
        case Operation.STORE:
            for number, half in enumerate(pairs[1]):
                code.add(_access_of_half(code, instruction, number, half.value))
        case Operation.COMPARE:
            _name(code, result, _compare(pairs[0], pairs[1], instruction.predicate, signed))
        case Operation.EXTEND if instruction.operand_type.bits <= 64:
            low = TypedValue(code, first, instruction.operand_type).resized(64, signed=signed, is_users=True)
            _define(code, result, _Pair(low, low.shifted_with_sign(63) if signed else low.like(0)))
        case Operation.TRUNCATE if instruction.type.bits <= 64:
            _name(code, result, pairs[0].low.resized(instruction.type.bits, is_users=not instruction.compiler_made))
        case Operation.TO_FLOAT:
            _name(code, result, _to_float(pairs[0], instruction.type, signed))
        case Operation.TO_INTEGER:
            _define(code, result, _from_float(TypedValue(code, first, instruction.operand_type)))
        case _ if op in _BINARY:
            _define(code, result, _BINARY[op](pairs[0], pairs[1], signed))
        case _:
            code.unsupported(instruction.message or "this operation on 128-bit integers")


def _access_of_half(code: Splicer, access: Instruction, number: int, *stored: Operand) -> Instruction:
    pointer = code.offset(TypedValue(code, access.operands[0], ir.POINTER), 8 * number)
    alignment = min(access.alignments[0], 8) if number else access.alignments[0]
    loaded_type, stored_type = (ir.VOID, INT64) if stored else (INT64, ir.VOID)
    operands = [pointer.value, *stored]
    return replace(
        access, result="", type=loaded_type, operand_type=stored_type, operands=operands, alignments=(alignment,)
    )


def _load(code: Splicer, load: Instruction) -> _Pair:
    return _Pair(*(code.add(_access_of_half(code, load, number)) for number in range(2)))


def _choose(condition: TypedValue, if_true: _Pair, if_false: _Pair) -> _Pair:
    return _Pair(condition.choose(if_true.low, if_false.low), condition.choose(if_true.high, if_false.high))


def _compare(a: _Pair, b: _Pair, predicate: Predicate, signed: bool = False) -> TypedValue:
    by_high = a.high.test(predicate, b.high, signed=signed)
    return a.high.test(Predicate.EQUAL, b.high).choose(a.low.test(predicate, b.low), by_high)


def _add(a: _Pair, b: _Pair) -> _Pair:
    low = a.low + b.low
    return _Pair(low, a.high + b.high + low.test(Predicate.LESS, a.low).resized(64))


def _subtract(a: _Pair, b: _Pair) -> _Pair:
    return _Pair(a.low - b.low, a.high - b.high - a.low.test(Predicate.LESS, b.low).resized(64))


def _negated_if(condition: TypedValue, a: _Pair) -> _Pair:
    zero = a.low.like(0)
    return _choose(condition, _subtract(_Pair(zero, zero), a), a)


def _multiply(a: _Pair, b: _Pair) -> _Pair:
    carried = a.low.code.compute(Operation.MULTIPLY_HIGH, a.low, b.low)
    return _Pair(a.low * b.low, carried + a.low * b.high + a.high * b.low)


def _shift_left(a: _Pair, distance: TypedValue) -> _Pair:
    within = distance & 63
    low, high = a.low << within, a.high << within | a.low >> 1 >> (within ^ 63)
    return _choose((distance >> 6).resized(1), _Pair(low.like(0), low), _Pair(low, high))


def _shift_right(a: _Pair, distance: TypedValue, signed: bool = False) -> _Pair:
    within = distance & 63
    low = a.low >> within | a.high << 1 << (within ^ 63)
    high = a.high.shifted_with_sign(within) if signed else a.high >> within
    fill = a.high.shifted_with_sign(63) if signed else high.like(0)
    return _choose((distance >> 6).resized(1), _Pair(high, fill), _Pair(low, high))


def _divide(a: _Pair, b: _Pair, signed: bool) -> _Pair:
    if signed:
        quotient = _divide(_negated_if(a.is_negative, a), _negated_if(b.is_negative, b), signed=False)
        return _negated_if(a.is_negative ^ b.is_negative, quotient)
    code, zero, one = a.low.code, a.low.like(0), a.low.like(1)
    is_short = b.high.test(Predicate.EQUAL, 0)
    short = is_short.choose(b.low, 1)
    high = code.compute(Operation.DIVIDE, a.high, short, is_users=True)
    by_short = _Pair(code.compute(Operation.DIVIDE_WIDE, a.high - high * short, a.low, short), high)

    # The upper 64 bits of a longer divisor give a quotient that is right, or one too large.
    shift = code.compute(Operation.LEADING_ZEROS, b.high | 1)
    halved = _shift_right(a, one)
    estimate = code.compute(Operation.DIVIDE_WIDE, halved.high, halved.low, _shift_left(b, shift).high) >> (shift ^ 63)
    estimate -= estimate.test(Predicate.NOT_EQUAL, 0).resized(64)
    rest = _subtract(a, _multiply(_Pair(estimate, zero), b))
    return _choose(is_short, by_short, _Pair(estimate + _compare(rest, b, Predicate.AT_LEAST).resized(64), zero))


def _to_float(a: _Pair, target: ir.Type, signed: bool) -> TypedValue:
    """Converts the upper 64 bits that count. Their last says whether any below it is set, so it rounds once."""
    code = a.low.code
    size = _negated_if(a.is_negative, a) if signed else a
    shift = size.high.like(64) - code.compute(Operation.LEADING_ZEROS, size.high)
    upper = _shift_right(size, shift)
    is_inexact = _shift_left(upper, shift).low.test(Predicate.NOT_EQUAL, size.low)
    rounded = (upper.low | is_inexact.resized(64)).converted(Operation.TO_FLOAT, target)
    number = code.math("ldexp", rounded, shift.resized(32))
    return a.is_negative.choose(code.compute(Operation.FLOAT_NEGATE, number), number) if signed else number


def _from_float(number: TypedValue) -> _Pair:
    code = number.code
    size = code.math("fabs", number.converted(Operation.FLOAT_CONVERT, ir.FLOAT64))
    high = code.compute(Operation.FLOAT_MULTIPLY, size, code.real(2.0**-64, ir.FLOAT64))
    low = code.math("fmod", size, code.real(2.0**64, ir.FLOAT64))
    whole = _Pair(*(half.converted(Operation.TO_INTEGER, INT64) for half in (low, high)))
    return _negated_if(number.test(Predicate.LESS, 0), whole)


_BINARY: dict[Operation, Callable[[_Pair, _Pair, bool], _Pair]] = {
    Operation.ADD: lambda a, b, _: _add(a, b),
    Operation.SUBTRACT: lambda a, b, _: _subtract(a, b),
    Operation.MULTIPLY: lambda a, b, _: _multiply(a, b),
    Operation.DIVIDE: _divide,
    Operation.REMAINDER: lambda a, b, signed: _subtract(a, _multiply(_divide(a, b, signed), b)),
    Operation.SHIFT_LEFT: lambda a, b, _: _shift_left(a, b.low),
    Operation.SHIFT_RIGHT: lambda a, b, signed: _shift_right(a, b.low, signed),
    Operation.AND: lambda a, b, _: _Pair(a.low & b.low, a.high & b.high),
    Operation.OR: lambda a, b, _: _Pair(a.low | b.low, a.high | b.high),
    Operation.XOR: lambda a, b, _: _Pair(a.low ^ b.low, a.high ^ b.high),
    Operation.MINIMUM: lambda a, b, signed: _choose(_compare(a, b, Predicate.LESS, signed), a, b),
    Operation.MAXIMUM: lambda a, b, signed: _choose(_compare(a, b, Predicate.LESS, signed), b, a),
}
