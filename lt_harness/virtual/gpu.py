"""The process's one virtual GPU. PyTorch, Triton and the CUDA runtime all launch and report through it."""

import functools
import math
import os
import sys
from collections.abc import Callable, Sequence
from types import FrameType

import msgspec

from lt_harness.devices.launch import SHARED_LIMIT, Dim3
from lt_harness.devices.sim.debug_info import Place
from lt_harness.devices.sim.findings import Finding
from lt_harness.devices.sim.program import Program
from lt_harness.units import GIB
from lt_harness.virtual import journal
from lt_harness.virtual.memory import Memory
from lt_harness.virtual.records import HostFinding, Launched, MadeUp, NotChecked, Record, Unsupported

_FRAMEWORKS = ("lt_harness", "torch", "triton", "_pytest", "pytest", "pluggy", "xdist", "execnet", "unittest")
_MOST_CALLERS = 6


class Card:
    """What the virtual GPU says that it is. The limits are an A100's, which most libraries have a path for."""

    name = "lt-harness virtual GPU"
    capability = (8, 0)
    total_memory = 80 * GIB  # only reported: allocations may go past it
    multiprocessors = 108
    threads_per_multiprocessor = 2048
    registers_per_multiprocessor = 65536
    warp_size = 32
    shared_bytes_per_block = SHARED_LIMIT
    shared_bytes_opt_in = 163 * 1024
    shared_bytes_per_multiprocessor = 164 * 1024
    l2_cache_bytes = 40 * 2**20


class VirtualGpu:
    def __init__(self) -> None:
        self.memory = Memory()
        self.test = ""  # pytest's id of the test that is running
        self.listeners: list[Callable[[Record], None]] = []
        self._named: set[tuple[str, str]] = set()

    def launch(
        self,
        program: Program,
        grid: Dim3,
        block: Dim3,
        shared_bytes: int,
        arguments: Sequence[bytes],
        *,
        name: str,
        max_shared_bytes: int | None = None,
        call: Place | None = None,
    ) -> Launched:
        """Check one launch, leave its results in memory, and record how it went.

        `arguments` has the bytes of each parameter, with real addresses for pointers. `call` is the line of host
        code that launched it, if that is not Python. A fault raises nothing, so that the program goes on.
        """
        # TODO(layout): run sim. Until then the launch is recorded as unfinished.
        launched = Launched(name, program.place, math.prod(grid), unfinished="sim is not connected", call=call)
        self.record(launched)
        return launched

    def host_finding(self, finding: Finding) -> None:
        """Report a fault in host code, or one that kept a kernel from being launched."""
        self.record(HostFinding(finding))

    def unsupported(self, what: str) -> None:
        """Rule out a clean verdict, even if the program catches the error that the caller goes on to raise."""
        self.record(Unsupported(what))

    def not_checked(self, library: str, function: str) -> None:
        if (library, function) not in self._named:
            self._named.add((library, function))
            self.record(NotChecked(library, function))

    def made_up(self, how: str) -> None:
        """Report that made-up values reached the host, by way of `how`, such as "cudaMemcpy" or ".item()"."""
        self.record(MadeUp(how))

    def record(self, record: Record) -> None:
        record.call = record.call or python_call()
        record.test = self.test
        if journal.FOLDER_VARIABLE in os.environ:
            journal.append(msgspec.json.encode(record))
        for listener in self.listeners:
            listener(record)


@functools.cache
def the_gpu() -> VirtualGpu:
    return VirtualGpu()


def python_call() -> Place | None:
    """The innermost line of the user's Python code that is running, with its callers."""
    frames: list[FrameType] = []
    frame: FrameType | None = sys._getframe(1)
    while frame and len(frames) < _MOST_CALLERS:
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if package not in _FRAMEWORKS and not frame.f_code.co_filename.startswith("<frozen"):
            frames.append(frame)
        frame = frame.f_back
    place = None
    for frame in reversed(frames):
        place = Place(frame.f_code.co_filename, frame.f_lineno, caller=place)
    return place
