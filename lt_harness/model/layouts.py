"""Where the elements of a view lie in the memory behind it."""

import math
import operator
from dataclasses import dataclass
from types import EllipsisType
from typing import Any

import numpy as np
import numpy.typing as npt

Shape = tuple[int, ...]
IndexPart = int | slice | EllipsisType | None
Index = IndexPart | tuple[IndexPart, ...]


def contiguous_strides(shape: Shape) -> Shape:
    """Returns the strides, in elements, of a row-major array with no gaps."""
    strides = []
    stride = 1
    for extent in reversed(shape):
        strides.append(stride)
        stride *= extent
    return tuple(reversed(strides))


@dataclass(frozen=True)
class Layout:
    """An element's *position* is its number in row-major order, and its *offset* is its place in memory."""

    shape: Shape
    strides: Shape  # in elements, and never negative
    offset: int = 0  # of the first element

    @classmethod
    def contiguous(cls, shape: Shape) -> "Layout":
        return cls(shape, contiguous_strides(shape))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def span(self) -> int:
        """Returns how many elements of memory lie from its first to its last, with the gaps between."""
        if 0 in self.shape:
            return 0
        return 1 + sum((extent - 1) * stride for extent, stride in zip(self.shape, self.strides, strict=True))

    @property
    def is_contiguous(self) -> bool:
        axes = zip(self.shape, self.strides, contiguous_strides(self.shape), strict=True)
        return 0 in self.shape or all(extent == 1 or stride == packed for extent, stride, packed in axes)

    def indexed(self, index: Index) -> "Layout":
        """Takes integers, slices, `...` and None, as NumPy does."""
        parts = list(index) if isinstance(index, tuple) else [index]
        named = sum(part is not None and part is not ... for part in parts)
        if named > len(self.shape) or parts.count(...) > 1:
            raise IndexError(f"the index {index} does not suit shape {self.shape}")
        rest = parts.index(...) if ... in parts else len(parts)
        parts[rest : rest + 1] = [slice(None)] * (len(self.shape) - named)
        axes = zip(self.shape, self.strides, strict=True)
        shape, strides, offset = [], [], self.offset
        for part in parts:
            extent, stride = (1, 0) if part is None else next(axes)
            if part is None or isinstance(part, slice):
                kept = range(extent)[part or slice(None)]
                if kept.step < 0:
                    raise IndexError("a view cannot run backwards, so a slice's step must be positive")
                shape.append(len(kept))
                strides.append(stride * kept.step)
                offset += kept.start * stride
            else:
                at = operator.index(part)  # type: ignore[arg-type]
                if not -extent <= at < extent:
                    raise IndexError(f"index {at:,} is outside an axis of {extent:,} in shape {self.shape}")
                offset += at % extent * stride
        return Layout(tuple(shape), tuple(strides), self.offset if 0 in shape else offset)

    def transposed(self, axes: Shape) -> "Layout":
        """With no axes, it reverses them."""
        rank = len(self.shape)
        order = [axis + rank if axis < 0 else axis for axis in axes] or list(reversed(range(rank)))
        if sorted(order) != list(range(rank)):
            raise ValueError(f"axes {axes} must name each of the {rank} axes once")
        return Layout(tuple(self.shape[n] for n in order), tuple(self.strides[n] for n in order), self.offset)

    def reshaped(self, shape: Shape) -> "Layout":
        """Raises ValueError if no strides give that shape, which must have the same size."""
        if self.is_contiguous:
            return Layout(shape, contiguous_strides(shape), self.offset)
        runs, strides = self._runs(), []
        left, stride = runs.pop()
        for extent in reversed(shape):
            if left == 1 and runs:
                left, stride = runs.pop()
            if left % extent:
                raise ValueError(f"cannot reshape a view of shape {self.shape} with strides {self.strides} to {shape}")
            strides.append(stride)
            left, stride = left // extent, stride * extent
        return Layout(shape, tuple(reversed(strides)), self.offset)

    def check_within(self, count: int) -> None:
        if len(self.shape) != len(self.strides) or min((self.offset, *self.strides)) < 0:
            raise ValueError(f"a view has one stride for each axis, and no negative stride or offset: {self}")
        if self.size and self.offset + self.span > count:
            raise ValueError(f"the view reaches element {self.offset + self.span - 1:,} of only {count:,}: {self}")

    @property
    def run_length(self) -> int:
        """Returns how many elements at a time are neighbours in memory."""
        runs = self._runs()
        return runs[-1][0] if runs and runs[-1][1] == 1 else 1

    def offsets(self, positions: npt.NDArray[Any]) -> npt.NDArray[Any]:
        offsets = np.full(positions.shape, self.offset, np.int64)
        for extent, stride in reversed(self._runs()):
            positions, index = np.divmod(positions, extent)
            offsets += index * stride
        return offsets

    def positions(self, offsets: npt.NDArray[Any]) -> npt.NDArray[Any]:
        """Returns a position for each offset, or -1 in a gap. If axes interleave, it misses some elements."""
        rest, positions = offsets - self.offset, np.zeros(offsets.shape, np.int64)
        is_inside = (rest >= 0) & (rest < self.span)
        for stride, extent, weight in sorted(self._moving_axes(), reverse=True):
            index = np.minimum(rest // stride, extent - 1)
            rest = rest - index * stride
            positions += index * weight
        return np.where(is_inside & (rest == 0), positions, -1)

    def covers(self, offsets: npt.NDArray[Any]) -> npt.NDArray[Any]:
        """Returns which offsets are the view's. If axes interleave, its gaps count too."""
        reach = 0
        for stride, extent, _ in sorted(self._moving_axes()):
            if stride < reach:
                return (offsets >= self.offset) & (offsets < self.offset + self.span)
            reach += (extent - 1) * stride
        return self.positions(offsets) >= 0

    def _moving_axes(self) -> list[tuple[int, int, int]]:
        """Returns the stride, the extent and the step in position of each axis along which the offset changes."""
        axes = zip(self.strides, self.shape, contiguous_strides(self.shape), strict=True)
        return [(stride, extent, weight) for stride, extent, weight in axes if stride and extent > 1]

    def _runs(self) -> list[tuple[int, int]]:
        """Returns extents and strides, outermost first, with axes joined where one stride serves both."""
        runs: list[tuple[int, int]] = []
        for extent, stride in zip(self.shape, self.strides, strict=True):
            if extent > 1:
                joins = runs and runs[-1][1] == extent * stride
                runs.append((runs.pop()[0] * extent if joins else extent, stride))
        return runs
