"""Placement, among made-up workers that have little room and die at random."""

import random
from pathlib import Path

import pytest
from running import REPO

import lt_harness as lt
from lt_harness.errors import UsageError
from lt_harness.results.record import Status
from lt_harness.run.discovery.entries import CaseEntry
from lt_harness.run.discovery.project import OperatorHome
from lt_harness.run.scheduling import cluster_worker, fleet
from lt_harness.run.scheduling.dispatch import Dispatcher
from lt_harness.run.scheduling.slots import Slot, SlotLost
from lt_harness.run.scheduling.sources import Anchors, Sources
from lt_harness.run.workers.protocol import Done, Job
from lt_harness.run.workers.room import Room
from lt_harness.run.workers.runner import StandIns

WIDTHS = {"int32": 4, "int64": 8}


def need(job):
    return job.entry.case.params["size"] * WIDTHS[job.build]


class MadeUpSlot(Slot):
    def __init__(self, room, dies):
        self.room, self.dies = room, dies
        super().__init__(f"has-{room}", ["cpu", "sim"], is_remote=True)

    def _run(self, job):
        if self.dies(job):
            raise SlotLost
        lacks = job.device == "cpu" and need(job) > self.room
        return Done(job.result(Status.SKIPPED if lacks else Status.PASSED), left_to_sim=lacks, lacked_room=lacks)

    def _release(self):
        pass


class MadeUpCluster:
    def __init__(self, rooms, dies, restarts=True):
        self.slots, self.restarts = [MadeUpSlot(room, dies) for room in rooms], restarts

    def refresh(self, lost):
        if lost in self.slots:
            self.slots.remove(lost)
            lost.close()
            self.slots += [MadeUpSlot(lost.room, lost.dies)] if self.restarts else []
        return True


def jobs_of(sizes):
    cases = [lt.Case("op", [], {"size": size}, name=str(number)) for number, size in enumerate(sizes)]
    entries = [CaseEntry(case, "suite", Path("suite.py"), OperatorHome(None), ()) for case in cases]
    return [Job(entry, build, "cpu", 0) for entry in entries for build in WIDTHS]


def dispatch(jobs, cluster):
    slots = fleet.Fleet(fleet.Placement(0, "made up"), ["cpu"], cluster, lambda line: None)
    groups = list(Dispatcher(slots, StandIns(), lambda job: None).run(jobs))
    for slot in cluster.slots:
        slot.close()
    return sorted([(d.result.case, d.result.build, d.result.device, d.result.status) for d in done] for done in groups)


@pytest.mark.parametrize("seed", range(20))
def test_each_job_has_one_result_from_a_worker_with_room_if_there_is_any(seed):
    chance = random.Random(seed)
    rooms, jobs = chance.sample(range(1, 100), 3), jobs_of(chance.choices(range(1, 25), k=30))
    deadly = {(job.entry.case.name, job.build): [True] for job in chance.sample(jobs, 10)}

    def dies(job):
        left = deadly.get((job.entry.case.name, job.build))
        return bool(left and left.pop())

    def expected(job):
        rows = [("cpu", "passed")] if need(job) <= max(rooms) else [("cpu", "skipped"), ("sim", "passed")]
        return [(job.entry.case.name, job.build, *row) for row in rows]

    assert dispatch(jobs, MadeUpCluster(rooms, dies)) == sorted(map(expected, jobs))


def test_a_case_that_takes_down_every_worker_is_given_up():
    cluster = MadeUpCluster([99], lambda job: job.build == "int32")
    assert dispatch(jobs_of([1]), cluster) == [[("0", "int32", "cpu", "crashed")], [("0", "int64", "cpu", "passed")]]


def test_a_run_stops_rather_than_skip_what_a_lost_worker_had_room_for(monkeypatch):
    monkeypatch.setattr(fleet, "_REPLACEMENT_SECONDS", 0)
    cluster = MadeUpCluster([1, 99], lambda job: False, restarts=False)
    cluster.slots[1].dies = lambda job: True
    with pytest.raises(UsageError, match="a cluster worker is gone"):
        dispatch(jobs_of([5]), cluster)


@pytest.mark.parametrize("label", ["<lt_harness>/errors.py", "<project>/ops/take.cu"])
def test_a_worker_with_other_code_does_not_join(label):
    sources = Sources()
    sources.add(["<lt_harness>", "<project>/ops"], Anchors(REPO))
    sources.digests[label] = "another text's"
    with pytest.raises(UsageError, match=f"{label.removeprefix('<project>/')} differs"):
        cluster_worker.join("run", cluster_worker.WorkerOptions("worker", 1, 0, Room(), "GPU"), str(REPO), sources)


def test_a_worker_that_declares_a_gpu_it_lacks_does_not_join(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    with pytest.raises(UsageError, match="declares GPU=1 and sees 0"):
        cluster_worker.join("run", cluster_worker.WorkerOptions("worker", 1, 1, Room(), "GPU"), str(REPO), Sources())
