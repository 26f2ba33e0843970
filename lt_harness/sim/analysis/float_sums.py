"""Finds the additions by which a sum of floats grows, for engine/float_sums.h to measure."""

from collections.abc import Iterator
from typing import NamedTuple

from lt_harness.sim.analysis.dataflow import INTEGER_CASTS, Dataflow, closure
from lt_harness.sim.analysis.loops import Loop
from lt_harness.sim.engine.layout import SmallFloat
from lt_harness.sim.ir import FLOAT16, Instruction, Operand, Operation

HALF_BITS, BFLOAT_BITS, FLOAT32_BITS = 11, 8, 24  # of each one's significand
_RECODING = (Operation.FLOAT_CONVERT, Operation.WIDEN, Operation.NARROW, Operation.MOVE)
# The library packs and rounds 16-bit floats with these.
_BIT_WORK = (
    *INTEGER_CASTS,
    *(Operation.SHIFT_LEFT, Operation.SHIFT_RIGHT, Operation.AND, Operation.OR, Operation.ADD, Operation.SUBTRACT),
    *(Operation.SELECT, Operation.PHI),
)


class FloatSum(NamedTuple):
    addition: Instruction
    significant_bits: int
    total_operand: int  # which of the addition's operands is the sum so far
    pointer: Operand | None = None  # of an atomic
    carriers: tuple[Instruction, ...] = ()  # the phis that hold it, if every iteration adds to it; innermost first


def find_float_sums(flow: Dataflow, loops: dict[str, Loop]) -> Iterator[FloatSum]:
    finder = _Finder(flow, loops)
    for instruction in flow.function.instructions:
        if instruction.op is Operation.UPDATE and instruction.combines is Operation.FLOAT_ADD:
            if instruction.bits < 64:
                yield FloatSum(instruction, _significant_bits([instruction], instruction.bits), 0)
        elif instruction.op is Operation.FLOAT_ADD:
            if found := finder.sum_at(instruction, 0) or finder.sum_at(instruction, 1):
                yield found
        elif instruction.callee == "fmaf" and (found := finder.sum_at(instruction, 2)):
            yield found


def _significant_bits(steps: list[Instruction], bits: int) -> int:
    if any(step.small_float is SmallFloat.BFLOAT for step in steps):
        return BFLOAT_BITS
    if any(step.small_float is SmallFloat.HALF or FLOAT16 in (step.type, step.operand_type) for step in steps):
        return HALF_BITS
    return BFLOAT_BITS if bits == 16 or any(step.op is Operation.SHIFT_LEFT for step in steps) else FLOAT32_BITS


class _Finder:
    def __init__(self, flow: Dataflow, loops: dict[str, Loop]) -> None:
        self._flow, self._loops = flow, loops

    def sum_at(self, addition: Instruction, total_operand: int) -> FloatSum | None:
        flow = self._flow
        before = self._same_number_before(addition.operands[total_operand])
        significant_bits = _significant_bits(list(before), addition.bits)
        if significant_bits == FLOAT32_BITS and addition.bits != 32:
            return None
        after = closure(flow.users(addition), lambda step: flow.users(step) if self._recodes(step) else [])
        if significant_bits < FLOAT32_BITS and not any(step.bits == 16 for step in [addition, *after]):
            return None  # it reads 16-bit floats, and adds them in float32
        if self._is_compensated(addition, before):
            return None
        found = FloatSum(addition, significant_bits, total_operand)
        phis = [step for step in before if step.op is Operation.PHI and not self._recodes(step)]
        if carriers := [phi for phi in phis if phi in after and phi.block in self._loops]:
            return found._replace(carriers=self._with_outer_carrier(carriers[0]))
        for load in (step for step in before if step.op is Operation.LOAD):
            if load.atomic and any(step.atomic for step in after):
                return found._replace(pointer=load.operands[0])
        if significant_bits == FLOAT32_BITS:  # it stalls only after millions of terms, which these never see
            return None
        is_conditional_sum = any(phi in closure(after, self._merges) for phi in phis)
        is_sum = is_conditional_sum or self._stays_in_memory(addition, before, after) or self._joins_lanes(addition)
        return found if is_sum else None

    def _recodes(self, step: Instruction) -> bool:
        if step.op is Operation.PHI:  # the library's own choice of a NaN has a constant
            return step.block not in self._loops and 0x7FFF in step.operands
        return step.op in _RECODING or (step.op in _BIT_WORK and (step.in_library or step.compiler_made))

    def _same_number_before(self, operand: Operand) -> set[Instruction]:
        flow = self._flow
        return closure(flow.definitions([operand]), lambda step: flow.producers(step) if self._recodes(step) else [])

    def _merges(self, step: Instruction) -> list[Instruction]:
        return self._flow.users(step) if step.op is Operation.PHI else []

    def _with_outer_carrier(self, phi: Instruction) -> tuple[Instruction, ...]:
        for outer in self._flow.producers(phi):
            is_header = outer.op is Operation.PHI and outer.block in self._loops and outer.block != phi.block
            if is_header and phi.block in self._loops[outer.block].blocks and self._only_grows(outer, phi):
                return phi, outer
        return (phi,)

    def _only_grows(self, outer: Instruction, inner: Instruction) -> bool:
        blocks = self._loops[outer.block].blocks
        returning = [value for value, label in zip(outer.operands, outer.labels, strict=True) if label in blocks]
        merged = closure([inner], lambda step: [user for user in self._flow.users(step) if len(user.operands) == 1])
        return all(self._flow.function.definition(value) in merged for value in returning) or any(
            value in inner.operands for value in returning
        )

    def _is_compensated(self, addition: Instruction, before: set[Instruction]) -> bool:
        """Recognises the `next - sum` by which Kahan's method and its kin keep what rounding lost."""
        flow = self._flow

        def onward(step: Instruction) -> list[Instruction]:
            return flow.users(step) if self._recodes(step) else []

        return any(
            use.op is Operation.FLOAT_SUBTRACT
            and any(not before.isdisjoint(self._same_number_before(operand)) for operand in use.operands)
            for use in closure(flow.users(addition), onward)
        )

    def _stays_in_memory(self, addition: Instruction, before: set[Instruction], after: set[Instruction]) -> bool:
        """Recognises `sums[k] += x` in a loop, in the kernel's own arrays or at a place that a loop keeps."""
        flow = self._flow
        stored = {flow.value_number(step.operands[0]) for step in after if step.op is Operation.STORE}
        around = [loop for loop in self._loops.values() if addition.block in loop.blocks]
        for load in (step for step in before if step.op is Operation.LOAD):
            pointer = load.operands[0]
            if flow.value_number(pointer) not in stored:
                continue
            parts = closure(flow.definitions([pointer]), flow.producers)
            moving = {part.block for part in parts if part.op is Operation.PHI}
            if flow.is_shared(pointer) or any(moving.isdisjoint(loop.blocks) for loop in around):
                return True
            if flow.is_own(pointer) and around:
                return True
        return False

    def _joins_lanes(self, addition: Instruction) -> bool:
        steps = (step for operand in addition.operands for step in self._same_number_before(operand))
        return any(step.op is Operation.SHUFFLE for step in steps)
