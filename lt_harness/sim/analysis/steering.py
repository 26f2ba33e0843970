"""What a kernel does with the elements that it loads. That tells which made-up values could decide a verdict."""

from collections.abc import Iterable
from enum import Flag, auto

from lt_harness.sim.analysis.dataflow import ANYWHERE, Dataflow, accesses, closure
from lt_harness.sim.ir import Instruction, Operand, Operation, TypeKind

_COMPARISONS = (Operation.COMPARE, Operation.FLOAT_COMPARE)
_CLAMPS = ({Operation.MINIMUM, Operation.MAXIMUM}, {Operation.SELECT})
_SUMS = (Operation.ADD, Operation.SUBTRACT, Operation.FLOAT_ADD, Operation.FLOAT_SUBTRACT)
_KEEP_THE_VALUE = (Operation.PHI, Operation.MOVE, Operation.EXTEND, Operation.FLOAT_CONVERT, Operation.WIDEN)
_LARGEST_TABLE = 2**16  # an index that is masked to less cannot overflow anything


class ElementUse(Flag):
    NONE = 0
    LOADED = auto()  # other than by an atomic
    # They go into an address in global memory, or into the bound that a position is compared with.
    INTEGERS_INDEX = auto()
    FLOATS_INDEX = auto()
    FLOATS_STEER = auto()  # they become integers that go into any address or comparison
    FLOATS_COMPARED = auto()  # which may choose a branch or a mask
    FLOATS_CHOOSE = auto()  # a comparison of them chooses an address, as an argmax may
    ADDED_TO = auto()  # something else that was loaded is added to them as they are


