"""Follows the GPU allocations of the process that it is in, for a whole program and for each test or block of it.

A source feeds it: the virtual GPU as things happen, or PyTorch's allocator history whenever it is asked to catch up.
"""

import gc
import threading
import time
from collections import Counter
from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass
from pathlib import Path

from lt_harness.measure.ledger import Ledger
from lt_harness.measure.modelled_card import CardIsFull, CardSetup, ModelledCard, Request
from lt_harness.measure.usage import Usage
from lt_harness.model.allocations import (
    AllocationSite,
    Category,
    Holder,
    PeakPart,
    line_name,
    line_shares,
    portable_path,
)
from lt_harness.verdicts.doubts import Cost, Doubt

_PROGRAM_POINTS, _PART_POINTS = 200, 32
_MOST_LINE_PEAKS = 200


@dataclass(slots=True, eq=False)
class Block:
    site: AllocationSite
    nbytes: int
    stream: int | None = None  # None if it does not come from PyTorch's allocator
    category: Category = Category.OTHER  # this and `module` are corrected as its use shows
    module: str = ""
    is_used_elsewhere: bool = False  # on another stream than its own
    is_rough: bool = False  # on a card cuDNN does this work, and keeps tensors of its own
    owner: str = ""  # the fixture or test module that made it for tests to share
    serial: int = 0
    segment: tuple[Hashable, int] | None = None  # its key and bytes, if the block lies in one of CuPy's pools


class Scope:
    """A scope counts what is allocated while it is open, and what it inherits."""

    def __init__(self, timeline_points: int, card: ModelledCard | None) -> None:
        self.ledger = Ledger(timeline_points)
        self.card = card  # on which nothing else has run
        self.blocks: dict[int, Block] = {}  # by address
        self.doubts: list[Doubt] = []  # the first of each kind
        self.notes: dict[str, str] = {}  # by their topics
        self.gap = ""  # why some of its allocations were not seen
        self.started = time.time()
        self.peak_time: float | None = None
        self.least_bytes: int | None = None
        self.is_surely_full = False
        self._peak_serial = 0
        self._freed_since_peak: list[Block] = []

    def add(self, address: int, block: Block, at: float | None) -> None:
        self.blocks[address] = block
        self.ledger.add(block.site, block.nbytes)
        if self.ledger.peak.allocations == self.ledger.allocations:
            self.peak_time, self._peak_serial = at, block.serial
            self._freed_since_peak.clear()

    def remove(self, address: int) -> None:
        if block := self.blocks.pop(address, None):
            self.ledger.remove(block.site, block.nbytes)
            if self.card:
                self.card.free(address, block.is_used_elsewhere)
            if block.serial <= self._peak_serial:
                self._freed_since_peak.append(block)

    def doubt(self, doubt: Doubt) -> None:
        if doubt.costs(Cost.LOWER_BOUND) and self.least_bytes is None:
            self.least_bytes = self.ledger.peak.nbytes
        if all(doubt.kind is not known.kind for known in self.doubts):
            self.doubts.append(doubt)

    def peak_parts(self) -> list[PeakPart]:
        totals: Counter[tuple[Category, str]] = Counter()
        for block in (*self.blocks.values(), *self._freed_since_peak):
            if block.serial <= self._peak_serial:
                totals[block.category, block.module] += block.nbytes
        return [PeakPart(category, module, nbytes) for (category, module), nbytes in totals.most_common()]


