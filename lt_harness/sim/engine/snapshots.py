"""What a virtual buffer held at one moment. It takes memory only for the lines that had been written."""

import ctypes
from collections.abc import Callable

import numpy as np

from lt_harness.model.lazy import LazyArray
from lt_harness.model.poison import bits
from lt_harness.model.tensors import Array
from lt_harness.sim.engine.buffers import VirtualBuffer
from lt_harness.sim.engine.layout import LINE_BYTES, LINE_RECORD_BYTES, Knowledge
from lt_harness.sim.engine.library import load_engine


class BufferSnapshot:
    def __init__(self, buffer: VirtualBuffer, loaded: LazyArray | None) -> None:
        """`loaded` has the elements that no kernel has written, if the buffer was given any."""
        self._buffer, self._loaded = buffer, loaded
        self._lines = _known_lines(buffer)
        self._doubtful_lines = buffer.state.line_count - self._lines.size
        self._positions = _positions(buffer, self._lines)
        self._values, self._knowledge = buffer.gather(self._positions)
        if buffer.state.partial or self._doubtful_lines:
            self._knowledge_elsewhere = Knowledge.DOUBTFUL
        else:
            self._knowledge_elsewhere = Knowledge.UNWRITTEN if loaded is None else Knowledge.KNOWN

    def gather(self, positions: Array) -> tuple[Array, Array]:
        """The elements that were at these flat positions, and the `Knowledge` of each."""
        values = np.zeros(positions.shape, self._buffer.dtype) if self._loaded is None else self._loaded.at(positions)
        knowledge = np.full(positions.shape, self._knowledge_elsewhere, np.uint8)
        if self._positions.size:
            places = np.searchsorted(self._positions, positions).clip(max=self._positions.size - 1)
            is_kept = self._positions[places] == positions
            values[is_kept], knowledge[is_kept] = self._values[places[is_kept]], self._knowledge[places[is_kept]]
        return values, knowledge

    def change(self, may_change: Callable[[Array], Array] | None = None) -> str | None:
        """Where the buffer now differs, in words. `may_change` says which positions do not count."""
        lines = np.union1d(self._lines, _known_lines(self._buffer))
        positions = _positions(self._buffer, lines)
        (before, knowledge), (after, knowledge_after) = self.gather(positions), self._buffer.gather(positions)
        was_known = knowledge == Knowledge.KNOWN
        differs = np.where(was_known, bits(before) != bits(after), knowledge_after == Knowledge.KNOWN)
        if may_change:
            differs &= ~may_change(positions)
        if differs.any():
            return f"element {positions[differs.argmax()]:,}"
        if not may_change and self._buffer.state.line_count - lines.size > self._doubtful_lines:
            return "some elements"
        return None


class BufferBackup:
    """Lets a launch start again from what a buffer held before it."""

    def __init__(self, buffer: VirtualBuffer) -> None:
        self._buffer, state = buffer, buffer.state
        address, size = (
            (state.host, buffer.nbytes) if state.host else (state.lines, state.line_count * LINE_RECORD_BYTES)
        )
        self._bytes = np.empty(size, np.uint8)
        ctypes.memmove(self._bytes.ctypes.data, address, size)
        self._unwritten = None if buffer.unwritten is None else buffer.unwritten.copy()

    def restore(self) -> None:
        buffer, address, size = self._buffer, self._bytes.ctypes.data, self._bytes.size
        if buffer.state.host:
            ctypes.memmove(buffer.state.host, address, size)
        else:
            load_engine().lt_restore(buffer.pointer, address, size // LINE_RECORD_BYTES)
        if buffer.unwritten is not None:
            buffer.unwritten[...] = self._unwritten


def _known_lines(buffer: VirtualBuffer) -> Array:
    lines = np.empty(buffer.state.line_count, np.int64)
    return np.sort(lines[: load_engine().lt_known_lines(buffer.pointer, lines.ctypes.data)])


def _positions(buffer: VirtualBuffer, lines: Array) -> Array:
    per_line = LINE_BYTES // buffer.dtype.itemsize
    positions = (lines[:, None] * per_line + np.arange(per_line)).ravel()
    inside: Array = positions[positions < buffer.count]
    return inside
