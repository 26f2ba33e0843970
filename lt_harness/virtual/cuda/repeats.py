"""Spares sim the launches of a timing loop, which repeat an earlier one on the same values."""

import copy
import weakref
import zlib
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from lt_harness.model.signatures import Kind
from lt_harness.sim import ElementUse, Program
from lt_harness.verdicts.records import Launched
from lt_harness.virtual.contents import Contents, Unknown
from lt_harness.virtual.gpu import VirtualGpu
from lt_harness.virtual.launch_memory import LaunchMemory, pointers_in_argument
from lt_harness.virtual.memory import Allocation, SavedValues

_MOST_REMEMBERED = 4096
_MOST_SAVED_BYTES = 2**28
_REAL_FLOAT_BYTES = 2**28  # that the repeats of one kernel may work through, before the floats it writes are made up


class _Snapshot(NamedTuple):
    """All that a launch can tell of an allocation."""

    serial: int
    contents: Contents | None
    checksum: int  # of its stored bytes, and of which are unwritten
    made_up: bool


class _Replay(NamedTuple):
    launched: Launched
    changed: dict[int, tuple[_Snapshot, SavedValues]]  # by the allocation's serial


class Repeats:
    def __init__(self, gpu: VirtualGpu, is_watched: Callable[[Allocation], bool]) -> None:
        """`is_watched` says whether nothing can write to an allocation without going through its methods."""
        self._gpu, self._is_watched = gpu, is_watched
        self._seen: set[Hashable] = set()
        self._replays: dict[Hashable, _Replay] = {}
        self._saved_bytes = 0
        self._repeated_bytes: Counter[int] = Counter()  # by the id of a program
        self._snapshots: weakref.WeakKeyDictionary[Allocation, tuple[int, _Snapshot]] = weakref.WeakKeyDictionary()

    def launch(
        self, program: Program, arguments: Sequence[bytes], settings: Hashable, run: Callable[[], Launched]
    ) -> Launched:
        """Calls `run`, or records what it gave before. `settings` has all else that goes into the launch."""
        if len(self._seen) + len(self._replays) > _MOST_REMEMBERED:
            self._seen, self._replays, self._saved_bytes = set(), {}, 0
        if self._saved_bytes > _MOST_SAVED_BYTES:
            self._replays, self._saved_bytes = {}, 0
        launch = id(program), settings, *arguments
        if launch not in self._seen:
            self._seen.add(launch)
            return run()
        allocations = LaunchMemory(self._gpu.memory, program, arguments).allocations
        if not all(map(self._is_watched, allocations)):
            return run()

        before = tuple(map(self._snapshot, allocations))
        if replay := self._replays.get((launch, before)):
            for allocation in allocations:
                if allocation.serial in replay.changed:
                    snapshot, values = replay.changed[allocation.serial]
                    allocation.restore(values)
                    self._snapshots[allocation] = allocation.accesses, snapshot
            self._gpu.record(launched := copy.copy(replay.launched))
            return launched

        launched = run()
        self._repeated_bytes[id(program)] += sum(each.nbytes for each in allocations if each.is_small)
        for allocation in self._plain_floats_written(program, arguments, launched):
            if allocation.made_up or self._repeated_bytes[id(program)] > _REAL_FLOAT_BYTES:
                allocation.describe(Unknown())
        self._replays[launch, before] = replay = _Replay(launched, {})
        for allocation, old in zip(allocations, before, strict=True):
            if (new := self._snapshot(allocation)) != old:
                replay.changed[allocation.serial] = new, (values := allocation.saved())
                self._saved_bytes += values.stored.nbytes
        return launched

    def _plain_floats_written(self, program: Program, arguments: Sequence[bytes], run: Launched) -> list[Allocation]:
        return [
            allocation
            for parameter, data in zip(program.parameters, arguments, strict=True)
            if parameter.type.kind in (Kind.FLOAT, Kind.BFLOAT) and ElementUse.FLOATS_STEER not in parameter.use
            for _, allocation in pointers_in_argument(self._gpu.memory, parameter, data)
            if allocation.serial in run.written
        ]

    def _snapshot(self, allocation: Allocation) -> _Snapshot:
        accesses, known = self._snapshots.get(allocation, (-1, None))
        if allocation.contents is not None:
            return _Snapshot(allocation.serial, allocation.contents, 0, allocation.made_up)
        if known is None or accesses != allocation.accesses:
            unwritten = allocation.unwritten
            start = zlib.crc32(unwritten.data) if unwritten is not None and unwritten.any() else 0
            known = _Snapshot(allocation.serial, None, zlib.crc32(allocation.tracked().data, start), False)
            self._snapshots[allocation] = allocation.accesses, known
        return known._replace(made_up=allocation.made_up)
