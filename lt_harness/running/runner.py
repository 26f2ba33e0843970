"""Gives jobs to workers and replaces the workers that they spoil. The command line and pytest both drive this."""

import shlex
from collections.abc import Iterator
from dataclasses import replace
from typing import Self

from lt_harness.errors import UsageError
from lt_harness.results.record import FAILURES, Result, Status
from lt_harness.running.passes import LARGE_CASE_BYTES
from lt_harness.running.protocol import Done, Job
from lt_harness.running.resources import KernelResources
from lt_harness.running.worker import Worker


class Runner:
    def __init__(self) -> None:
        self._workers: dict[str, Worker] = {}
        self._resources = KernelResources()
        self._stood_in: set[object] = set()  # two devices that skip a case share one sim row

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for device in list(self._workers):
            self._retire(device)

    def worker(self, device: str) -> Worker:
        """Raises UsageError if the device is not there."""
        if device in self._workers and not self._workers[device].is_alive:
            self._retire(device)
        if device not in self._workers:
            self._workers[device] = Worker(device)
        return self._workers[device]

    def run(self, job: Job) -> Iterator[Result]:
        """The job's results, each as soon as it is known."""
        done = self._run_once(job)
        yield done.result
        key = job.entry.file, job.entry.case.name, job.build, job.seed
        if done.left_to_sim and job.sim_stands_in and key not in self._stood_in and self._has("sim"):
            self._stood_in.add(key)
            yield replace(self._run_once(replace(job, device="sim")).result, stands_in_for=job.device)

    def _has(self, device: str) -> bool:
        try:
            self.worker(device)
        except UsageError:
            return False
        return True

    def _run_once(self, job: Job) -> Done:
        case = job.entry.case
        if case.input_bytes >= LARGE_CASE_BYTES // 2 and self.worker(job.device).has_drifted:
            self._retire(job.device)
        worker = self.worker(job.device)
        done = worker.run(job)
        if done.spoiled:
            self._retire(job.device)
        result = done.result
        if result.time_ms is not None:
            result.kernels = self._resources.of(result, done.kernels, worker.ready.gpu)
        if result.status in FAILURES:
            result.reproduce = _reproduce(job)
            if case.known_failure:
                result.status, result.detail = Status.KNOWN_FAILURE, f"{case.known_failure}: {result.detail}"
        return done

    def _retire(self, device: str) -> None:
        self._workers.pop(device).stop()


def _reproduce(job: Job) -> str:
    words = ["lt-harness", "run", *job.entry.target, f"--case={job.entry.case.name}"]
    words += ["--device", job.device, "--build", job.build, "--seed", str(job.seed)]
    if job.timeout:
        words += ["--timeout", f"{job.timeout:g}"]
    if job.entry.home.replacement:
        words += ["--ops-from", str(job.entry.home.replacement)]
    return shlex.join(words)
