"""The IR that a front end gives to sim: one thread's code, as blocks of instructions in SSA form.

An instruction works on scalars, or on a tile of lanes that all do the same, as in Triton.

It is plain data and belongs to no language. builder.py makes it, and translate.py turns it into a `Program`.
"""

import ctypes
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, Flag, IntEnum, auto
from typing import NamedTuple

from lt_harness.model.places import Place
from lt_harness.sim.engine.layout import Promise, SmallFloat
from lt_harness.sim.fields import Field
from lt_harness.sim.wording import Wording


class Unsupported(Exception):
    """The kernel uses something that sim cannot run. The message names it."""


class TypeKind(Enum):
    VOID = auto()
    INTEGER = auto()
    FLOAT = auto()
    POINTER = auto()


class Type(NamedTuple):
    """A scalar type. Integers have no sign; the operations on them do."""

    kind: TypeKind
    bits: int


VOID = Type(TypeKind.VOID, 0)
POINTER = Type(TypeKind.POINTER, 64)
BOOL, INT8, INT16, INT32, INT64 = (Type(TypeKind.INTEGER, bits) for bits in (1, 8, 16, 32, 64))
FLOAT16, FLOAT32, FLOAT64 = (Type(TypeKind.FLOAT, bits) for bits in (16, 32, 64))


class Address(NamedTuple):
    """A constant place within one of the function's globals."""

    symbol: str
    offset: int


# The name of a value, a constant's bits as `sign_extended` gives them, or a constant address.
Operand = str | int | Address


def sign_extended(value: int, bits: int) -> int:
    """Returns an integer as a register holds it. A bool is 0 or 1."""
    if bits == 1:
        return value & 1
    half = 1 << (bits - 1)
    return (value + half) % (2 * half) - half


