"""cudaMalloc, cudaMemcpy and their kin, and what host code may do with the GPU's memory directly."""

import ctypes
import mmap
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum

import numpy as np

from lt_harness.measure.modelled_card import CardIsFull
from lt_harness.model.tensors import DType
from lt_harness.units import GIB, counted
from lt_harness.verdicts.kinds import FindingKind
from lt_harness.virtual.contents import Blank, Contents, Fill, Range, Unknown
from lt_harness.virtual.cuda.calls import CudaStatus, InvalidCall, current_call, write_word
from lt_harness.virtual.cuda.made_up_reads import MadeUpReads
from lt_harness.virtual.gpu import CARD, VirtualGpu
from lt_harness.virtual.host_reads import ReadValue
from lt_harness.virtual.launch_memory import pointers_in_table
from lt_harness.virtual.memory import SMALL_BYTES, Allocation, Bytes, OutOfAddresses
from lt_harness.virtual.profiling import the_profiler

LARGEST_PITCH = 2**31 - 1
_MOST_SCANNED_BYTES = GIB
# The bits of floats make larger numbers than these. Pairs of small int32 also make a wide int64, so that comes last.
_LARGEST_INDEX: tuple[tuple[DType, int], ...] = (
    (np.dtype(np.int64), 2**32),
    (np.dtype(np.int32), 2**28),
    (np.dtype(np.int64), 2**40),
)
_SAMPLE_BYTES = 2**16


class CopyDirection(IntEnum):
    HOST_TO_HOST = 0
    HOST_TO_DEVICE = 1
    DEVICE_TO_HOST = 2
    DEVICE_TO_DEVICE = 3


class MemoryType(IntEnum):
    UNREGISTERED = 0
    HOST = 1
    DEVICE = 2
    MANAGED = 3


