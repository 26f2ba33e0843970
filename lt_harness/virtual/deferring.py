"""Launches kernels for a profile, which needs their results only where the program goes on to use them.

A launch on small, real values is put off until something touches its memory. Any other never runs, and what it may
write is made up.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from lt_harness.measure.roofline import RooflineClock
from lt_harness.model.launches import Dim3
from lt_harness.model.places import Place
from lt_harness.sim import Program
from lt_harness.units import MIB
from lt_harness.verdicts.records import Launched
from lt_harness.virtual.contents import Unknown
from lt_harness.virtual.launch_memory import pointers_in_argument, pointers_in_table
from lt_harness.virtual.launching import Launcher
from lt_harness.virtual.memory import Allocation, Memory

_MOST_WAITING = 1000
_FLOAT_RESULT_BYTES = MIB  # floats seldom set a size, so more than this of them is not worth a run


@dataclass
class _Waiting:
    run: Callable[[], object]
    used: set[Allocation]
    written: set[Allocation]


class DeferringLauncher(Launcher):
    def __init__(self, memory: Memory, seed: int, clock: RooflineClock) -> None:
        # A launch that runs late needs its allocations though they have been freed, so it gets a table of its own.
        super().__init__(Memory(), seed)
        self._live, self._clock = memory, clock
        self._waiting: list[_Waiting] = []
        self._is_busy = False

    def launch(
        self,
        program: Program,
        grid: Dim3,
        block: Dim3,
        shared_bytes: int,
        arguments: Sequence[bytes],
        name: str,
        max_shared_bytes: int | None,
        call: Place | None,
        is_trial: bool,
    ) -> Launched:
        def run() -> Launched:
            return Launcher.launch(
                self, program, grid, block, shared_bytes, arguments, name, max_shared_bytes, call, is_trial
            )

        if not is_trial:
            self._is_busy = True
            try:
                waiting = _Waiting(run, *self._reach(program, arguments))
                is_worth_running = _is_worth_running(waiting)
            finally:
                self._is_busy = False
            self._clock.run(sum(allocation.nbytes for allocation in waiting.used))
            if is_worth_running:
                self._put_off(waiting)
            else:
                _make_up(waiting.written)
        return Launched(name, program.place, grid[0] * grid[1] * grid[2], call=call)

    def _reach(self, program: Program, arguments: Sequence[bytes]) -> tuple[set[Allocation], set[Allocation]]:
        """Return the allocations that the launch can get at, and those of them that it may write."""
        used: set[Allocation] = set()
        written: set[Allocation] = set()
        for parameter, data in zip(program.parameters, arguments, strict=True):
            direct = [allocation for _, allocation in pointers_in_argument(self._live, parameter, data)]
            used.update(direct)
            if parameter.stored_at or not parameter.type.pointer:
                written.update(direct)
        unsearched = list(used)
        while unsearched:
            indirect = {target for _, target in pointers_in_table(self._live, unsearched.pop())}
            unsearched += indirect - used
            used |= indirect
            written |= indirect
        return used, written

    def _put_off(self, waiting: _Waiting) -> None:
        self._waiting.append(waiting)
        for allocation in waiting.used:
            allocation.before_access = self._settle
        if len(self._waiting) == _MOST_WAITING:
            self._settle(give_up=True)

    def _settle(self, give_up: bool = False) -> None:
        """Run, in order, the waiting launches whose results can still be read."""
        if self._is_busy:
            return
        waiting, self._waiting = self._waiting, []
        allocations = {allocation for launch in waiting for allocation in launch.used}
        for allocation in allocations:
            allocation.before_access = None
        readable = {allocation for allocation in allocations if self._live.find(allocation.address) is allocation}
        needed = []
        for launch in reversed(waiting):
            if launch.written & readable:
                needed.append(launch)
                readable |= launch.used
        for allocation in allocations:
            self._memory.enter(allocation)
        for launch in reversed(needed):
            if give_up or not _is_worth_running(launch):
                _make_up(launch.written)
            else:
                launch.run()
        for allocation in allocations:
            self._memory.free(allocation.address)


def _is_worth_running(launch: _Waiting) -> bool:
    if not all(allocation.is_small and not allocation.made_up for allocation in launch.used):
        return False
    writes_integers = any(each.dtype is None or each.dtype.kind != "f" for each in launch.written)
    return writes_integers or sum(allocation.nbytes for allocation in launch.used) <= _FLOAT_RESULT_BYTES


def _make_up(allocations: set[Allocation]) -> None:
    """Stored integers keep their values, which may be offsets that the kernel only reads."""
    for allocation in allocations:
        if allocation.contents is None and (allocation.dtype is None or allocation.dtype.kind != "f"):
            allocation.made_up = True
        else:
            allocation.describe(Unknown())
