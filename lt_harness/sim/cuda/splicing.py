"""Writes IR in place of one of LLVM's instructions that sim has no single operation for."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from lt_harness.model.places import Place
from lt_harness.sim import ir
from lt_harness.sim.builder import float_constant
from lt_harness.sim.ir import Instruction, Operand, Operation, Predicate, Type, TypeKind

_FOLDS: dict[Operation, Callable[[int, int], int]] = {
    Operation.ADD: operator.add,
    Operation.SUBTRACT: operator.sub,
    Operation.MULTIPLY: operator.mul,
    Operation.AND: operator.and_,
    Operation.OR: operator.or_,
    Operation.XOR: operator.xor,
    Operation.SHIFT_LEFT: lambda value, distance: value << min(distance, 64),
    Operation.SHIFT_RIGHT: operator.rshift,
}
_UNCHANGED_BY_ZERO = _FOLDS.keys() - {Operation.MULTIPLY, Operation.AND}
_SCRATCH_BYTES = 256


def integer_type(bits: int) -> Type:
    return Type(TypeKind.INTEGER, bits)


@dataclass(frozen=True)
class TypedValue:
    """A value with its type. Its operators work on unsigned bits, and what they lose is nobody's fault."""

    code: "Splicer"
    value: Operand
    type: Type

    @property
    def bits(self) -> int:
        return self.type.bits

    @property
    def constant(self) -> int | None:
        """Returns its bits as an unsigned number, if they are known."""
        return self.value % 2**self.bits if isinstance(self.value, int) else None

    def like(self, other: "TypedValue | int") -> "TypedValue":
        return other if isinstance(other, TypedValue) else self.code.constant(other, self.type)

    def seen_as(self, of: Type) -> "TypedValue":
        return replace(self, type=of)

    def __add__(self, other: "TypedValue | int") -> "TypedValue":
        return self._combined(Operation.ADD, other)

    def __sub__(self, other: "TypedValue | int") -> "TypedValue":
        return self._combined(Operation.SUBTRACT, other)

    def __mul__(self, other: "TypedValue | int") -> "TypedValue":
        return self._combined(Operation.MULTIPLY, other)

    def __and__(self, other: "TypedValue | int") -> "TypedValue":
        return self._combined(Operation.AND, other)

    def __or__(self, other: "TypedValue | int") -> "TypedValue":
        return self._combined(Operation.OR, other)

    def __xor__(self, other: "TypedValue | int") -> "TypedValue":
        return self._combined(Operation.XOR, other)

    def __lshift__(self, other: "TypedValue | int") -> "TypedValue":
        return self._combined(Operation.SHIFT_LEFT, other)

    def __rshift__(self, other: "TypedValue | int") -> "TypedValue":
        return self._combined(Operation.SHIFT_RIGHT, other)

    def __invert__(self) -> "TypedValue":
        return self ^ -1

    def shifted_with_sign(self, distance: "TypedValue | int") -> "TypedValue":
        return self.code.compute(Operation.SHIFT_RIGHT, self, self.like(distance), signed=True)

    def test(self, predicate: Predicate, other: "TypedValue | int", *, signed: bool = False) -> "TypedValue":
        op = Operation.FLOAT_COMPARE if self.type.kind is TypeKind.FLOAT else Operation.COMPARE
        operands = [self.value, self.like(other).value]
        return self.code.add(Instruction(op, "", ir.BOOL, operands, self.type, signed=signed, predicate=predicate))

    def choose(self, if_true: "TypedValue", if_false: "TypedValue | int") -> "TypedValue":
        """Selects by this condition."""
        if self.constant is not None:
            return if_true if self.constant else if_true.like(if_false)
        operands = [self.value, if_true.value, if_true.like(if_false).value]
        return self.code.add(Instruction(Operation.SELECT, "", if_true.type, operands, if_true.type))

    def at_most(self, limit: "TypedValue | int", *, signed: bool = False) -> "TypedValue":
        other = self.like(limit)
        if self.constant is not None and other.constant is not None and not signed:
            return self.like(min(self.constant, other.constant))
        return self.code.compute(Operation.MINIMUM, self, other, signed=signed)

    def resized(self, bits: int, *, signed: bool = False, is_users: bool = False) -> "TypedValue":
        """Extends or truncates it. What the user's own conversion loses is judged like any narrowing."""
        target = integer_type(bits)
        if bits == self.bits:
            return self.seen_as(target)
        if isinstance(self.value, int) and not is_users:
            return self.code.constant(self.value if signed else self.value % 2**self.bits, target)
        is_wider = bits > self.bits
        op = Operation.EXTEND if is_wider else Operation.TRUNCATE
        source = self.seen_as(integer_type(self.bits))
        return source.converted(op, target, signed=signed and is_wider and self.bits > 1, is_users=is_users)

    def converted(self, op: Operation, target: Type, *, signed: bool = False, is_users: bool = False) -> "TypedValue":
        instruction = Instruction(op, "", target, [self.value], self.type, signed=signed, compiler_made=not is_users)
        return self.code.add(instruction)

    def field(self, start: int, bits: int) -> "TypedValue":
        return (self.seen_as(integer_type(self.bits)) >> start).resized(bits)

    def split(self, count: int) -> list["TypedValue"]:
        """Returns its equal parts, from the lowest."""
        bits = self.bits // count
        return [self.field(number * bits, bits) for number in range(count)] if count > 1 else [self]

    def _combined(self, op: Operation, operand: "TypedValue | int") -> "TypedValue":
        other = self.like(operand)
        if self.constant is not None and other.constant is not None:
            return self.like(_FOLDS[op](self.constant, other.constant))
        if other.constant == 0 and op in _UNCHANGED_BY_ZERO:
            return self
        return self.code.compute(op, self, other)


