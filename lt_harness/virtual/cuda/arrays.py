"""The arrays that host code gives to a library's algorithm."""

import ctypes
from typing import NamedTuple

import numpy as np

from lt_harness.model.tensors import Array, DType
from lt_harness.virtual.contents import Contents, Fill, Range, Sequence, Unknown, as_range
from lt_harness.virtual.memory import Allocation


class HostArray(ctypes.Structure):
    """An `Array` of include/lt_algorithms.h."""

    _fields_ = tuple((name, ctypes.c_int64) for name in ("address", "count", "kind", "item_bytes"))

    @property
    def dtype(self) -> DType:
        """The elements of any type but a number are raw bytes."""
        return np.dtype(f"{chr(self.kind) if self.kind else 'V'}{self.item_bytes}")

    @property
    def has_integers(self) -> bool:
        return self.kind in b"iu" and self.item_bytes <= 8


class TypedMemory(NamedTuple):
    """Elements that all lie in one allocation."""

    allocation: Allocation
    offset: int  # in bytes
    length: int
    dtype: DType

    @property
    def nbytes(self) -> int:
        return self.length * self.dtype.itemsize

    def overlaps(self, other: "TypedMemory") -> bool:
        ends = (self.offset + self.nbytes, other.offset + other.nbytes)
        return self.allocation is other.allocation and max(self.offset, other.offset) < min(ends)

    def values(self) -> Array:
        return self.allocation.read(self.offset, self.nbytes).view(self.dtype)

    def store(self, values: Array, made_up: bool) -> None:
        self.allocation.write(self.offset, np.ascontiguousarray(values).view(np.uint8), made_up)

    def describe(self, contents: Contents, made_up: bool) -> None:
        """A large allocation has one description. Offsets often have one more element, which is taken to be in line."""
        allocation, size = self.allocation, self.dtype.itemsize
        is_one_short = allocation.nbytes - self.nbytes == size and self.offset in (0, size)
        if isinstance(contents, Sequence) and is_one_short and not allocation.is_small:
            start = contents.start - contents.step * (self.offset // size)
            allocation.describe(Sequence(self.dtype, start, contents.step), made_up=True)
        else:
            allocation.write_described(self.offset, self.nbytes, contents, made_up)

    def contents(self) -> Contents:
        """Returns what is known of these elements alone."""
        whole, skipped = self.allocation.contents, self.offset // self.dtype.itemsize
        is_aligned, has_integers = self.offset % self.dtype.itemsize == 0, self.dtype.kind in "iu"
        match whole:
            case None if has_integers and self.length:
                values = self.values()
                return Range(self.dtype, int(values.min()), int(values.max()), attained=not self.allocation.made_up)
            case Fill(element) if is_aligned and self.dtype.itemsize % len(element) == 0:
                return whole
            case Sequence(dtype, start, step) if is_aligned and dtype == self.dtype:
                return Sequence(dtype, start + skipped * step, step)
            case Range(dtype) if is_aligned and dtype == self.dtype:
                return whole
            case Unknown():
                return whole
        return Unknown()

    def range(self) -> Range | None:
        return as_range(self.contents(), self.dtype, self.nbytes) if self.dtype.kind in "iu" else None
