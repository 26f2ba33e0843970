"""What a process writes in its journal."""

from enum import StrEnum
from typing import NamedTuple

import msgspec

from lt_harness.model.launches import Dim3
from lt_harness.model.places import Place
from lt_harness.sim import ExcusedWrap, Finding


class Event(msgspec.Struct, tag=True, kw_only=True, omit_defaults=True):
    call: Place | None = None  # the line of the user's program, with the calls that led to it
    test: str = ""  # pytest's id of the test that was running


class TensorSize(NamedTuple):
    elements: int
    itemsize: int


class Launched(Event):
    kernel: str
    place: Place | None  # of the kernel
    blocks: int
    blocks_run: int = 0
    is_whole: bool = False
    unfinished: str = ""  # why this launch has no verdict
    findings: tuple[Finding, ...] = ()
    excused: tuple[ExcusedWrap, ...] = ()
    largest_offset: int = 0  # in elements
    unknown_integers: tuple[str, ...] = ()  # the arguments whose integers it read, though not even their range is known
    written: tuple[int, ...] = ()  # the serial numbers of allocations
    gaps: tuple[tuple[int, Finding], ...] = ()  # what it left unwritten in new allocations, by their serial numbers
    short_grids: tuple[tuple[int, Finding], ...] = ()  # those gaps that are faults, unless a later launch fills them
    replaced_headers: tuple[str, ...] = ()
    grid: Dim3 = (1, 1, 1)
    tensors: tuple[TensorSize, ...] = ()  # the allocations that the arguments point into
    code_path: str = ""  # the same for launches that compiled the same lines for the same types
    allocated_bytes: int = 0  # on the whole GPU, as it was launched
    block_noun: str = "block"  # in the kernel's language


class HostFinding(Event):
    finding: Finding
    allocated_bytes: int = 0


class HostExcuse(Event):
    """A wrong integer of host code reached something that matters, but a rule says that it is deliberate."""

    wrap: ExcusedWrap


class Unsupported(Event):
    """The program needs something that the virtual GPU lacks, so it has no clean verdict."""

    what: str
    kernel: str = ""  # that could not be launched because of it
    place: Place | None = None  # of that kernel


class NotChecked(Event):
    """A closed library did some work, which the verdict names."""

    library: str
    function: str


class Sizes(StrEnum):
    """What made-up values mean for the sizes of later tensors."""

    UNAFFECTED = "unaffected"  # they are floats or truths
    LARGEST = "largest"  # they are the largest that a GPU could give
    UNKNOWN = "unknown"


class MadeUp(Event):
    """Values that were made up reached the host, where they may have decided something."""

    how: str
    sizes: Sizes = Sizes.UNAFFECTED


class Ending(StrEnum):
    """How a test ended. Each value follows a count of tests in the verdict."""

    PASSED = "passed"
    FAILED = "failed"
    SKIPPED = "skipped"
    FAULT = "ran into a finding"
    UNDECIDED = "ran to the end on made-up values, which is no pass"
    STOPPED = "stopped early"


class TestEnded(Event):
    ending: Ending
    reason: str = ""


# boot.py writes the rest as plain JSON, so that a process which never uses the GPU need not import this module.


class ChildStarted(Event):
    command: str
    pid: int = 0


class Missing(Event):
    """The program tried to import this package, which is not installed."""

    package: str


class Unusable(Event):
    """The virtual GPU could not start."""

    reason: str


Record = (
    Launched
    | HostFinding
    | HostExcuse
    | Unsupported
    | NotChecked
    | MadeUp
    | TestEnded
    | ChildStarted
    | Missing
    | Unusable
)