class MemoryCalls:
    """A method that is named after a call answers it. Its arguments arrive as unsigned 64-bit words."""

    def __init__(self, gpu: VirtualGpu, made_up_reads: MadeUpReads) -> None:
        self._gpu, self._made_up_reads = gpu, made_up_reads
        self._allocated: set[int] = set()  # the addresses that cudaFree may be given
        self._managed: set[int] = set()
        self._pinned: dict[int, int] = {}  # sizes by address
        self._mappings: dict[int, mmap.mmap] = {}
        self._made_up_on_host: dict[int, int] = {}  # sizes by address

    def cudaMalloc(self, result: int, nbytes: int) -> CudaStatus:
        write_word(result, 0)
        _refuse_negative(nbytes, "cudaMalloc")
        if nbytes:
            try:
                address = self._gpu.memory.allocate(nbytes).address
            except OutOfAddresses as error:
                self._gpu.unsupported(f"an allocation this large: {error}")
                return CudaStatus.MEMORY_ALLOCATION
            except CardIsFull:
                return CudaStatus.MEMORY_ALLOCATION
            self._allocated.add(address)
            write_word(result, address)
        return CudaStatus.SUCCESS

    def cudaMallocManaged(self, result: int, nbytes: int) -> CudaStatus:
        status = self.cudaMalloc(result, nbytes)
        if allocation := self._gpu.memory.find(ctypes.c_uint64.from_address(result).value):
            self._managed.add(allocation.address)
            if allocation.is_small:  # the C library may write to it unseen
                allocation.stored()
        return status

    def cudaFree(self, address: int) -> CudaStatus:
        if address and address not in self._allocated:
            raise InvalidCall(
                FindingKind.INVALID_CALL, "cudaFree is given memory that is already free, or is not cudaMalloc's"
            )
        if address:
            self._allocated.remove(address)
            self._managed.discard(address)
            self._gpu.memory.free(address)
        return CudaStatus.SUCCESS

    def cudaMallocHost(self, result: int, nbytes: int) -> CudaStatus:
        _refuse_negative(nbytes, "cudaMallocHost")
        try:
            mapping = mmap.mmap(-1, max(nbytes, 1), mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
        except OSError:
            self._gpu.unsupported(f"{nbytes:,} bytes of host memory, which is more than this machine has")
            return CudaStatus.MEMORY_ALLOCATION
        address = ctypes.addressof(ctypes.c_char.from_buffer(mapping))
        self._mappings[address] = mapping
        write_word(result, address)
        return self.cudaHostRegister(address, nbytes)

    def cudaFreeHost(self, address: int) -> CudaStatus:
        if address and self._mappings.pop(address, None) is None:
            raise InvalidCall(
                FindingKind.INVALID_CALL, "cudaFreeHost is given memory that is already free, or is not pinned"
            )
        self._pinned.pop(address, None)
        return CudaStatus.SUCCESS

    def cudaHostRegister(self, address: int, nbytes: int) -> CudaStatus:
        self._pinned[address] = nbytes
        return CudaStatus.SUCCESS

    def cudaHostUnregister(self, address: int) -> CudaStatus:
        return CudaStatus.INVALID_VALUE if self._pinned.pop(address, None) is None else CudaStatus.SUCCESS

    def is_private(self, allocation: Allocation) -> bool:
        """Says whether only kernels and the runtime's calls can reach it."""
        return allocation.address in self._allocated and allocation.address not in self._managed

    def free_bytes(self) -> int:
        if profiler := the_profiler():
            return profiler.free_bytes
        return max(CARD.memory_bytes - self._gpu.memory.allocated_bytes, 0)

    def memory_type(self, address: int) -> MemoryType:
        if allocation := self._gpu.memory.find(address):
            return MemoryType.MANAGED if allocation.address in self._managed else MemoryType.DEVICE
        is_pinned = any(start <= address < start + nbytes for start, nbytes in self._pinned.items())
        return MemoryType.HOST if is_pinned else MemoryType.UNREGISTERED

    def allocation_bytes(self, address: int) -> int:
        allocation = self._gpu.memory.find(address)
        return allocation.nbytes if allocation else 0

    def make_up_targets(self, table: int) -> CudaStatus:
        """A closed library has written wherever the addresses in this table point."""
        allocation = self._gpu.memory.find(table)
        for _, target in pointers_in_table(self._gpu.memory, allocation) if allocation else ():
            target.describe(Unknown())
        return CudaStatus.SUCCESS

    def cudaMemset(self, address: int, byte: int, nbytes: int) -> CudaStatus:
        return self.fill("cudaMemset", address, bytes([byte]), nbytes)

    def cudaMemset2D(self, address: int, pitch: int, byte: int, width: int, height: int) -> CudaStatus:
        if width > pitch:
            raise InvalidCall(
                FindingKind.INVALID_CALL, f"cudaMemset2D sets rows of {width:,} bytes, but the pitch is {pitch:,}"
            )
        nbytes = (height - 1) * pitch + width if width and height else 0
        target = self.allocation_at("cudaMemset2D writes", address, nbytes, on_device=True) if nbytes else None
        if width == pitch or (target and not target.is_small):  # a large one is described without its padding
            return self.cudaMemset(address, byte, nbytes)
        for row in range(height if nbytes else 0):
            self.cudaMemset(address + row * pitch, byte, width)
        return CudaStatus.SUCCESS

    def fill(self, function: str, address: int, element: bytes, nbytes: int) -> CudaStatus:
        if nbytes and (target := self.allocation_at(f"{function} writes", address, nbytes, on_device=True)):
            self._gpu.note_filled(target)
            target.write_described(address - target.address, nbytes, Fill(element))
        elif nbytes:
            _host_bytes(address, nbytes).reshape(-1, len(element))[:] = np.frombuffer(element, np.uint8)
        return CudaStatus.SUCCESS

    def cudaMemcpy(self, to: int, from_: int, nbytes: int, direction: int) -> CudaStatus:
        if nbytes:
            target, source = self._ends(to, nbytes, from_, nbytes, direction)
            self._copy(target, to, source, from_, nbytes)
        return CudaStatus.SUCCESS

    def cudaMemcpy2D(
        self, to: int, to_pitch: int, from_: int, from_pitch: int, width: int, height: int, direction: int
    ) -> CudaStatus:
        if width > min(to_pitch, from_pitch):
            headline = f"cudaMemcpy2D copies rows of {width:,} bytes, but a pitch is {min(to_pitch, from_pitch):,}"
            raise InvalidCall(FindingKind.INVALID_CALL, headline, CudaStatus.INVALID_PITCH_VALUE)
        if max(to_pitch, from_pitch) > LARGEST_PITCH and height > 1:
            headline = (
                f"cudaMemcpy2D is given a pitch of {max(to_pitch, from_pitch):,}, and CUDA allows {LARGEST_PITCH:,}"
            )
            raise InvalidCall(FindingKind.INVALID_CALL, headline, CudaStatus.INVALID_PITCH_VALUE)
        if width and height:
            written, read = ((height - 1) * pitch + width for pitch in (to_pitch, from_pitch))
            target, source = self._ends(to, written, from_, read, direction)
            if target and not target.is_small:
                target.write_described(to - target.address, written, Unknown())
                return CudaStatus.SUCCESS
            for row in range(height):
                self._copy(target, to + row * to_pitch, source, from_ + row * from_pitch, width)
        return CudaStatus.SUCCESS

    def host_access(self, address: int, writes: int) -> int:
        """Note that host code touches this address itself. Return where memory of another kind may start."""
        allocation = self._gpu.memory.find(address)
        if allocation is None or address == allocation.address + allocation.nbytes:
            return self._gpu.memory.next_start(address)
        if allocation.address not in self._managed:
            verb = "writes" if writes else "reads"
            raise InvalidCall(
                FindingKind.HOST_ACCESS, f"host code {verb} the GPU's memory directly, which crashes on a GPU"
            )
        if allocation.is_small:
            allocation.stored()
        elif writes:
            allocation.describe(Unknown())
        if not writes and (allocation.made_up or not allocation.is_small):
            self._note_made_up("managed memory", allocation, allocation.address, allocation.nbytes)
        elif not writes:
            self._made_up_reads.note_real(allocation.address, allocation.nbytes)
        return allocation.address + allocation.nbytes

    @contextmanager
    def with_pinned_on_device(self, arguments: list[bytes]) -> Iterator[list[bytes]]:
        """Gives a kernel's arguments, with each address of pinned host memory moved into a copy of that on the GPU."""
        copies: dict[int, Allocation] = {}  # by the host's address
        moved = [bytearray(data) for data in arguments] if self._pinned else []
        for words in (np.frombuffer(data, np.uint64, len(data) // 8) for data in moved):
            for start, nbytes in self._pinned.items():
                if (inside := (words >= start) & (words < start + nbytes)).any():
                    if start not in copies:
                        copies[start] = self._gpu.memory.allocate(nbytes)
                        self._copy(copies[start], copies[start].address, None, start, nbytes)
                    words[inside] = words[inside] - np.uint64(start) + np.uint64(copies[start].address)
        described = {start: copy.contents for start, copy in copies.items()}
        yield [bytes(data) for data in moved] if copies else arguments
        for start, copy in copies.items():
            if copy.contents is None or copy.contents is not described[start]:
                self._copy(None, start, copy, copy.address, copy.nbytes)
            self._gpu.memory.free(copy.address)

    def _ends(
        self, to: int, written: int, from_: int, read: int, direction: int
    ) -> tuple[Allocation | None, Allocation | None]:
        to_device = direction in (CopyDirection.HOST_TO_DEVICE, CopyDirection.DEVICE_TO_DEVICE)
        from_device = direction in (CopyDirection.DEVICE_TO_HOST, CopyDirection.DEVICE_TO_DEVICE)
        target = self.allocation_at("cudaMemcpy writes", to, written, to_device)
        self._gpu.note_filled(target)
        return target, self.allocation_at("cudaMemcpy reads", from_, read, from_device)

    def allocation_at(self, access: str, address: int, nbytes: int, on_device: bool) -> Allocation | None:
        """The allocation that holds all these bytes, or None for host memory."""
        _refuse_negative(nbytes, access.split()[0])
        allocation = self._gpu.memory.find(address)
        if allocation is None:
            if not address or (on_device and self.memory_type(address) is not MemoryType.HOST):
                where = f"at {address:#x}, where the GPU has no memory" if address else "through a null pointer"
                raise InvalidCall(FindingKind.OUT_OF_BOUNDS, f"out of bounds: {access} {where}")
            return None
        excess = address + nbytes - (allocation.address + allocation.nbytes)
        if excess > 0:
            raise InvalidCall(
                FindingKind.OUT_OF_BOUNDS,
                f"out of bounds: {access} {counted(nbytes, 'byte')} at offset {address - allocation.address:,}, "
                f"{counted(excess, 'byte')} past the end of an allocation of {counted(allocation.nbytes, 'byte')}",
            )
        return allocation

    def _copy(self, target: Allocation | None, to: int, source: Allocation | None, from_: int, nbytes: int) -> None:
        if target and source:
            target.copy_from(to - target.address, source, from_ - source.address, nbytes)
        elif source:
            self._copy_to_host(to, source, from_ - source.address, nbytes)
        elif target is None:
            ctypes.memmove(to, from_, nbytes)
            self._note_host_values(to, nbytes, self._has_made_up(from_, nbytes))
        elif target.is_small:
            target.write(to - target.address, _host_bytes(from_, nbytes), self._has_made_up(from_, nbytes))
        else:
            is_made_up = self._has_made_up(from_, nbytes)
            contents = Unknown() if is_made_up else _description(_host_bytes(from_, nbytes))
            target.write_described(to - target.address, nbytes, contents)

    def _copy_to_host(self, to: int, source: Allocation, offset: int, nbytes: int) -> None:
        is_made_up = source.made_up or isinstance(source.contents, Blank)
        if not is_made_up or nbytes <= SMALL_BYTES:  # more made-up values than that would only take memory
            for start in range(0, nbytes, SMALL_BYTES):
                length = min(SMALL_BYTES, nbytes - start)
                _host_bytes(to + start, length)[:] = source.read(offset + start, length)
        if is_made_up:
            self._note_made_up("cudaMemcpy", source, to, nbytes)
        else:
            self._made_up_reads.note_real(to, nbytes)
        self._note_host_values(to, nbytes, is_made_up)

    def _note_made_up(self, how: str, source: Allocation, address: int, nbytes: int) -> None:
        """A single integer that has a range reads as the top of it."""
        contents, value = source.contents, ReadValue.UNKNOWN_INTEGER
        if isinstance(contents, Range) and source.nbytes == contents.dtype.itemsize:
            value = ReadValue.LARGEST_INTEGER
        elif isinstance(contents, Range) and contents.attained:
            value = ReadValue.PLAUSIBLE_INTEGER
        self._made_up_reads.note_copy(how, value, current_call.get(), address, nbytes)

    def _note_host_values(self, address: int, nbytes: int, are_made_up: bool) -> None:
        """Made-up values stay so if they are copied back."""
        if are_made_up:
            self._made_up_on_host[address] = max(nbytes, self._made_up_on_host.get(address, 0))
        elif self._made_up_on_host.get(address, 0) <= nbytes:
            self._made_up_on_host.pop(address, None)

    def _has_made_up(self, address: int, nbytes: int) -> bool:
        return any(start - nbytes < address < start + size for start, size in self._made_up_on_host.items())


def _refuse_negative(nbytes: int, function: str) -> None:
    if nbytes >= 2**63:
        raise InvalidCall(FindingKind.INVALID_CALL, f"{function} is given a negative size, {nbytes - 2**64:,}")


def _host_bytes(address: int, nbytes: int) -> Bytes:
    return np.frombuffer(memoryview((ctypes.c_char * nbytes).from_address(address)), np.uint8)


def _description(data: Bytes) -> Contents:
    """Keep the range of data that look like indices. Whatever they really are, what is returned is true of them."""
    if data.size > _MOST_SCANNED_BYTES:
        return Unknown()
    for dtype, limit in _LARGEST_INDEX:
        if data.size % dtype.itemsize == 0 and np.all(np.abs(data[:_SAMPLE_BYTES].view(dtype), dtype=float) < limit):
            low, high = int(data.view(dtype).min()), int(data.view(dtype).max())
            return Fill(data[: dtype.itemsize].tobytes()) if low == high else Range(dtype, low, high)
    return Unknown()
