"""Builds a function of the IR, one instruction at a time. docs/sim-internals.md has an example."""

import struct
from collections.abc import Sequence

from lt_harness.model.places import Place
from lt_harness.sim import ir
from lt_harness.sim.fields import Field
from lt_harness.sim.ir import Instruction, Operand, Operation, Overflow, Predicate, Type, TypeKind
from lt_harness.sim.wording import Wording

_FLOAT_FORMATS = {16: "<e", 32: "<f", 64: "<d"}


def float_constant(value: float, of: Type) -> int:
    """Returns the operand that stands for this number."""
    return int.from_bytes(struct.pack(_FLOAT_FORMATS[of.bits], value), "little", signed=True)


class FunctionBuilder:
    """Each method adds to the current block, and returns the name of the value that it made, if any."""

    def __init__(self, wording: Wording) -> None:
        self.place: Place | None = None  # for the instructions that are added next
        self.in_library = False  # likewise
        self.block = "entry"  # likewise
        self._wording = wording
        self._inputs: list[ir.KernelInput] = []
        self._blocks: dict[str, list[Instruction]] = {self.block: []}
        self._variables: dict[str, ir.Variable] = {}
        self._globals: dict[str, ir.Global] = {}
        self._phis: dict[str, Instruction] = {}
        self._names_given = 0

    def finish(self) -> ir.KernelFunction:
        return ir.KernelFunction(self._inputs, self._blocks, self._wording, self._variables, self._globals)

    def add(self, instruction: Instruction) -> str:
        """Adds any instruction, and gives it its place and the name of its result."""
        if instruction.type != ir.VOID:
            instruction.result = self._new_name()
        instruction.place = self.place
        instruction.in_library = self.in_library
        self._blocks.setdefault(self.block, []).append(instruction)
        return instruction.result

    def input(self, field: Field) -> str:
        """Adds the kernel's next parameter, which is a scalar or a pointer."""
        value = self._new_name()
        self._inputs.append(ir.KernelInput(value, field, self.place))
        return value

    def declare(self, array: ir.Global) -> ir.Address:
        symbol = f"@{len(self._globals)}"
        self._globals[symbol] = array
        return ir.Address(symbol, 0)

    def name(self, value: str, variable: ir.Variable) -> None:
        """Says which of the user's variables holds the value."""
        self._variables.setdefault(value, variable)

    def coordinate(self, which: ir.Coordinate) -> str:
        return self.add(Instruction(Operation.COORDINATE, type=ir.INT32, coordinate=which))

    def compute(
        self, op: Operation, of: Type, *operands: Operand, signed: bool = False, overflow: Overflow = Overflow.WRAPS
    ) -> str:
        """Adds arithmetic whose operands and result have one type."""
        return self.add(Instruction(op, "", of, _fitted(operands, of), of, signed=signed, overflow=overflow))

    def compare(self, predicate: Predicate, of: Type, a: Operand, b: Operand, *, signed: bool = False) -> str:
        op = Operation.FLOAT_COMPARE if of.kind is TypeKind.FLOAT else Operation.COMPARE
        return self.add(Instruction(op, "", ir.BOOL, _fitted([a, b], of), of, signed=signed, predicate=predicate))

    def convert(self, op: Operation, value: Operand, source: Type, target: Type, *, signed: bool = False) -> str:
        return self.add(Instruction(op, "", target, _fitted([value], source), source, signed=signed))

    def select(self, of: Type, condition: Operand, if_true: Operand, if_false: Operand) -> str:
        return self.add(Instruction(Operation.SELECT, "", of, [condition, *_fitted([if_true, if_false], of)], of))

    def math(self, callee: str, of: Type, *operands: Operand) -> str:
        if not ir.is_math_function(callee):
            raise ir.Unsupported(f"the function {callee}")
        return self.add(Instruction(Operation.MATH, "", of, list(operands), of, callee=callee))

    def local_array(self, size: int) -> str:
        return self.add(Instruction(Operation.LOCAL_ARRAY, type=ir.POINTER, size=size))

    def offset(self, pointer: Operand, index: Operand, stride: int) -> str:
        return self.add(Instruction(Operation.OFFSET, "", ir.POINTER, [pointer, index], stride=stride))

    def load(self, of: Type, pointer: Operand, *, atomic: bool = False) -> str:
        return self.add(Instruction(Operation.LOAD, "", of, [pointer], alignments=_aligned(of), atomic=atomic))

    def store(self, of: Type, pointer: Operand, value: Operand, *, atomic: bool = False) -> None:
        operands = [pointer, *_fitted([value], of)]
        self.add(Instruction(Operation.STORE, "", ir.VOID, operands, of, alignments=_aligned(of), atomic=atomic))

    def barrier(self) -> None:
        self.add(Instruction(Operation.BARRIER, "", ir.INT32, [0], ir.INT32))

    def new_label(self) -> str:
        """Returns the label for a block. To start adding to it, set `block`."""
        return f"block{self._new_name()}"

    def phi(self, of: Type, lanes: int = 0) -> str:
        """Adds a value that depends on the way into this block. Phis come first in their block."""
        phi = Instruction(Operation.PHI, "", of, [], of, lanes=lanes)
        self._phis[self.add(phi)] = phi
        return phi.result

    def add_incoming(self, phi: str, value: Operand, predecessor: str) -> None:
        instruction = self._phis[phi]
        instruction.operands += _fitted([value], instruction.type)
        instruction.labels.append(predecessor)

    def jump(self, target: str) -> None:
        self.add(Instruction(Operation.JUMP, labels=[target]))

    def branch(self, condition: Operand, if_true: str, if_false: str) -> None:
        self.add(Instruction(Operation.BRANCH, "", ir.VOID, [condition], ir.BOOL, labels=[if_true, if_false]))

    def return_(self) -> None:
        self.add(Instruction(Operation.RETURN))

    def trap(self, message: str) -> None:
        """Ends the block by stopping the kernel with a finding."""
        self.add(Instruction(Operation.TRAP, message=message))
        self.add(Instruction(Operation.UNREACHABLE, message=message))

    def _new_name(self) -> str:
        self._names_given += 1
        return f"%{self._names_given}"


def _fitted(operands: Sequence[Operand], of: Type) -> list[Operand]:
    return [ir.sign_extended(operand, of.bits) if isinstance(operand, int) else operand for operand in operands]


def _aligned(of: Type) -> tuple[int]:
    return (max(of.bits // 8, 1),)
