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

Array = npt.NDArray[Any]
Shape = tuple[int, ...]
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


def contiguous_strides(shape: Shape) -> Shape:
    """Returns the strides, in elements, of a row-major array with no gaps."""
    strides = []
    stride = 1
    for extent in reversed(shape):
        strides.append(stride)
        stride *= extent
    return tuple(reversed(strides))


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
    """An array on a device. Those that an operator gets and allocates are contiguous and row-major."""

    storage: Storage
    shape: Shape
    dtype: DType
    strides: Shape  # in elements, and never negative
    offset: int = 0  # in elements, from the start of the storage to the tensor's first element
    role: Role = Role.INOUT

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
        if 0 in self.shape:
            return 0
        return 1 + sum((extent - 1) * stride for extent, stride in zip(self.shape, self.strides, strict=True))

    def reshape(self, *shape: int) -> "Tensor":
        """Returns a view of the same memory."""
        if self.strides != contiguous_strides(self.shape):
            raise ValueError(f"cannot reshape a tensor of shape {self.shape} with strides {self.strides}")
        new_shape = reshaped(self.size, shape)
        return Tensor(self.storage, new_shape, self.dtype, contiguous_strides(new_shape), self.offset, self.role)
