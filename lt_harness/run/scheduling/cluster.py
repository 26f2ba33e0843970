"""Offers a Dask cluster as slots. This is only a client: it connects to the scheduler, and listens on no port."""

import logging
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any, Self

from lt_harness.errors import UsageError
from lt_harness.run.request import RunRequest
from lt_harness.run.scheduling import cluster_worker
from lt_harness.run.scheduling.cluster_worker import WorkerOptions, pack, unpack
from lt_harness.run.scheduling.slots import Slot, SlotLost, devices_by_slot
from lt_harness.run.scheduling.sources import Anchors, Sources, differences, summarise
from lt_harness.run.workers.protocol import AnyJob, Done
from lt_harness.run.workers.room import Room

_CONNECT_SECONDS = 3
_FIRST_WORKER_SECONDS = 10
_POLL_SECONDS = 1
_ANSWER_SECONDS = 60


@contextmanager
def connect(address: str | None, request: RunRequest) -> Iterator[tuple["Cluster | None", RunRequest]]:
    """Yield the cluster and the request. A cluster's GPU makes cuda the default device, as one here does."""
    if address is None:
        yield None, request
        return
    with Cluster(address) as cluster:
        has_gpu = any(worker.gpus for worker in cluster.await_workers())
        yield cluster, replace(request, devices=["cuda"]) if has_gpu and not request.devices else request


class Cluster:
    def __init__(self, address: str) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise UsageError("--scheduler needs Dask; install lt-harness with the extra [dask]") from None
        if not address.strip():  # Dask would start a cluster of its own
            raise UsageError("--scheduler is empty; give an address such as tcp://10.0.0.1:8786")
        for name in ("distributed", "distributed.client"):  # each of their failures gets a plain message here
            logging.getLogger(name).setLevel(logging.CRITICAL)
        self.address, self.anchors, self.run = address, Anchors.here(), uuid.uuid4().hex
        self._sources = Sources()
        self._members: dict[str, list[RemoteSlot]] = {}  # by each worker's address
        self._called_at = 0.0
        try:
            self.client: Any = Client(address.strip(), timeout=_CONNECT_SECONDS, set_as_default=False)
        except Exception as error:
            raise UsageError(
                f"cannot reach a Dask scheduler at {address} ({_brief(error)}); check the address, or start one with "
                "`dask scheduler`"
            ) from None
        self.client.rpc.timeout = _ANSWER_SECONDS  # a scheduler that has answered once may only be busy

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for slot in self.slots:
            slot.close()
        with suppress(Exception):  # the scheduler may be gone, and idle workers clean up by themselves
            self.client.run(cluster_worker.leave, self.run, on_error="ignore", callback_timeout=_CONNECT_SECONDS)
        with suppress(Exception):
            self.client.close(timeout=_CONNECT_SECONDS)

    @property
    def slots(self) -> list["RemoteSlot"]:
        return [slot for slots in self._members.values() for slot in slots]

    def await_workers(self) -> list[WorkerOptions]:
        deadline = time.monotonic() + _FIRST_WORKER_SECONDS
        while not (workers := self.list_workers()):
            if time.monotonic() > deadline:
                raise UsageError(f"the scheduler has no workers; start some with `dask worker {self.address}`")
            time.sleep(0.2)
        return list(workers.values())

    def admit_workers(self, sources: Sources) -> None:
        """Raises UsageError if a worker has other code than this."""
        self._sources = sources
        self.refresh()

    def refresh(self, lost: Slot | None = None) -> bool:
        """Take on the workers that have come and drop those that have gone. Returns whether it was time to look."""
        if not lost and time.monotonic() - self._called_at < _POLL_SECONDS:
            return False
        present = self.list_workers()
        for address, slots in list(self._members.items()):
            if address not in present or lost in slots:  # one that has restarted at its old address joins anew
                for slot in self._members.pop(address):
                    slot.close()
        for address, declared in present.items():
            if address not in self._members:
                with suppress(SlotLost):
                    self._members[address] = self._join(address, declared)
        self._called_at = time.monotonic()
        return True

    def list_workers(self) -> dict[str, WorkerOptions]:
        try:
            workers = self.client.sync(self.client.scheduler.identity, n_workers=-1, callback_timeout=_ANSWER_SECONDS)
        except Exception:
            raise UsageError(f"lost the Dask scheduler at {self.address}") from None
        return {address: _worker_options(worker) for address, worker in workers["workers"].items()}

    def check_used(self, digests: dict[str, str]) -> None:
        """Operators and kernels are read long after a worker joined, and kernels may lie anywhere."""
        known = self._sources.digests
        expected = {label: known[label] for label in digests if label in known}
        if changes := differences(expected | self.anchors.digests(digests.keys() - expected.keys()), digests):
            raise UsageError(f"its code is not the same as here: {summarise(changes)}")

    @contextmanager
    def talking_to(self, address: str, name: str) -> Iterator[None]:
        from distributed import CancelledError, KilledWorker

        try:
            yield
        except UsageError as error:
            raise UsageError(f"the worker {name}: {error}") from None
        except (SlotLost, KilledWorker, CancelledError, ConnectionError, TimeoutError):
            raise SlotLost from None
        except Exception as error:
            time.sleep(_POLL_SECONDS)  # a broken link may show before the scheduler knows why
            if address not in self.list_workers():
                raise SlotLost from None
            raise UsageError(
                f"the worker {name} cannot run cases ({_brief(error)}); it and the scheduler need the same Python, "
                "Dask and lt-harness as this machine"
            ) from None

    def _join(self, address: str, declared: WorkerOptions) -> list["RemoteSlot"]:
        arguments = self.run, declared, str(self.anchors.project), self._sources
        with self.talking_to(address, declared.name):
            answers = self.client.run(
                cluster_worker.join, *arguments, workers=[address], on_error="return", callback_timeout=_ANSWER_SECONDS
            )
            if isinstance(room := answers[address], Exception):
                raise room
        served = devices_by_slot(declared.threads, declared.gpus)
        return [RemoteSlot(self, address, declared, number, devices, room) for number, devices in enumerate(served)]