class Operation(Enum):
    """What an instruction does. A comment gives the operands, then the fields of `Instruction` that it reads."""

    ADD = auto()  # a, b; signed, overflow
    SUBTRACT = auto()  # a, b; signed, overflow
    MULTIPLY = auto()  # a, b; signed, overflow
    SHIFT_LEFT = auto()  # a, distance; signed, overflow
    SHIFT_RIGHT = auto()  # a, distance; signed
    DIVIDE = auto()  # a, b; signed. It rounds toward zero.
    REMAINDER = auto()  # a, b; signed
    MINIMUM = auto()  # a, b; signed
    MAXIMUM = auto()  # a, b; signed
    AND = auto()
    OR = auto()
    XOR = auto()
    MULTIPLY_HIGH = auto()  # a, b. The result is the upper half of their unsigned product.
    DIVIDE_WIDE = auto()  # high word, low word, divisor. It is unsigned, and the quotient must fit 64 bits.
    POP_COUNT = auto()
    LEADING_ZEROS = auto()
    TRAILING_ZEROS = auto()
    REVERSE_BITS = auto()
    COMPARE = auto()  # a, b; predicate, signed

    FLOAT_ADD = auto()
    FLOAT_SUBTRACT = auto()
    FLOAT_MULTIPLY = auto()
    FLOAT_DIVIDE = auto()
    FLOAT_NEGATE = auto()
    FLOAT_COMPARE = auto()  # a, b; predicate
    MATH = auto()  # up to three floats; callee, which is a function of libm such as "expf"

    EXTEND = auto()  # a; signed
    TRUNCATE = auto()
    TO_FLOAT = auto()  # a; signed
    TO_INTEGER = auto()  # a; signed
    FLOAT_CONVERT = auto()
    MOVE = auto()  # a. The result has the same bits.
    UNASSIGNED = auto()  # The result is what a variable holds before anything is assigned to it.
    SELECT = auto()  # condition, if true, if false
    UNKNOWN = auto()  # a; message. The result is not modelled: `a` stands in for it, and no output is verified.
    ASSIGN = auto()  # a; variable. It marks where a value is given to a signed variable, and has no result.

    LOCAL_ARRAY = auto()  # size
    OFFSET = auto()  # pointer, signed index; stride
    LOAD = auto()  # pointer; alignments, atomic, volatile
    STORE = auto()  # pointer, value; alignments, atomic, volatile
    COPY = auto()  # destination, source, bytes; alignments
    FILL = auto()  # destination, byte, bytes; alignments
    COUNT = auto()  # pointer, old value, amount; signed. It is the 32-bit sum of an atomic add. A float counts by one.
    TO_SHARED = auto()  # pointer. The result is its 32-bit address within shared memory, or else 0.
    FROM_SHARED = auto()  # such an address, or a pointer to shared memory. The result is the pointer.
    MARK_IN_FLIGHT = auto()  # pointer, bytes. The COPY to there has not ended until its thread has waited for it.
    COMMIT_COPIES = auto()  # It makes a group of the thread's copies in flight that are in none.
    AWAIT_COPIES = auto()  # how many of the latest groups may stay in flight

    # These always have lanes. With lanes, a LOAD also takes a mask and the other value, and a STORE a mask.
    TILE = auto()  # numbers: a constant for each lane
    REARRANGE = auto()  # a; numbers: the first lane to read, then an extent and a stride for each axis of the result
    GATHER = auto()  # a, the lane of it that each lane takes
    HISTOGRAM = auto()  # a, mask. Each lane is a bin.
    DOT = auto()  # a, b, sums to add to; numbers: how many products, then their rows, columns and depth
    WIDEN = auto()  # a; small_float. The result is a float32.
    NARROW = auto()  # a float32; small_float, toward_zero
    UPDATE = auto()  # pointer, value, mask, and what a swap expects; combines, signed. It is an atomic.
    ASSERT = auto()  # condition; message
    PROMISE = auto()  # a; promise, stride, numbers. It has no result; see engine/promises.h.

    COORDINATE = auto()  # coordinate
    BARRIER = auto()  # vote. The result is how many of the block's threads voted 1.
    GRID_BARRIER = auto()  # The block goes on alone, as if it had skipped the work of the others.
    NAMED_BARRIER = auto()  # its number, how many threads it waits for
    ARRIVE = auto()  # the same. It counts for that barrier, and does not wait.
    BALLOT = auto()  # mask of lanes, vote
    ACTIVE_LANES = auto()
    SYNC_WARP = auto()  # mask of lanes
    SHUFFLE = auto()  # mask of lanes, value, source lane
    MULTIPLY_FRAGMENTS = auto()  # mask of lanes, local array, shape; see engine/fragments.h
    TRAP = auto()  # message. An UNREACHABLE follows it.
    UNSUPPORTED = auto()  # message, and callee if it was a call. A launch that reaches it has no verdict.

    PHI = auto()  # a value for each predecessor; labels
    # Each block ends with one of these.
    JUMP = auto()  # labels: the target
    BRANCH = auto()  # condition; labels: if true, if false
    SWITCH = auto()  # value, then a constant for each case; labels: the default, then each case's
    RETURN = auto()
    UNREACHABLE = auto()  # message


class Overflow(Enum):
    WRAPS = auto()  # as in Triton and in unsigned C++: the wrap is judged where its result arrives
    UNDEFINED = auto()  # as in signed C++: it is a fault wherever the result goes


class Predicate(Flag):
    """The outcomes for which a comparison is true."""

    NEVER = 0
    EQUAL = 1
    GREATER = 2
    LESS = 4
    UNORDERED = 8  # one of two floats is a NaN
    AT_LEAST = EQUAL | GREATER
    AT_MOST = EQUAL | LESS
    NOT_EQUAL = GREATER | LESS


class Coordinate(IntEnum):
    """What a thread can ask about its launch. Each is the number of the engine's register that holds it."""

    THREAD_X = 0
    THREAD_Y = 1
    THREAD_Z = 2
    BLOCK_X = 3
    BLOCK_Y = 4
    BLOCK_Z = 5
    BLOCK_SIZE_X = 6
    BLOCK_SIZE_Y = 7
    BLOCK_SIZE_Z = 8
    GRID_SIZE_X = 9
    GRID_SIZE_Y = 10
    GRID_SIZE_Z = 11
    LANE = 12

    @property
    def is_size(self) -> bool:
        return Coordinate.BLOCK_SIZE_X <= self <= Coordinate.GRID_SIZE_Z


@dataclass(frozen=True)
class Variable:
    """A variable in the user's source, which a finding may name."""

    name: str
    type_name: str
    bits: int
    signed: bool
    place: Place


