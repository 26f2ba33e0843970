"""Finds a kernel's sites: the narrow operations whose results can reach an address, a mask, a bound or an index."""

from collections import Counter
from collections.abc import Callable

from lt_harness.model.signatures import Kind
from lt_harness.sim.analysis.dataflow import ARITHMETIC, Dataflow, accesses, closure
from lt_harness.sim.analysis.idioms import Idioms, is_not_the_users
from lt_harness.sim.engine.layout import Flag
from lt_harness.sim.ir import Instruction, KernelFunction, Operand, Operation, TypeKind

_SYMBOLS = {
    Operation.ADD: "+",
    Operation.SUBTRACT: "-",
    Operation.MULTIPLY: "*",
    Operation.SHIFT_LEFT: "<<",
    Operation.TRUNCATE: "cast",
    Operation.ASSIGN: "cast",
    Operation.TO_FLOAT: "float",
    Operation.COUNT: "atomic",
    Operation.UPDATE: "atomic",
}
_PASSES_ON = (Operation.PHI, Operation.SELECT, Operation.MOVE, Operation.REARRANGE)
_SCRAMBLES = (Operation.MULTIPLY, Operation.MULTIPLY_HIGH, Operation.SHIFT_RIGHT, Operation.XOR)
_WORD_BITS = 32
_FLOAT32_LIMIT = 2**24


def symbol_of(instruction: Instruction) -> str:
    """Returns the name that a site or a span has for its operation, or "" if it cannot be at fault."""
    return _SYMBOLS.get(instruction.op, "")


def nesting_depths(function: KernelFunction) -> dict[Instruction, int]:
    """Returns how many operations with the same place and symbol each one lies within, as `a * b` in `a * b * c`.

    They are counted from the outside, because a compiler may fold the inner ones when they are constant.
    """
    around: dict[Instruction, Counter[str]] = {}
    for instruction in reversed(function.instructions):
        if instruction.type.kind is TypeKind.INTEGER:
            users = function.users.get(instruction.result, [])
            outer = next((user for user in users if user in around and user.place == instruction.place), None)
            around[instruction] = around[outer] + Counter([symbol_of(outer)]) if outer else Counter()
    return {instruction: symbols[symbol_of(instruction)] for instruction, symbols in around.items()}


def find_sites(flow: Dataflow, idioms: Idioms) -> dict[Instruction, int]:
    """Returns each site with its limit, which is the first magnitude that does not fit."""
    return _SiteFinder(flow, idioms).limits()


