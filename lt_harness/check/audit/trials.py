"""A trial is one run of a test at chosen sizes. These are the things that the search asks for, and is told."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property

from lt_harness.model.gpu_options import GpuOptions
from lt_harness.model.sizes import Size
from lt_harness.verdicts.judge import FaultId, Judge, JudgedFinding
from lt_harness.verdicts.records import HostFinding, KernelId, Launched, Record


@dataclass(frozen=True)
class ServerSetup:
    """What a server is to collect, and what it allows a trial."""

    tests: tuple[str, ...]  # for pytest
    launch_files: tuple[str, ...]
    expression: str
    timeout: float
    host_bytes: int  # that a trial may take
    gpu: GpuOptions
    ignored: tuple[str, ...] = ()  # files that have taken a server down as it collected them
    script: tuple[str, ...] = ()  # the words after `python`, in place of tests
    variables: tuple[tuple[str, str], ...] = ()  # that lead to the project's build, which a cluster's workers lack


@dataclass(frozen=True)
class Row:
    """One set of a test's parameters, or one size and build of a launch file."""

    name: str  # pytest's id
    sizes: dict[str, int]  # the integers that may be sizes
    choices: dict[str, str]  # the other parameters, as text


@dataclass(frozen=True)
class Subject:
    """A test function with all its rows, or a launch file."""

    name: str
    file: str
    rows: tuple[Row, ...] = ()
    error: str = ""  # why it cannot be collected
    is_skipped: bool = False  # the file skips itself, and `error` has its reason

    @property
    def is_launch_file(self) -> bool:
        return self.file.endswith(".toml")


@dataclass(frozen=True)
class Attempt:
    """Asks for a trial."""

    subject: str
    row: str
    sizes: Mapping[str, int] = field(default_factory=dict)  # those that differ from the row's
    is_quick: bool = True  # values are not worked out, and so the test's assertions stand aside
    cpu_seconds: float | None = None
    to_the_end: bool = False  # it goes on after its last launch, so that its reference can object to the sizes


class Ending(StrEnum):
    FINISHED = "finished"
    SKIPPED = "skipped"
    REFUSED = "refused"  # by the library's own code, or by Triton
    FAILED = "failed"  # in the test's own code; at a grown size, that says that the size is not a valid one
    STOPPED = "stopped"  # by something that the virtual GPU lacks, by made-up values, or by a counted limit
    OVER_LIMIT = "over the memory limit"  # which the project has declared
    TIMED_OUT = "timed out"
    OUT_OF_MEMORY = "out of memory"
    CRASHED = "crashed"

    @property
    def is_costly(self) -> bool:
        return self in (Ending.TIMED_OUT, Ending.OUT_OF_MEMORY, Ending.CRASHED)


@dataclass(frozen=True)
class Trial:
    ending: Ending
    reason: str = ""
    records: tuple[Record, ...] = ()
    declared: tuple[Size, ...] = ()  # the sizes that it met besides its row's, the likeliest first
    cpu_seconds: float = 0.0
    strict: bool = False

    @cached_property
    def judge(self) -> Judge:
        return Judge(self.records, strict=self.strict)

    @property
    def launches(self) -> list[Launched]:
        return self.judge.launches

    @cached_property
    def kernels(self) -> set[KernelId]:
        return {launch.kernel_id for launch in self.launches}

    @cached_property
    def findings(self) -> dict[FaultId, JudgedFinding]:
        return {judged.id: judged for judged in self.judge.findings}

    @property
    def gpu_bytes(self) -> int:
        return max(map(bytes_in_use, self.records), default=0)


def bytes_in_use(record: Record) -> int:
    return record.allocated_bytes if isinstance(record, Launched | HostFinding) else 0