class RemoteSlot(Slot):
    def __init__(
        self, cluster: Cluster, address: str, declared: WorkerOptions, number: int, devices: list[str], room: Room
    ) -> None:
        self._cluster, self._address, self._number = cluster, address, number
        self._gpu_resource = declared.gpu_resource
        self.room = room  # as it was when the worker joined
        super().__init__(declared.name, devices, is_remote=True)

    def _run(self, job: AnyJob) -> Done:
        cluster = self._cluster
        with cluster.talking_to(self._address, self.name):
            task = cluster.client.submit(
                cluster_worker.run_job,
                *(cluster.run, self._number, pack(job, cluster.anchors)),
                workers=[self._address],
                resources={self._gpu_resource: 1} if job.device == "cuda" else None,
                pure=False,
            )
            try:
                packed, digests = self._await(task)
            finally:
                task.release()
            cluster.check_used(digests)
        done: Done = unpack(packed, cluster.anchors)
        return done

    def _await(self, task: Any) -> tuple[bytes, dict[str, str]]:
        """Dask would wait for ever for a task whose only worker is gone."""
        answer: tuple[bytes, dict[str, str]] | None = None
        while True:
            with suppress(TimeoutError):
                answer = task.result(timeout=_ANSWER_SECONDS if task.done() else _POLL_SECONDS)
                break
            if self._address not in self._cluster.list_workers():
                break
        if answer is None:
            raise SlotLost
        return answer

    def _release(self) -> None:
        """The worker's own slot holds the processes."""


def _worker_options(worker: dict[str, Any]) -> WorkerOptions:
    resources = {name.upper(): int(amount) for name, amount in worker["resources"].items()}
    limit = Room(resources.get("MEMORY"), resources.get("GPU_MEMORY"))
    spellings = {name.upper(): name for name in worker["resources"]}
    gpus, gpu_resource = resources.get("GPU", 0), spellings.get("GPU", "GPU")
    return WorkerOptions(str(worker["name"]), worker["nthreads"], gpus, limit, gpu_resource)


def _brief(error: Exception) -> str:
    return (str(error).strip().splitlines() or [type(error).__name__])[0]
