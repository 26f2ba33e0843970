"""Lends allocations to sim for one launch, and takes back what the kernel did to them.

sim has addresses of its own, so pointers are translated on the way in: in arguments, in structs, and in the tables
of pointers that a kernel loads from.
"""

import struct
from collections.abc import Sequence as SequenceOf
from dataclasses import dataclass
from typing import Any

import numpy as np

from lt_harness.model.dtypes import is_float
from lt_harness.model.signatures import Kind, Parameter
from lt_harness.model.tensors import Array, DType
from lt_harness.sim import Field, Goal, KernelParameter, Knowledge, Outcome, VirtualBuffer
from lt_harness.virtual.contents import POISON, Blank, Contents, Fill, Range, Sequence, Unknown, mixed
from lt_harness.virtual.memory import Allocation, Memory

_LARGEST_TABLE = 2**20  # in bytes; larger allocations are not searched for pointers
_NUMPY_KINDS = {Kind.SIGNED: "i", Kind.UNSIGNED: "u", Kind.BOOL: "u", Kind.FLOAT: "f", Kind.BFLOAT: "f"}


@dataclass
class Loan:
    allocation: Allocation
    name: str  # of the first argument that points into it
    buffer: VirtualBuffer
    before: Contents | None  # the allocation's, when the launch began
    was_made_up: bool
    is_in_place: bool  # whether the kernel works on the allocation's own bytes

    @property
    def may_hold_indices(self) -> bool:
        return self.buffer.dtype.kind in "iu" and self.buffer.dtype.itemsize >= 4

    @property
    def is_plausible(self) -> bool:
        """Whether the program could really have had these values, even if they are made up."""
        if isinstance(self.before, Range):
            return self.before.attained
        return not self.was_made_up or isinstance(self.before, Sequence)


class LaunchMemory:
    def __init__(
        self,
        memory: Memory,
        parameters: SequenceOf[KernelParameter],
        arguments: SequenceOf[bytes],
        is_trial: bool = False,
    ) -> None:
        """A trial must end with `restore`, and any other launch with `take_back`."""
        self._memory = memory
        self._found: dict[Allocation, tuple[str, Parameter | None]] = {}
        self._tables: list[Allocation] = []
        self._only_read: set[Allocation] = set()
        direct, stored_to = set(), set()
        for parameter, data in zip(parameters, arguments, strict=True):
            for offset, allocation in pointers_in_argument(self._memory, parameter, data):
                pointer = parameter.type if parameter.type.pointer else None
                self._note(allocation, parameter.field.name_at(offset), pointer)
                if parameter.stored_at:
                    stored_to.add(allocation)
                elif pointer:
                    self._only_read.add(allocation)
                if pointer or parameter.type.kind is Kind.STRUCT:
                    direct.add(allocation)
        self._only_read -= stored_to
        if not all(allocation.is_small for allocation in self._found):
            self.goal = Goal.FAULTS_OF_MANY
            for allocation in filter(_stands_for_an_input, direct - stored_to):
                allocation.describe(Unknown())
        else:
            self.goal = Goal.FAULTS if any(allocation.made_up for allocation in self._found) else Goal.VALUES
        self.loans = {allocation: self._lend(allocation, *use) for allocation, use in self._found.items()}
        self.arguments = [self._translated(*each) for each in zip(parameters, arguments, strict=True)]
        self.indirect = {loan.name: loan.buffer for loan in self.loans.values() if loan.allocation not in direct}
        stored = [allocation for allocation, loan in self.loans.items() if loan.before is None]
        self._copies = {allocation: allocation.tracked().copy() for allocation in stored} if is_trial else {}
        for table in self._tables:
            self._move_pointers(table, to_sim=True)

    def restore(self) -> None:
        for allocation, loan in self.loans.items():
            if loan.before is None:
                allocation.tracked()[:] = self._copies[allocation]
            else:
                allocation.describe(loan.before, loan.was_made_up)

    def take_back(self, outcome: Outcome) -> None:
        is_complete = outcome.is_whole and not outcome.findings and not outcome.unfinished
        may_store = {argument.buffer for argument in outcome.arguments if argument.stored_at}
        if not outcome.arguments:  # the launch was refused
            may_store = {loan.buffer for loan in self.loans.values() if loan.allocation not in self._only_read}
        for loan in self.loans.values():
            if loan.is_in_place and loan.buffer in may_store | outcome.written:
                loan.allocation.unwritten = loan.buffer.unwritten if is_complete else None
            if loan.buffer in outcome.written:
                _keep_written(loan, is_complete, outcome.guessed)
            elif not is_complete and loan.buffer in may_store:  # a block that did not run may have written it
                if isinstance(loan.before, Blank):
                    loan.allocation.describe(Unknown())
                loan.allocation.made_up = True
            if loan.allocation in self._tables or (loan.buffer in outcome.written and _may_be_table(loan.allocation)):
                self._move_pointers(loan.allocation, to_sim=False)

    def _note(self, allocation: Allocation, name: str, pointer: Parameter | None) -> None:
        if allocation in self._found:
            return
        self._found[allocation] = name, pointer
        for number, target in pointers_in_table(self._memory, allocation):
            if allocation not in self._tables:
                self._tables.append(allocation)
            self._note(target, f"{name}[{number}]", None)

    def _lend(self, allocation: Allocation, name: str, pointer: Parameter | None) -> Loan:
        before, made_up = allocation.contents, allocation.made_up
        dtype = _dtype_of(allocation, pointer)
        count = allocation.nbytes // dtype.itemsize
        is_in_place = before is None or self.goal is Goal.VALUES
        if before is None or is_in_place:
            buffer = VirtualBuffer.over(allocation.address, count, dtype, made_up)
            buffer.track_unwritten(_still_unwritten(allocation))
        else:
            buffer = _described_buffer(before, count, dtype)
            buffer.state.partial = made_up
        return Loan(allocation, name, buffer, before, made_up, is_in_place)

    def _translated(self, parameter: KernelParameter, data: bytes) -> bytes:
        translated = bytearray(data)
        for offset, allocation in pointers_in_argument(self._memory, parameter, data):
            (address,) = struct.unpack_from("Q", data, offset)
            struct.pack_into(
                "Q", translated, offset, self.loans[allocation].buffer.address + address - allocation.address
            )
        return bytes(translated)

    def _move_pointers(self, table: Allocation, to_sim: bool) -> None:
        words = _words(table)
        original = words.copy()
        for allocation, loan in self.loans.items():
            old, new = (
                (allocation.address, loan.buffer.address) if to_sim else (loan.buffer.address, allocation.address)
            )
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
    if not _may_be_table(table):
        return []
    words = _words(table)
    lowest, highest = memory.extent
    numbers = np.flatnonzero((words >= lowest) & (words <= highest)).tolist()
    return [(number, target) for number in numbers if (target := memory.find(int(words[number])))]