class Steering:
    def __init__(self, flow: Dataflow) -> None:
        self._flow = flow
        instructions = flow.function.instructions
        positions = closure(filter(flow.is_position, instructions), flow.users)
        pointers = [access.pointer for each in instructions for access in accesses(each)]
        tests = [each for each in instructions if each.op is Operation.COMPARE]
        bounds = [
            bound
            for test in tests
            for bound, other in (test.operands, reversed(test.operands))
            if flow.function.definition(other) in positions and not flow.is_from_data(other)
        ]
        indexing = self._loads_behind([*(each for each in pointers if not flow.is_own(each)), *bounds], far=True)
        steering = self._loads_behind([*pointers, *(each for test in tests for each in test.operands)], far=False)
        float_tests = [each for each in instructions if each.op is Operation.FLOAT_COMPARE]
        compared = self._loads_behind((each for test in float_tests for each in test.operands), far=False)
        choices = self._loads_behind((each for each in pointers if not flow.is_own(each)), far=True) & {*float_tests}
        choosing = self._loads_behind((each for test in choices for each in test.operands), far=False)

        loaded = (access.pointer for each in steering | choosing for access in accesses(each) if not access.writes)
        # The buffers whose elements may decide an address, or a comparison of integers.
        self.deciding_bases = {base for pointer in loaded if not flow.is_own(pointer) for base in flow.bases(pointer)}
        self._uses: dict[str, ElementUse] = {}
        for instruction in instructions:
            for pointer, writes in accesses(instruction):
                if not writes:
                    use = _use_by(instruction, instruction in indexing, instruction in steering)
                    use |= ElementUse.FLOATS_COMPARED if instruction in compared else ElementUse.NONE
                    use |= ElementUse.FLOATS_CHOOSE if instruction in choosing else ElementUse.NONE
                    use |= ElementUse.ADDED_TO if self._is_added_to(instruction) else ElementUse.NONE
                    for base in flow.bases(pointer):
                        self._uses[base] = self._uses.get(base, ElementUse.NONE) | use

    def use_of(self, parameter: str) -> ElementUse:
        """A pointer that was itself loaded may lead into any parameter's buffer."""
        return self._uses.get(parameter, ElementUse.NONE) | self._uses.get(ANYWHERE, ElementUse.NONE)

    def keeps_pointers_in_buffers(self) -> bool:
        """Says whether the kernel may take an address from a buffer, or put one there."""
        flow = self._flow
        for each in flow.function.instructions:
            if each.op is Operation.MOVE and (each.type.kind is TypeKind.POINTER) != self._has_pointer_operand(each):
                return True
            pointers = each.operands[:1] if each.op is Operation.OFFSET else [one.pointer for one in accesses(each)]
            if any(map(self._is_loaded_integer, pointers)):  # a cast to a pointer leaves no instruction
                return True
            is_of_pointer = TypeKind.POINTER in (each.type.kind, each.operand_type.kind) or each.op is Operation.COPY
            if is_of_pointer and any(not flow.is_own(access.pointer) for access in accesses(each)):
                return True
        return False

    def _is_added_to(self, load: Instruction) -> bool:
        flow = self._flow
        copies = closure([load], lambda each: [use for use in flow.users(each) if use.op in _KEEP_THE_VALUE])
        names = {each.result for each in copies}
        for use in (use for each in copies for use in flow.users(each)):
            is_product = use.op is Operation.DOT or (use.op is Operation.MATH and use.callee.startswith("fma"))
            terms = use.operands[2:] if is_product else use.operands if use.op in _SUMS else []
            if names.intersection(terms) and any(flow.is_from_data(each) for each in use.operands if each not in names):
                return True
        return False

    def _is_loaded_integer(self, value: Operand) -> bool:
        source = self._flow.function.definition(value)
        return source is not None and source.op is Operation.LOAD and source.type.kind is TypeKind.INTEGER

    def _has_pointer_operand(self, move: Instruction) -> bool:
        source = self._flow.function.definition(move.operands[0])
        if source:
            return source.type.kind is TypeKind.POINTER
        return any(each.value == move.operands[0] and each.field.type.pointer for each in self._flow.function.inputs)

    def _loads_behind(self, values: Iterable[object], far: bool) -> set[Instruction]:
        """Follows numbers back to where they were loaded. With `far`, only those that can still be large."""
        flow = self._flow

        def sources(instruction: Instruction) -> list[Instruction]:
            if instruction.op in _COMPARISONS or (far and self._is_kept_small(instruction)):
                return []
            if instruction.op is Operation.LOAD:
                stores = [each for each in flow.sources(instruction) if each.op is Operation.STORE]
                # Dynamic shared memory is one array, which kernels divide between their floats and their integers.
                return [each for each in stores if each.operand_type.kind is instruction.type.kind] or stores
            is_store = instruction.op is Operation.STORE
            return flow.definitions(instruction.operands[1:]) if is_store else flow.producers(instruction)

        return closure(flow.definitions(each for each in values if isinstance(each, str)), sources)

    def _is_kept_small(self, instruction: Instruction) -> bool:
        """Recognises `x & 255`, and a clamp between two small constants. Triton's is a pair of choices."""
        if not self._is_bound(instruction):
            return False
        inner = (each for each in self._flow.producers(instruction) if self._is_bound(each))
        return instruction.op is Operation.AND or any({instruction.op, each.op} in _CLAMPS for each in inner)

    def _is_bound(self, instruction: Instruction) -> bool:
        constants = {each for each in instruction.operands if isinstance(each, int) and 0 <= each < _LARGEST_TABLE}
        if instruction.op is not Operation.SELECT:
            return bool(constants)
        test = self._flow.function.definition(instruction.operands[0])
        return bool(constants and test and test.op is Operation.COMPARE and test.operands == instruction.operands[1:])


def _use_by(load: Instruction, indexes: bool, steers: bool) -> ElementUse:
    use = ElementUse.NONE if load.atomic else ElementUse.LOADED
    if load.type.kind is TypeKind.FLOAT:
        use |= ElementUse.FLOATS_INDEX if indexes else ElementUse.NONE
        use |= ElementUse.FLOATS_STEER if steers else ElementUse.NONE
    elif load.type.kind is TypeKind.INTEGER and load.type.bits >= 16 and indexes and not load.atomic:
        use |= ElementUse.INTEGERS_INDEX
    return use
