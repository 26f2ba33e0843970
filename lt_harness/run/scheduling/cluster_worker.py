"""This runs inside a Dask worker. It only supervises: operators run in processes of their own, as locally."""

import io
import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lt_harness.errors import UsageError
from lt_harness.measure import nvml
from lt_harness.measure.host import available_bytes
from lt_harness.run.discovery.project import SHIPPED_ROOT, current_root
from lt_harness.run.scheduling.slots import LocalSlot, local_slots, visible_gpus
from lt_harness.run.scheduling.sources import Anchors, Sources, summarise
from lt_harness.run.workers.protocol import AnyJob, Job
from lt_harness.run.workers.room import Room

_runs: dict[str, tuple[Anchors, list[LocalSlot]]] = {}


@dataclass(frozen=True)
class WorkerOptions:
    """A Dask worker is started with `--name`, `--nthreads` and `--resources`."""

    name: str
    threads: int
    gpus: int
    limit: Room
    gpu_resource: str  # GPU as the worker spelled it, since Dask tells GPU from gpu


def pack(value: object, anchors: Anchors) -> bytes:
    """Pickle it with paths as labels, which the other side resolves against its own folders."""

    class Pickler(pickle.Pickler):
        def persistent_id(self, item: object) -> str | None:
            return anchors.label(item) if isinstance(item, Path) else None

    packed = io.BytesIO()
    Pickler(packed).dump(value)
    return packed.getvalue()


def unpack(packed: bytes, anchors: Anchors) -> Any:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, label: str) -> Path:
            return anchors.path(label)

    return Unpickler(io.BytesIO(packed)).load()


def join(run: str, declared: WorkerOptions, project: str, sources: Sources) -> Room:
    """Find a copy of the client's code and make slots for its run. Returns the room that there is now."""
    copies = [Anchors(root) for root in (current_root(), Path(project), SHIPPED_ROOT)]
    changes, anchors = min(((sources.differences(copy), copy) for copy in copies), key=lambda pair: len(pair[0]))
    if changes:
        raise UsageError(
            f"its code is not the same as here: {summarise(changes)}. Give it the same lt-harness, and start it in "
            "a copy of this project"
        )
    if len(gpus := visible_gpus()[: declared.gpus]) < declared.gpus:
        raise UsageError(f"it declares GPU={declared.gpus} and sees {len(gpus)}; correct its --resources")
    leave(run)  # if the client took it for lost
    _runs[run] = anchors, local_slots(declared.name, declared.threads, gpus, declared.limit, in_parallel=True)
    return Room(available_bytes(), nvml.free_bytes(gpus[0]) if gpus else None).within(declared.limit)


def run_job(run: str, slot: int, packed: bytes) -> tuple[bytes, dict[str, str]] | None:
    """Return what came of it, and digests of the code that it used.

    None if the worker has restarted since it joined.
    """
    if run not in _runs:
        return None
    anchors, slots = _runs[run]
    job: AnyJob = unpack(packed, anchors)
    done = slots[slot].submit(job).result()
    if not isinstance(job, Job):
        return pack(done, anchors), {}
    used = anchors.operator_folders(job.entry) + anchors.kernel_files(each.kernel for each in done.kernels)
    return pack(done, anchors), anchors.digests(used)


def leave(run: str) -> None:
    _, slots = _runs.pop(run, (None, []))
    for slot in slots:
        slot.close()
