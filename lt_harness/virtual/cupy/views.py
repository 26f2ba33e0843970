"""Reads and writes the values of CuPy's arrays, in the allocations that they lie in."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from lt_harness.model.tensors import Array, DType
from lt_harness.virtual.contents import Blank, Contents, Fill, FloatRange, Range, Sequence, Unknown, as_range, write_out
from lt_harness.virtual.gpu import the_gpu
from lt_harness.virtual.memory import SMALL_BYTES, Allocation
from lt_harness.virtual.profiling import the_profiler

_ALWAYS_COMPUTED = 2**12  # elements; an audit leaves no room for more floats than that


class ArraySummary(NamedTuple):
    """What is known of an array's values, with its elements counted in row-major order."""

    contents: Contents
    made_up: bool = True


UNKNOWN = ArraySummary(Unknown())


def as_integers(dtype: DType) -> DType | None:
    """Returns the type in which a range of these values is given, if they are integers or truths."""
    return np.dtype(np.uint8) if dtype.kind == "b" else dtype if dtype.kind in "iu" else None


@dataclass(frozen=True)
class ArrayView:
    address: int
    dtype: DType
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in bytes

    @classmethod
    def of(cls, array: Any) -> "ArrayView":
        return cls(array.data.ptr, array.dtype, array.shape, array.strides)

    @classmethod
    def dense(cls, address: int, dtype: Any, *shape: int) -> "ArrayView":
        dtype = np.dtype(dtype)
        strides = tuple(dtype.itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
        return cls(address, dtype, shape, strides)

    @cached_property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @cached_property
    def span(self) -> range:
        """The addresses from its lowest byte to its highest."""
        reaches = [(length - 1) * stride for length, stride in zip(self.shape, self.strides, strict=True)]
        lowest, highest = (self.address + sum(pick(each, 0) for each in reaches) for pick in (min, max))
        return range(lowest, highest + self.dtype.itemsize)

    @cached_property
    def allocation(self) -> Allocation | None:
        """None if it has no elements, or if they do not all lie in one allocation."""
        found = the_gpu().memory.find(self.span.start) if self.size else None
        return found if found and self.span.stop <= found.address + found.nbytes else None

    @property
    def is_in_small_allocation(self) -> bool:
        return self.allocation is None or self.allocation.is_small

    @property
    def is_made_up(self) -> bool:
        return self.allocation is not None and self.allocation.made_up

    @property
    def is_worth_computing(self) -> bool:
        """Whether there is room for its values."""
        has_room = self.size <= _ALWAYS_COMPUTED or as_integers(self.dtype) is not None or the_gpu().memory.has_room
        return self.nbytes <= SMALL_BYTES and has_room

    @property
    def can_be_read(self) -> bool:
        """Whether `values` gives the real ones."""
        is_held = self.is_in_small_allocation or self.without_repeats().nbytes <= SMALL_BYTES
        return is_held and not self.is_made_up

    @property
    def is_row_major(self) -> bool:
        dense = ArrayView.dense(0, self.dtype, *self.shape).strides
        return all(n == 1 or a == b for n, a, b in zip(self.shape, self.strides, dense, strict=True))

    def without_repeats(self) -> "ArrayView":
        """Undoes broadcasting."""
        shape = tuple(
            length if stride else min(length, 1) for length, stride in zip(self.shape, self.strides, strict=True)
        )
        return ArrayView(self.address, self.dtype, shape, self.strides)

    def values(self) -> Array:
        """Shares the memory of a small allocation, and is a copy of a part of a large one."""
        allocation = self.allocation
        if allocation is None:
            return np.empty(self.shape, self.dtype)
        offset = self.address - allocation.address
        if allocation.is_small:
            return np.ndarray(self.shape, self.dtype, allocation.stored(), offset, self.strides)
        distinct, contents = self.without_repeats(), allocation.contents
        if len(self.span) <= SMALL_BYTES:
            memory = allocation.read(self.span.start - allocation.address, len(self.span))
            return np.ndarray(self.shape, self.dtype, memory, self.address - self.span.start, self.strides)
        offsets = np.array(offset)
        for length, stride in zip(distinct.shape, self.strides, strict=True):
            offsets = offsets[..., None] + np.arange(length) * stride
        if isinstance(contents, Sequence):
            numbers, within = np.divmod(offsets[..., None] + np.arange(self.dtype.itemsize), contents.dtype.itemsize)
            elements = (contents.start + numbers * contents.step).astype(contents.dtype)
            memory = (elements >> 8 * within.astype(contents.dtype)).astype(np.uint8)
        else:
            period = len(contents.element) if isinstance(contents, Fill) else 1  # other contents are alike all over
            memory = allocation.read(0, period)[(offsets[..., None] + np.arange(self.dtype.itemsize)) % period]
        return np.broadcast_to(memory.view(self.dtype)[..., 0], self.shape)

    def store(self, values: Any, made_up: bool = False) -> None:
        allocation = self.allocation
        if allocation is None:
            return
        if not allocation.is_small:
            self.describe(_summary_of(np.broadcast_to(np.asarray(values).astype(self.dtype), self.shape), made_up))
            return
        the_gpu().note_filled(allocation)
        is_whole, was_made_up = self._covers(allocation), allocation.made_up
        allocation.stored(overwriting=is_whole)
        np.copyto(self.values(), values, "unsafe")
        allocation.made_up = made_up or (was_made_up and not is_whole)

    def summary(self) -> ArraySummary:
        allocation = self.allocation
        if allocation is None:
            return UNKNOWN
        contents, integers = allocation.contents, as_integers(self.dtype)
        offset = self.address - allocation.address
        match contents:
            case None:
                return _summary_of(self.without_repeats().values(), allocation.made_up, self.size)
            case Blank():
                return ArraySummary(contents, made_up=False)
            case Fill(element) if self.dtype.itemsize % len(element) == offset % len(element) == 0:
                return ArraySummary(Fill(element * (self.dtype.itemsize // len(element))), allocation.made_up)
            case Range() if integers is not None and contents.dtype == integers:
                return ArraySummary(contents)
            case FloatRange() if self.dtype.kind == "f" and self.dtype == allocation.dtype:
                return ArraySummary(contents)
            case Sequence(dtype, start, step) if dtype == self.dtype:
                first, low, high = (
                    start + step * ((address - allocation.address) // dtype.itemsize)
                    for address in (self.address, self.span.start, self.span.stop - 1)
                )
                if len(self.shape) == 1 or self.is_row_major:
                    stride = self.strides[0] // dtype.itemsize if len(self.shape) == 1 else 1
                    return ArraySummary(Sequence(dtype, first, step * stride), allocation.made_up)
                return ArraySummary(Range(dtype, min(low, high), max(low, high)))
        return UNKNOWN

    def describe(self, summary: ArraySummary) -> None:
        """Overwrites it with values of which only a summary is known."""
        allocation = self.allocation
        if allocation is None:
            return
        the_gpu().note_filled(allocation)
        contents, made_up = summary
        integers, is_whole = as_integers(self.dtype), self._covers(allocation)
        bounds = None if integers is None else as_range(contents, integers, self.nbytes)
        if is_whole and (self.is_row_major or not isinstance(contents, Sequence)):
            allocation.describe(contents, made_up)
        elif allocation.is_small and self.nbytes <= SMALL_BYTES and not isinstance(contents, Unknown | Blank):
            write_out(contents, memory := np.empty(self.nbytes, np.uint8))
            self.store(memory.view(self.dtype).reshape(self.shape), made_up or isinstance(contents, Range))
        elif is_whole or allocation.is_small:
            allocation.describe(bounds or Unknown())
        elif isinstance(contents, Sequence) and self._continues_first_element(allocation, contents):
            allocation.describe(Sequence(contents.dtype, contents.start - contents.step, contents.step), made_up)
        else:
            written = contents if contents == allocation.contents else bounds or Unknown()
            allocation.write_described(0, min(self.nbytes, allocation.nbytes - 1), written, made_up)

    def _covers(self, allocation: Allocation) -> bool:
        return self.nbytes == len(self.span) == allocation.nbytes

    def _continues_first_element(self, allocation: Allocation, values: Sequence) -> bool:
        """Whether this is `offsets[1:] = lengths.cumsum()`, after which the offsets are still evenly spaced."""
        size = self.dtype.itemsize
        is_the_rest = self.address == allocation.address + size and self.nbytes + size == allocation.nbytes
        return is_the_rest and int(allocation.read(0, size).view(values.dtype)[0]) == values.start - values.step


def _summary_of(values: Array, made_up: bool, size: int | None = None) -> ArraySummary:
    """`size` is that of the array, if the values are broadcast to it."""
    integers = as_integers(values.dtype)
    if values.size == 1 and not made_up:
        return ArraySummary(Fill(values.tobytes()), made_up=False)
    if integers is None:
        if values.dtype.kind != "f" or made_up or not np.isfinite([values.min(), values.max()]).all():
            return UNKNOWN
        return ArraySummary(FloatRange(float(values.min()), float(values.max())))
    low, high = int(values.min()), int(values.max())
    if low == high and not made_up:
        return ArraySummary(Fill(values.flat[0].tobytes()), made_up=False)
    if values.ndim == 1 and size in (None, values.size) and not made_up and values.dtype.kind != "b":
        start, step = int(values[0]), int(values[1]) - int(values[0])
        if start + step * (values.size - 1) == int(values[-1]) and (np.diff(values) == step).all():
            return ArraySummary(Sequence(integers, start, step), made_up=False)
    return ArraySummary(Range(integers, low, high, attained=not made_up))


def take_time(views: Iterable[ArrayView]) -> None:
    """Moves a profile's clock on for work that sim does not launch."""
    if profiler := the_profiler():
        profiler.clock.run(sum(each.without_repeats().nbytes for each in views))


def note_types(arguments: Iterable[Any]) -> None:
    """An allocator is told only a size, so an allocation takes the type of the first array that is seen in it."""
    for view in (each for each in arguments if isinstance(each, ArrayView)):
        allocation, dtype = view.allocation, view.dtype
        if allocation and allocation.dtype is None and not dtype.names and allocation.nbytes % dtype.itemsize == 0:
            float_size = dtype.itemsize // 2 if dtype.kind == "c" else dtype.itemsize
            floats = np.dtype(f"f{float_size}") if float_size in (2, 4, 8) and dtype.kind not in "SU" else None
            allocation.dtype = as_integers(dtype) or floats
