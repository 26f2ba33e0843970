"""Serves requests from the cache, grows it when it must, and empties it before giving up."""

import math
from collections import deque

from lt_harness.measure.caching.pools import Chunk, ChunkPool, ChunkState
from lt_harness.measure.caching.segments import Segments
from lt_harness.measure.caching.settings import SMALLEST_BLOCK, AllocatorSettings
from lt_harness.measure.caching.statistics import AllocatorStatistics
from lt_harness.units import MIB

_LARGEST_SMALL_REQUEST = MIB


class CachingAllocator:
    def __init__(self, settings: AllocatorSettings, room: float = math.inf, total_bytes: float = math.inf) -> None:
        """`room` is the most that the driver would let it reserve, on a card of `total_bytes`."""
        self.room, self._total_bytes = room, total_bytes
        self.statistics = AllocatorStatistics()
        self.segments = Segments(settings, self.statistics)
        self.allocated, self.reserved = (self.statistics.all[f"{kind}_bytes"] for kind in ("allocated", "reserved"))
        self._pools: dict[tuple[int, bool], ChunkPool] = {}
        self._awaiting: deque[tuple[float, Chunk]] = deque()  # each with the time at which it is free

    @property
    def settings(self) -> AllocatorSettings:
        return self.segments.settings

    def allocate(self, nbytes: int, stream: int = 0, now: float = math.inf) -> Chunk | None:
        """Returns None where PyTorch raises OutOfMemoryError."""
        self._collect_awaiting(now)
        size = self.settings.rounded(nbytes)
        pool = self._pool(stream, size)
        chunk = self._best_fit(pool, size) or self._grow(pool, size)
        if chunk is None:
            self.statistics.events["num_ooms"] += 1
            return None
        return self._hand_out(chunk, size, nbytes)

    def allocate_past_limit(self, nbytes: int, stream: int = 0) -> Chunk:
        size = self.settings.rounded(nbytes)
        pool = self._pool(stream, size)
        chunk = self._best_fit(pool, size) or self.segments.grow(pool, size)
        assert chunk
        return self._hand_out(chunk, size, nbytes)

    def free(self, chunk: Chunk, busy_until: float | None = None) -> None:
        """`busy_until` is when another stream has finished with it."""
        chunk.pool.levels["allocation"].fall(1)
        chunk.pool.levels["allocated_bytes"].fall(chunk.size)
        if chunk.size >= self.settings.max_split_bytes:
            self.statistics.oversize["oversize_allocations"].fall(1)
        self._trace("free_requested", chunk)
        if busy_until is None:
            self._cache(chunk)
        else:
            chunk.state = ChunkState.AWAITING
            self._awaiting.append((busy_until, chunk))

    def empty_cache(self) -> None:
        self.statistics.events["num_sync_all_streams"] += 1
        self._collect_awaiting(math.inf)
        for pool in self._pools.values():
            for _, _, chunk in list(pool.free):
                self.segments.release(chunk)

    def _pool(self, stream: int, size: int) -> ChunkPool:
        is_small = size <= _LARGEST_SMALL_REQUEST
        if (stream, is_small) not in self._pools:
            levels = self.statistics.small if is_small else self.statistics.large
            self._pools[stream, is_small] = ChunkPool(stream, is_small, levels)
        return self._pools[stream, is_small]

    def _best_fit(self, pool: ChunkPool, size: int) -> Chunk | None:
        settings, free = self.settings, pool.free
        pool.searches += 1
        position = pool.first_of_at_least(size)
        while position < len(free) and free[position][2].is_expandable:
            # A chunk that could grow counts as large, so it is kept for last.
            has_better = position + 1 < len(free) and free[position + 1][2].reach < free[position][2].reach
            if settings.expandable_segments and not has_better:
                break
            position += 1
        if position == len(free):
            return None
        chunk = free[position][2]
        if size < settings.max_split_bytes:
            return chunk if chunk.size < settings.max_split_bytes else None
        return chunk if chunk.size < size + settings.non_split_rounding_bytes else None

    def _grow(self, pool: ChunkPool, size: int) -> Chunk | None:
        fraction = self.settings.memory_fraction
        allowed = min(self.room, fraction * self._total_bytes) if fraction < 1 else self.room

        def attempt() -> Chunk | None:
            return self.segments.grow(pool, size, allowed - self.reserved.current)

        if fraction < 1 and self.settings.collection_threshold:
            self._release_oldest(self.settings.collection_threshold * fraction * self._total_bytes)
        if chunk := attempt() or (self._release_oversize(pool, size) and attempt()):
            return chunk
        self.empty_cache()
        self.statistics.events["num_alloc_retries"] += 1
        return attempt()

    def _release_oversize(self, pool: ChunkPool, size: int) -> bool:
        """Return whether chunks that are too large to split could give back enough."""
        wanted = max(size, self.settings.max_split_bytes)
        oversize = [chunk for *_, chunk in pool.free[pool.first_of_at_least(self.settings.max_split_bytes) :]]
        enough_alone = [chunk for chunk in oversize if chunk.size >= wanted]
        for chunk in enough_alone[:1] or reversed(oversize):
            wanted -= chunk.size
            self.segments.release(chunk)
            if wanted <= 0:
                return True
        return False

    def _release_oldest(self, target: float) -> None:
        """Give back, round by round, the unused segments that are at least as old as the average."""
        while self.reserved.current > target:
            chunks = [chunk for pool in self._pools.values() if not pool.is_small for *_, chunk in pool.free]
            ages = {chunk: chunk.pool.searches - chunk.freed_at for chunk in chunks if not chunk.is_split}
            if not ages:
                return
            average = sum(ages.values()) / len(ages)
            for chunk in [chunk for chunk, age in ages.items() if age >= average]:
                self.segments.release(chunk)

    def _hand_out(self, chunk: Chunk, size: int, requested: int) -> Chunk:
        pool, spare, settings = chunk.pool, chunk.size - size, self.settings
        pool.take(chunk)
        chunk.state, chunk.requested = ChunkState.ALLOCATED, requested
        if pool.is_small or settings.expandable_segments:
            is_worth_splitting = spare >= SMALLEST_BLOCK
        else:
            is_worth_splitting = spare > _LARGEST_SMALL_REQUEST and size < settings.max_split_bytes
        if is_worth_splitting:
            pool.put(chunk.cut(size), ChunkState.FREE)
        levels = pool.levels
        levels["allocation"].rise(1)
        levels["active"].rise(1)
        levels["allocated_bytes"].rise(chunk.size)
        levels["active_bytes"].rise(chunk.size)
        levels["requested_bytes"].rise(requested)
        if chunk.size >= settings.max_split_bytes:
            self.statistics.oversize["oversize_allocations"].rise(1)
        self._trace("alloc", chunk)
        return chunk

    def _collect_awaiting(self, now: float) -> None:
        while self._awaiting and self._awaiting[0][0] <= now:
            self._cache(self._awaiting.popleft()[1])

    def _cache(self, chunk: Chunk) -> None:
        levels = chunk.pool.levels
        levels["active"].fall(1)
        levels["active_bytes"].fall(chunk.size)
        levels["requested_bytes"].fall(chunk.requested)
        self._trace("free_completed", chunk)
        whole = chunk.pool.put(chunk, ChunkState.FREE)
        if not self.settings.is_caching:
            self.segments.release(whole)

    def _trace(self, action: str, chunk: Chunk) -> None:
        if self.segments.trace:
            self.segments.trace(action, chunk.address, chunk.requested, chunk.pool.stream)
