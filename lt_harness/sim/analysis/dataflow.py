"""Where values come from and where pointers lead, as far as the code alone can tell."""

import functools
from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeVar

from lt_harness.sim.engine.layout import Flag
from lt_harness.sim.ir import Address, Instruction, KernelFunction, Operand, Operation

ANYWHERE = "?"  # the base of a pointer that was itself loaded
# The operations whose result may not fit their type.
ARITHMETIC = (Operation.ADD, Operation.SUBTRACT, Operation.MULTIPLY, Operation.SHIFT_LEFT)
INTEGER_CASTS = (Operation.EXTEND, Operation.TRUNCATE)

_WRITING = (Operation.STORE, Operation.FILL)
_FROM_DATA = Flag.FROM_DATA.value
_FROM_POSITION = Flag.FROM_POSITION.value


class Access(NamedTuple):
    pointer: Operand
    writes: bool


def accesses(instruction: Instruction) -> list[Access]:
    """Returns the pointers that an instruction goes through, which are its first operands."""
    op, operands = instruction.op, instruction.operands
    if op is Operation.LOAD:
        return [Access(operands[0], writes=False)]
    if op in _WRITING:
        return [Access(operands[0], writes=True)]
    if op is Operation.UPDATE:
        return [Access(operands[0], writes=True), Access(operands[0], writes=False)]
    if op is Operation.COPY:
        return [Access(operands[0], writes=True), Access(operands[1], writes=False)]
    return []


def stores(instructions: Iterable[Instruction]) -> list[tuple[Instruction, Operand]]:
    """Returns each instruction that writes to memory, with the pointer that it writes through."""
    return [
        (instruction, pointer) for instruction in instructions for pointer, writes in accesses(instruction) if writes
    ]


_Node = TypeVar("_Node")


def closure(start: Iterable[_Node], neighbours: Callable[[_Node], Iterable[_Node]]) -> set[_Node]:
    """Returns the given nodes and all that can be reached from them, neighbour by neighbour."""
    pending = list(start)
    seen = set(pending)
    while pending:
        fresh = set(neighbours(pending.pop())) - seen
        seen |= fresh
        pending += fresh
    return seen


