"""Turns this process's virtual GPU from checking kernels to counting bytes, for `profile --virtual`."""

import functools
import os
import pickle
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import replace
from pathlib import Path

from lt_harness.measure import in_process
from lt_harness.measure.caching.settings import AllocatorSettings
from lt_harness.measure.caching.snapshot import AllocatorRecorder, Stack
from lt_harness.measure.modelled_card import CardSetup
from lt_harness.measure.roofline import RooflineClock
from lt_harness.measure.tracker import Block, Tracker
from lt_harness.measure.usage import Usage
from lt_harness.model.allocations import VIRTUAL, AllocationSite, calling_site, portable_path
from lt_harness.model.frames import users_frames
from lt_harness.model.gpu_options import chosen_options
from lt_harness.model.places import Place
from lt_harness.units import MIB
from lt_harness.verdicts.doubts import Cost, DoubtKind
from lt_harness.verdicts.records import Doubted, Record
from lt_harness.virtual import compiled_libraries
from lt_harness.virtual.deferring import DeferringLauncher
from lt_harness.virtual.gpu import CARD, VirtualGpu, the_gpu
from lt_harness.virtual.memory import Allocation

_STORED_BYTES = 64 * MIB  # less than when checking, since computing real values is most of a profile's time
_EXAMPLE_BYTES = MIB  # the most that is taken for one of a compiler's own examples
_CONTEXT_MARGIN = 256 * MIB  # a context grows with the driver, and with the kernels that are loaded

# The segment of one of CuPy's pools, with its bytes, for which the next allocation stands.
pool_segment: ContextVar[tuple[int, int] | None] = ContextVar("pool_segment", default=None)
# The operator whose result compiled code is allocating.
compiled_op: ContextVar[str] = ContextVar("compiled_op", default="")
_is_asked_for = False


class Profiler:
    def __init__(self, gpu: VirtualGpu) -> None:
        self._gpu, self._is_context_given = gpu, chosen_options().context is not None
        self.clock = RooflineClock(CARD)
        margin = 0 if self._is_context_given else _CONTEXT_MARGIN
        self.setup = CardSetup(self.clock, CARD.memory_bytes, in_process.LIMIT, CARD.context_bytes, margin)
        self.tracker: Tracker = in_process.start_tracker(VIRTUAL, self._finish, self.setup)
        assert self.tracker.program.card
        self.card = self.tracker.program.card  # the one that the program sees
        self.recorder = AllocatorRecorder(self.card.allocator, self._stack, lambda: self.clock.device)
        if in_process.SNAPSHOT:
            self.recorder.start()
        # PyTorch's part replaces these.
        self.current_op: Callable[[], str] = lambda: ""
        self.label: Callable[[Block], None] = lambda block: None
        # The compiler works on a few examples unless its cache has the graph. Every run must count the same.
        self.is_compiling: Callable[[], bool] = lambda: False
        self._announced_pid = 0
        self._has_settings = False
        gpu.launcher = DeferringLauncher(gpu.memory, gpu.seed, self.clock)
        gpu.memory.room_bytes = _STORED_BYTES
        gpu.memory.on_allocate, gpu.memory.on_free = self._allocated, self.tracker.free
        gpu.listeners.append(self._hear)
        compiled_libraries.follow_loads()

    @property
    def free_bytes(self) -> int:
        self.tracker.catch_up()
        return max(0, CARD.memory_bytes - self.card.used_bytes)

    def site(self) -> AllocationSite:
        op = self.current_op()
        return calling_site(op.replace("empty_strided", compiled_op.get()) if compiled_op.get() else op)

    def change_settings(self, change: Callable[[AllocatorSettings], AllocatorSettings]) -> None:
        """PyTorch reads the environment when it first needs its allocator, so a script may still set it itself."""
        try:
            if not self._has_settings:
                self._has_settings = True
                self.setup.settings = AllocatorSettings.from_environment(os.environ)
            self.setup.settings = change(self.setup.settings)
        except ValueError as error:
            self._gpu.unsupported(str(error))
        self._follow_setup()

    def enlarge_context(self, nbytes: int, margin: int) -> None:
        """A library takes about this much from the driver. A context that the user gave includes it."""
        if not self._is_context_given:
            self.setup.context_bytes += nbytes
            self.setup.context_margin += margin
            self._follow_setup()

    def _follow_setup(self) -> None:
        for card in self.tracker.cards:
            card.follow_setup()

    def _allocated(self, allocation: Allocation) -> None:
        if self._announced_pid != os.getpid():
            self._announced_pid = os.getpid()
            in_process.announce_use()
            self.change_settings(lambda settings: settings)
        if allocation.nbytes <= _EXAMPLE_BYTES and self.is_compiling():
            return
        self.tracker.catch_up()
        block = Block(self.site(), allocation.nbytes, segment=pool_segment.get())
        self.label(block)
        self.tracker.allocate(allocation.address, block)

    def _hear(self, record: Record) -> None:
        if not isinstance(record, Doubted):
            return
        doubt = record.doubt
        if doubt.place:
            doubt = replace(doubt, place=Place(portable_path(doubt.place.file, self.tracker.root), doubt.place.line))
        if doubt.costs(Cost.UPPER_BOUND | Cost.LOWER_BOUND):
            self.tracker.doubt(doubt)
        elif doubt.kind is DoubtKind.MADE_UP_READ:
            self.tracker.note(doubt.sentence(), topic=doubt.kind)
        elif doubt.kind is DoubtKind.NOT_TUNED:
            self.tracker.note(doubt.sentence(), topic=doubt.what)

    def _stack(self) -> Stack:
        calls = [(frame.f_code.co_filename, frame.f_lineno or 0, frame.f_code.co_name) for frame in users_frames()]
        return (("PyTorch", 0, op), *calls) if (op := self.current_op()) else tuple(calls)

    def _finish(self, usage: Usage) -> None:
        if in_process.SNAPSHOT:
            Path(in_process.FOLDER, f"{os.getpid()}.snapshot").write_bytes(pickle.dumps(self.recorder.snapshot()))


@functools.cache
def the_profiler() -> Profiler | None:
    """Start profiling, if that is what this process is run for. Call it before anything is allocated."""
    return Profiler(the_gpu()) if in_process.FOLDER or _is_asked_for else None


def start_profiler() -> Profiler:
    """For a process that reads the model itself. Call it before any library that uses the GPU is imported."""
    global _is_asked_for
    _is_asked_for = True
    profiler = the_profiler()
    assert profiler
    return profiler
