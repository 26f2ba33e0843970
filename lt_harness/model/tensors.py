"""Tensors as host code sees them: a shape, a dtype and an address, but never their data."""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, SupportsIndex

import numpy as np
import numpy.typing as npt

from lt_harness.model.dtypes import DType as DType

Array = npt.NDArray[Any]
Shape = tuple[int, ...]
Window = tuple[slice, ...]  # one slice per axis, each with a start and a stop


def as_shape(shape: int | Sequence[int]) -> Shape:
    """Python integers, because NumPy's wrap when multiplied."""
    extents = (operator.index(shape),) if isinstance(shape, SupportsIndex) else tuple(map(operator.index, shape))
    if any(extent < 0 for extent in extents):
        raise ValueError(f"shape {extents} has a negative extent")
    return extents


def reshaped(size: int, shape: Sequence[int]) -> Shape:
    """`shape` with its -1, if it has one, worked out from `size`."""
    known = math.prod(int(extent) for extent in shape if extent != -1)
    result = as_shape([size // known if extent == -1 and known else extent for extent in shape])
    if math.prod(result) != size or list(shape).count(-1) > 1:
        raise ValueError(f"cannot view {size:,} elements as shape {tuple(shape)}")
    return result


def window_shape(window: Window) -> Shape:
    return tuple(part.stop - part.start for part in window)


def window_runs(shape: Shape, window: Window) -> tuple[Array, int]:
    """A window as contiguous runs: the flat position at which each starts, and their common length."""
    extents = window_shape(window)
    first_contiguous = len(shape) - 1
    while first_contiguous > 0 and extents[first_contiguous] == shape[first_contiguous]:
        first_contiguous -= 1
    starts = np.array(0, np.int64)
    for axis, part in enumerate(window):
        stop = part.stop if axis < first_contiguous else part.start + 1
        starts = starts[..., None] * shape[axis] + np.arange(part.start, stop)
    return starts.ravel(), math.prod(extents[first_contiguous:])


class Buffer:
    """An allocation, released as soon as the last tensor that uses it is dropped."""

    def __init__(self, address: int, release: Callable[[int], object]) -> None:
        self.address = address
        self._release = release

    def __del__(self) -> None:
        self._release(self.address)


@dataclass(frozen=True, eq=False)
class Tensor:
    """A contiguous, row-major array on a device."""

    buffer: Buffer
    shape: Shape
    dtype: DType

    @property
    def address(self) -> int:
        return self.buffer.address

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def reshape(self, *shape: int) -> "Tensor":
        """A view of the same memory."""
        return Tensor(self.buffer, reshaped(self.size, shape), self.dtype)