def joined(parts: Sequence[TypedValue]) -> TypedValue:
    """Packs parts of one width into a word, from the lowest."""
    if len(parts) == 1:
        return parts[0]
    bits = parts[0].bits
    whole = parts[0].resized(bits * len(parts))
    for number, part in enumerate(parts[1:], 1):
        whole |= part.resized(whole.bits) << number * bits
    return whole


class Splicer:
    """Adds instructions to the end of `block`. Where it needs a branch, it goes on in a new block."""

    def __init__(self) -> None:
        self.blocks: dict[str, list[Instruction]] = {}
        self.block = ""
        self.place: Place | None = None
        self.in_library = False
        self._names_given = 0
        self._scratch: dict[tuple[str, int], TypedValue] = {}
        self._prologue: list[Instruction] = []
        self._ends: dict[str, str] = {}  # for each of LLVM's blocks, the block in which its code now ends
        self._first_part = ""
        self._own_phis: set[Instruction] = set()

    def start(self, label: str) -> None:
        """Starts one of LLVM's blocks."""
        self._first_part = label
        self.enter(label)

    def enter(self, label: str) -> None:
        self.block = self._ends[self._first_part] = label
        self.blocks[label] = []

    def finish(self) -> None:
        """Makes LLVM's phis name the blocks that now lead to them, and drops the blocks that nothing leads to."""
        self.blocks = ir.reachable_blocks(self.blocks)
        for block in self.blocks.values():
            for phi in block:
                if phi.op is Operation.PHI and phi not in self._own_phis:
                    phi.labels = [self._ends.get(label, label) for label in phi.labels]
        next(iter(self.blocks.values()))[:0] = self._prologue

    def new_name(self) -> str:
        self._names_given += 1
        return f"%<{self._names_given}>"

    def add(self, instruction: Instruction) -> TypedValue:
        if instruction.type != ir.VOID:
            instruction.result = instruction.result or self.new_name()
        instruction.place = self.place
        instruction.in_library = self.in_library
        self.blocks[self.block].append(instruction)
        return TypedValue(self, instruction.result, instruction.type)

    def constant(self, number: int, of: Type = ir.INT32) -> TypedValue:
        return TypedValue(self, ir.sign_extended(number, of.bits), of)

    def real(self, number: float, of: Type) -> TypedValue:
        return TypedValue(self, float_constant(number, of), of)

    def compute(self, op: Operation, *operands: TypedValue, signed: bool = False, is_users: bool = False) -> TypedValue:
        """Adds an operation whose result has the type of its first operand."""
        of, values = operands[0].type, [operand.value for operand in operands]
        return self.add(Instruction(op, "", of, values, of, signed=signed, compiler_made=not is_users))

    def call(self, op: Operation, of: Type, *operands: TypedValue) -> TypedValue:
        return self.add(Instruction(op, "", of, [operand.value for operand in operands], of))

    def math(self, name: str, *operands: TypedValue) -> TypedValue:
        """Calls libm's function of this name, in its form for floats or for doubles."""
        of, values = operands[0].type, [operand.value for operand in operands]
        return self.add(Instruction(Operation.MATH, "", of, values, of, callee=name + "f" * (of.bits == 32)))

    def coordinate(self, which: ir.Coordinate) -> TypedValue:
        return self.add(Instruction(Operation.COORDINATE, type=ir.INT32, coordinate=which))

    def unknown(self, stand_in: TypedValue, what: str) -> TypedValue:
        return self.add(Instruction(Operation.UNKNOWN, "", stand_in.type, [stand_in.value], message=what))

    def offset(self, pointer: TypedValue, distance: TypedValue | int) -> TypedValue:
        if distance == 0:
            return pointer
        index = distance if isinstance(distance, int) else distance.value
        return self.add(Instruction(Operation.OFFSET, "", ir.POINTER, [pointer.value, index], stride=1))

    def load(
        self, of: Type, pointer: TypedValue, alignment: int, *, atomic: bool = False, volatile: bool = False
    ) -> TypedValue:
        load = Instruction(Operation.LOAD, "", of, [pointer.value], atomic=atomic, volatile=volatile)
        load.alignments = (alignment,)
        return self.add(load)

    def store(
        self, pointer: TypedValue, word: TypedValue, alignment: int, *, atomic: bool = False, volatile: bool = False
    ) -> None:
        operands = [pointer.value, word.value]
        store = Instruction(Operation.STORE, "", ir.VOID, operands, word.type, atomic=atomic, volatile=volatile)
        store.alignments = (alignment,)
        self.add(store)

    def scratch(self, purpose: str, offset: int = 0) -> TypedValue:
        """Returns an address in the thread's own array for this purpose. It is worked out once, at the start."""
        if (purpose, offset) not in self._scratch:
            if offset:
                operands = [self.scratch(purpose).value, offset]
                instruction = Instruction(Operation.OFFSET, self.new_name(), ir.POINTER, operands, stride=1)
            else:
                instruction = Instruction(Operation.LOCAL_ARRAY, f"%<{purpose}>", ir.POINTER, size=_SCRATCH_BYTES)
            self._prologue.append(instruction)
            self._scratch[purpose, offset] = TypedValue(self, instruction.result, ir.POINTER)
        return self._scratch[purpose, offset]

    def new_phi(self, of: Type) -> Instruction:
        """Returns a phi with no operands yet, to add at the start of a block."""
        phi = Instruction(Operation.PHI, self.new_name(), of, [], of)
        self._own_phis.add(phi)
        return phi

    def jump(self, target: str) -> None:
        self.add(Instruction(Operation.JUMP, labels=[target]))

    def branch(self, condition: TypedValue, if_true: str, if_false: str) -> None:
        self.add(Instruction(Operation.BRANCH, "", ir.VOID, [condition.value], ir.BOOL, labels=[if_true, if_false]))

    def unsupported(self, what: str) -> None:
        self.add(Instruction(Operation.UNSUPPORTED, message=what))

    def unsupported_if(self, condition: TypedValue, what: str) -> None:
        stop, rest = self.new_name(), self.new_name()
        self.branch(condition, stop, rest)
        self.enter(stop)
        self.unsupported(what)
        self.add(Instruction(Operation.UNREACHABLE))
        self.enter(rest)
