"""Follows the GPU allocations of the process that it is in, for a whole program and for each test or block of it.

A source feeds it: the virtual GPU as things happen, or PyTorch's allocator history whenever it is asked to catch up.
"""

import gc
import threading
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from lt_harness.measure.ledger import Ledger
from lt_harness.model.allocations import Site, Usage, line_name, line_shares, portable_path
from lt_harness.units import format_bytes

_PROGRAM_POINTS, _PART_POINTS = 200, 32
_MOST_NOTES = 3


class Block(NamedTuple):
    site: Site
    nbytes: int
    owner: str = ""  # the fixture or test module that made it for tests to share


@dataclass
class Doubts:
    """These say why a figure may differ from a real GPU's."""

    upper_bound: str = ""
    lower_bound: str = ""
    notes: list[str] = field(default_factory=list)

    def join(self, other: "Doubts") -> None:
        self.upper_bound = self.upper_bound or other.upper_bound
        self.lower_bound = self.lower_bound or other.lower_bound
        self.notes = list(dict.fromkeys([*self.notes, *other.notes]))[:_MOST_NOTES]


class Scope:
    """A scope counts what is allocated while it is open, and what it inherits."""

    def __init__(self, timeline_points: int) -> None:
        self.ledger = Ledger(timeline_points)
        self.addresses: set[int] = set()
        self.doubts = Doubts()
        self.gap = ""  # why some of its allocations were not seen
        self.started = time.time()
        self.peak_time: float | None = None
        self.first_over: tuple[Block, int] | None = None  # the first block past the limit, and the total with it


class Tracker:
    def __init__(self, device: str, root: Path, limit: int | None = None) -> None:
        self.device, self.root, self.limit = device, root, limit
        self.catch_up: Callable[[], None] = lambda: None  # the source reports all that has happened so far
        self.live: dict[int, Block] = {}  # by address
        self.program = Scope(_PROGRAM_POINTS)
        self._scopes = [self.program]
        self.owner = ""  # of the blocks that come next
        self._doubts_by_owner: dict[str, Doubts] = {}
        self._lock = threading.RLock()

    def allocate(self, address: int, site: Site, nbytes: int, at: float | None = None) -> None:
        with self._lock:
            self.live[address] = Block(site, nbytes, self.owner)
            for scope in self._scopes:
                self._add(scope, address, at)

    def free(self, address: int) -> None:
        with self._lock:
            block = self.live.pop(address, None)
            for scope in self._scopes:
                if block and address in scope.addresses:
                    scope.addresses.remove(address)
                    scope.ledger.remove(block.site, block.nbytes)

    def doubt(self, doubts: Doubts) -> None:
        for scope in self._scopes:
            scope.doubts.join(doubts)
        if self.owner:
            self._doubts_by_owner.setdefault(self.owner, Doubts()).join(doubts)

    def miss(self, reason: str) -> None:
        """Say that the source has lost allocations, so that no open scope has an exact peak."""
        for scope in self._scopes:
            scope.gap = reason

    def open(self, inherited_owners: Collection[str] = ()) -> Scope:
        gc.collect(1)  # so that cycles are collected at the same moments, whatever ran before
        self.catch_up()
        scope = Scope(_PART_POINTS)
        with self._lock:
            for address, block in list(self.live.items()):
                if block.owner in inherited_owners:
                    self._add(scope, address, None)
            for owner in inherited_owners:
                scope.doubts.join(self._doubts_by_owner.get(owner, Doubts()))
            self._scopes.append(scope)
        return scope

    def close(self, scope: Scope) -> Usage:
        self.catch_up()
        if self._held(scope).live_bytes:
            gc.collect()  # slow, so only when a cycle may be all that holds them
            self.catch_up()
        with self._lock:
            self._scopes.remove(scope)
        return Usage(notes=[f"There is no exact peak, since {scope.gap}."]) if scope.gap else self.usage(scope)

    def usage(self, scope: Scope) -> Usage:
        ledger, held = scope.ledger, self._held(scope)
        return Usage(
            peak_bytes=ledger.peak.nbytes,
            held_bytes=held.live_bytes,
            allocations=line_shares(ledger.peak.holders(ledger), self.root),
            held=line_shares(held.live, self.root),
            stacked=ledger.timeline(self.root) if ledger.allocations else None,
            peak_ms=scope.peak_time and round(1000 * max(0, scope.peak_time - scope.started), 1),
            upper_bound=scope.doubts.upper_bound,
            lower_bound=scope.doubts.lower_bound,
            notes=scope.doubts.notes,
            first_over=self._describe(*scope.first_over) if scope.first_over else "",
        )

    def _add(self, scope: Scope, address: int, at: float | None) -> None:
        block, ledger = self.live[address], scope.ledger
        scope.addresses.add(address)
        ledger.add(block.site, block.nbytes)
        if ledger.peak.allocations == ledger.allocations:
            scope.peak_time = at
        if self.limit is not None and ledger.live_bytes > self.limit and scope.first_over is None:
            scope.first_over = block, ledger.live_bytes

    def _held(self, scope: Scope) -> Ledger:
        """What tests share outlives each of them, and is no test's leak."""
        held = Ledger()
        with self._lock:
            for block in [self.live[address] for address in scope.addresses]:
                if scope is self.program or not block.owner:
                    held.add(block.site, block.nbytes)
        return held

    def _describe(self, block: Block, total: int) -> str:
        line = line_name(portable_path(block.site.file, self.root), block.site.line)
        asker = f"{line} ({block.site.op})" if block.site.op else line
        return f"{asker}, which asks for {format_bytes(block.nbytes)} on top of {format_bytes(total - block.nbytes)}"
