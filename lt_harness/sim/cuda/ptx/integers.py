"""PTX's integer arithmetic. It wraps, and each wrap is judged where its result arrives."""

from lt_harness.sim.cuda.ptx.parsing import TYPES
from lt_harness.sim.cuda.ptx.steps import LoweringRule, Step
from lt_harness.sim.cuda.splicing import TypedValue
from lt_harness.sim.ir import Operation, Predicate, Unsupported

CARRY = "carry flag"  # among the registers, under a name that PTX cannot spell
_BINARY = {
    "add": Operation.ADD,
    "sub": Operation.SUBTRACT,
    "div": Operation.DIVIDE,
    "rem": Operation.REMAINDER,
    "min": Operation.MINIMUM,
    "max": Operation.MAXIMUM,
}


def saturated(word: TypedValue, bits: int, *, signed: bool, from_signed: bool = True) -> TypedValue:
    """Returns the nearest value that an integer of this width holds, in that width."""
    wide = word.resized(64, signed=from_signed)
    highest = 2 ** (bits - signed) - 1
    if from_signed:
        lowest = wide.like(-highest - 1 if signed else 0)
        wide = word.code.compute(Operation.MAXIMUM, wide, lowest, signed=True)
    if highest < 2 ** (64 - from_signed):
        wide = wide.at_most(highest, signed=from_signed)
    return wide.resized(bits)


def _users(step: Step, op: Operation, a: TypedValue, b: TypedValue) -> TypedValue:
    return step.code.compute(op, a, b, signed=step.type.signed, is_users=True)


def _binary(step: Step) -> None:
    a, b = step.sources(2)
    op = _BINARY[step.name]
    if step.has("cc"):
        _with_carry(step, a, b)
    elif step.has("sat"):
        exact = step.code.compute(op, a.resized(64, signed=True), b.resized(64, signed=True))
        step.write(saturated(exact, a.bits, signed=True))
    else:
        step.write(_users(step, op, a, b))


def _with_carry(step: Step, a: TypedValue, b: TypedValue) -> None:
    """Adds or subtracts one word of a longer number, so the bits that do not fit are not lost."""
    carry = a.like(0)
    if step.name in ("addc", "subc", "madc"):
        if CARRY not in step.registers:
            raise Unsupported(f"the PTX instruction {step.opcode}, whose carry was set before a branch")
        carry = step.registers[CARRY].resized(a.bits)
    if step.name.startswith("sub"):
        result = a - b - carry
        carries = a.test(Predicate.LESS, b) | (a - b).test(Predicate.LESS, carry)
    else:
        result = a + b + carry
        carries = (a + b).test(Predicate.LESS, a) | result.test(Predicate.LESS, carry)
    step.write(result)
    if step.has("cc"):
        step.registers[CARRY] = carries


def _product(step: Step, is_users: bool = True) -> TypedValue:
    a, b = step.sources(2)
    code, signed, bits = step.code, step.type.signed, a.bits
    if step.name.endswith("24"):
        a, b = (each.resized(24, is_users=True).resized(32, signed=signed) for each in (a, b))
    if step.has("lo"):
        return _users(step, Operation.MULTIPLY, a, b) if is_users else a * b
    if step.has("wide"):
        wide_a, wide_b = (each.resized(2 * bits, signed=signed, is_users=True) for each in (a, b))
        return _users(step, Operation.MULTIPLY, wide_a, wide_b)
    if not step.has("hi"):
        raise step.unsupported()
    high = code.compute(Operation.MULTIPLY_HIGH, a, b)
    return high - (a.shifted_with_sign(bits - 1) & b) - (b.shifted_with_sign(bits - 1) & a) if signed else high


def _multiply_add(step: Step) -> None:
    if step.name == "madc" or step.has("cc"):
        _with_carry(step, _product(step, is_users=False), step.read(3))
        return
    product = _product(step)
    step.write(_users(step, Operation.ADD, product, step.read(3, step.type._replace(scalar=product.type))))


def _negate(step: Step) -> None:
    a = step.read(1)
    negated = _users(step, Operation.SUBTRACT, a.like(0), a)
    step.write(negated if step.name == "neg" else a.test(Predicate.LESS, 0, signed=True).choose(negated, a))


def _sum_of_differences(step: Step) -> None:
    a, b, total = step.sources(3)
    difference = a.test(Predicate.LESS, b, signed=step.type.signed).choose(b - a, a - b)
    step.write(_users(step, Operation.ADD, total, difference))


def _dot_product(step: Step) -> None:
    if len(step.types) != 2:
        raise step.unsupported()
    a_type, b_type = step.types
    a_parts, b_parts = step.word(1).split(4 if step.name == "dp4a" else 2), step.word(2).split(4)
    products = step.code.constant(0)
    for a, b in zip(a_parts, b_parts[2:] if step.has("hi") else b_parts, strict=False):
        products = a.resized(32, signed=a_type.signed) * b.resized(32, signed=b_type.signed) + products
    signed = a_type.signed or b_type.signed
    step.write(step.code.compute(Operation.ADD, step.word(3), products, signed=signed, is_users=True))


def _shift(step: Step) -> None:
    a = step.read(1)
    distance = step.read(2, TYPES["u32"]).at_most(a.bits).resized(a.bits)
    op = Operation.SHIFT_LEFT if step.name == "shl" else Operation.SHIFT_RIGHT
    step.write(_users(step, op, a, distance))


def _count_bits(step: Step) -> None:
    op = {"popc": Operation.POP_COUNT, "clz": Operation.LEADING_ZEROS}[step.name]
    step.write(step.code.compute(op, step.read(1)).resized(32))


RULES = {
    **dict.fromkeys(("add", "sub"), LoweringRule(_binary, "cc|sat")),
    **dict.fromkeys(("div", "rem", "min", "max"), LoweringRule(_binary)),
    **dict.fromkeys(("addc", "subc"), LoweringRule(lambda step: _with_carry(step, *step.sources(2)), "cc")),
    "mul": LoweringRule(lambda step: step.write(_product(step)), "lo|hi|wide"),
    "mul24": LoweringRule(lambda step: step.write(_product(step)), "lo"),
    **dict.fromkeys(("mad", "madc"), LoweringRule(_multiply_add, "lo|hi|wide|cc")),
    "mad24": LoweringRule(_multiply_add, "lo"),
    **dict.fromkeys(("neg", "abs"), LoweringRule(_negate)),
    "sad": LoweringRule(_sum_of_differences),
    **dict.fromkeys(("dp4a", "dp2a"), LoweringRule(_dot_product, "lo|hi")),
    **dict.fromkeys(("shl", "shr"), LoweringRule(_shift)),
    **dict.fromkeys(("popc", "clz"), LoweringRule(_count_bits)),
}
