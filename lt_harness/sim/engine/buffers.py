"""Virtual buffers: of any size, and taking memory only for what kernels write."""

import ctypes
import itertools
import weakref
from collections.abc import Sequence
from typing import Self

import numpy as np

from lt_harness.errors import UsageError
from lt_harness.model.dtypes import is_float
from lt_harness.model.lazy import LazyArray
from lt_harness.model.tensors import Array, DType
from lt_harness.sim.engine import layout
from lt_harness.sim.engine.library import load_engine
from lt_harness.units import format_bytes

LARGEST_BYTES = layout.REGION_START // 2
_INPUT_PLACES = 4096
_SERIALS = itertools.count(-1, -1)  # the virtual GPU's allocations count up, and an operator may use both
_LIVE: "weakref.WeakValueDictionary[int, VirtualBuffer]" = weakref.WeakValueDictionary()


def buffer_at(address: int) -> "VirtualBuffer | None":
    return _LIVE.get(layout.split_address(address)[0])


class VirtualBuffer:
    def __init__(self, count: int, dtype: DType) -> None:
        if count * dtype.itemsize > LARGEST_BYTES:
            raise UsageError(
                f"a tensor on sim may take {format_bytes(LARGEST_BYTES)}, and this one has {count:,} elements"
            )
        self.count, self.dtype = count, dtype
        self.serial = next(_SERIALS)  # unlike its address, never used again
        self.stored_count = count  # how many of them an output must have written; fewer for a strided view
        self.region = next(number for number in itertools.count(layout.FIRST_BUFFER_REGION) if number not in _LIVE)
        self.state = layout.Buffer(self.nbytes, dtype.itemsize.bit_length() - 1, dtype.kind == "i", dtype.kind == "u")
        self.pointer = ctypes.addressof(self.state)
        self.writers = 0  # launches that may have written it
        self.unwritten: Array | None = None  # see track_unwritten
        self._table: Array | None = None
        self._axes: Array | None = None
        _LIVE[self.region] = self
        release = load_engine().lt_release  # now, so that a failed build is an error here and not in the finalizer
        weakref.finalize(self, lambda state: release(ctypes.addressof(state)), self.state)

    @classmethod
    def holding(cls, values: LazyArray) -> Self:
        buffer = cls(values.size, values.dtype)
        buffer.assign(values.table, values.key)
        for position, value in values.planted.items():
            buffer.plant(position, value)
        return buffer

    @classmethod
    def filled(cls, count: int, dtype: DType, value: float) -> Self:
        buffer = cls(count, dtype)
        buffer.state.low = int.from_bytes(np.array(value, dtype).tobytes(), "little")
        return buffer

    @classmethod
    def blank(cls, count: int, dtype: DType, reach: tuple[int, int] | None = None) -> Self:
        """What blocks that did not run would have written reads as integers within `reach`, or else 0 or 1.0."""
        low, high = reach or (is_float(dtype), 0)
        buffer = cls.filled(count, dtype, low)
        buffer.state.blank, buffer.state.span = True, max(high - low, 0) if dtype.kind in "iu" else 0
        return buffer

    @classmethod
    def over(cls, host_address: int, count: int, dtype: DType, made_up: bool = False) -> Self:
        """Kernels read and write the caller's own memory, which must outlive the buffer."""
        buffer = cls(count, dtype)
        buffer.state.host, buffer.state.partial = host_address, made_up
        return buffer

    @classmethod
    def sequence(cls, count: int, dtype: DType, start: int, step: int) -> Self:
        """Holds the integers `start + i * step`."""
        buffer = cls.filled(count, dtype, start)
        buffer.state.step = step
        return buffer

    @classmethod
    def rising(cls, count: int, dtype: DType, first: int, last: int) -> Self:
        """Holds integers that go from `first` to `last` in uneven steps, of about 0.5 to 1.5 times the mean."""
        buffer = cls.filled(count, dtype, first)
        buffer.state.rise = last - first
        return buffer

    @classmethod
    def made_up(cls, count: int, dtype: DType, reach: tuple[int, int] | None = None) -> Self:
        """Holds values that nobody worked out. They read as those of a `blank` buffer that was written in part."""
        buffer = cls.blank(count, dtype, reach)
        buffer.state.blank, buffer.state.partial = False, True
        return buffer

    @property
    def nbytes(self) -> int:
        return self.count * self.dtype.itemsize

    @property
    def address(self) -> int:
        return layout.region_address(self.region)

    def plant(self, position: int, value: float) -> None:
        """Sets the value that one element starts with."""
        element = np.array(value, self.dtype)
        load_engine().lt_plant(self.pointer, position, element.ctypes.data)

    def assign(self, table: Array | None, key: int = 0) -> None:
        """Replaces all its elements: by those of a LazyArray with this table, or by ones that nobody knows."""
        load_engine().lt_release(self.pointer)
        state = self.state
        self._table = None if table is None else np.ascontiguousarray(table)
        state.table, state.table_bytes = (
            (0, 0) if self._table is None else (self._table.ctypes.data, self._table.nbytes)
        )
        state.key, state.blank, state.partial = key, False, table is None

    def track_unwritten(self, bits: Array | None) -> None:
        """For a buffer over host memory: a bit for each byte that nothing has written. Stores clear theirs."""
        self.unwritten = bits
        self.state.host_unwritten = 0 if bits is None else bits.ctypes.data

    def limit_stores_to(self, shape: Sequence[int], strides: Sequence[int]) -> None:
        """Makes a store between the elements of this view a finding."""
        axes: list[tuple[int, int, int]] = []
        reach, has_gaps = 0, False
        for stride, extent in sorted(zip(strides, shape, strict=True)):
            if stride and extent > 1:
                has_gaps |= stride > reach + 1
                axes.insert(0, (extent, stride, reach))
                reach += (extent - 1) * stride
        if has_gaps:
            self._axes = np.array(axes, layout.AXIS)
            self.state.axes, self.state.axis_count = self._axes.ctypes.data, len(axes)

    def gather(self, positions: Array) -> tuple[Array, Array]:
        """The elements at these flat positions, and the `Knowledge` of each."""
        positions = np.asarray(positions, np.int64, order="C")
        values, knowledge = np.empty(positions.shape, self.dtype), np.empty(positions.shape, np.uint8)
        load_engine().lt_gather(
            self.pointer, positions.ctypes.data, positions.size, values.ctypes.data, knowledge.ctypes.data
        )
        return values, knowledge

    def known_places(self) -> Array:
        """In order, the first position of each line in which kernels wrote what a GPU would; for an input, a spread."""
        if not self.state.blank and not self.state.partial:
            return np.arange(0, self.count, self.count // _INPUT_PLACES + 1)
        lines = np.empty(self.state.line_count, np.int64)
        count = load_engine().lt_known_lines(self.pointer, lines.ctypes.data)
        places: Array = np.sort(lines[:count]) * (layout.LINE_BYTES // self.dtype.itemsize)
        return places

    def written_values(self) -> Array:
        """Returns the elements that kernels have written, in no order. The buffer must not lie over host memory."""
        values = np.empty(self.state.line_count * layout.LINE_BYTES // self.dtype.itemsize, self.dtype)
        return values[: load_engine().lt_written_values(self.pointer, values.ctypes.data)]

    def end_launch(self, sampled: bool) -> None:
        self.writers += 1
        load_engine().lt_end_launch(self.pointer, sampled)
