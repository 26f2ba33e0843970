"""Follows what a card would show for one program or test: the context, and PyTorch's allocator on top of it.

Where it is asked whether the program fits, the same requests also go to allocators that try the least and the most of
whatever is only estimated. The answer is open unless they agree.
"""

import math
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import NamedTuple

from lt_harness.measure.caching.allocator import CachingAllocator
from lt_harness.measure.caching.pools import Chunk
from lt_harness.measure.caching.settings import AllocatorSettings
from lt_harness.measure.meter import Trace
from lt_harness.measure.roofline import LAUNCH_SECONDS, RooflineClock
from lt_harness.measure.usage import CardFigures, Fit, Shortfall

_TIMELINE_POINTS = 60
_PAGE_BYTES = 2**21
_POOL_UNIT = 512


class CardIsFull(MemoryError):
    """Raised in place of going past the limit, where the user asked for that."""

    def __init__(self, nbytes: int) -> None:
        super().__init__(f"the card has no room for {nbytes:,} bytes")
        self.nbytes = nbytes


class Request(NamedTuple):
    nbytes: int
    stream: int | None  # None for memory that does not come from PyTorch's allocator
    most_bytes: int | None = None  # set for a workspace whose size is a guess, and which its library can do without
    library: str = ""  # that takes such a workspace
    is_rough: bool = False  # cuDNN would take from half to twice as much in its place
    is_for_pool: bool = False  # it is a segment that one of CuPy's pools takes from the driver


@dataclass
class CardSetup:
    """What all the modelled cards of one process share."""

    clock: RooflineClock
    total_bytes: int
    limit_bytes: int | None
    context_bytes: int
    context_margin: int = 0  # how much larger the context may be
    settings: AllocatorSettings = AllocatorSettings()  # noqa: RUF009 - it is frozen


def driver_bytes(nbytes: int) -> int:
    """Returns what cudaMalloc takes. It packs small requests into pages, and gives others whole pages."""
    return nbytes if nbytes <= _PAGE_BYTES // 2 else -(-nbytes // _PAGE_BYTES) * _PAGE_BYTES


class _Blocks:
    def __init__(self) -> None:
        self._sizes: dict[Hashable, int] = {}
        self.nbytes = 0

    def add(self, key: Hashable, nbytes: int) -> None:
        self._sizes[key] = nbytes
        self.nbytes += nbytes

    def discard(self, key: Hashable) -> None:
        self.nbytes -= self._sizes.pop(key, 0)


class _AllocatorVariant:
    def __init__(self, setup: CardSetup) -> None:
        self.allocator = CachingAllocator(setup.settings, total_bytes=setup.total_bytes)
        self.chunks: dict[Hashable, Chunk] = {}
        self.has_overflowed = False

    def serve(self, key: Hashable, nbytes: int, stream: int, now: float) -> bool:
        """Returns whether there was room. A workspace of no bytes is not asked for."""
        if nbytes and (chunk := self.allocator.allocate(nbytes, stream, now)):
            self.chunks[key] = chunk
        return key in self.chunks or not nbytes

    def overflow(self, key: Hashable, nbytes: int, stream: int) -> None:
        self.has_overflowed = True
        self.chunks[key] = self.allocator.allocate_past_limit(nbytes, stream)


