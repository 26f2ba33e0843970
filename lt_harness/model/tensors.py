"""Tensors as operators and launch files describe them: where the elements lie, but never their values."""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, SupportsIndex

import numpy as np
import numpy.typing as npt

from lt_harness.model.dtypes import DType as DType
from lt_harness.model.layouts import Index, Layout
from lt_harness.model.layouts import Shape as Shape
from lt_harness.model.layouts import contiguous_strides as contiguous_strides

Array = npt.NDArray[Any]
Window = tuple[slice, ...]  # one slice per axis, each with a start and a stop


def as_shape(shape: int | Sequence[int]) -> Shape:
    """Returns Python integers, because NumPy's wrap when multiplied."""
    extents = (operator.index(shape),) if isinstance(shape, SupportsIndex) else tuple(map(operator.index, shape))
    if any(extent < 0 for extent in extents):
        raise ValueError(f"shape {extents} has a negative extent")
    return extents


def reshaped(size: int, shape: Sequence[int]) -> Shape:
    """Returns `shape` with its -1, if it has one, worked out from `size`."""
    known = math.prod(int(extent) for extent in shape if extent != -1)
    result = as_shape([size // known if extent == -1 and known else extent for extent in shape])
    if math.prod(result) != size or list(shape).count(-1) > 1:
        raise ValueError(f"cannot view {size:,} elements as shape {tuple(shape)}")
    return result


def window_shape(window: Window) -> Shape:
    return tuple(part.stop - part.start for part in window)


def window_runs(shape: Shape, window: Window) -> tuple[Array, int]:
    """Returns a window as contiguous runs: the flat position at which each starts, and their common length."""
    extents = window_shape(window)
    first_contiguous = len(shape) - 1
    while first_contiguous > 0 and extents[first_contiguous] == shape[first_contiguous]:
        first_contiguous -= 1
    starts = np.array(0, np.int64)
    for axis, part in enumerate(window):
        stop = part.stop if axis < first_contiguous else part.start + 1
        starts = starts[..., None] * shape[axis] + np.arange(part.start, stop)
    return starts.ravel(), math.prod(extents[first_contiguous:])


class Storage:
    """Device memory, which is released as soon as the last tensor that uses it is dropped."""

    def __init__(self, address: int, release: Callable[[int], object]) -> None:
        self.address = address
        self._release = release

    @classmethod
    def without_memory(cls) -> "Storage":
        """Returns the storage of a tensor that is only described."""
        return cls(0, lambda address: None)

    def __del__(self) -> None:
        self._release(self.address)


class Role(StrEnum):
    """What a kernel is to do with a tensor."""

    IN = "in"  # it must not write it
    OUT = "out"  # it must write every element
    INOUT = "inout"  # it may write any part


@dataclass(frozen=True, eq=False)
class Tensor:
    """An array on a device. A new one is contiguous and row-major, and a view shares the memory of another."""

    storage: Storage
    shape: Shape
    dtype: DType
    strides: Shape  # in elements, and never negative
    offset: int = 0  # in elements, from the start of the storage to the tensor's first element
    role: Role = Role.INOUT
    base: "Tensor | None" = None  # the tensor that was allocated, if this is a view of it

    @classmethod
    def contiguous(cls, storage: Storage, shape: Shape, dtype: DType) -> "Tensor":
        return cls(storage, shape, dtype, contiguous_strides(shape))

    @property
    def address(self) -> int:
        """Returns the address of the first element."""
        return self.storage.address + self.offset * self.dtype.itemsize

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def span(self) -> int:
        """Returns how many elements of the storage lie from its first to its last, with the gaps between."""
        return self.layout.span

    @property
    def layout(self) -> Layout:
        return Layout(self.shape, self.strides, self.offset)

    @property
    def is_contiguous(self) -> bool:
        return self.layout.is_contiguous

    @property
    def whole(self) -> "Tensor":
        """Returns the tensor that was allocated."""
        return self.base or self

    @property
    def is_whole(self) -> bool:
        """Returns whether it has all the elements of its storage, in their order."""
        return self.base is None or (self.size == self.base.size and self.is_contiguous)

    def __getitem__(self, index: Index) -> "Tensor":
        return self.viewed(self.layout.indexed(index))

    def reshape(self, *shape: int) -> "Tensor":
        """Returns a view of the same memory, and never a copy."""
        return self.viewed(self.layout.reshaped(reshaped(self.size, shape)))

    def transpose(self, *axes: int) -> "Tensor":
        return self.viewed(self.layout.transposed(axes))

    def as_strided(self, shape: Sequence[int], strides: Sequence[int], offset: int = 0) -> "Tensor":
        """Strides and the offset are in elements, and the offset counts from this tensor's first."""
        return self.viewed(strided_layout(shape, strides, self.offset + offset, self.whole.size))

    def viewed(self, layout: Layout) -> "Tensor":
        return Tensor(self.storage, layout.shape, self.dtype, layout.strides, layout.offset, self.role, self.whole)


def strided_layout(shape: Sequence[int], strides: Sequence[int], offset: int, count: int) -> Layout:
    """Raises ValueError unless the view lies within `count` elements."""
    layout = Layout(as_shape(shape), tuple(map(operator.index, strides)), operator.index(offset))
    layout.check_within(count)
    return layout
