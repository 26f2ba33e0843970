"""Binds allocations to sim's buffers for one launch, and takes back what the kernel did to them.

sim has addresses of its own, so pointers are translated on the way in: in arguments, in structs, and in the tables
of pointers that a kernel loads from.
"""

import functools
import struct
from collections.abc import Sequence as SequenceOf
from dataclasses import dataclass
from typing import Any

import numpy as np

from lt_harness.model.dtypes import is_float
from lt_harness.model.inputs import default_range, random_values
from lt_harness.model.lazy import TABLE_SIZE, LazyArray
from lt_harness.model.signatures import Kind, Parameter
from lt_harness.model.tensors import Array, DType
from lt_harness.sim import (
    ElementUse,
    Field,
    Goal,
    KernelParameter,
    Knowledge,
    Outcome,
    Program,
    VirtualBuffer,
    integer_arguments,
)
from lt_harness.virtual.contents import (
    POISON,
    Blank,
    Contents,
    Fill,
    FloatRange,
    Range,
    Sequence,
    Unknown,
    Varied,
    mixed,
)
from lt_harness.virtual.memory import Allocation, Memory

_LARGEST_TABLE = 2**20  # in bytes; larger allocations are not searched for pointers
_NUMPY_KINDS = {Kind.SIGNED: "i", Kind.UNSIGNED: "u", Kind.BOOL: "u", Kind.FLOAT: "f", Kind.BFLOAT: "f"}


@dataclass
class Binding:
    """An allocation, and the buffer that stands for it on sim."""

    allocation: Allocation
    name: str  # of the first argument that points into it
    use: ElementUse
    buffer: VirtualBuffer
    before: Contents | None  # the allocation's, when the launch began
    was_made_up: bool
    is_in_place: bool  # whether the kernel works on the allocation's own bytes

    @property
    def may_hold_indices(self) -> bool:
        if self.buffer.dtype.kind in "iu":
            return self.buffer.dtype.itemsize >= 4 or ElementUse.INTEGERS_INDEX in self.use
        return ElementUse.FLOATS_STEER in self.use

    @property
    def is_plausible(self) -> bool:
        """Whether the program could really have had these values, even if they are made up."""
        if isinstance(self.before, Range):
            return self.before.attained
        return not self.was_made_up or isinstance(self.before, Sequence)

    @property
    def has_unknown_indices(self) -> bool:
        """Whether the kernel makes offsets from values of which not even the range is known."""
        indexes = ElementUse.INTEGERS_INDEX if self.buffer.dtype.kind in "iu" else ElementUse.FLOATS_INDEX
        return indexes in self.use and type(self.before) is Unknown

    def elements_written(self) -> int:
        """It must have been blank when the launch began."""
        if not self.is_in_place:
            return self.buffer.written_values().size
        unwritten = 0 if self.buffer.unwritten is None else int(np.bitwise_count(self.buffer.unwritten).sum())
        return self.buffer.count - unwritten // self.buffer.dtype.itemsize


@dataclass
class _Reached:
    """How a launch gets at an allocation."""

    name: str
    pointer: Parameter | None  # the parameter's type, unless the address is within a struct or a table
    use: ElementUse = ElementUse.NONE
    may_be_stored: bool = False
    is_argument: bool = False

    @property
    def may_be_sum(self) -> bool:
        return self.pointer is not None and self.may_be_stored and ElementUse.ADDED_TO in self.use


