"""Puts each job where it fits: here, else on a cluster worker with room, else on sim. Each result comes once.

No size is guessed here. A slot dry-runs the job against its free memory and declines it, which takes milliseconds.
"""

import itertools
import queue
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Generic, TypeVar, cast

from lt_harness.errors import UsageError
from lt_harness.results.record import Status
from lt_harness.run.scheduling.fleet import Fleet
from lt_harness.run.scheduling.slots import Slot, SlotLost
from lt_harness.run.workers.protocol import AnyJob, Done
from lt_harness.run.workers.runner import StandIns

_Job = TypeVar("_Job", bound=AnyJob)
_POLL_SECONDS = 0.5
_MOST_LOSSES = 3  # a case that takes its machine down must not go on to take down all the others
_Route = tuple[str, frozenset[Slot]]  # a device, and the slots that had no room


@dataclass
class _Batch:
    """A case's builds stay on one slot where they can, so that their figures can be compared."""

    order: int
    jobs: deque[AnyJob]
    # These are about the first job alone.
    declined: dict[Slot, Done] = field(default_factory=dict)
    losses: int = 0
    skip: Done | None = None  # the row that the job stands in for

    @property
    def route(self) -> _Route:
        return self.jobs[0].device, frozenset(self.declined)


class Dispatcher(Generic[_Job]):
    def __init__(self, fleet: Fleet, stand_ins: StandIns, on_begin: Callable[[_Job], None]) -> None:
        self._fleet, self._stand_ins, self._on_begin = fleet, stand_ins, on_begin
        self._waiting: dict[_Route, deque[_Batch]] = {}
        self._running: dict[Slot, _Batch] = {}
        self._answers: queue.SimpleQueue[tuple[Slot, Future[Done]]] = queue.SimpleQueue()

    def run(self, jobs: Sequence[_Job]) -> Iterator[list[Done]]:
        """A skipped row comes with the one that stands in for it, so that an interruption cannot part them."""
        cases = itertools.groupby(jobs, lambda job: job.batch)
        for order, (_, builds) in enumerate(cases):
            batch = _Batch(order, deque(builds))
            self._waiting.setdefault(batch.route, deque()).append(batch)
        while self._waiting or self._running:
            self._fleet.refresh()
            for slot in self._fleet.slots:
                if slot not in self._running and (found := self._take(slot)):
                    self._start(slot, found)
            if self._running:
                with suppress(queue.Empty):
                    yield from self._receive(*self._answers.get(timeout=_POLL_SECONDS))
            else:
                self._await_replacement()

    def _take(self, slot: Slot) -> _Batch | None:
        routes = [route for route in self._waiting if self._fleet.may_take(slot, *route)]
        return self._pop(min(routes, key=lambda route: self._waiting[route][0].order)) if routes else None

    def _pop(self, route: _Route) -> _Batch:
        batch = self._waiting[route].popleft()
        if not self._waiting[route]:
            del self._waiting[route]
        return batch

    def _put_back(self, batch: _Batch) -> None:
        self._waiting.setdefault(batch.route, deque()).appendleft(batch)

    def _start(self, slot: Slot, batch: _Batch) -> None:
        self._running[slot] = batch
        self._on_begin(cast("_Job", batch.jobs[0]))
        slot.submit(batch.jobs[0]).add_done_callback(lambda answer: self._answers.put((slot, answer)))

    def _receive(self, slot: Slot, answer: Future[Done]) -> Iterator[list[Done]]:
        batch = self._running.pop(slot)
        try:
            done = answer.result()
        except SlotLost:
            self._fleet.refresh(lost=slot)
            batch.losses += 1
            if batch.losses < _MOST_LOSSES:
                self._put_back(batch)
            else:
                detail = f"{batch.losses} cluster workers died while they ran it, the last being {slot.name}"
                yield from self._finish(batch, Done(batch.jobs[0].result(Status.CRASHED, detail)), None)
            return
        if not done.lacked_room:
            yield from self._finish(batch, done, slot)
            return
        batch.declined[slot] = done
        if self._fleet.has_untried_slot(*batch.route):
            self._put_back(batch)
        else:
            yield from self._finish(batch, _skipped_everywhere(batch), None)

    def _finish(self, batch: _Batch, done: Done, slot: Slot | None) -> Iterator[list[Done]]:
        """`slot` goes on with the case's next build."""
        job = batch.jobs.popleft()
        slot = slot if slot in self._fleet.slots else None
        if batch.jobs:
            batch.jobs[0] = batch.jobs[0].following(job, done)
            rest = _Batch(batch.order, batch.jobs)
            if slot:
                self._start(slot, rest)
            else:
                self._put_back(rest)
        if (stand_in := self._stand_ins.job_for(job, done)) and self._fleet.has_sim:
            self._put_back(_Batch(batch.order, deque([stand_in]), skip=done))
        else:
            yield [batch.skip, done] if batch.skip else [done]

    def _await_replacement(self) -> None:
        """No slot takes what is left, which only the loss of a worker brings about."""
        device, _ = next(iter(self._waiting))
        if not self._fleet.expects_replacement(device):
            raise UsageError(f"a cluster worker is gone, and no other can take its cases on {device}")
        time.sleep(_POLL_SECONDS)


def _skipped_everywhere(batch: _Batch) -> Done:
    (first_slot, first), *others = batch.declined.items()
    names = dict.fromkeys(slot.name for slot, _ in others if slot.name != first_slot.name)
    also = f"; nor is there room on {', '.join(names)}" if names else ""
    return replace(first, result=replace(first.result, detail=first.result.detail + also))
