"""What the search learned from one test or launch file."""

import math
from dataclasses import dataclass, field
from enum import IntEnum, auto
from typing import ClassVar, NamedTuple

from lt_harness.model.places import Place
from lt_harness.verdicts.doubts import Doubt
from lt_harness.verdicts.findings import Finding
from lt_harness.verdicts.judge import FaultId
from lt_harness.verdicts.records import KernelId


@dataclass(frozen=True)
class FailingCall:
    """The smallest value of one size at which a finding showed."""

    test: str  # the row
    parameter: str | None  # None for a test that has no sizes
    value: int | None
    bytes: int  # of the tensors of the library's largest launch
    sizes: dict[str, int]  # all that differ from the row's own
    finding: Finding
    call: Place | None
    condition: str  # in words such as `rows * width > 2^31`
    is_joint: bool = False  # whether it takes several sizes that could each move alone
    is_exact: bool = True  # whether the value just below was seen to pass
    is_last_tile: bool = False  # whether only a row of just under 2^31 elements fails, which is listed and no fault

    def counts(self, ceiling: int) -> bool:
        return self.bytes <= ceiling and not self.is_last_tile


@dataclass
class AuditFault:
    id: FaultId
    kernels: list[KernelId]  # none for host code
    failing: list[FailingCall]

    @property
    def smallest(self) -> FailingCall:
        return min(self.failing, key=lambda call: call.bytes)


class SiteState(IntEnum):
    """How far a site was taken. Where tests differ, the later one here stands."""

    NOT_TAKEN = auto()  # it is on a branch that no block took
    CONSTANT = auto()  # no size makes it grow
    IN_DOUBT = auto()
    LIMITED = auto()  # by a refusal, a declared limit or the ceiling on memory
    PASSED = auto()  # it got past its limit, so any fault there has been found


@dataclass(frozen=True)
class SiteResult:
    state: SiteState
    name: str
    limit: str = ""  # what keeps it from going further
    doubt: Doubt | None = None
    beyond_bytes: int | None = None  # that would take it past its limit, where only the ceiling is in the way


@dataclass
class Reach:
    """How far one test took one kernel."""

    TENSORS: ClassVar[str] = "tensors"  # the key of the kernel's largest tensor, which is aimed at 2^31 like a site

    kernel: KernelId
    line: int
    largest_offset: int = 0
    largest_tensor: int = 0  # in elements
    sites: dict[str, SiteResult] = field(default_factory=dict)
    doubts: list[Doubt] = field(default_factory=list)  # that no other test can settle
    compiled_lines: set[int] = field(default_factory=set)  # of the kernel's file
    deliberate_lines: set[int] = field(default_factory=set)  # at which a rule excused a wrap

    def add(self, key: str, site: SiteResult) -> None:
        if key not in self.sites or _rank(site) > _rank(self.sites[key]):
            self.sites[key] = site

    def join(self, other: "Reach") -> None:
        self.largest_offset = max(self.largest_offset, other.largest_offset)
        self.largest_tensor = max(self.largest_tensor, other.largest_tensor)
        self.doubts += other.doubts
        self.compiled_lines |= other.compiled_lines
        for key, site in other.sites.items():
            self.add(key, site)


def _rank(site: SiteResult) -> tuple[int, float]:
    return site.state, -(site.beyond_bytes or math.inf)


class Leverage(NamedTuple):
    """What a test's sizes can do to a site."""

    sizes: int  # that may grow it
    factor: float  # its value if each of them were 1


@dataclass
class SubjectResult:
    name: str
    file: str
    problem: str = ""  # how it went wrong at its own sizes, such as "crashed"
    reason: str = ""  # for that, or for being skipped
    rows: int = 0
    rows_run: int = 0
    rows_grown: int = 0
    trials: int = 0
    cpu_seconds: float = 0.0
    sizes: list[str] = field(default_factory=list)  # that were grown
    obstacles: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # for the whole audit
    reaches: list[Reach] = field(default_factory=list)
    faults: list[AuditFault] = field(default_factory=list)
    # For the later tests of its series, by digests; see search/groundwork.py.
    code_grown: set[str] = field(default_factory=set)
    sites_passed: set[str] = field(default_factory=set)
    sites_limited: dict[str, list[Leverage]] = field(default_factory=dict)
    trace: list[str] = field(default_factory=list)  # a line for each trial
    is_partial: bool = False  # its search had not ended
