"""PTX's float arithmetic, and its conversions and comparisons. Floats of under 32 bits are computed in 32."""

from collections.abc import Callable

from lt_harness.sim import ir
from lt_harness.sim.cuda.ptx.bits import LOGIC
from lt_harness.sim.cuda.ptx.integers import saturated
from lt_harness.sim.cuda.ptx.parsing import TYPES, PtxType
from lt_harness.sim.cuda.ptx.steps import LoweringRule, Step, unmodelled
from lt_harness.sim.cuda.splicing import TypedValue, integer_type, joined
from lt_harness.sim.engine.layout import SmallFloat
from lt_harness.sim.ir import Instruction, Operation, Predicate

_OPERATIONS = {
    "add": Operation.FLOAT_ADD,
    "sub": Operation.FLOAT_SUBTRACT,
    "mul": Operation.FLOAT_MULTIPLY,
    "div": Operation.FLOAT_DIVIDE,
    "neg": Operation.FLOAT_NEGATE,
}
_LIBM = {
    **{name: name for name in ("fma", "sqrt", "sin", "cos", "tanh")},
    "mad": "fma",
    "abs": "fabs",
    "min": "fmin",
    "max": "fmax",
    "ex2": "exp2",
    "lg2": "log2",
}
_WHOLE_ROUNDINGS = {"rni": "rint", "rzi": "trunc", "rmi": "floor", "rpi": "ceil"}
_ORDERS = {
    "eq": Predicate.EQUAL,
    "ne": Predicate.NOT_EQUAL,
    **dict.fromkeys(("lt", "lo"), Predicate.LESS),
    **dict.fromkeys(("le", "ls"), Predicate.AT_MOST),
    **dict.fromkeys(("gt", "hi"), Predicate.GREATER),
    **dict.fromkeys(("ge", "hs"), Predicate.AT_LEAST),
}
_PREDICATES = {
    **_ORDERS,
    **{f"{name}u": order | Predicate.UNORDERED for name, order in _ORDERS.items()},
    "num": Predicate.EQUAL | Predicate.NOT_EQUAL,
    "nan": Predicate.UNORDERED,
}
_LARGEST = {SmallFloat.HALF: 65504.0, SmallFloat.BFLOAT: 2.0**128 - 2.0**120}
_TF32_DROPPED_BITS = 13


def widened(word: TypedValue, of: PtxType) -> list[TypedValue]:
    """Returns each number that a register packs, as a float of at least 32 bits or as the integer that it is."""
    parts = [part.seen_as(of.scalar) for part in word.split(of.packed)]
    if of.small_float is None:
        return parts
    if of.small_float is SmallFloat.HALF:
        return [part.converted(Operation.FLOAT_CONVERT, ir.FLOAT32) for part in parts]
    if of.small_float is SmallFloat.BFLOAT:
        return [(part.resized(32) << 16).seen_as(ir.FLOAT32) for part in parts]
    return [_recoded(Operation.WIDEN, part, ir.FLOAT32, of.small_float) for part in parts]


def narrowed(numbers: list[TypedValue], of: PtxType, *, toward_zero: bool = False) -> TypedValue:
    if of.small_float is None:
        return numbers[0]
    if of.small_float is SmallFloat.HALF and not toward_zero:
        return joined([number.converted(Operation.FLOAT_CONVERT, ir.FLOAT16) for number in numbers])
    target = integer_type(of.scalar.bits)
    return joined([_recoded(Operation.NARROW, number, target, of.small_float, toward_zero) for number in numbers])


def _recoded(
    op: Operation, word: TypedValue, target: ir.Type, small_float: SmallFloat, toward_zero: bool = False
) -> TypedValue:
    instruction = Instruction(op, "", target, [word.value], word.type, lanes=1, small_float=small_float)
    instruction.toward_zero = toward_zero
    return word.code.add(instruction)


def _clamped(step: Step, number: TypedValue) -> TypedValue:
    code, of = step.code, number.type
    if step.has("sat"):
        return code.math("fmin", code.math("fmax", number, code.real(0, of)), code.real(1, of))
    if step.has("relu"):
        number = number.test(Predicate.LESS, 0).choose(code.real(0, of), number)
    if step.has("satfinite") and step.type.small_float in _LARGEST:  # 8-bit floats always saturate
        largest = code.real(_LARGEST[step.type.small_float], of)
        is_over = code.math("fabs", number).test(Predicate.GREATER, largest)
        number = is_over.choose(code.math("copysign", largest, number), number)
    return number


