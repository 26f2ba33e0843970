"""Gives jobs to workers, and keeps a machine's workers from disturbing each other's measurements."""

import fcntl
import functools
import re
import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Self

from lt_harness.errors import UsageError
from lt_harness.model.allocations import VIRTUAL
from lt_harness.results.provenance import describe_machine, machine_label
from lt_harness.results.record import FAILURES, Result, Status
from lt_harness.run.discovery.entries import CaseEntry
from lt_harness.run.workers.passes import LARGE_CASE_BYTES
from lt_harness.run.workers.protocol import AnyJob, Done, Job, Ready
from lt_harness.run.workers.resources import KernelResources
from lt_harness.run.workers.worker import Worker
from lt_harness.toolchain.cache import cache_folder


class StandIns:
    """This decides which skipped jobs get a row on sim. Two devices that skip a case share one."""

    def __init__(self, earlier: Iterable[Result] = ()) -> None:
        self._given = {(result.case, result.build, result.seed) for result in earlier if result.stands_in_for}

    def job_for(self, job: AnyJob, done: Done) -> Job | None:
        if not isinstance(job, Job):
            return None
        key = job.entry.name, job.build, job.seed
        if not (done.left_to_sim and job.sim_stands_in) or job.device == "sim" or key in self._given:
            return None
        self._given.add(key)
        return replace(job, device="sim", stands_in_for=job.device)


class Runner:
    def __init__(self, gpu: str | None = None, in_parallel: bool = False) -> None:
        self._gpu, self._in_parallel = gpu, in_parallel
        self._workers: dict[str, Worker] = {}
        self._resources = KernelResources()
        self._stand_ins: defaultdict[Path, StandIns] = defaultdict(StandIns)  # under pytest, files may share names
        self._machine = describe_machine()
        self._is_aborted = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        for device in list(self._workers):
            self._retire(device)

    def abort(self) -> None:
        """End the present job, and begin no other. Call this from a thread that does not run jobs."""
        self._is_aborted = True
        for worker in list(self._workers.values()):
            worker.kill()

    def worker(self, device: str) -> Worker:
        """Raises UsageError if the device is not there."""
        if device in self._workers and not self._workers[device].is_alive:
            self._retire(device)
        if device not in self._workers:
            self._workers[device] = Worker(device, self._gpu)
        if self._is_aborted:
            raise UsageError("the run was stopped")
        return self._workers[device]

    def has(self, device: str) -> bool:
        try:
            self.worker(device)
        except UsageError:
            return False
        return True

    def run(self, job: Job) -> Iterator[Result]:
        """Yield the job's results, each as soon as it is known."""
        done = self.run_once(job)
        yield done.result
        if (stand_in := self._stand_ins[job.entry.file].job_for(job, done)) and self.has("sim"):
            yield self.run_once(stand_in).result

    def run_once(self, job: Job) -> Done:
        case = job.entry.case if isinstance(job.entry, CaseEntry) else None
        if case and case.input_bytes >= LARGE_CASE_BYTES // 2 and self.worker(job.device).has_drifted:
            self._retire(job.device)
        worker = self.worker(job.device)
        with hardware_lock(worker.ready, self._in_parallel):
            done = worker.run(job)
            if done.needs_new_worker:
                self._retire(job.device)
        result = done.result
        result.machine = machine_label(worker.ready.hardware, self._machine)
        if result.time_ms is not None:
            self._resources.record(result, done.kernels, worker.ready.gpu)
        if result.status in FAILURES:
            result.reproduce = _reproduce(job)
            if case and case.known_failure:
                result.status, result.detail = Status.KNOWN_FAILURE, f"{case.known_failure}: {result.detail}"
        return done

    def _retire(self, device: str) -> None:
        self._workers.pop(device).stop()


@contextmanager
def hardware_lock(worker: Ready, in_parallel: bool) -> Iterator[None]:
    """A case has its GPU to itself. Among parallel workers, one that is measured on cpu has the cores too."""
    locks = {}
    if worker.gpu:
        locks[re.sub(r"\W", "-", worker.gpu.uuid or worker.gpu.pci_bus_id)] = fcntl.LOCK_EX
    if in_parallel:
        locks["cores"] = fcntl.LOCK_EX if worker.sampled and not worker.gpu else fcntl.LOCK_SH
    with ExitStack() as held:
        for name, mode in locks.items():
            file = cache_folder() / f"{name}-{_this_machine()}.lock"
            try:
                file.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
                fcntl.flock(held.enter_context(file.open("a+b")), mode)
            except OSError as error:
                raise UsageError(
                    f"cannot lock {file}: {error.strerror}. Set LT_HARNESS_CACHE to a local folder."
                ) from None
        yield


@functools.cache
def _this_machine() -> str:
    """Its containers share this, and other machines that mount the same home folder do not."""
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()


def _reproduce(job: Job) -> str:
    words = ["lt-harness", "run", *job.entry.target, f"--case={job.entry.name}"]
    words += ["--device", *(["cuda", "--virtual", *job.gpu.words()] if job.device == VIRTUAL else [job.device])]
    words += ["--build", job.build, "--seed", str(job.seed)]
    if job.timeout:
        words += ["--timeout", f"{job.timeout:g}"]
    if job.entry.home.replacement:
        words += ["--ops-from", str(job.entry.home.replacement)]
    return shlex.join(words)
