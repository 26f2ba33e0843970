"""A segment is what the driver gave. It is cut into a chain of chunks, and a pool holds those that are free."""

import bisect
from collections.abc import Iterator
from enum import StrEnum

from lt_harness.measure.caching.statistics import Level


class ChunkState(StrEnum):
    """The values are those of PyTorch's snapshots."""

    ALLOCATED = "active_allocated"
    AWAITING = "active_pending_free"  # freed, but another stream may still use it
    FREE = "inactive"
    UNMAPPED = "unmapped"  # addresses of an expandable segment, with no memory behind them


class Chunk:
    """PyTorch calls this a block."""

    __slots__ = ("address", "after", "before", "freed_at", "is_expandable", "pool", "requested", "size", "state")

    def __init__(self, pool: "ChunkPool", address: int, size: int, state: ChunkState, is_expandable: bool) -> None:
        self.pool, self.address, self.size, self.state, self.is_expandable = pool, address, size, state, is_expandable
        self.before: Chunk | None = None
        self.after: Chunk | None = None
        self.requested = 0
        self.freed_at = 0  # its pool's count of searches by then

    @property
    def is_split(self) -> bool:
        return self.before is not None or self.after is not None

    @property
    def reach(self) -> int:
        """The size that it could grow to by mapping the addresses after it."""
        return self.size + (self.after.size if self.after and self.after.state is ChunkState.UNMAPPED else 0)

    def cut(self, size: int) -> "Chunk":
        """Keep the first `size` bytes, and return the rest. Neither part may be in a pool."""
        rest = Chunk(self.pool, self.address + size, self.size - size, self.state, self.is_expandable)
        rest.before, rest.after = self, self.after
        if self.after:
            self.after.before = rest
        self.size, self.after = size, rest
        return rest

    def chain(self) -> Iterator["Chunk"]:
        chunk: Chunk | None = self
        while chunk:
            yield chunk
            chunk = chunk.after


class ChunkPool:
    """Each stream has one for small requests and one for large ones."""

    def __init__(self, stream: int, is_small: bool, levels: dict[str, Level]) -> None:
        self.stream, self.is_small, self.levels = stream, is_small, levels
        self.free: list[tuple[int, int, Chunk]] = []  # by size, then by address
        self.unmapped: list[Chunk] = []
        self.searches = 0

    def first_of_at_least(self, size: float) -> int:
        """Returns a position in `free`."""
        return bisect.bisect_left(self.free, (size,))

    def put(self, chunk: Chunk, state: ChunkState) -> Chunk:
        """Add it, joined with any neighbour in the same state, and return the whole."""
        chunk.state = state
        if (before := chunk.before) and before.state is state:
            self.take(before)
            chunk = _joined(before, chunk)
        if (after := chunk.after) and after.state is state:
            self.take(after)
            chunk = _joined(chunk, after)
        if state is ChunkState.UNMAPPED:
            self.unmapped.append(chunk)
            return chunk
        chunk.freed_at = self.searches
        bisect.insort(self.free, (chunk.size, chunk.address, chunk))
        if chunk.is_split and not chunk.is_expandable:
            self.levels["inactive_split"].rise(1)
            self.levels["inactive_split_bytes"].rise(chunk.size)
        return chunk

    def take(self, chunk: Chunk) -> None:
        if chunk.state is ChunkState.UNMAPPED:
            self.unmapped.remove(chunk)
            return
        del self.free[bisect.bisect_left(self.free, (chunk.size, chunk.address))]
        if chunk.is_split and not chunk.is_expandable:
            self.levels["inactive_split"].fall(1)
            self.levels["inactive_split_bytes"].fall(chunk.size)


def _joined(first: Chunk, second: Chunk) -> Chunk:
    first.size, first.after = first.size + second.size, second.after
    if second.after:
        second.after.before = first
    return first