class LaunchMemory:
    def __init__(self, memory: Memory, program: Program, arguments: SequenceOf[bytes]) -> None:
        self._memory, self._program = memory, program
        self._reached: dict[Allocation, _Reached] = {}
        self._tables: list[Allocation] = []
        self._packed = list(zip(program.parameters, arguments, strict=True))
        for parameter, data in self._packed:
            for offset, allocation in pointers_in_argument(self._memory, parameter, data):
                pointer = parameter.type if parameter.type.pointer else None
                reached = self._reach(allocation, parameter.field.name_at(offset), pointer, parameter.use)
                reached.may_be_stored |= bool(parameter.stored_at) or not pointer
                reached.is_argument |= bool(pointer) or parameter.type.kind is Kind.STRUCT

    @property
    def allocations(self) -> list[Allocation]:
        return list(self._reached)

    def whole_numbers(self) -> tuple[object, ...]:
        """Returns the integer arguments, and how far into its allocation each pointer is."""
        offsets = (
            struct.unpack_from("Q", data, offset)[0] - allocation.address
            for parameter, data in self._packed
            for offset, allocation in pointers_in_argument(self._memory, parameter, data)
            if parameter.type.pointer
        )
        return *integer_arguments(self._program, [data for _, data in self._packed]), *offsets

    def bind(self) -> None:
        """Makes `goal`, `bindings`, `arguments` and `indirect`, for one launch."""
        if all(allocation.is_small for allocation in self._reached):
            self.goal = Goal.FAULTS if any(allocation.made_up for allocation in self._reached) else Goal.VALUES
        else:
            self.goal = Goal.FAULTS_OF_MANY
        self._note_stand_ins()
        self.bindings = {allocation: self._bind(allocation, reached) for allocation, reached in self._reached.items()}
        self.arguments = [self._translated(*each) for each in self._packed]
        others = (each for each in self.bindings.values() if not self._reached[each.allocation].is_argument)
        self.indirect = {binding.name: binding.buffer for binding in others}
        for table in self._tables:
            self._move_pointers(table, to_sim=True)

    def take_back(self, outcome: Outcome) -> None:
        is_complete = outcome.is_whole and not outcome.findings and not outcome.unfinished
        for allocation, binding in self.bindings.items():
            is_written = binding.buffer in outcome.written
            if is_written and binding.is_in_place:
                allocation.unwritten = binding.buffer.unwritten if is_complete else None
            if is_written:
                allocation.has_gap = binding.buffer in outcome.gaps
                _keep_written(binding, is_complete, outcome.guessed)
            elif not is_complete and self._reached[allocation].may_be_stored and not self._is_input(binding, outcome):
                allocation.assume_written()  # by a block that did not run
            if allocation in self._tables or (is_written and self._may_be_table(allocation)):
                self._move_pointers(allocation, to_sim=False)

    def _is_input(self, binding: Binding, outcome: Outcome) -> bool:
        """The code does not say which of a struct's pointers it stores through, but the blocks that ran do."""
        return self._reached[binding.allocation].pointer is None and binding.buffer in outcome.used

    def _reach(self, allocation: Allocation, name: str, pointer: Parameter | None, use: ElementUse) -> _Reached:
        if allocation not in self._reached:
            self._reached[allocation] = _Reached(name, pointer)
            targets = pointers_in_table(self._memory, allocation) if self._may_be_table(allocation) else []
            self._tables += [allocation] if targets else []
            for number, target in targets:
                self._reach(target, f"{name}[{number}]", None, use).may_be_stored = True
        self._reached[allocation].use |= use
        return self._reached[allocation]

    def _may_be_table(self, allocation: Allocation) -> bool:
        """Two neighbouring int32 can look like an address, so the types and the kernel's code must allow for one."""
        pointer = self._reached[allocation].pointer
        is_narrow = pointer is not None and pointer.kind in _NUMPY_KINDS and pointer.size in (2, 4)
        return self._program.keeps_pointers_in_buffers and not is_narrow and _has_stored_words(allocation)

    def _note_stand_ins(self) -> None:
        """Finds the blank allocations that stand for data.

        Code cannot tell `x += y` on such an `x` from a sum that nothing has cleared. The rest of the program can: one
        that troubles to give values to its large inputs does not use `empty` for data.
        """
        reached = self._reached if self.goal is Goal.FAULTS_OF_MANY else {}
        self._stand_ins = {each for each, how in reached.items() if _may_stand_for_an_input(each, how)}
        sums = {each for each in self._stand_ins if reached[each].may_be_sum}
        for allocation in self._stand_ins - sums:
            allocation.is_stand_in = not allocation.is_small
        inputs = (each for each, how in reached.items() if ElementUse.LOADED in how.use and not each.is_small)
        if sums and any(not isinstance(each.contents, Blank) for each in inputs) and not self._memory.has_stand_ins:
            self._stand_ins -= sums

    def _bind(self, allocation: Allocation, reached: _Reached) -> Binding:
        is_input = allocation in self._stand_ins
        if is_input and not reached.may_be_stored:
            allocation.describe(Unknown())
        before, made_up = allocation.contents, allocation.made_up
        dtype = _dtype_of(allocation, reached.pointer)
        count = allocation.nbytes // dtype.itemsize
        is_in_place = before is None or self.goal is Goal.VALUES
        if before is None or is_in_place:
            buffer = VirtualBuffer.over(allocation.address, count, dtype, made_up)
            buffer.track_unwritten(_still_unwritten(allocation))
        else:
            buffer = _described_buffer(before, count, dtype, reached.use)
            buffer.state.partial = (made_up or is_input) and not isinstance(before, Varied)
        return Binding(allocation, reached.name, reached.use, buffer, before, made_up, is_in_place)

    def _translated(self, parameter: KernelParameter, data: bytes) -> bytes:
        translated = bytearray(data)
        for offset, allocation in pointers_in_argument(self._memory, parameter, data):
            (address,) = struct.unpack_from("Q", data, offset)
            moved = self.bindings[allocation].buffer.address + address - allocation.address
            struct.pack_into("Q", translated, offset, moved)
        return bytes(translated)

    def _move_pointers(self, table: Allocation, to_sim: bool) -> None:
        words = _words(table)
        original = words.copy()
        for allocation, binding in self.bindings.items():
            own, on_sim = allocation.address, binding.buffer.address
            old, new = (own, on_sim) if to_sim else (on_sim, own)
            inside = (original >= old) & (original <= old + allocation.nbytes)
            words[inside] = original[inside] - np.uint64(old) + np.uint64(new)