class Dataflow:
    def __init__(self, function: KernelFunction) -> None:
        self.function = function
        self._buffers = {parameter.value for parameter in function.inputs if not parameter.by_value}
        self._bases: dict[str, frozenset[str]] = {}

        # A taint has the bits of FROM_DATA and FROM_POSITION. It is an int because flags are slow.
        self._value_taints = {parameter.value: _FROM_POSITION for parameter in function.inputs}
        self._memory_taints: dict[str, int] = {}  # of what is stored at each base
        changed = True
        while changed:
            changed = False
            for instruction in function.instructions:
                changed |= self._spread_taint(instruction)

        self._value_numbers: dict[object, int] = {}
        for instruction in function.instructions:
            if instruction.result and instruction.op not in (Operation.PHI, Operation.LOCAL_ARRAY):
                self._number_result(instruction)

    def definitions(self, operands: Iterable[Operand]) -> list[Instruction]:
        """Returns the instructions that give these values. Constants and the kernel's inputs have none."""
        return [definition for definition in map(self.function.definition, operands) if definition]

    def producers(self, instruction: Instruction) -> list[Instruction]:
        return self.definitions(instruction.operands)

    def users(self, instruction: Instruction) -> list[Instruction]:
        return self.function.users.get(instruction.result, [])

    def bases(self, pointer: Operand) -> frozenset[str]:
        """Returns the inputs, globals and local arrays that a pointer may point into."""
        if isinstance(pointer, Address):
            return frozenset([pointer.symbol])
        if isinstance(pointer, int):
            return frozenset()
        if pointer not in self._bases:
            definition = self.function.definition(pointer)
            self._bases[pointer] = self._trace_bases(definition) if definition else frozenset([pointer])
        return self._bases[pointer]

    def is_buffer(self, base: str) -> bool:
        return base in self._buffers

    def is_shared(self, pointer: Operand) -> bool:
        globals_ = self.function.globals
        return any(base in globals_ and globals_[base].shared for base in self.bases(pointer))

    def is_own(self, pointer: Operand) -> bool:
        """Says whether a pointer can only lead into shared or local memory."""
        globals_ = self.function.globals
        return all(
            globals_[base].shared if base in globals_ else base != ANYWHERE and not self.is_buffer(base)
            for base in self.bases(pointer)
        )

    def sources(self, instruction: Instruction) -> list[Instruction]:
        """Returns its producers, and what may decide its value besides: stores to own memory, or earlier branches."""
        sources = self.producers(instruction)
        if instruction.op is Operation.LOAD:
            sources += self._own_accesses_like(instruction, Operation.STORE)
        elif instruction.op is Operation.PHI:
            sources += [
                self.function.blocks[label][-1] for label in instruction.labels if label in self.function.blocks
            ]
        return sources

    def loads_of(self, store: Instruction) -> list[Instruction]:
        """Returns the loads that may read what this stores in shared or local memory."""
        return self._own_accesses_like(store, Operation.LOAD)

    def _own_accesses_like(self, access: Instruction, op: Operation) -> list[Instruction]:
        return [other for base in self.bases(access.operands[0]) for other in self._own_accesses.get((base, op), [])]

    @functools.cached_property
    def _own_accesses(self) -> dict[tuple[str, Operation], list[Instruction]]:
        found: dict[tuple[str, Operation], list[Instruction]] = {}
        for instruction in self.function.instructions:
            if instruction.op in (Operation.LOAD, Operation.STORE) and self.is_own(instruction.operands[0]):
                for base in self.bases(instruction.operands[0]):
                    found.setdefault((base, instruction.op), []).append(instruction)
        return found

    def taint(self, operand: Operand) -> int:
        """Returns the bits of `Flag` that say whether a value may depend on data, and on positions."""
        return self._value_taints.get(operand, 0) if isinstance(operand, str) else 0

    def is_from_data(self, operand: Operand) -> bool:
        return bool(self.taint(operand) & _FROM_DATA)

    def is_position(self, instruction: Instruction) -> bool:
        """Says whether it is a thread's coordinate, a lane's number or a loop's counter, as opposed to a size."""
        if instruction.coordinate is not None:
            return not instruction.coordinate.is_size
        if instruction.op is not Operation.PHI:
            return _numbers_lanes(instruction)
        return any(
            producer.op is Operation.ADD and instruction.result in producer.operands
            for producer in self.producers(instruction)
        )

    def value_number(self, operand: Operand) -> int:
        """Returns a number that is equal for values that are written the same way, such as two reads of one element."""
        return self._value_numbers.setdefault(operand, len(self._value_numbers))

    def leaves_library(self, start: Iterable[Instruction]) -> bool:
        """Says whether the user's own code comes to use any of these values."""
        return not all(user.in_library for user in closure(start, self.users))

    def takes_tickets(self) -> bool:
        """Says whether a block may act on what other blocks have done, as when the last one to finish sums up."""
        if any(self.users(atomic) for atomic in self.function.instructions if atomic.op is Operation.UPDATE):
            return True
        return self.leaves_library(
            load
            for load in self.function.instructions
            if load.op is Operation.LOAD and load.atomic and not self.is_shared(load.operands[0])
        )

    def _trace_bases(self, definition: Instruction) -> frozenset[str]:
        bases: set[str] = set()
        for link in closure([definition], lambda link: self.definitions(_pointers_passed_on(link))):
            pointers = _pointers_passed_on(link)
            if link.op is Operation.FROM_SHARED:
                bases.update(symbol for symbol, array in self.function.globals.items() if array.shared)
            elif not pointers:
                bases.add(link.result if link.op is Operation.LOCAL_ARRAY else ANYWHERE)
            for pointer in pointers:
                if not self.function.definition(pointer):
                    bases |= self.bases(pointer)
        return frozenset(bases)

    def _number_result(self, instruction: Instruction) -> None:
        expression = (
            (instruction.op, instruction.type.bits, instruction.signed, instruction.overflow, instruction.predicate),
            (instruction.coordinate, instruction.callee, instruction.stride, instruction.alignments),
            instruction.numbers,
            tuple(map(self.value_number, instruction.operands)),
        )
        numbers = self._value_numbers
        numbers[instruction.result] = numbers.setdefault(expression, len(numbers))

    def _spread_taint(self, instruction: Instruction) -> bool:
        """Taints the instruction's result, or the memory that it writes, and says whether that was news."""
        touched = accesses(instruction)
        taint = self._taint_of_operands(instruction, touched)
        if instruction.result:
            return _add_taint(self._value_taints, instruction.result, taint)
        changed = False
        if touched:
            for base in self.bases(touched[0].pointer):
                changed |= _add_taint(self._memory_taints, base, taint)
        return changed

    def _taint_of_operands(self, instruction: Instruction, touched: list[Access]) -> int:
        # An address, a mask and a shuffle's source lane become no part of the value.
        values = instruction.operands[len(touched) :]
        if instruction.op is Operation.SHUFFLE:
            values = values[:2]
        elif instruction.op is Operation.LOAD:
            values = values[1:]
        taint = 0
        for value in values:
            taint |= self.taint(value)
        if instruction.coordinate is not None or self._increments_counter(instruction) or _numbers_lanes(instruction):
            taint |= _FROM_POSITION
        for pointer, writes in touched:
            if not writes:
                for base in self.bases(pointer):
                    taint |= self._taint_of_memory(base)
        return taint

    def _taint_of_memory(self, base: str) -> int:
        if base == ANYWHERE or self.is_buffer(base):
            return _FROM_DATA
        return self._memory_taints.get(base, 0) | self._value_taints.get(base, 0)

    def _increments_counter(self, instruction: Instruction) -> bool:
        if instruction.op is not Operation.ADD or not isinstance(instruction.operands[1], int):
            return False
        counter = self.function.definition(instruction.operands[0])
        return counter is not None and counter.op is Operation.PHI


def _numbers_lanes(instruction: Instruction) -> bool:
    return instruction.op is Operation.TILE and instruction.type.bits > 1


def _add_taint(taints: dict[str, int], name: str, taint: int) -> bool:
    before = taints.get(name, 0)
    taints[name] = before | taint
    return taints[name] != before


def _pointers_passed_on(instruction: Instruction) -> list[Operand]:
    if instruction.op in (Operation.OFFSET, Operation.REARRANGE, Operation.GATHER):
        return instruction.operands[:1]
    if instruction.op is Operation.SELECT:
        return instruction.operands[1:]
    if instruction.op is Operation.PHI:
        return instruction.operands
    return []