class Tracker:
    def __init__(self, device: str, root: Path, setup: CardSetup | None = None, raises: bool = False) -> None:
        """`setup` is that of the card to model. `raises` has the program's card refuse what does not fit."""
        self.device, self.root, self._setup = device, root, setup
        self.catch_up: Callable[[], None] = lambda: None  # the source reports all that has happened so far
        self.empty_pools: Callable[[], None] = lambda: None  # so that a scope finds nothing cached
        self.find_holders: Callable[[dict[int, Block]], list[Holder]] = lambda blocks: []
        self.program = Scope(_PROGRAM_POINTS, ModelledCard(setup, raises) if setup else None)
        self.live = self.program.blocks
        self.owner = ""  # of the blocks that come next
        self.allocations = 0
        self.lock = threading.RLock()
        self._scopes = [self.program]
        self._doubts_by_owner: dict[str, dict[Doubt, None]] = {}

    @property
    def cards(self) -> list[ModelledCard]:
        return [scope.card for scope in self._scopes if scope.card]

    def allocate(self, address: int, block: Block, at: float | None = None) -> None:
        """May raise CardIsFull, and then nothing is counted."""
        with self.lock:
            self.allocations += 1
            block.owner, block.serial = self.owner, self.allocations
            for scope in self._scopes:
                self._place(scope, address, block)
                scope.add(address, block, at)

    def free(self, address: int) -> None:
        with self.lock:
            for scope in self._scopes:
                scope.remove(address)

    def take_workspace(self, key: Hashable, request: Request, site: Callable[[], AllocationSite]) -> None:
        """A workspace is on the card, but is no tensor. A card that already has this one takes no other."""
        with self.lock:
            for scope in self._scopes:
                if scope.card and not scope.card.chunk(key):
                    self._ask(scope, key, request, site())

    def free_workspace(self, key: Hashable) -> None:
        with self.lock:
            for card in self.cards:
                card.free(key)

    def doubt(self, doubt: Doubt) -> None:
        for scope in self._scopes:
            scope.doubt(doubt)
        if self.owner:
            self._doubts_by_owner.setdefault(self.owner, {})[doubt] = None

    def note(self, sentence: str, topic: str = "") -> None:
        """Only the first on each topic is kept."""
        for scope in self._scopes:
            scope.notes.setdefault(topic or sentence, sentence)

    def miss(self, reason: str) -> None:
        """Say that the source has lost allocations, so that no open scope has an exact peak."""
        for scope in self._scopes:
            scope.gap = reason

    def open(self, inherited_owners: Collection[str] = ()) -> Scope:
        gc.collect(1)  # so that cycles are collected at the same moments, whatever ran before
        self.catch_up()
        self.empty_pools()
        scope = Scope(_PART_POINTS, ModelledCard(self._setup) if self._setup else None)
        with self.lock:
            for owner in sorted(inherited_owners):
                for doubt in self._doubts_by_owner.get(owner, ()):
                    scope.doubt(doubt)
            for address, block in list(self.live.items()):
                if block.owner in inherited_owners:
                    self._place(scope, address, block)
                    scope.add(address, block, None)
            self._scopes.append(scope)
        return scope

    def close(self, scope: Scope) -> Usage:
        self.catch_up()
        if self._held(scope):
            gc.collect()  # slow, so only when a cycle may be all that holds them
            self.catch_up()
        with self.lock:
            self._scopes.remove(scope)
        return Usage(notes=[f"There is no exact peak, since {scope.gap}."]) if scope.gap else self.usage(scope)

    def usage(self, scope: Scope) -> Usage:
        ledger, held = scope.ledger, self._held(scope)
        held_by_site: Counter[AllocationSite] = Counter()
        for block in held.values():
            held_by_site[block.site] += block.nbytes
        usage = Usage(
            peak_bytes=ledger.peak.nbytes,
            held_bytes=held_by_site.total(),
            least_bytes=scope.least_bytes,
            allocations=line_shares(ledger.peak.holders(ledger), self.root),
            held=line_shares(held_by_site, self.root),
            line_peaks=line_shares(dict(ledger.highest.most_common(_MOST_LINE_PEAKS)), self.root),
            reached_by=next(iter(line_shares({ledger.peak.site: ledger.peak.step}, self.root)), None),
            holders=self.find_holders(held),
            stacked=ledger.timeline(self.root) if ledger.allocations else None,
            peak_ms=scope.peak_time and round(1000 * max(0, scope.peak_time - scope.started), 1),
            doubts=scope.doubts,
            notes=list(scope.notes.values()),
        )
        if card := scope.card:
            usage.parts, usage.card = scope.peak_parts(), card.figures()
            usage.allocated_bytes, usage.reserved_bytes = card.most_allocated_and_reserved
            if usage.card.fit:
                usage.card.fit.is_sure = scope.is_surely_full
        return usage

    def _place(self, scope: Scope, address: int, block: Block) -> None:
        if block.segment is None:
            self._ask(scope, address, Request(block.nbytes, block.stream, is_rough=block.is_rough), block.site)
        elif scope.card:
            key, nbytes = block.segment
            if not scope.card.has_segment(key):  # the pool took it before the scope began
                self._ask(scope, key, Request(nbytes, None, is_for_pool=True), block.site)
            scope.card.place_in_pool(address, block.nbytes)

    def _ask(self, scope: Scope, key: Hashable, request: Request, site: AllocationSite) -> None:
        if (card := scope.card) is None:
            return
        try:
            card.allocate(key, request, scope.ledger.live_bytes)
        except CardIsFull:
            self._name_asker(card, site)
            for part in self._scopes[1:]:
                if part.card:
                    part.card.shortfall, part.card.refusals = card.shortfall, part.card.refusals + 1
                    part.is_surely_full = part.least_bytes is None
            scope.is_surely_full = scope.least_bytes is None
            raise
        self._name_asker(card, site)
        if card.is_surely_full and scope.least_bytes is None:
            scope.is_surely_full = True

    def _name_asker(self, card: ModelledCard, site: AllocationSite) -> None:
        if card.shortfall and not card.shortfall.asker:
            line = line_name(portable_path(site.file, self.root), site.line)
            card.shortfall.asker = f"{line} ({site.op})" if site.op else line

    def _held(self, scope: Scope) -> dict[int, Block]:
        """What tests share outlives each of them, and is no test's leak."""
        with self.lock:
            return {address: each for address, each in scope.blocks.items() if scope is self.program or not each.owner}
