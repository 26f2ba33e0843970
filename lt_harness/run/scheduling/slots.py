"""A slot runs one job at a time. A machine has one for each GPU, or for each core that sim may use."""

import os
import queue
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import takewhile
from typing import Any, TypeVar

from lt_harness.measure import nvml
from lt_harness.results.record import Status
from lt_harness.run.workers.auditor import AuditJob, Auditor
from lt_harness.run.workers.protocol import AnyJob, Done
from lt_harness.run.workers.room import Room
from lt_harness.run.workers.runner import Runner

T = TypeVar("T")
_IDLE_SECONDS = 60


class SlotLost(Exception):
    """The slot's machine went away before it answered, so the job is still to be run."""


class Slot(ABC):
    """Each has a thread for life, because a worker process dies with the thread that started it."""

    def __init__(self, name: str, devices: Sequence[str], is_remote: bool) -> None:
        self.name, self.devices, self.is_remote = name, list(devices), is_remote
        self._calls: queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = queue.SimpleQueue()
        threading.Thread(target=self._serve, name=f"lt-harness {name}", daemon=True).start()

    @abstractmethod
    def _run(self, job: AnyJob) -> Done: ...

    @abstractmethod
    def _release(self) -> None:
        """Give back what is held between jobs."""

    def submit(self, job: AnyJob) -> Future[Done]:
        return self.call(partial(self._run, job))

    def call(self, function: Callable[[], T]) -> Future[T]:
        answer: Future[T] = Future()
        self._calls.put((function, answer))
        return answer

    def close(self) -> None:
        self._calls.put(None)

    def _serve(self) -> None:
        while True:
            try:
                call = self._calls.get(timeout=_IDLE_SECONDS)
            except queue.Empty:
                self._release()  # a client that was killed never says that it has finished
                call = self._calls.get()
            if call is None:
                return self._release()
            function, answer = call
            try:
                answer.set_result(function())
            except Exception as error:
                answer.set_exception(error)


class LocalSlot(Slot):
    def __init__(self, name: str, devices: Sequence[str], runner: Runner, limit: Room) -> None:
        self.runner, self._limit = runner, limit
        self.auditor = Auditor()
        super().__init__(name, devices, is_remote=False)

    def close(self) -> None:
        self.runner.abort()
        self.auditor.kill()
        with suppress(TimeoutError):  # it may be waiting for its turn behind another run
            self.call(self._release).result(5)
        super().close()

    def _run(self, job: AnyJob) -> Done:
        if isinstance(job, AuditJob):
            return Done(job.result(Status.PASSED), audited=self.auditor.run(job))
        done = self.runner.run_once(replace(job, limit=self._limit))
        done.result.worker = self.name
        return done

    def _release(self) -> None:
        self.runner.close()
        self.auditor.close()


def devices_by_slot(count: int, gpus: int) -> list[list[str]]:
    """A case on cpu takes every core, so only the first slot has that device."""
    slots = [["sim"] for _ in range(count)]
    for devices in slots[:1]:
        devices.append("cpu")
    for devices in slots[:gpus]:
        devices.append("cuda")
    return slots


def local_slots(name: str, count: int, gpus: Sequence[str | None], limit: Room, in_parallel: bool) -> list[LocalSlot]:
    """A GPU of None is whichever CUDA takes by itself."""
    return [
        LocalSlot(name, devices, Runner(gpus[number] if "cuda" in devices else None, in_parallel), limit)
        for number, devices in enumerate(devices_by_slot(count, len(gpus)))
    ]


def visible_gpus() -> list[str]:
    """Name each GPU as CUDA_VISIBLE_DEVICES would name it alone."""
    if (chosen := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
        return [str(number) for number in range(nvml.gpu_count())]
    names = [name.strip() for name in chosen.split(",")]
    # CUDA stops at the first name that is not a GPU's, which is how "" and "-1" hide them all.
    gpus = takewhile(lambda name: name.isdecimal() or name.startswith(("GPU-", "MIG-")), names)
    return list(dict.fromkeys(gpus))
