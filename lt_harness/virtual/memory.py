"""The virtual GPU's memory: allocations at real, distinct addresses of this process.

Every allocation is an anonymous mapping, which takes memory only where it is touched. A small one may be *stored*:
the bytes at its address are its values. Any other is *described* by its `contents`, and its bytes are never touched.
"""

import bisect
import copy
import ctypes
import itertools
import mmap
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from lt_harness.model.dtypes import is_float
from lt_harness.units import MIB, format_bytes
from lt_harness.virtual.contents import Blank, Contents, Fill, Range, Sequence, Unknown, mixed, write_out

Bytes = np.ndarray[Any, np.dtype[np.uint8]]

SMALL_BYTES = 32 * MIB  # the largest allocation that can be stored
STORED_BYTES = 384 * MIB  # past this in all, floats that could be computed are made up instead
_MAP_NORESERVE = 0x4000  # Python's mmap module has this name from 3.13 on


class OutOfAddresses(MemoryError):
    """The process cannot reserve that many addresses."""


def _all_set(count: int) -> Bytes:
    """Returns this many bits that are set, in whole words of 64 as sim reads them."""
    bits = np.zeros(count // 64 * 8 + 8, np.uint8)
    bits[: count // 8] = 0xFF
    bits[count // 8] = (1 << count % 8) - 1
    return bits


class SavedValues(NamedTuple):
    """A copy of an allocation's values."""

    contents: Contents | None
    stored: Bytes  # empty unless `contents` is None
    unwritten: Bytes | None
    made_up: bool


class Allocation:
    stored_bytes = 0  # of all allocations together
    _serials = itertools.count()

    def __init__(self, nbytes: int) -> None:
        self._contents: Contents | None = Blank()
        self.before_access: Callable[[], None] | None = None  # finishes any launch that was put off
        try:
            # The extra byte keeps a pointer to the end from also being the start of a neighbour.
            self._mapping = mmap.mmap(-1, nbytes + 1, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_NORESERVE)
        except (OSError, OverflowError):
            raise OutOfAddresses(
                f"the virtual GPU cannot reserve addresses for {format_bytes(nbytes)}; "
                "use smaller sizes, or lift `ulimit -v` if it is set"
            ) from None
        self.nbytes = nbytes
        self.serial = next(self._serials)  # unlike its address, never used again
        self.dtype: np.dtype[Any] | None = None  # of its elements, if the allocator was told
        self.address = ctypes.addressof(ctypes.c_char.from_buffer(self._mapping))
        self.unwritten: Bytes | None = None  # while it is stored, a bit for each byte that nothing may have written
        self.has_gap = False  # the last kernel that wrote it left a part unwritten
        self.is_stand_in = False  # it is large, and a kernel was given it for data while it was blank
        self.assumes_finite = False  # its values are right only if some made-up floats are finite
        self.accesses = 0  # how often its stored bytes have been handed out
        self._made_up = False

    def __del__(self) -> None:
        if self._contents is None:
            type(self).stored_bytes -= self.nbytes

    @property
    def contents(self) -> Contents | None:
        """None once it is stored."""
        if self.before_access:
            self.before_access()
        return self._contents

    @property
    def made_up(self) -> bool:
        """Whether some of its values may differ from those on a GPU."""
        if self.before_access:
            self.before_access()
        return self._made_up

    @made_up.setter
    def made_up(self, made_up: bool) -> None:
        if self.before_access:
            self.before_access()
        self._made_up = made_up

    @property
    def is_small(self) -> bool:
        return self.nbytes <= SMALL_BYTES

    def stored(self, overwriting: bool = False) -> Bytes:
        """The bytes of a small allocation, to read and write in place. `overwriting` promises to write them all."""
        memory = self.tracked(overwriting)
        if overwriting or self.dtype is None or not is_float(self.dtype):  # only a float shows that it was written
            self.unwritten = None
        return memory

    def tracked(self, overwriting: bool = False) -> Bytes:
        """Like `stored`, for a caller that keeps `unwritten` up to date itself."""
        assert self.is_small
        self.accesses += 1
        memory = np.frombuffer(self._mapping, np.uint8, self.nbytes)
        if self.contents is not None:
            if not overwriting:
                write_out(self.contents, memory)
            if not overwriting and isinstance(self.contents, Blank):
                self.unwritten = _all_set(self.nbytes)
            self._contents = None
            Allocation.stored_bytes += self.nbytes
        return memory

    def _to_write(self, offset: int, nbytes: int) -> Bytes:
        memory = self.tracked(overwriting=nbytes == self.nbytes)
        if self.unwritten is not None:
            touched = self.unwritten[offset // 8 : -(-(offset + nbytes) // 8)]
            bits = np.unpackbits(touched, bitorder="little")
            bits[offset % 8 : offset % 8 + nbytes] = 0
            touched[:] = np.packbits(bits, bitorder="little")
        return memory[offset : offset + nbytes]

    def describe(self, contents: Contents, made_up: bool = False) -> None:
        """Replace all its values."""
        if self.contents is None:
            self._mapping.madvise(mmap.MADV_DONTNEED)
            Allocation.stored_bytes -= self.nbytes
        self._contents, self.unwritten, self.assumes_finite = contents, None, False
        self.made_up = made_up or isinstance(contents, Range | Unknown)

    def drop_assumption(self) -> None:
        """Makes up a mask of NaNs that is to select or steer, since real data may have some. A lone flag stays."""
        if self.assumes_finite and self.nbytes > (self.dtype.itemsize if self.dtype is not None else 1):
            is_mask = self.dtype is None or self.dtype.itemsize == 1
            self.describe(Range(np.dtype(np.uint8), 0, 1) if is_mask else Unknown())

    def assume_written(self) -> None:
        """Work that did not run may have written it, so a later read of it is no fault.

        Integers keep their values or their range, since they may be offsets that the work only reads.
        """
        has_floats = self.dtype is not None and is_float(self.dtype)
        if isinstance(self.contents, Blank) or (has_floats and self.contents is not None):
            self.describe(Unknown())
        self.unwritten, self.made_up = None, True

    def saved(self) -> SavedValues:
        contents = self.contents
        stored = self.read(0, self.nbytes if contents is None else 0)
        return SavedValues(contents, stored, copy.copy(self.unwritten), self.made_up)

    def restore(self, saved: SavedValues) -> None:
        if saved.contents is None:
            self.tracked(overwriting=True)[:] = saved.stored
        else:
            self.describe(saved.contents)
        self.unwritten, self.made_up = copy.copy(saved.unwritten), saved.made_up

    @contextmanager
    def restored(self) -> Iterator[None]:
        """Whatever is done to its values within this is undone."""
        saved = self.saved()
        try:
            yield
        finally:
            self.restore(saved)

    def read(self, offset: int, nbytes: int) -> Bytes:
        """A copy of these bytes. The caller must look at `made_up`."""
        if self.contents is None:
            return self.tracked()[offset : offset + nbytes].copy()
        memory = np.empty(nbytes, np.uint8)
        write_out(self.contents, memory, offset)
        return memory

    def write(self, offset: int, data: Bytes, made_up: bool = False) -> None:
        """A large allocation cannot keep the data; use `write_described` to keep their range."""
        if not self.is_small:
            self.write_described(offset, data.size, Unknown())
            return
        is_whole = data.size == self.nbytes
        self._to_write(offset, data.size)[:] = data
        self.made_up = made_up or (self.made_up and not is_whole)

    def write_described(self, offset: int, nbytes: int, contents: Contents, made_up: bool = False) -> None:
        if nbytes == self.nbytes:
            self.describe(contents, made_up)
        elif self.is_small:
            write_out(contents, self._to_write(offset, nbytes))
            self.made_up |= made_up or isinstance(contents, Range | Unknown)
        elif nbytes:
            assert self.contents is not None
            self.describe(mixed(self.contents, self.nbytes, contents, nbytes), made_up or self.made_up)

    def copy_from(self, offset: int, source: "Allocation", source_offset: int, nbytes: int) -> None:
        contents = source.contents
        keeps_elements = source_offset == 0 or not isinstance(contents, Sequence | Fill)
        if contents is not None and keeps_elements:
            self.write_described(offset, nbytes, contents, source.made_up)
        elif self.is_small:
            self.write(offset, source.read(source_offset, nbytes), source.made_up)
        else:
            self.write_described(offset, nbytes, Unknown())


class Memory:
    """The table of live allocations."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._addresses: list[int] = []  # in order
        self._allocations: dict[int, Allocation] = {}
        self.allocated_bytes = 0
        self.peak_bytes = 0
        self.room_bytes = STORED_BYTES
        self.before_allocation: Callable[[], None] = lambda: None
        self.on_allocate: Callable[[Allocation], None] = lambda allocation: None
        self.on_free: Callable[[int], None] = lambda address: None

    @property
    def has_room(self) -> bool:
        """Whether more floats may be stored."""
        return Allocation.stored_bytes < self.room_bytes

    @property
    def has_stand_ins(self) -> bool:
        with self._lock:
            return any(each.is_stand_in for each in self._allocations.values())

    @property
    def extent(self) -> tuple[int, int]:
        """No allocation has an address outside these. There must be one."""
        with self._lock:
            last = self._allocations[self._addresses[-1]]
            return self._addresses[0], last.address + last.nbytes

    def allocate(self, nbytes: int) -> Allocation:
        """Raises OutOfAddresses."""
        return self.enter(Allocation(nbytes))

    def enter(self, allocation: Allocation) -> Allocation:
        self.before_allocation()
        with self._lock:
            self.on_allocate(allocation)
            bisect.insort(self._addresses, allocation.address)
            self._allocations[allocation.address] = allocation
            self.allocated_bytes += allocation.nbytes
            self.peak_bytes = max(self.peak_bytes, self.allocated_bytes)
        return allocation

    def free(self, address: int) -> None:
        """Raises KeyError if no allocation starts there. Its addresses go back once nothing refers to it."""
        with self._lock:
            self.allocated_bytes -= self._allocations.pop(address).nbytes
            del self._addresses[bisect.bisect_left(self._addresses, address)]
            self.on_free(address)

    def find(self, address: int) -> Allocation | None:
        """The allocation that this address lies in, or at the end of."""
        with self._lock:
            if allocation := self._allocations.get(address):
                return allocation
            position = bisect.bisect_right(self._addresses, address)
            if position == 0:
                return None
            allocation = self._allocations[self._addresses[position - 1]]
        return allocation if address <= allocation.address + allocation.nbytes else None

    def with_unwritten_bytes(self) -> list[Allocation]:
        with self._lock:
            live = list(self._allocations.values())
        return [each for each in live if isinstance(each.contents, Blank) or each.unwritten is not None]

    def next_start(self, address: int) -> int:
        """The address of the first allocation after this address, or one beyond all memory."""
        with self._lock:
            position = bisect.bisect_right(self._addresses, address)
            return self._addresses[position] if position < len(self._addresses) else 2**63 - 1
