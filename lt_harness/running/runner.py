"""Gives jobs to workers and replaces the workers that they spoil. The command line and pytest both drive this."""

import shlex
from collections.abc import Iterator
from typing import Self

from lt_harness.results.record import FAILURES, Result, Status
from lt_harness.running.passes import LARGE_CASE_BYTES
from lt_harness.running.protocol import Job
from lt_harness.running.resources import KernelResources
from lt_harness.running.worker import Worker


class Runner:
    def __init__(self) -> None:
        self._workers: dict[str, Worker] = {}
        self._resources = KernelResources()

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
        yield self._run_once(job)

    def _run_once(self, job: Job) -> Result:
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
        return result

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