def pointers_in_argument(memory: Memory, parameter: KernelParameter, data: bytes) -> list[tuple[int, Allocation]]:
    """Each comes after its offset. A struct may hold pointers, and an address may be passed as a 64-bit integer."""
    if parameter.type.kind is Kind.FLOAT and not parameter.type.pointer:
        return []
    words = struct.unpack_from(f"{len(data) // 8}Q", data)
    found = ((8 * number, memory.find(word)) for number, word in enumerate(words))
    return [(offset, each) for offset, each in found if each and _may_hold_address(parameter.field, offset)]


def _may_hold_address(field: Field, offset: int) -> bool:
    """An `int` and the padding after it can look like an address in a large allocation, since padding is never set."""
    inner = field.field_at(offset)
    is_raw_bytes = inner.size == 1 and inner.name.endswith("]")
    return inner.size >= 8 or is_raw_bytes


def pointers_in_table(memory: Memory, table: Allocation) -> list[tuple[int, Allocation]]:
    """Each comes after the number of its word."""
    if not _has_stored_words(table):
        return []
    words = _words(table)
    lowest, highest = memory.extent
    numbers = np.flatnonzero((words >= lowest) & (words <= highest)).tolist()
    return [(number, target) for number in numbers if (target := memory.find(int(words[number])))]


def _may_stand_for_an_input(allocation: Allocation, reached: _Reached) -> bool:
    """To try a large size, programs often pass `torch.empty` for data. A few integers would be indices, though.

    A small one that a kernel both loads and stores is a sum that nothing has cleared.
    """
    if not isinstance(allocation.contents, Blank):
        return False
    if not allocation.is_small:
        return ElementUse.LOADED in reached.use or not reached.may_be_stored
    has_floats = allocation.dtype is not None and is_float(allocation.dtype)
    return has_floats and (not reached.may_be_stored or reached.pointer is None)


