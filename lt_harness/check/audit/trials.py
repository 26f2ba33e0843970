"""A trial is one run of a test at chosen sizes. These are the things that the search asks for, and is told."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

from lt_harness.check.launch_check import INTEGER_FAULTS
from lt_harness.model.sizes import Size
from lt_harness.sim import Finding
from lt_harness.virtual.records import HostFinding, Launched


@dataclass(frozen=True)
class Setup:
    """What a server is to collect, and what it allows a trial."""

    tests: tuple[str, ...]  # for pytest
    launch_files: tuple[str, ...]
    expression: str
    timeout: float
    host_bytes: int  # that a trial may take
    setup_script: str | None = None  # that builds the extensions
    ignored: tuple[str, ...] = ()  # files that have taken a server down as it collected them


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


class Ending(StrEnum):
    FINISHED = "finished"
    SKIPPED = "skipped"
    REFUSED = "refused"  # by the library's own code, or by Triton
    FAILED = "failed"  # in the test's own code; at a grown size, that says that the size is not a valid one
    STOPPED = "stopped"  # by something that the virtual GPU lacks, or by made-up values
    OVER_LIMIT = "over the memory limit"  # which the project has declared
    TIMED_OUT = "timed out"
    OUT_OF_MEMORY = "out of memory"
    CRASHED = "crashed"

    @property
    def is_costly(self) -> bool:
        return self in (Ending.TIMED_OUT, Ending.OUT_OF_MEMORY, Ending.CRASHED)


class KernelId(NamedTuple):
    """The instances of a template are one kernel."""

    file: str
    name: str

    @classmethod
    def of(cls, launch: Launched) -> "KernelId":
        name = launch.kernel.partition("<")[0].rpartition("::")[2].strip()
        return cls(launch.place.file if launch.place else "", name)


class Sighting(NamedTuple):
    """A finding, as one trial showed it."""

    finding: Finding
    record: Launched | HostFinding

    @property
    def cause(self) -> tuple[str, int, str]:
        """Findings with the same cause are one. Overflow and narrowing on one line need the same fix."""
        place = self.finding.place or self.record.call
        family = "integer" if self.finding.kind in INTEGER_FAULTS else self.finding.kind
        return (place.file, place.line, family) if place else ("", 0, family)

    @property
    def kernel(self) -> KernelId | None:
        return KernelId.of(self.record) if isinstance(self.record, Launched) else None


@dataclass(frozen=True)
class Trial:
    ending: Ending
    reason: str = ""
    launches: tuple[Launched, ...] = ()
    host_findings: tuple[HostFinding, ...] = ()
    declared: tuple[Size, ...] = ()  # with lt.size
    cpu_seconds: float = 0.0

    @cached_property
    def kernels(self) -> set[KernelId]:
        return {KernelId.of(launch) for launch in self.launches}

    @cached_property
    def sightings(self) -> dict[tuple[str, int, str], Sighting]:
        """The first sighting of each cause."""
        found = [Sighting(record.finding, record) for record in self.host_findings]
        for launch in self.launches:
            # After an overflow, a kernel may stray, or be refused, only because it was given the wrong integers.
            overflows = [each for each in found if each.finding.kind in INTEGER_FAULTS]
            consequences = ["out-of-bounds"] if overflows else []
            consequences += ["launch-limit"] if any(each.kernel is None for each in overflows) else []
            found += [Sighting(finding, launch) for finding in launch.findings if finding.kind not in consequences]
        return {sighting.cause: sighting for sighting in reversed(found)}

    @property
    def gpu_bytes(self) -> int:
        records: list[Launched | HostFinding] = [*self.launches, *self.host_findings]
        return max((record.allocated_bytes for record in records), default=0)