class _SiteFinder:
    def __init__(self, flow: Dataflow, idioms: Idioms) -> None:
        self._flow, self._idioms = flow, idioms
        self._instructions = flow.function.instructions
        self._kinds = {each.value: each.field.type.kind for each in flow.function.inputs}
        self._assigned = {each.operands[0] for each in self._instructions if each.op is Operation.ASSIGN}
        sinks = [operand for instruction in self._instructions for operand in self._sink_operands(instruction)]
        self._reaching = closure(flow.definitions(sinks), self._sources)
        self._reaching_values = {*sinks, *(operand for each in self._reaching for operand in each.operands)}

    def limits(self) -> dict[Instruction, int]:
        limits = {instruction: self._limit(instruction) for instruction in self._instructions}
        return {each: limit for each, limit in limits.items() if limit and not (each.place and each.place.silenced)}

    def _limit(self, instruction: Instruction) -> int:
        """Returns 0 for what is no site."""
        op, bits = instruction.op, instruction.bits
        if op is Operation.COUNT or (instruction.combines is Operation.ADD and bits == _WORD_BITS):
            if instruction.type.kind is TypeKind.FLOAT:
                return _FLOAT32_LIMIT
            return 1 << (bits - instruction.signed)
        if op is Operation.ASSIGN:  # any other change of sign lowers the limit of the operation before it
            value = instruction.operands[0]
            is_unsigned = isinstance(value, str) and self._kinds.get(value) is Kind.UNSIGNED
            return 1 << (bits - 1) if is_unsigned and bits == _WORD_BITS and value in self._reaching_values else 0
        if instruction not in self._reaching or is_not_the_users(instruction):
            return 0
        if op is Operation.TO_FLOAT:
            return _FLOAT32_LIMIT if bits == _WORD_BITS and self._may_be_position(instruction.result) else 0
        if self._idioms.short_mask(instruction) is not None:
            return 1 << _WORD_BITS
        is_narrow = bits == _WORD_BITS or (1 < bits < _WORD_BITS and not self._flow.is_from_data(instruction.result))
        if op not in (*ARITHMETIC, Operation.TRUNCATE) or not is_narrow:
            return 0
        return 1 << (bits - (instruction.signed or self._is_read_as_signed(instruction)))

    def _may_be_position(self, value: Operand) -> bool:
        return bool(self._flow.taint(value) & Flag.FROM_POSITION.value)

    def _sink_operands(self, instruction: Instruction) -> list[Operand]:
        op, operands = instruction.op, instruction.operands
        if op in (Operation.STORE, Operation.UPDATE):
            pointer, value, *mask = operands
            is_integer = instruction.operand_type.kind is TypeKind.INTEGER
            is_index = is_integer and self._may_be_position(value) and not self._flow.is_own(pointer)
            return [pointer, *mask, value] if is_index else [pointer, *mask]
        if op is Operation.LOAD:
            return operands[:2]
        if accesses(instruction) or op in (Operation.BRANCH, Operation.SWITCH, Operation.ASSERT):
            return operands
        if op is Operation.SELECT and instruction.type.kind is TypeKind.FLOAT:
            return operands[:1]
        if op is Operation.TO_FLOAT and not self._flow.is_from_data(instruction.result):
            return operands
        return [instruction.result] if instruction.volatile else []

    def _sources(self, instruction: Instruction) -> list[Instruction]:
        """Returns the instructions whose overflow would make this one's result wrong."""
        op = instruction.op
        if op is Operation.FLOAT_COMPARE or self._is_mixing(instruction) or self._keeps_low_bits(instruction):
            return []
        if op is Operation.GATHER:
            return self._flow.definitions(instruction.operands[:1])
        return self._flow.sources(instruction)

    def _is_mixing(self, instruction: Instruction) -> bool:
        """Recognises the steps of a hash, such as `h ^ h >> 16` and `x * p ^ y * q`."""
        if instruction.op is not Operation.XOR or instruction.bits < _WORD_BITS:
            return False
        parts = closure(self._flow.producers(instruction), _through((Operation.REARRANGE,), self._flow.producers))
        return not any(isinstance(each, int) and abs(each) < 2**16 for each in instruction.operands) and any(
            part.op in _SCRAMBLES for part in parts
        )

    def _keeps_low_bits(self, instruction: Instruction) -> bool:
        """Recognises `x & 31`, `x & (size - 1)` and an unsigned `x % 32`, which no wrap of x changes."""
        if instruction.op is Operation.REMAINDER and not instruction.signed:
            divisor = instruction.operands[1]
            return isinstance(divisor, int) and divisor.bit_count() == 1
        if instruction.op is not Operation.AND or instruction.bits == 1:
            return False
        mask = instruction.operands[1]
        if isinstance(mask, int):
            return 0 <= mask < 2**31
        difference = self._flow.function.definition(mask)
        return difference is not None and difference.op is Operation.SUBTRACT and difference.operands[1] == 1

    def _is_read_as_signed(self, instruction: Instruction) -> bool:
        if instruction.result in self._assigned:
            return True
        return any(
            use.signed or use.op is Operation.OFFSET or self._stores_as_signed(use)
            for use in closure(self._flow.users(instruction), _through(_PASSES_ON, self._flow.users))
        )

    def _stores_as_signed(self, store: Instruction) -> bool:
        bases = self._flow.bases(store.operands[0]) if store.op is Operation.STORE else ()
        return any(self._kinds.get(base) is Kind.SIGNED for base in bases)


_Neighbours = Callable[[Instruction], list[Instruction]]


def _through(ops: tuple[Operation, ...], neighbours: _Neighbours) -> _Neighbours:
    return lambda instruction: neighbours(instruction) if instruction.op in ops else []
