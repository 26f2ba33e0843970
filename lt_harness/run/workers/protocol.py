"""Defines what the runner and its worker say to each other."""

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import TYPE_CHECKING

from lt_harness.devices.physical import GpuIdentity
from lt_harness.model.gpu_options import GpuOptions
from lt_harness.model.launches import Launch
from lt_harness.results.record import Result, Status
from lt_harness.run.discovery.entries import Entry
from lt_harness.run.workers.auditor import AuditJob
from lt_harness.run.workers.room import Room

if TYPE_CHECKING:
    from lt_harness.check.audit.results import SubjectResult

BASE_SECONDS = 30  # for a phase of the smallest case


@dataclass(frozen=True)
class Job:
    entry: Entry
    build: str
    device: str
    seed: int
    timeout: float | None = None  # in place of the case's
    sim_stands_in: bool = True  # if the device skips the case; not when the run has sim rows anyway
    stands_in_for: str | None = None
    limit: Room = field(default_factory=Room)  # beside what is free
    arch: str | None = None  # in place of the default, or of a launch file's
    gpu: GpuOptions = field(default_factory=GpuOptions)  # for the cuda device on the virtual GPU

    @property
    def batch(self) -> object:
        """Jobs in a row that agree in this stay on one slot where they can."""
        return self.entry.name, self.device, self.seed

    def following(self, job: "AnyJob", done: "Done") -> "Job":
        """Returns this job as it runs after the one before it in its batch."""
        return self

    def result(self, status: Status, detail: str = "") -> Result:
        result = Result(self.entry.name, self.entry.op, self.build, self.device, self.seed, status, detail)
        result.suite, result.stands_in_for = self.entry.suite, self.stands_in_for
        return result


AnyJob = Job | AuditJob


@dataclass(frozen=True)
class Hold:
    """Asks the worker to hold this many bytes on its device, and no others."""

    nbytes: int


@dataclass(frozen=True)
class Ready:
    hardware: str
    gpu: GpuIdentity | None
    sampled: bool  # whether the device has memory to measure


@dataclass(frozen=True)
class Phase:
    """This tells the runner what the worker now begins, and how long that may take."""

    doing: str
    seconds: float


class Mark(Enum):
    """At each mark the worker stands still until its memory has been read. The answer is a `Reading`."""

    BASELINE = auto()
    START = auto()
    HIGH_WATER = auto()
    STOP = auto()
    LEVEL = auto()


@dataclass(frozen=True)
class Reading:
    own_bytes: int | None  # None unless the meter sees this worker alone
    interval: float  # seconds between samples; 0 if there is no meter


@dataclass(frozen=True)
class Done:
    result: Result
    kernels: tuple[Launch, ...] = ()  # one for each kernel, without arguments
    needs_new_worker: bool = False  # the worker may hold damage or leaks, and must be replaced
    left_to_sim: bool = False  # this device skipped the case, but sim could run it
    lacked_room: bool = False  # so another machine might run it
    audited: "SubjectResult | None" = None