def _rounded_to_nearest(step: Step, word: TypedValue) -> TypedValue:
    """sim rounds to nearest. If the instruction rounds another way, the result is only a stand-in."""
    return step.code.unknown(word, f"the rounding of {step.opcode}") if step.has("rz", "rm", "rp") else word


def _compute(step: Step, numbers: tuple[TypedValue, ...]) -> TypedValue:
    code, name = step.code, step.name
    if name in _OPERATIONS:
        return code.compute(_OPERATIONS[name], *numbers, is_users=True)
    if name in ("rcp", "rsqrt"):
        divisor = code.math("sqrt", *numbers) if name == "rsqrt" else numbers[0]
        return code.compute(Operation.FLOAT_DIVIDE, code.real(1, divisor.type), divisor)
    if name == "copysign":
        return code.math(name, *reversed(numbers))
    if step.has("xorsign"):
        size = code.math(_LIBM[name], *(code.math("fabs", number) for number in numbers))
        result = code.math("copysign", size, numbers[0].resized(32) ^ numbers[1].resized(32))
    else:
        result = code.math(_LIBM[name], *numbers)
    if step.has("NaN"):
        result = numbers[0].test(Predicate.UNORDERED, numbers[1]).choose(code.real(float("nan"), result.type), result)
    return result


def _arithmetic(count: int) -> LoweringRule:
    def lower(step: Step) -> None:
        if len(step.operands) != count + 1 or len(step.types) != 1:
            raise step.unsupported()
        columns = zip(*(widened(word, step.type) for word in step.sources(count)), strict=True)
        results = [_clamped(step, _compute(step, numbers)) for numbers in columns]
        step.write(_rounded_to_nearest(step, narrowed(results, step.type)))

    return LoweringRule(lower, "r[nzmp]|approx|full|ftz|sat|relu|NaN|xorsign|abs")


def _convert(step: Step) -> None:
    if step.has("pack"):
        unmodelled(step)
        return
    if len(step.types) != 2:
        raise step.unsupported()
    target, source = step.types
    # Of two sources, the first goes to the upper half.
    words = [step.read(number, source) for number in range(len(step.operands) - 1, 0, -1)]
    numbers = [number for word in words for number in widened(word, source)]
    if len(numbers) != target.packed:
        raise step.unsupported()
    if rounding := step.choice(_WHOLE_ROUNDINGS):
        numbers = [step.code.math(_WHOLE_ROUNDINGS[rounding], number) for number in numbers]
    if target.is_float:
        step.write(_to_float(step, numbers, source, target))
    else:
        step.write(_to_integer(step, numbers[0], source, target))


def _to_integer(step: Step, number: TypedValue, source: PtxType, target: PtxType) -> TypedValue:
    bits = target.scalar.bits
    if source.is_float:
        if bits >= 32:
            return number.converted(Operation.TO_INTEGER, target.scalar, signed=target.signed, is_users=True)
        return saturated(number.converted(Operation.TO_INTEGER, ir.INT32, signed=True), bits, signed=target.signed)
    if step.has("sat"):
        return saturated(number, bits, signed=target.signed, from_signed=source.signed)
    return number.resized(bits, signed=source.signed, is_users=True)


def _to_float(step: Step, numbers: list[TypedValue], source: PtxType, target: PtxType) -> TypedValue:
    computed = ir.FLOAT32 if target.small_float is not None else target.scalar
    is_exact_so_far = source.is_float and numbers[0].bits <= computed.bits
    if numbers[0].type != computed:
        op = Operation.FLOAT_CONVERT if source.is_float else Operation.TO_FLOAT
        numbers = [number.converted(op, computed, signed=source.signed, is_users=True) for number in numbers]
    numbers = [_clamped(step, number) for number in numbers]
    if step.suffixes[-2] == "tf32":
        return _to_tf32(step, numbers[0].resized(32))
    if step.has("rz") and is_exact_so_far:
        return narrowed(numbers, target, toward_zero=True)
    return _rounded_to_nearest(step, narrowed(numbers, target))


