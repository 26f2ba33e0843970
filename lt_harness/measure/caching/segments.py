"""Takes segments from the driver and gives them back, within the card's memory."""

import math
from collections.abc import Callable

from lt_harness.measure.caching.pools import Chunk, ChunkPool, ChunkState
from lt_harness.measure.caching.settings import AllocatorSettings, rounded_up
from lt_harness.measure.caching.statistics import AllocatorStatistics
from lt_harness.units import MIB

PAGE_BYTES = 2 * MIB  # the driver's unit, and the segment of small requests
_OWN_SEGMENT_BYTES = 10 * MIB  # a request of this size gets a segment to itself
_EXPANDABLE_ADDRESSES = 5 << 44  # more than any card has, and a whole number of the usual steps
_TOP_ADDRESS = 1 << 52

Trace = Callable[[str, int, int, int], None]  # takes an action's name, its address, its size and its stream


class Segments:
    def __init__(self, settings: AllocatorSettings, statistics: AllocatorStatistics) -> None:
        self.settings, self._statistics = settings, statistics
        self.first_chunks: dict[int, Chunk] = {}  # of each segment, by its address
        self.trace: Trace | None = None
        self._next_address = _TOP_ADDRESS

    def size_for(self, pool: ChunkPool, size: int) -> int:
        if pool.is_small:
            return PAGE_BYTES
        return self.settings.large_segment_bytes if size < _OWN_SEGMENT_BYTES else rounded_up(size, PAGE_BYTES)

    def grow(self, pool: ChunkPool, size: int, room: float = math.inf) -> Chunk | None:
        """Return a new free chunk of at least `size`, in its pool, unless that takes more than `room`."""
        if self.settings.expandable_segments:
            return self._map(pool, size, room)
        segment_size = self.size_for(pool, size)
        if segment_size > room:
            return None
        chunk = self._new_segment(pool, segment_size, ChunkState.FREE)
        self._count("segment_alloc", chunk)
        return chunk

    def release(self, chunk: Chunk) -> None:
        """Give back as much of a free chunk as can be: a whole segment, or the whole steps of an expandable one."""
        if chunk.is_expandable:
            self._unmap(chunk)
        elif not chunk.is_split:
            chunk.pool.take(chunk)
            del self.first_chunks[chunk.address]
            self._count("segment_free", chunk)

    def _new_segment(self, pool: ChunkPool, size: int, state: ChunkState) -> Chunk:
        # The driver's addresses fall, and that decides between free chunks of one size.
        self._next_address -= size
        chunk = Chunk(pool, self._next_address, size, state, is_expandable=state is ChunkState.UNMAPPED)
        self.first_chunks[chunk.address] = chunk
        return pool.put(chunk, state)

    def _step(self, pool: ChunkPool) -> int:
        return PAGE_BYTES if pool.is_small else self.settings.large_segment_bytes

    def _map(self, pool: ChunkPool, size: int, room: float) -> Chunk | None:
        start = self._lowest_span(pool, size)
        needed: list[tuple[Chunk, int]] = []
        missing = size
        for chunk in start.chain():
            if missing <= 0:
                break
            if chunk.state is ChunkState.UNMAPPED:
                needed.append((chunk, min(chunk.size, rounded_up(missing, self._step(pool)))))
            missing -= chunk.size
        if sum(nbytes for _, nbytes in needed) > room:
            return None
        for chunk, nbytes in needed:
            pool.take(chunk)
            rest = chunk.cut(nbytes) if nbytes < chunk.size else None
            self._count("segment_map", chunk)
            start = pool.put(chunk, ChunkState.FREE)
            if rest:
                pool.put(rest, ChunkState.UNMAPPED)
        return start

    def _lowest_span(self, pool: ChunkPool, size: int) -> Chunk:
        """Return the start of the lowest stretch of free and unmapped chunks that is long enough."""
        for hole in sorted(pool.unmapped, key=lambda chunk: chunk.address):
            start = hole.before if hole.before and hole.before.state is ChunkState.FREE else hole
            length = 0
            for chunk in start.chain():
                if chunk.state not in (ChunkState.FREE, ChunkState.UNMAPPED):
                    break
                if (length := length + chunk.size) >= size:
                    return start
        addresses = rounded_up(max(size, _EXPANDABLE_ADDRESSES), self._step(pool))
        self._next_address -= (self._next_address - addresses) % self._step(pool)
        return self._new_segment(pool, addresses, ChunkState.UNMAPPED)

    def _unmap(self, chunk: Chunk) -> None:
        pool, step = chunk.pool, self._step(chunk.pool)
        start, end = rounded_up(chunk.address, step), (chunk.address + chunk.size) // step * step
        if start >= end:
            return
        pool.take(chunk)
        middle = chunk.cut(start - chunk.address) if start > chunk.address else chunk
        tail = middle.cut(end - start) if end - start < middle.size else None
        self._count("segment_unmap", middle)
        pool.put(middle, ChunkState.UNMAPPED)
        for rest in (chunk, tail):
            if rest and rest is not middle:
                pool.put(rest, ChunkState.FREE)

    def _count(self, action: str, chunk: Chunk) -> None:
        is_taken = action in ("segment_alloc", "segment_map")
        changes = [(chunk.pool.levels["reserved_bytes"], chunk.size)]
        if not chunk.is_expandable:
            changes.append((chunk.pool.levels["segment"], 1))
            if chunk.size >= self.settings.max_split_bytes:
                changes.append((self._statistics.oversize["oversize_segments"], 1))
        for level, amount in changes:
            (level.rise if is_taken else level.fall)(amount)
        self._statistics.events["num_device_alloc" if is_taken else "num_device_free"] += 1
        if self.trace:
            self.trace(action, chunk.address, chunk.size, chunk.pool.stream)
