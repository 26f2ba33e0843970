"""What a process writes in its journal."""

import msgspec

from lt_harness.devices.sim.debug_info import Place
from lt_harness.devices.sim.findings import Finding


class Event(msgspec.Struct, tag=True, kw_only=True, omit_defaults=True):
    call: Place | None = None  # the line of the user's program, with the calls that led to it
    test: str = ""  # pytest's id of the test that was running


class Launched(Event):
    kernel: str
    place: Place | None  # of the kernel
    blocks: int
    blocks_run: int = 0
    is_whole: bool = False
    unfinished: str = ""
    findings: list[Finding] = []
    largest_offset: int = 0  # in elements


class HostFinding(Event):
    finding: Finding


class Unsupported(Event):
    """The program needs something that the virtual GPU lacks, so it has no clean verdict."""

    what: str


class NotChecked(Event):
    """A closed library did some work, which the verdict names."""

    library: str
    function: str


class MadeUp(Event):
    """Values that were made up reached the host, where they may have decided something."""

    how: str


Record = Launched | HostFinding | Unsupported | NotChecked | MadeUp
