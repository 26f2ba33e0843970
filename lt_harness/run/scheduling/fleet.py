"""Tracks the slots that a run has at each moment, here and on a cluster, and which of them may take what."""

import functools
import time
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from lt_harness.errors import UsageError
from lt_harness.model.allocations import VIRTUAL
from lt_harness.results.record import HERE
from lt_harness.run.scheduling.slots import Slot, local_slots, visible_gpus
from lt_harness.run.workers.room import Room
from lt_harness.run.workers.runner import Runner

if TYPE_CHECKING:
    from lt_harness.run.scheduling.cluster import Cluster

_REPLACEMENT_SECONDS = 30  # how long a nanny has to restart a worker that is needed


@dataclass(frozen=True)
class Placement:
    """These options say where cases may run. They do not change which cases run."""

    jobs: int | None = None
    scheduler: str | None = None
    memory: int | None = None

    def __post_init__(self) -> None:
        if self.jobs == 0 and self.scheduler is None:
            raise UsageError("--jobs 0 runs nothing here, so it needs --scheduler")

    def options(self) -> list[str]:
        values = vars(self) | {"memory": None if self.memory is None else f"{self.memory}B"}
        return [f"--{name}={value}" for name, value in values.items() if value is not None]

    def limit(self, devices: Collection[str]) -> Room:
        """--memory is the device's: for a run on cuda alone it says nothing of the host."""
        return Room(self.memory if "cpu" in devices else None, self.memory)

    def gpus(self, has_cluster: bool) -> Sequence[str | None]:
        if self.jobs and self.jobs > 1 and (gpus := visible_gpus()):
            return gpus
        # Without a cluster a missing GPU is an error, and opening it gives the reason.
        return [None] if not has_cluster or visible_gpus() else []


class Fleet:
    def __init__(
        self, placement: Placement, devices: Collection[str], cluster: "Cluster | None", say: Callable[[str], None]
    ) -> None:
        self._placement, self._devices, self._cluster, self._say = placement, devices, cluster, say
        count = 1 if placement.jobs is None else placement.jobs
        gpus = placement.gpus(bool(cluster)) if "cuda" in devices else []
        self._local = local_slots(HERE, count, gpus, placement.limit(devices), count > 1 or bool(cluster))
        for slot in self._local if VIRTUAL in devices else ():
            slot.devices.append(VIRTUAL)
        self.slots: list[Slot] = [*self._local, *(cluster.slots if cluster else [])]
        self.hardware: dict[str, str] = {}
        self._lost: Counter[str] = Counter()  # for each device, the slots that have not been replaced
        self._lost_at = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for slot in self._local:
            slot.close()

    def open(self) -> None:
        """Every device is opened first, so that a missing one stops the run before it has begun."""
        for device in self._devices:
            serving = [slot for slot in self._local if device in slot.devices and self.may_take(slot, device, ())]
            for opening in [slot.call(functools.partial(slot.runner.worker, device)) for slot in serving]:
                worker = opening.result()
                self.hardware.setdefault(device, worker.ready.hardware)
                if worker.unmeasured:
                    self._say(f"GPU memory will not be sampled: {worker.unmeasured}")
            if not self._serving(device):
                raise UsageError(
                    f"the {device} device is not available here or on the cluster; "
                    "start a worker with --resources GPU=1, or choose another --device"
                )
            if device != "sim" and 0 < len(serving) < len(self._local):
                shared = "the cores" if device == "cpu" else "a GPU"
                self._say(f"cases on {device} run {len(serving)} at a time here, since they never share {shared}")

    def may_take(self, slot: Slot, device: str, declined: Collection[Slot]) -> bool:
        """A measured case leaves this machine only for want of room. Those on sim are for the cluster to share."""
        if device not in slot.devices or slot in declined:
            return False
        if device == "sim":
            return slot.is_remote or self._placement.jobs is not None or len(self.slots) == len(self._local)
        return not slot.is_remote or all(own in declined for own in self._local if device in own.devices)

    def has_untried_slot(self, device: str, declined: Collection[Slot]) -> bool:
        return self._lost[device] > 0 or any(slot not in declined for slot in self._serving(device))

    def expects_replacement(self, device: str) -> bool:
        return self._lost[device] > 0 and time.monotonic() - self._lost_at < _REPLACEMENT_SECONDS

    @functools.cached_property
    def has_sim(self) -> bool:
        """It needs a compiler, which a machine that only runs cuda may lack."""
        with Runner() as runner:  # not a slot's, which may be deep in a long case
            return bool(self._cluster) or runner.has("sim")

    def refresh(self, lost: Slot | None = None) -> None:
        if not self._cluster or not self._cluster.refresh(lost):
            return
        before, self.slots = set(self.slots), [*self._local, *self._cluster.slots]
        gone, come = before.difference(self.slots), set(self.slots) - before
        for name in sorted({slot.name for slot in gone}):
            self._say(f"lost the worker {name}; what it had not finished will run again")
            self._lost_at = time.monotonic()
        self._lost += Counter(device for slot in gone for device in slot.devices)
        self._lost -= Counter(device for slot in come for device in slot.devices)

    def _serving(self, device: str) -> list[Slot]:
        return [slot for slot in self.slots if device in slot.devices]
