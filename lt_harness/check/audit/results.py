"""What the search learned from one test or launch file."""

from dataclasses import dataclass, field

from lt_harness.model.places import Place
from lt_harness.verdicts.findings import Finding
from lt_harness.verdicts.judge import FaultId
from lt_harness.verdicts.records import KernelId


@dataclass(frozen=True)
class FailingCall:
    """The smallest value of one size at which a finding showed."""

    test: str  # the row
    parameter: str | None  # None for a test that has no sizes
    value: int | None
    bytes: int  # of GPU memory in use when it fails
    sizes: dict[str, int]  # all that differ from the row's own
    is_pair: bool  # whether another size was held at its largest value
    finding: Finding
    call: Place | None


@dataclass
class Fault:
    cause: FaultId
    kernels: list[KernelId]  # none for host code
    failing: list[FailingCall]

    @property
    def smallest(self) -> FailingCall:
        return min(self.failing, key=lambda call: call.bytes)


@dataclass
class Reach:
    """How far one test took one kernel."""

    kernel: KernelId
    line: int
    largest_offset: int = 0
    largest_tensor: int = 0  # in elements
    unfinished: str = ""  # why a launch has no verdict
    limit: str = ""  # why it need not be checked at larger sizes
    obstacle: str = ""  # why it was not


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
    reaches: list[Reach] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)
