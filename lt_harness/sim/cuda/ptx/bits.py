"""PTX's moves, logic, bit fields and permutations."""

from lt_harness.sim import ir
from lt_harness.sim.cuda.ptx.parsing import TYPES
from lt_harness.sim.cuda.ptx.steps import LoweringRule, Step, unmodelled
from lt_harness.sim.cuda.splicing import TypedValue, joined
from lt_harness.sim.ir import Operation, Predicate

LOGIC = {"and": Operation.AND, "or": Operation.OR, "xor": Operation.XOR}
# Each of prmt's modes, as the four selectors that the lowest two bits choose from.
_PERMUTATIONS = {
    "f4e": 0x6543_5432_4321_3210,
    "b4e": 0x0123_7012_6701_5670,
    "rc8": 0x3333_2222_1111_0000,
    "ecl": 0x3333_3222_3211_3210,
    "ecr": 0x3210_2210_1110_0000,
    "rc16": 0x3232_1010_3232_1010,
}
_VIDEO = ("add", "sub", "absdiff", "min", "max", "avrg", "set", "shl", "shr", "mad")


def _move(step: Step) -> None:
    targets, sources = step.members(0), step.members(1)
    bits = step.type.whole.bits
    if len(sources) > 1:
        part = TYPES.get(f"b{bits // len(sources)}")
        if part is None:
            raise step.unsupported()
        step.write(joined([step.value(source, part) for source in sources]))
        return
    whole = step.read(1)
    parts = whole.split(len(targets))
    types = [step.registers[name].type for name in (*sources, *targets) if name in step.registers]
    if len(targets) == 2 and bits == 64 and all(of.kind is ir.TypeKind.INTEGER for of in types):
        parts[0] = whole.resized(32, is_users=True)  # it may be a position
    step.write_all(parts)


def _logic(step: Step) -> None:
    step.write(step.code.compute(LOGIC[step.name], *step.sources(2), is_users=True))


def _by_truth_table(table: int, inputs: list[TypedValue]) -> TypedValue:
    """The first input chooses between the two halves of the table, and so on with the others."""
    first, *others = inputs
    width = 1 << len(others)
    ones = (1 << width) - 1
    upper, lower = table >> width, table & ones

    def half(entries: int) -> TypedValue:
        return first.like(-bool(entries)) if entries in (0, ones) else _by_truth_table(entries, others)

    if upper == lower:
        return half(upper)
    if lower == 0:
        return first if upper == ones else first & half(upper)
    if upper == ones:
        return first | half(lower)
    if upper == lower ^ ones:
        return first ^ half(lower)
    return first & half(upper) | ~first & half(lower)


def _permute(step: Step) -> None:
    low, high, selectors = step.sources(3)
    if mode := step.choice(_PERMUTATIONS):
        table = step.code.constant(_PERMUTATIONS[mode], ir.INT64)
        selectors = (table >> ((selectors & 3) << 4).resized(64)).resized(32)
    result = low.like(0)
    for number in range(4):
        selector = selectors >> 4 * number
        byte = (selector >> 2).resized(1).choose(high, low) >> ((selector & 3) << 3) & 0xFF
        copies_sign = (selector >> 3).resized(1)
        if copies_sign.constant != 0:
            byte = copies_sign.choose((byte >> 7) * 0xFF, byte)
        result = byte << 8 * number | result
    step.write(result)


def _field_bounds(step: Step, first_operand: int) -> tuple[TypedValue, TypedValue]:
    """Returns where a bit field starts and how long it is, cut to the word."""
    bits = step.type.whole.bits
    start, length = ((step.word(first_operand + n) & 0xFF).resized(bits) for n in range(2))
    start = start.at_most(bits)
    return start, length.at_most(start.like(bits) - start)


def _ones(count: TypedValue) -> TypedValue:
    return ~(count.like(-1) << count)


def _extract_field(step: Step) -> None:
    a = step.read(1)
    start, length = _field_bounds(step, 2)
    field = a >> start & _ones(length)
    if step.type.signed:
        sign = (a << (a.like(a.bits) - start - length)).shifted_with_sign(a.bits - 1)
        is_empty = (step.word(3) & 0xFF).test(Predicate.EQUAL, 0)
        field = is_empty.choose(field, field | sign & ~_ones(length))
    step.write(field)


def _insert_field(step: Step) -> None:
    field, into = step.sources(2)
    start, length = _field_bounds(step, 3)
    step.write(into & ~(_ones(length) << start) | (field & _ones(length)) << start)


def _funnel_shift(step: Step) -> None:
    low, high, distance = step.sources(3)
    distance = distance.at_most(32) if step.has("clamp") else distance & 31
    rest = distance.like(32) - distance
    step.write(high << distance | low >> rest if step.has("l") else low >> distance | high << rest)


def _find_highest_bit(step: Step) -> None:
    a = step.read(1)
    if step.type.signed:
        a ^= a.shifted_with_sign(a.bits - 1)
    zeros = step.code.compute(Operation.LEADING_ZEROS, a).resized(32)
    found = zeros if step.has("shiftamt") else zeros.like(a.bits - 1) - zeros
    step.write(a.test(Predicate.NOT_EQUAL, 0).choose(found, -1))


def _bit_mask(step: Step) -> None:
    start, length = (word & 31 if step.has("wrap") else word.at_most(32) for word in step.sources(2))
    step.write(_ones(length) << start)


RULES = {
    "mov": LoweringRule(_move),
    **dict.fromkeys(LOGIC, LoweringRule(_logic)),
    "not": LoweringRule(lambda step: step.write(~step.read(1))),
    "cnot": LoweringRule(lambda step: step.write(step.read(1).test(Predicate.EQUAL, 0))),
    "lop3": LoweringRule(lambda step: step.write(_by_truth_table(step.constant(4) & 0xFF, step.sources(3)))),
    "prmt": LoweringRule(_permute, "|".join(_PERMUTATIONS)),
    "bfe": LoweringRule(_extract_field),
    "bfi": LoweringRule(_insert_field),
    "shf": LoweringRule(_funnel_shift, "l|r|wrap|clamp"),
    "bfind": LoweringRule(_find_highest_bit, "shiftamt"),
    "bmsk": LoweringRule(_bit_mask, "wrap|clamp"),
    "brev": LoweringRule(lambda step: step.write(step.code.compute(Operation.REVERSE_BITS, step.read(1)))),
    **dict.fromkeys(("fns", "szext"), LoweringRule(unmodelled, ".*")),
    **{f"v{name}{lanes}": LoweringRule(unmodelled, ".*") for name in _VIDEO for lanes in ("", 2, 4)},
}
