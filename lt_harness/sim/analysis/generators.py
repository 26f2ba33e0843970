"""Recognises where a position goes into a random generator with only its low word."""

from lt_harness.sim.analysis.dataflow import ARITHMETIC, INTEGER_CASTS, Dataflow, closure
from lt_harness.sim.ir import Instruction, Operation

_CARRIES_A_NUMBER = (*ARITHMETIC, *INTEGER_CASTS, Operation.PHI, Operation.SELECT, Operation.MOVE, Operation.REARRANGE)
_STIRS = (Operation.XOR, Operation.OR, Operation.MULTIPLY_HIGH, Operation.SHIFT_RIGHT)
_PRODUCTS = (Operation.MULTIPLY, Operation.MULTIPLY_HIGH)
_WORD_BITS = 32
_HIGH_WORD_SHIFT = 16  # a shift by this much or more is after the upper part of a position


def seeds_generator(flow: Dataflow, instruction: Instruction, positions: set[Instruction]) -> bool:
    """Says whether this 32-bit result is a position that is then scrambled, and whose upper bits go nowhere."""
    if instruction.type.bits != _WORD_BITS or instruction not in positions or flow.is_from_data(instruction.result):
        return False
    if instruction.op is Operation.TRUNCATE:
        if _has_high_word(flow, instruction):
            return False
    elif instruction.op not in (Operation.MULTIPLY, Operation.SHIFT_LEFT) or not _starts_row(
        flow, instruction, positions
    ):
        return False
    if any(part.op is Operation.XOR for part in closure([instruction], flow.producers)):
        return False
    return _is_scrambled(flow, instruction)


def _has_high_word(flow: Dataflow, narrowing: Instruction) -> bool:
    """The whole may have been shifted a little first, as when four elements share a draw."""
    whole = flow.value_number(narrowing.operands[0])
    wholes = {whole, *(flow.value_number(part.operands[0]) for part in flow.producers(narrowing) if _cuts(part))}
    return any(
        _cuts(other) and flow.value_number(other.operands[0]) in wholes and _is_far(other)
        for other in flow.function.instructions
    )


def _cuts(instruction: Instruction) -> bool:
    return instruction.op in (Operation.SHIFT_RIGHT, Operation.DIVIDE)


def _is_far(cut: Instruction) -> bool:
    amount = cut.operands[1]
    if not isinstance(amount, int):  # a tile may hold the constant
        return cut.op is Operation.SHIFT_RIGHT
    return amount >= (_HIGH_WORD_SHIFT if cut.op is Operation.SHIFT_RIGHT else 1 << _HIGH_WORD_SHIFT)


def _starts_row(flow: Dataflow, product: Instruction, positions: set[Instruction]) -> bool:
    """Recognises the product in `row * columns + column`."""
    steps = closure([product], lambda step: [use for use in flow.users(step) if use.op is Operation.REARRANGE])
    return any(
        use.op is Operation.ADD and positions.issuperset(map(flow.function.definition, use.operands))
        for step in steps
        for use in flow.users(step)
    )


def _is_scrambled(flow: Dataflow, seed: Instruction) -> bool:
    """A generator folds its state into itself, or multiplies it and then mixes it or takes it as a fraction."""

    def onward(step: Instruction) -> list[Instruction]:
        if step.op is Operation.STORE:
            return flow.loads_of(step)
        keeps_state = step.op in (*_CARRIES_A_NUMBER, *_STIRS, Operation.LOAD) and step.type.bits >= _WORD_BITS
        return flow.users(step) if keeps_state else []

    state = closure([seed], onward)
    multiplied = closure((step for step in state if step.op in _PRODUCTS and step is not seed), onward)
    for step in state:
        folds = step.op is Operation.XOR and state.issuperset(map(flow.function.definition, step.operands))
        finishes = step in multiplied and step.op in (Operation.XOR, Operation.TO_FLOAT)
        if (folds or finishes) and not _only_feeds_atomics(flow, step):
            return True
    return False


def _only_feeds_atomics(flow: Dataflow, step: Instruction) -> bool:
    """A checksum over the whole grid ends in one, and needs no draws that differ."""
    uses = closure([step], flow.users)
    ends = [use for use in uses if use.op in (Operation.STORE, Operation.UPDATE, Operation.BRANCH, Operation.OFFSET)]
    return all(end.atomic for end in ends)
