"""What happened in a run, as every route reports it to the judge. A process writes these in its journal."""

from enum import StrEnum
from typing import NamedTuple

import msgspec

from lt_harness.model.launches import Dim3
from lt_harness.model.places import Place
from lt_harness.verdicts.doubts import Doubt
from lt_harness.verdicts.findings import ExcusedWrap, Finding
from lt_harness.verdicts.sites import SiteReach


class Event(msgspec.Struct, tag=True, kw_only=True, omit_defaults=True):
    call: Place | None = None  # the line of the user's program, with the calls that led to it
    test: str = ""  # pytest's id of the test that was running


class KernelId(NamedTuple):
    """The instances of a template are one kernel."""

    file: str
    name: str


class TensorSize(NamedTuple):
    elements: int
    itemsize: int
    largest_offset: int | None = None  # into it, if that was measured
    lowest_store: int | None = None  # in bytes, likewise

    @property
    def is_barely_reached(self) -> bool:
        """Whether it is large enough for an offset to overflow, and yet the offsets into it stayed small."""
        return self.elements > 2**31 and self.largest_offset is not None and self.largest_offset < 2**28


class Gap(NamedTuple):
    """A part of a new buffer that a launch left unwritten."""

    buffer: int
    finding: Finding
    is_grids_fault: bool = False  # a larger grid would have written it


class Launched(Event):
    """A buffer is known by a number, which no other buffer of the same process has."""

    kernel: str
    place: Place | None  # of the kernel
    blocks: int
    blocks_run: int = 0
    is_whole: bool = False
    findings: tuple[Finding, ...] = ()  # as sim gave them; the judge decides which stand
    doubts: tuple[Doubt, ...] = ()
    excused: tuple[ExcusedWrap, ...] = ()
    largest_offset: int = 0  # in elements
    used: tuple[int, ...] = ()  # the buffers that it read or wrote
    written: tuple[int, ...] = ()
    gaps: tuple[Gap, ...] = ()
    replaced_headers: tuple[str, ...] = ()
    grid: Dim3 = (1, 1, 1)
    tensors: tuple[TensorSize, ...] = ()  # the buffers that the arguments point into
    integers: tuple[tuple[str, int], ...] = ()  # its integer arguments by name, where sites are measured
    lines: tuple[int, ...] = ()  # of the kernel's file that were compiled, where sites are measured
    code_path: str = ""  # the same for launches that compiled the same lines for the same types
    allocated_bytes: int = 0  # on the whole GPU, as it was launched
    library: str = ""  # such as CuPy, if the kernel is that library's own and not the program's
    block_noun: str = "block"  # in the kernel's language
    size: str = ""  # its name in a launch file
    build: str = "any"  # the type of `index_t`, where that makes a difference
    sites: tuple[SiteReach, ...] = ()  # if the launch measured them

    @property
    def kernel_id(self) -> KernelId:
        name = self.kernel.partition("<")[0].rpartition("::")[2].strip()
        return KernelId(self.place.file if self.place else "", name)


class Filled(Event):
    """Something other than a checked kernel wrote into a buffer that had a gap."""

    buffer: int


class Returned(Event):
    """These buffers are declared to be outputs, so all of each must have been written."""

    buffers: tuple[int, ...]


class HostFinding(Event):
    finding: Finding
    allocated_bytes: int = 0


class HostExcuse(Event):
    """A wrong integer of host code reached something that matters, but a rule says that it is deliberate."""

    wrap: ExcusedWrap


class HostSites(Event):
    """The sites of host code whose peaks have risen, since the last such record of the same test."""

    sites: tuple[SiteReach, ...]
    allocated_bytes: int = 0


class Doubted(Event):
    """A doubt that belongs to no one launch."""

    doubt: Doubt


class NotChecked(Event):
    """A closed library did some work, which the verdict names."""

    library: str
    function: str


class TestEnding(StrEnum):
    """Each value follows a count of tests in the verdict."""

    PASSED = "passed"
    FAILED = "failed"
    SKIPPED = "skipped"
    FAULT = "ran into a finding"
    UNDECIDED = "ran to the end on made-up values, which is no pass"
    STOPPED = "stopped early"


class TestEnded(Event):
    ending: TestEnding
    reason: str = ""


class WantsAnotherCard(Event):
    """A test, or a file of them, skipped itself on this card."""

    reason: str


# virtual/boot.py writes the rest as plain JSON, so that a process which never uses the GPU need not import this module.


class ChildStarted(Event):
    command: str
    pid: int = 0


class Missing(Event):
    """The program tried to import this package, which is not installed."""

    package: str


class Foreign(Event):
    """The program imported a language or a release whose kernels the virtual GPU cannot run."""

    name: str
    remedy: str = ""


class Unusable(Event):
    """The virtual GPU could not start."""

    reason: str


Record = (
    Launched
    | Filled
    | Returned
    | HostFinding
    | HostExcuse
    | HostSites
    | Doubted
    | NotChecked
    | TestEnded
    | WantsAnotherCard
    | ChildStarted
    | Missing
    | Foreign
    | Unusable
)