@dataclass(eq=False)
class Instruction:
    op: Operation
    result: str = ""  # the name of its value, if it has one
    type: Type = VOID  # of the result
    operands: list[Operand] = field(default_factory=list)
    operand_type: Type = VOID  # of the values that it computes with, converts or stores

    signed: bool = False
    overflow: Overflow = Overflow.WRAPS
    predicate: Predicate = Predicate.NEVER
    coordinate: Coordinate | None = None
    stride: int = 0  # in bytes
    size: int = 0  # in bytes
    alignments: tuple[int, ...] = ()  # in bytes, of each pointer that it goes through
    atomic: bool = False
    volatile: bool = False
    labels: list[str] = field(default_factory=list)  # of blocks
    callee: str = ""
    message: str = ""  # for the user
    variable: Variable | None = None

    lanes: int = 0  # if not 0, each operand is a scalar or a tile of this many lanes; a result of one lane is a scalar
    numbers: tuple[int, ...] = ()
    small_float: SmallFloat | None = None
    promise: Promise | None = None
    toward_zero: bool = False
    combines: Operation | None = None  # an atomic's two values; MOVE exchanges them, and COMPARE swaps if equal

    place: Place | None = None  # the innermost line that is the user's
    in_library: bool = False  # it comes from the language's own library, inlined at that place
    compiler_made: bool = False  # the source has no such arithmetic, so its wraps are nobody's fault
    block: str = ""  # the label of its block, which `KernelFunction` sets

    @property
    def bits(self) -> int:
        """The width of the result or, if there is none, of the operands."""
        return self.type.bits or self.operand_type.bits

    def uses(self) -> Iterator[str]:
        return (operand for operand in self.operands if isinstance(operand, str))


class KernelInput(NamedTuple):
    """A parameter of the kernel."""

    value: str  # its name as an operand
    field: Field
    place: Place | None = None
    by_value: bool = False  # it is a struct, and the operand points at the thread's own copy


@dataclass(frozen=True)
class Global:
    """An array or variable that is declared outside any one thread."""

    name: str
    size: int | None  # None for dynamic shared memory
    shared: bool = False
    contents: bytes = b""  # as it starts
    pointers: tuple[tuple[int, Address], ...] = ()  # the addresses among its contents, each after its offset
    host_field: Field | None = None  # its layout, if host code can set it
    has_initialiser: bool = False
    unsupported: str = ""  # what sim lacks for it, which matters only if the code uses it


class KernelFunction:
    """A kernel with every call inlined. The first block is the entry; those that it cannot reach are dropped."""

    def __init__(
        self,
        inputs: list[KernelInput],
        blocks: dict[str, list[Instruction]],
        wording: Wording,
        variables: dict[str, Variable],
        globals_: dict[str, Global],
    ) -> None:
        self.inputs = inputs
        self.blocks = reachable_blocks(blocks)
        self.wording = wording
        self.variables = variables  # the first that each value is assigned to, by the value's name
        self.globals = globals_  # by symbol
        self.most_threads: int | None = None  # in a block, if the kernel sets a bound
        self.instructions: list[Instruction] = []
        self.users: dict[str, list[Instruction]] = {}
        self._definitions: dict[Operand, Instruction] = {}
        for label, block in self.blocks.items():
            for instruction in block:
                instruction.block = label
                self._index(instruction)

    def definition(self, operand: Operand) -> Instruction | None:
        """Returns the instruction that gives this value, or None for a constant or an input."""
        return self._definitions.get(operand)

    def successors(self, label: str) -> list[str]:
        return self.blocks[label][-1].labels

    def _index(self, instruction: Instruction) -> None:
        self.instructions.append(instruction)
        if instruction.result:
            self._definitions[instruction.result] = instruction
        if instruction.op not in (Operation.ASSIGN, Operation.PROMISE):
            for name in instruction.uses():
                self.users.setdefault(name, []).append(instruction)


def reachable_blocks(blocks: dict[str, list[Instruction]]) -> dict[str, list[Instruction]]:
    pending = [next(iter(blocks))]
    reached = set()
    while pending:
        label = pending.pop()
        if label not in reached:
            reached.add(label)
            pending += blocks[label][-1].labels
    return {label: block for label, block in blocks.items() if label in reached}


def is_math_function(name: str) -> bool:
    """Says whether a MATH instruction may have this callee."""
    return hasattr(ctypes.CDLL("libm.so.6"), name)
