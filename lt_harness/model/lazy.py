"""Arrays of any size whose windows can be made without the rest.

The elements come from a table. An array that is longer than its table goes on in stretches of
`STRETCH` elements, each copied from a hashed place in the table. So a window costs about a memcpy,
and an offset that is wrong by 2^31 or 2^32 lands on other values.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from lt_harness.model.layouts import Layout
from lt_harness.model.tensors import Array, DType, Shape, Window, reshaped, window_runs, window_shape

STRETCH = 4096
TABLE_SIZE = 2**20


def mix(counters: Array, key: int) -> Array:
    """Returns SplitMix64's output for these counters, in the stream that starts at `key`."""
    bits = counters.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(key)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    mixed: Array = bits ^ (bits >> np.uint64(31))
    return mixed


@dataclass(frozen=True, eq=False)
class LazyArray:
    """An operator's input as its reference sees it. Slicing gives a NumPy array."""

    shape: Shape
    table: Array  # all the elements, or TABLE_SIZE of them
    key: int = 0
    planted: Mapping[int, float] = field(default_factory=dict)  # flat position -> value, laid over the table's

    @property
    def dtype(self) -> DType:
        return self.table.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def reshape(self, *shape: int) -> "LazyArray":
        return replace(self, shape=reshaped(self.size, shape))

    def __getitem__(self, index: slice | Window) -> Array:
        parts = index if isinstance(index, tuple) else (index,)
        if len(parts) > self.ndim or not all(isinstance(part, slice) and part.step in (None, 1) for part in parts):
            raise IndexError("a lazy array takes one plain slice per axis; use .at() for single elements")
        parts += (slice(None),) * (self.ndim - len(parts))
        spans = [range(extent)[part] for part, extent in zip(parts, self.shape, strict=True)]
        window = tuple(slice(span.start, span.start + len(span)) for span in spans)
        if not all(spans):
            return np.empty(window_shape(window), self.dtype)
        return self.runs(*window_runs(self.shape, window)).reshape(window_shape(window))

    def at(self, positions: Array) -> Array:
        """Returns the elements at these flat positions."""
        return self.runs(positions, 1)[..., 0]

    def runs(self, starts: Array, length: int) -> Array:
        """Returns `length` consecutive elements from each flat position in `starts`, along a new last axis."""
        flat = np.asarray(starts, np.int64).ravel()
        if flat.size == 0 or length == 0:
            return np.empty((*np.shape(starts), length), self.dtype)
        first, last = int(flat.min()), int(flat.max()) + length - 1
        if first < 0 or last >= self.size:
            raise IndexError(f"positions {first:,} to {last:,} do not all lie in an array of {self.size:,} elements")
        values = self._unplanted(flat, length, last)
        for position, value in self.planted.items():
            if first <= position <= last:
                (hits,) = np.nonzero((flat <= position) & (flat > position - length))
                values[hits, position - flat[hits]] = value
        return values.reshape(*np.shape(starts), length)

    def stretch_starts(self, stretches: Array) -> Array:
        """Returns where in the table each of these stretches begins."""
        hashed = (mix(stretches, self.key) >> np.uint64(32)) * np.uint64(TABLE_SIZE - STRETCH) >> np.uint64(32)
        return np.where(stretches < TABLE_SIZE // STRETCH, stretches * STRETCH, hashed.view(np.int64))

    def _unplanted(self, starts: Array, length: int, last: int) -> Array:
        return _cut(self.table, starts, length) if last < self.table.size else self._stitch(starts, length)

    def _stitch(self, starts: Array, length: int) -> Array:
        """Gather aligned pieces, which never straddle two stretches, and cut the runs out of them."""
        piece = min(STRETCH, 1 << (length - 1).bit_length())
        lead = starts & (piece - 1)
        count = -(-(int(lead.max()) + length) // piece)
        positions = (starts - lead)[:, None] + np.arange(count) * piece
        pieces = _cut(self.table, self.stretch_starts(positions // STRETCH) + (positions & (STRETCH - 1)), piece)
        if count * piece == length:
            return pieces.reshape(-1, length)
        return _cut(pieces.ravel(), np.arange(starts.size) * (count * piece) + lead, length)


@dataclass(frozen=True, eq=False, kw_only=True)
class FetchedArray(LazyArray):
    """Elements that lie on a device. The table is empty, and gives only the dtype."""

    fetch: Callable[[Array, int], Array]  # runs of one length, from their flat starts

    def _unplanted(self, starts: Array, length: int, last: int) -> Array:
        return self.fetch(starts, length)


@dataclass(frozen=True, eq=False, kw_only=True)
class ViewedArray(LazyArray):
    """Some of the elements of `base`. The table is empty, and gives only the dtype."""

    base: LazyArray
    layout: Layout

    @classmethod
    def of(cls, base: LazyArray, layout: Layout) -> "ViewedArray":
        return cls(layout.shape, np.empty(0, base.dtype), base=base, layout=layout)

    def _unplanted(self, starts: Array, length: int, last: int) -> Array:
        run = self.layout.run_length
        if (starts % run + length <= run).all():
            return self.base.runs(self.layout.offsets(starts), length)
        piece = math.gcd(run, length, int(np.gcd.reduce(starts)))  # so that no piece straddles a gap
        positions = starts[:, None] + np.arange(0, length, piece)
        return self.base.runs(self.layout.offsets(positions), piece).reshape(-1, length)


def _cut(values: Array, starts: Array, length: int) -> Array:
    if length == 1:
        single: Array = values[starts][..., None]
        return single
    # As plain bytes, since NumPy's stride tricks cannot spell every dtype of ml_dtypes.
    cut: Array = sliding_window_view(values.view(f"V{values.itemsize}"), length)[starts]
    return cut.view(values.dtype)
