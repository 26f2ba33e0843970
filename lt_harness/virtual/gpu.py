"""The process's one virtual GPU. PyTorch, Triton and the CUDA runtime all launch and report through it."""

import contextlib
import functools
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Protocol

import msgspec

from lt_harness.model.frames import users_frames
from lt_harness.model.gpu_options import chosen_card, chosen_seed
from lt_harness.model.launches import Dim3
from lt_harness.model.places import Place
from lt_harness.sim import Program
from lt_harness.units import MIB
from lt_harness.verdicts.doubts import Doubt, DoubtKind
from lt_harness.verdicts.findings import Finding
from lt_harness.verdicts.records import Doubted, Filled, HostFinding, Launched, NotChecked, Record
from lt_harness.virtual import journal
from lt_harness.virtual.launch_memory import pointers_in_argument
from lt_harness.virtual.launching import Effort, Launcher
from lt_harness.virtual.memory import STORED_BYTES, Allocation, Memory
from lt_harness.virtual.short_grids import ShortGrids
from lt_harness.virtual.varied_inputs import VariedInputs

_MOST_CALLERS = 6
_ROOM_FOR_FLOATS = {Effort.FULL: STORED_BYTES, Effort.MODEST: 16 * MIB, Effort.FAULTS_ONLY: 0}


CARD = chosen_card()  # its memory is only reported: allocations may go past it


class SiteMeter(Protocol):
    """Measures the sites of native host code."""

    def restart(self) -> None: ...

    def report(self) -> None: ...


class VirtualGpu:
    def __init__(self) -> None:
        self.memory = Memory()
        self.test = ""  # pytest's id of the test that is running
        self.listeners: list[Callable[[Record], None]] = []
        self.is_grown = False  # whether an audit has changed the sizes of what is running
        self.seed = chosen_seed()
        self.launcher = Launcher(self.memory, self.seed)
        self.launch_count = 0
        self.measures_sites = False
        self.host_sites: SiteMeter | None = None  # once such code is loaded
        self._grids, self._varied = ShortGrids(), VariedInputs()
        self._launch_lock = threading.Lock()
        self._named: set[tuple[str, str]] = set()
        self._last_record: Record | None = None
        self._test_given_made_up: str | None = None

    def begin_test(self, test: str) -> None:
        """An empty id ends the test that is running."""
        if self.host_sites:
            self.host_sites.report()
            self.host_sites.restart()
        self.test = test

    def set_effort(self, effort: Effort) -> None:
        self.launcher.effort = effort
        self.memory.room_bytes = _ROOM_FOR_FLOATS[effort]
        self.measures_sites = self.launcher.measures_sites = effort is not Effort.FULL
        if self.host_sites:  # a trial of an audit begins, whose peaks may be lower than the last one's
            self.host_sites.restart()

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
        notes: Sequence[str] = (),
        is_trial: bool = False,
        is_librarys: bool = False,
        misreads: Sequence[Finding] = (),
    ) -> Launched:
        """Check one launch, leave its results in memory, and record how it went.

        `arguments` has the bytes of each parameter, with real addresses for pointers. `max_shared_bytes` is the
        dynamic shared memory that the host opted in to. `call` is the line of host code that launched it, if that
        is not Python. `notes` are added to its findings. A trial is checked, but leaves memory as it was.
        A fault raises nothing, so that the program goes on. The launch of a library's own kernel is not recorded:
        the caller knows what that library means by it, and records what stands. `misreads` are faults in its
        arguments, which take the place of what follows from them.
        """

        def run(grid: Dim3, is_trial: bool = True) -> Launched:
            return self.launcher.launch(
                program, grid, block, shared_bytes, arguments, name, max_shared_bytes, call or python_call(), is_trial
            )

        if self.host_sites:
            self.host_sites.report()
        with self._launch_lock:
            if is_librarys:
                return run(grid, is_trial)
            self.launch_count += 1
            reached = [
                (parameter, allocation)
                for parameter, data in zip(program.parameters, arguments, strict=True)
                for _, allocation in pointers_in_argument(self.memory, parameter, data)
            ]
            for _, allocation in reached:
                allocation.drop_assumption()
            is_brief = is_trial or self.launcher.effort is Effort.FAULTS_ONLY
            varied = self._varied.findings(program, math.prod(grid), [] if is_brief else reached, lambda: run(grid))
            launched = run(grid, is_trial)
            launched.findings = tuple(misreads) or launched.findings
            varied.add_to(launched)
            if launched.gaps and not launched.findings and not is_trial:
                allocations = dict.fromkeys(allocation for _, allocation in reached)
                launched.gaps = self._grids.blame(launched, allocations, run)
        launched.findings = tuple(each.with_notes(*notes) for each in launched.findings)
        self.record(launched)
        return launched

    def note_filled(self, allocation: Allocation | None) -> None:
        """Report that something other than a checked kernel has put new values into an allocation."""
        if allocation and allocation.has_gap:
            allocation.has_gap = False
            self.record(Filled(allocation.serial))

    def host_finding(self, finding: Finding) -> None:
        """Report a fault in host code, or one that kept a kernel from being launched."""
        self.record(HostFinding(finding, self.memory.allocated_bytes))

    def doubt(self, kind: DoubtKind, what: str, call: Place | None = None) -> None:
        """`call` is the line of host code that it is about, if that is not Python."""
        call = call or python_call()
        self.record(Doubted(Doubt(kind, what, call), call=call))

    def unsupported(self, what: str, call: Place | None = None) -> None:
        """Rule out a clean verdict, even if the program catches the error that the caller goes on to raise."""
        self.doubt(DoubtKind.UNSUPPORTED, what, call)

    def note_second_gpu(self) -> None:
        """The program may be right on its own machine, so the error that it gets is not its failure."""
        self.unsupported("a second GPU (under `torchrun`, one rank stands for all)")

    def not_checked(self, library: str, function: str) -> None:
        if (library, function) not in self._named:
            self._named.add((library, function))
            self.record(NotChecked(library, function))

    def made_up(self, how: str, kind: DoubtKind, call: Place | None = None) -> None:
        """Report that made-up values reached the host, by way of `how`. `kind` says what they may decide there."""
        self._test_given_made_up = self.test
        self.doubt(kind, how, call)

    @property
    def has_given_made_up_values(self) -> bool:
        """Whether any have reached the host in this test, or in this program if it is no test."""
        return self._test_given_made_up == self.test

    @contextlib.contextmanager
    def recording(self) -> Iterator[list[Record]]:
        """Gives a list to which every record is added while the block runs."""
        records: list[Record] = []
        self.listeners.append(listener := records.append)
        try:
            yield records
        finally:
            self.listeners.remove(listener)

    def record(self, record: Record) -> None:
        record.call = record.call or python_call()
        record.test = self.test
        is_repeat = isinstance(record, Doubted) and record == self._last_record  # a loop may read a great many
        self._last_record = record
        if journal.FOLDER and not is_repeat:
            journal.append(msgspec.json.encode(record))
        for listener in self.listeners:
            listener(record)


@functools.cache
def the_gpu() -> VirtualGpu:
    return VirtualGpu()


def python_call(skipping: int = 0) -> Place | None:
    """The innermost line of the user's Python code that is running, less `skipping` frames, with its callers."""
    place = None
    for frame in reversed(list(islice(users_frames(), skipping, skipping + _MOST_CALLERS))):
        place = Place(frame.f_code.co_filename, frame.f_lineno, caller=place)
    return place