def _stands_for_an_input(allocation: Allocation) -> bool:
    """To try a large size, programs often pass `torch.empty` for data. A few integers would be indices, though."""
    has_floats = allocation.dtype is not None and is_float(allocation.dtype)
    return isinstance(allocation.contents, Blank) and (has_floats or not allocation.is_small)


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


def _may_be_table(allocation: Allocation) -> bool:
    has_floats = allocation.dtype is not None and is_float(allocation.dtype)
    return allocation.contents is None and allocation.nbytes <= _LARGEST_TABLE and not has_floats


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


def _described_buffer(contents: Contents, count: int, dtype: DType) -> VirtualBuffer:
    match contents:
        case Blank():
            return VirtualBuffer.blank(count, dtype)
        case Fill(element) if element == (element[: dtype.itemsize] * len(element))[: len(element)]:
            return VirtualBuffer.filled(count, dtype, np.frombuffer(element * dtype.itemsize, dtype)[0])
        case Sequence(start=start, step=step):
            return VirtualBuffer.sequence(count, dtype, start, step)
        case Range(low=low, high=high):
            return VirtualBuffer.made_up(count, dtype, (low, high))
    return VirtualBuffer.made_up(count, dtype)


def _keep_written(loan: Loan, is_complete: bool, guessed: bool) -> None:
    allocation, buffer = loan.allocation, loan.buffer
    if loan.is_in_place:
        allocation.made_up |= guessed or not is_complete
        if not is_complete and isinstance(loan.before, Blank):
            values = allocation.tracked().view(buffer.dtype)
            poison = np.frombuffer(bytes([POISON]) * values.itemsize, values.dtype)[0]
            allocation.describe(_range_of(values[values != poison]))
    elif is_complete and allocation.is_small and (buffer.dtype.kind in "iu" or not guessed):
        values, knowledge = buffer.gather(np.arange(buffer.count))
        allocation.write(0, values.view(np.uint8), guessed or bool((knowledge == Knowledge.DOUBTFUL).any()))
    else:
        # The sample has the first and last blocks, so its values are a fair guess at the range of them all.
        written = _range_of(buffer.written_values()) if buffer.dtype.kind in "iu" else Unknown()
        assert loan.before is not None
        allocation.describe(mixed(loan.before, allocation.nbytes, written, allocation.nbytes))


def _range_of(values: Array) -> Contents:
    if values.dtype.kind not in "iu" or values.size == 0:
        return Unknown()
    return Range(values.dtype, int(values.min()), int(values.max()))