class ModelledCard:
    def __init__(self, setup: CardSetup, raises: bool = False) -> None:
        self._setup, self._raises = setup, raises
        self._likely, self._least, self._most, self._expandable = (_AllocatorVariant(setup) for _ in range(4))
        self._others = [] if setup.limit_bytes is None else [self._least, self._most, self._expandable]
        self.allocator = self._likely.allocator
        self.shortfall: Shortfall | None = None
        self.refusals = 0
        self._outside: dict[Hashable, int] = {}  # what was taken straight from the driver
        self._outside_bytes = 0
        self._pool_segments, self._pooled = _Blocks(), _Blocks()  # of CuPy's pools, and the arrays in them
        self._most_with_pools = 0, 0
        self._guessed: dict[str, None] = {}  # the libraries whose workspaces were estimated, in order
        self._trace, self._traced_bytes = Trace(), 0
        self.follow_setup()

    @property
    def used_bytes(self) -> int:
        """What NVML would show."""
        return self._setup.context_bytes + self._outside_bytes + self.allocator.reserved.current

    @property
    def is_surely_full(self) -> bool:
        return self._likely.has_overflowed and self._least.has_overflowed

    def chunk(self, key: Hashable) -> Chunk | None:
        return self._likely.chunks.get(key)

    @property
    def most_allocated_and_reserved(self) -> tuple[int, int]:
        """By PyTorch's allocator and CuPy's pools together."""
        allocated, reserved = self._most_with_pools
        return max(allocated, self.allocator.allocated.highest), max(reserved, self.allocator.reserved.highest)

    def has_segment(self, key: Hashable) -> bool:
        return key in self._outside

    def place_in_pool(self, key: Hashable, nbytes: int) -> None:
        self._pooled.add(key, -(-nbytes // _POOL_UNIT) * _POOL_UNIT)
        self._note_level()

    def follow_setup(self) -> None:
        """Take up a change of the context or the settings."""
        setup = self._setup
        room = (setup.limit_bytes or math.inf) - setup.context_bytes - self._outside_bytes
        for trial in (self._likely, *self._others):
            trial.allocator.segments.settings, trial.allocator.room = setup.settings, room
        self._most.allocator.room = self._expandable.allocator.room = room - setup.context_margin
        self._expandable.allocator.segments.settings = replace(setup.settings, expandable_segments=True)

    def allocate(self, key: Hashable, request: Request, tensor_bytes: int) -> None:
        """`tensor_bytes` are those alive before it. Raises CardIsFull, with nothing changed, if it is meant to."""
        nbytes, stream, most_bytes, library, is_rough, is_for_pool = request
        if stream is None:
            self._take_from_driver(key, driver_bytes(nbytes), tensor_bytes)
            if is_for_pool:
                self._pool_segments.add(key, nbytes)
                self._note_level()
            return
        now = self._setup.clock.host
        if not self._likely.serve(key, nbytes, stream, now) and most_bytes is None:
            self._fall_short(nbytes, tensor_bytes)
            self._likely.overflow(key, nbytes, stream)
        sizes = {self._least: nbytes // 2, self._most: 2 * nbytes} if is_rough else {}
        if most_bytes is not None:
            sizes = {self._least: 0, self._most: most_bytes}
        if sizes:
            self._guessed[library or "cuDNN"] = None
        for trial in self._others:
            if trial.has_overflowed or trial.serve(key, sizes.get(trial, nbytes), stream, now):
                continue
            trial.has_overflowed = most_bytes is None or trial is self._most
        self._note_level()

    def free(self, key: Hashable, is_used_elsewhere: bool = False) -> None:
        """`is_used_elsewhere` says that another stream has used it."""
        self._pooled.discard(key)
        self._pool_segments.discard(key)
        if key in self._outside:
            self._outside_bytes -= self._outside.pop(key)
            self.follow_setup()
        for trial in (self._likely, *self._others):
            if chunk := trial.chunks.pop(key, None):
                trial.allocator.free(chunk, self._setup.clock.device if is_used_elsewhere else None)
        self._note_level()

    def empty_cache(self) -> None:
        for trial in (self._likely, *self._others):
            trial.allocator.empty_cache()
        self._note_level()

    def figures(self) -> CardFigures:
        self._trace.add(self.used_bytes, self._setup.clock.device + LAUNCH_SECONDS)  # so that the last level counts
        trace, limit = self._trace, self._setup.limit_bytes
        averages = round(trace.avg_mib, 2), round(trace.max_mib, 2)
        fit = None if limit is None else self._fit(limit)
        return CardFigures(self._setup.context_bytes, *averages, trace.timeline(_TIMELINE_POINTS), fit)

    def _fit(self, limit: int) -> Fit:
        outcomes = {trial.has_overflowed for trial in (self._likely, self._least, self._most)}
        guesses = [f"{library}'s workspace" for library in self._guessed]
        guesses += ["the size of the context"] if self._setup.context_margin and not self._likely.has_overflowed else []
        # A program that caught the error has adapted itself to this card, and would to one that differs a little.
        is_open = len(outcomes) > 1 and not self.is_surely_full and not self.refusals
        return Fit(
            limit,
            self.shortfall,
            close_call=" or ".join(guesses) if is_open else "",
            has_context_margin=bool(self._setup.context_margin),
            fits_if_expandable=None
            if self._setup.settings.expandable_segments
            else not self._expandable.has_overflowed,
            retries=self.allocator.statistics.events["num_alloc_retries"],
            refusals=self.refusals,
        )

    def _take_from_driver(self, key: Hashable, nbytes: int, tensor_bytes: int) -> None:
        """PyTorch does not empty its cache for others."""
        if self.allocator.reserved.current + nbytes > self.allocator.room:
            self._fall_short(nbytes, tensor_bytes)
        for trial in (self._likely, *self._others):
            trial.has_overflowed |= trial.allocator.reserved.current + nbytes > trial.allocator.room
        self._outside[key] = nbytes
        self._outside_bytes += nbytes
        self.follow_setup()
        self._note_level()

    def _fall_short(self, nbytes: int, tensor_bytes: int) -> None:
        if self.shortfall is None or self._raises:
            allocated, reserved = self.allocator.allocated.current, self.allocator.reserved.current
            workspaces = allocated + self._outside_bytes - tensor_bytes
            context = self._setup.context_bytes
            self.shortfall = Shortfall("", nbytes, tensor_bytes, workspaces, reserved - allocated, context)
        if self._raises:
            self.refusals += 1
            self._note_level()
            raise CardIsFull(nbytes)

    def _note_level(self) -> None:
        if self._pool_segments.nbytes:
            allocated, reserved = self._most_with_pools
            self._most_with_pools = (
                max(allocated, self.allocator.allocated.current + self._pooled.nbytes),
                max(reserved, self.allocator.reserved.current + self._pool_segments.nbytes),
            )
        if (used := self.used_bytes) != self._traced_bytes:
            now = self._setup.clock.device
            if self._traced_bytes:
                self._trace.add(self._traced_bytes, now)
            self._trace.add(used, now)
            self._traced_bytes = used
