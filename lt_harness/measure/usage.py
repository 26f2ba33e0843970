"""The figures of a program, a test or a block, as its process reports them. A result's fields say more of each."""

from dataclasses import dataclass, field

from lt_harness.model.allocations import Holder, LineShare, PeakPart, StackedTimeline
from lt_harness.verdicts.doubts import Cost, Doubt


@dataclass
class Shortfall:
    """The first request that the card could not serve, and what filled the card then."""

    asker: str  # the line and its operator
    asked_bytes: int
    tensor_bytes: int
    workspace_bytes: int  # with the allocator's rounding
    stranded_bytes: int  # of the cache, in pieces that are too small and cannot be given back
    context_bytes: int


@dataclass
class Fit:
    limit_bytes: int
    shortfall: Shortfall | None = None
    is_sure: bool = False  # the shortfall came before any doubt, and with the least workspaces too
    close_call: str = ""  # what is only estimated, if that could decide
    has_context_margin: bool = False  # the context is one such estimate
    fits_if_expandable: bool | None = None  # None if segments are expandable already
    retries: int = 0  # how often the cache had to be emptied
    refusals: int = 0  # how often the program was given OutOfMemoryError


@dataclass
class CardFigures:
    """What the model of a card gives, besides the bytes that were allocated and reserved."""

    context_bytes: int
    avg_mib: float
    max_mib: float
    timeline: list[tuple[float, float]] = field(default_factory=list)
    fit: Fit | None = None  # None if that was not asked


@dataclass
class Usage:
    peak_bytes: int | None = None
    held_bytes: int | None = None
    least_bytes: int | None = None  # the peak before the first doubt that a GPU may take less
    allocated_bytes: int | None = None
    reserved_bytes: int | None = None
    card: CardFigures | None = None
    peak_ms: float | None = None
    allocations: list[LineShare] = field(default_factory=list)
    held: list[LineShare] = field(default_factory=list)
    line_peaks: list[LineShare] = field(default_factory=list)
    reached_by: LineShare | None = None
    parts: list[PeakPart] = field(default_factory=list)
    holders: list[Holder] = field(default_factory=list)
    stacked: StackedTimeline | None = None
    doubts: list[Doubt] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    processes: int = 1  # whose peaks are added up

    def doubt_that_costs(self, cost: Cost) -> Doubt | None:
        return next((doubt for doubt in self.doubts if doubt.costs(cost)), None)