def _to_tf32(step: Step, bits: TypedValue) -> TypedValue:
    half = 1 << _TF32_DROPPED_BITS - 1
    is_finite = (bits & 0x7F800000).test(Predicate.NOT_EQUAL, 0x7F800000)
    if step.has("rna"):
        bits = is_finite.choose(bits + half, bits)
    elif step.has("rn"):
        bits = is_finite.choose(bits + (half - 1) + (bits >> _TF32_DROPPED_BITS & 1), bits)
    return bits & -2 * half


def _comparisons(step: Step) -> list[TypedValue]:
    """Returns the outcome for each pair of numbers, before it is combined with another predicate."""
    of, name = step.types[-1] if step.types else step.type, step.choice(_PREDICATES)
    if not name or (not of.is_float and name not in _ORDERS):
        raise step.unsupported()
    pairs = zip(*(widened(step.read(number, of), of) for number in (1, 2)), strict=True)
    return [a.test(_PREDICATES[name], b, signed=of.signed) for a, b in pairs]


def _combined(step: Step, outcome: TypedValue) -> TypedValue:
    logic = step.choice(LOGIC)
    return step.code.compute(LOGIC[logic], outcome, step.read(3, TYPES["pred"])) if logic else outcome


def _set_predicate(step: Step) -> None:
    outcomes = _comparisons(step)
    if len(outcomes) < len(step.members(0)):
        outcomes.append(~outcomes[0])
    step.write_all([_combined(step, outcome) for outcome in outcomes])


def _set(step: Step) -> None:
    code, of = step.code, step.type
    outcomes = [_combined(step, outcome) for outcome in _comparisons(step)]
    if of.is_float:
        step.write(narrowed([outcome.choose(code.real(1, ir.FLOAT32), 0) for outcome in outcomes], of))
    else:
        ones = code.constant(-1, integer_type(of.scalar.bits // len(outcomes)))
        step.write(joined([outcome.choose(ones, 0) for outcome in outcomes]))


def _select(step: Step) -> None:
    if_true, if_false = step.sources(2)
    if step.name == "selp":
        condition = step.read(3, TYPES["pred"])
    else:
        condition = step.read(3, step.types[-1]).test(Predicate.AT_LEAST, 0, signed=True)
    step.write(condition.choose(if_true, if_false))


_CLASSES: dict[str, Callable[[TypedValue, TypedValue], TypedValue]] = {
    "finite": lambda size, infinity: size.test(Predicate.LESS, infinity),
    "infinite": lambda size, infinity: size.test(Predicate.EQUAL, infinity),
    "number": lambda size, infinity: size.test(Predicate.AT_MOST, infinity),
    "notanumber": lambda size, infinity: size.test(Predicate.UNORDERED, infinity),
}


def _classify(step: Step) -> None:
    if not step.modifiers:
        raise step.unsupported()
    size = step.code.math("fabs", step.read(1))
    step.write(_CLASSES[step.modifiers[0]](size, step.code.real(float("inf"), size.type)))


_COMPARING = "|".join([*_PREDICATES, *LOGIC, "ftz"])
# These names mean integer arithmetic too, where the type is an integer's.
ARITHMETIC_RULES = {
    **dict.fromkeys(("neg", "abs", "sqrt", "rsqrt", "rcp", "sin", "cos", "tanh", "ex2", "lg2"), _arithmetic(1)),
    **dict.fromkeys(("add", "sub", "mul", "div", "min", "max", "copysign"), _arithmetic(2)),
    **dict.fromkeys(("fma", "mad"), _arithmetic(3)),
}
RULES = {
    "cvt": LoweringRule(_convert, "r[nzmp]i?|rna|ftz|sat|satfinite|relu|pack|[us][24]"),
    "setp": LoweringRule(_set_predicate, _COMPARING),
    "set": LoweringRule(_set, _COMPARING),
    **dict.fromkeys(("selp", "slct"), LoweringRule(_select, "ftz")),
    "testp": LoweringRule(_classify, "|".join(_CLASSES)),
}
