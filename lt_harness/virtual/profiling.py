"""Turns this process's virtual GPU from checking kernels to counting bytes, for `profile --virtual`."""

import functools
import os
from collections.abc import Callable
from dataclasses import replace

from lt_harness.measure import in_process
from lt_harness.measure.tracker import Doubts, Tracker
from lt_harness.model.allocations import VIRTUAL, calling_site, portable_path
from lt_harness.model.places import Place
from lt_harness.units import MIB
from lt_harness.verdicts.doubts import MADE_UP_ON_HOST, Cost
from lt_harness.verdicts.records import Doubted, NotChecked, Record
from lt_harness.virtual.deferring import DeferringLauncher
from lt_harness.virtual.gpu import VirtualGpu, the_gpu
from lt_harness.virtual.memory import Allocation

_STORED_BYTES = 64 * MIB  # less than when checking, since computing real values is most of a profile's time


class Profiler:
    def __init__(self, gpu: VirtualGpu) -> None:
        self.tracker: Tracker = in_process.start_tracker(VIRTUAL)
        self.current_op: Callable[[], str] = lambda: ""  # PyTorch's part replaces this
        self._announced_pid = 0
        gpu.launcher = DeferringLauncher(gpu.memory, gpu.seed)
        gpu.memory.room_bytes = _STORED_BYTES
        gpu.memory.on_allocate, gpu.memory.on_free = self._allocated, self.tracker.free
        gpu.listeners.append(self._weigh)

    def _allocated(self, allocation: Allocation) -> None:
        if self._announced_pid != os.getpid():
            self._announced_pid = os.getpid()
            in_process.announce_use()
        self.tracker.catch_up()
        self.tracker.allocate(allocation.address, calling_site(self.current_op()), allocation.nbytes)

    def _weigh(self, record: Record) -> None:
        """Note whatever could make the figures differ from a GPU's."""
        match record:
            case Doubted(doubt) if doubt.kind in MADE_UP_ON_HOST:
                place = doubt.place and Place(portable_path(doubt.place.file, self.tracker.root), doubt.place.line)
                reason = replace(doubt, place=place).reason
                found = Doubts(
                    upper_bound=reason if doubt.costs(Cost.LOWER_BOUND) else "",
                    lower_bound=reason if doubt.costs(Cost.UPPER_BOUND) else "",
                )
            case NotChecked(library="torch.compile"):
                found = Doubts(notes=["torch.compile ran eagerly; its fused kernels would keep other tensors."])
            case _:
                return
        self.tracker.doubt(found)


@functools.cache
def the_profiler() -> Profiler | None:
    """Start profiling, if that is what this process is run for. Call it before anything is allocated."""
    return Profiler(the_gpu()) if in_process.FOLDER else None