def _still_unwritten(allocation: Allocation) -> Array | None:
    """Returns a copy of its `unwritten`, less the floats that PyTorch has written in place since."""
    memory = allocation.tracked()
    if allocation.unwritten is None or not allocation.unwritten.any():
        allocation.unwritten = None
        return None
    unwritten = allocation.unwritten.copy()
    if allocation.dtype is not None and is_float(allocation.dtype) and memory.min() != POISON:
        size = allocation.dtype.itemsize
        is_poison = memory[: memory.size // size * size].view(f"u{size}") == 256**size - 1
        bits = np.packbits(is_poison.repeat(size), bitorder="little")
        unwritten[: bits.size] &= bits
    return unwritten


def _has_stored_words(allocation: Allocation) -> bool:
    dtype = allocation.dtype
    fits_addresses = dtype is None or (dtype.kind in "iu" and dtype.itemsize in (1, 8))
    return allocation.contents is None and allocation.nbytes <= _LARGEST_TABLE and fits_addresses


def _words(allocation: Allocation) -> Array:
    return allocation.tracked()[: allocation.nbytes // 8 * 8].view(np.uint64)


def _dtype_of(allocation: Allocation, pointer: Parameter | None) -> DType:
    """Offsets are counted in elements of this type, and its sign decides which stored integers are wrong."""
    contents = allocation.contents
    candidates: list[Any] = [contents.dtype if isinstance(contents, Range | Sequence) else None, allocation.dtype]
    if pointer and pointer.kind in _NUMPY_KINDS and (pointer.size > 1 or allocation.dtype is None):
        candidates.insert(1, f"{_NUMPY_KINDS[pointer.kind] if pointer.size > 1 else 'u'}{pointer.size}")
    period = len(contents.element) if isinstance(contents, Fill) and len(set(contents.element)) > 1 else 1
    for dtype in (np.dtype(each) for each in (*candidates, "f4", f"u{min(period, 8)}") if each is not None):
        if allocation.nbytes % dtype.itemsize == 0 and dtype.itemsize >= min(period, 8):
            return dtype
    return np.dtype("u1")


def _described_buffer(contents: Contents, count: int, dtype: DType, use: ElementUse) -> VirtualBuffer:
    match contents:
        case Blank():
            return VirtualBuffer.blank(count, dtype)
        case Fill(element) if element == (element[: dtype.itemsize] * len(element))[: len(element)]:
            return VirtualBuffer.filled(count, dtype, np.frombuffer(element * dtype.itemsize, dtype)[0])
        case Sequence(start=start, step=step):
            return VirtualBuffer.sequence(count, dtype, start, step)
        case Range(low=low, high=high):
            return VirtualBuffer.made_up(count, dtype, (low, high))
        case Varied(known):
            bounds = (known.low, known.high) if known and is_float(dtype) else default_range(dtype)
            return VirtualBuffer.holding(LazyArray((count,), _noise(dtype, bounds)[:count]))
        case FloatRange(low=low, high=high) if ElementUse.FLOATS_STEER in use and dtype.kind == "f":
            values = np.random.default_rng(0).uniform(low, high, min(count, TABLE_SIZE)).astype(dtype)
            values[::16], values[1::16] = high, low  # offsets go wrong at the ends of the range
            return VirtualBuffer.holding(LazyArray((count,), values))
    return VirtualBuffer.made_up(count, dtype)


@functools.lru_cache(8)
def _noise(dtype: DType, bounds: tuple[float, float]) -> Array:
    return random_values((TABLE_SIZE,), dtype, bounds, not is_float(dtype), seed=0, position=0).table


def _keep_written(binding: Binding, is_complete: bool, guessed: bool) -> None:
    allocation, buffer = binding.allocation, binding.buffer
    if binding.is_in_place:
        allocation.made_up |= guessed or not is_complete
        if not is_complete and isinstance(binding.before, Blank):
            values = allocation.tracked().view(buffer.dtype)
            poison = np.frombuffer(bytes([POISON]) * values.itemsize, values.dtype)[0]
            allocation.describe(_range_of(values[values != poison], guessed))
    elif is_complete and allocation.is_small and (buffer.dtype.kind in "iu" or not guessed):
        values, knowledge = buffer.gather(np.arange(buffer.count))
        allocation.write(0, values.view(np.uint8), guessed or bool((knowledge == Knowledge.DOUBTFUL).any()))
    else:
        # The sample has the first and last blocks, so its values are a fair guess at the range of them all.
        written = _range_of(buffer.written_values(), guessed) if buffer.dtype.kind in "iu" else Unknown()
        assert binding.before is not None
        allocation.describe(mixed(binding.before, allocation.nbytes, written, allocation.nbytes))


def _range_of(values: Array, guessed: bool) -> Contents:
    if values.dtype.kind not in "iu" or values.size == 0:
        return Unknown()
    return Range(values.dtype, int(values.min()), int(values.max()), attained=not guessed)
