"""Describes the allocator as `torch.cuda.memory._snapshot()` does, for PyTorch's own viewer."""

from collections import deque
from collections.abc import Callable
from itertools import groupby
from typing import Any

from lt_harness.measure.caching.allocator import CachingAllocator
from lt_harness.measure.caching.pools import Chunk, ChunkState

Stack = tuple[tuple[str, int, str], ...]  # file, line and function of each call, the innermost first
_MOST_EVENTS = 300_000  # the viewer is slow well before this
_DEFAULT_POOL = (0, 0)


class AllocatorRecorder:
    def __init__(self, allocator: CachingAllocator, stack: Callable[[], Stack], now: Callable[[], float]) -> None:
        """`stack` gives the calls that are running, and `now` the time in seconds."""
        self._allocator, self._stack, self._now = allocator, stack, now
        self._events: deque[tuple[str, int, int, int, float, Stack]] = deque(maxlen=_MOST_EVENTS)
        self._stacks: dict[int, Stack] = {}  # of the chunks in use, by address

    @property
    def is_recording(self) -> bool:
        return self._allocator.segments.trace is not None

    def start(self, most_events: int = _MOST_EVENTS, clear: bool = False) -> None:
        self._events = deque(() if clear else self._events, maxlen=min(most_events, _MOST_EVENTS))
        self._allocator.segments.trace = self._add

    def stop(self) -> None:
        self._events.clear()
        self._stacks.clear()
        self._allocator.segments.trace = None

    def snapshot(self) -> dict[str, Any]:
        segments = []
        for _, first in sorted(self._allocator.segments.first_chunks.items()):
            stretches = groupby(first.chain(), lambda chunk: chunk.state is not ChunkState.UNMAPPED)
            segments += [self._segment(list(chunks)) for is_mapped, chunks in stretches if is_mapped]
        frames = {stack: _frames(stack) for *_, stack in self._events}  # shared, which keeps the file small
        events = [
            {"action": action, "addr": address, "size": size, "stream": stream}
            | {"time_us": round(seconds * 1e6), "frames": frames[stack], "pool_id": _DEFAULT_POOL}
            for action, address, size, stream, seconds, stack in self._events
        ]
        settings = {"expandable_segments": self._allocator.settings.expandable_segments}
        return {
            "segments": segments,
            "device_traces": [events],
            "allocator_settings": settings,
            "external_annotations": [],
        }

    def _add(self, action: str, address: int, size: int, stream: int) -> None:
        stack = self._stacks.get(address, ()) if action.startswith("free") else self._stack()
        if action == "alloc":
            self._stacks[address] = stack
        elif action == "free_completed":
            self._stacks.pop(address, None)
        self._events.append((action, address, size, stream, self._now(), stack))

    def _segment(self, chunks: list[Chunk]) -> dict[str, Any]:
        first, active = chunks[0], [chunk for chunk in chunks if chunk.state is not ChunkState.FREE]
        blocks = [
            {
                "address": chunk.address,
                "size": chunk.size,
                "requested_size": chunk.requested,
                "state": chunk.state.value,
                "frames": _frames(self._stacks.get(chunk.address, ())),
            }
            for chunk in chunks
        ]
        return {
            "device": 0,
            "address": first.address,
            "total_size": sum(chunk.size for chunk in chunks),
            "allocated_size": sum(chunk.size for chunk in active if chunk.state is ChunkState.ALLOCATED),
            "active_size": sum(chunk.size for chunk in active),
            "requested_size": sum(chunk.requested for chunk in active),
            "stream": first.pool.stream,
            "segment_type": "small" if first.pool.is_small else "large",
            "segment_pool_id": _DEFAULT_POOL,
            "is_expandable": first.is_expandable,
            "frames": [],
            "blocks": blocks,
        }


def _frames(stack: Stack) -> list[dict[str, Any]]:
    return [{"filename": file, "line": line, "name": function} for file, line, function in stack]
