"""The machines that a plan chooses among, and the choice that a run would make."""

from collections.abc import Sequence
from dataclasses import dataclass

from lt_harness.errors import LeftOut, UsageError
from lt_harness.measure import nvml
from lt_harness.measure.host import available_bytes
from lt_harness.model.cases import Case
from lt_harness.results.record import HERE
from lt_harness.run.scheduling.cluster import Cluster
from lt_harness.run.scheduling.fleet import Spread
from lt_harness.run.scheduling.slots import visible_gpus
from lt_harness.run.workers.calls import Plan
from lt_harness.run.workers.room import Room, check_is_for
from lt_harness.units import format_bytes

SIM, NOWHERE = "sim", "nowhere"


@dataclass(frozen=True)
class Machine:
    name: str
    device: str
    room: Room

    @property
    def free_bytes(self) -> int | None:
        return self.room.gpu if self.device == "cuda" else self.room.host


def machines(devices: Sequence[str], spread: Spread, cluster: Cluster | None) -> list[Machine]:
    """For the devices that have memory, in the order in which a run tries them."""
    found = []
    for device in (device for device in devices if device != SIM):
        here = _room_here(device, spread) if spread.jobs != 0 else None
        found += [Machine(HERE, device, here)] if here else []
        remote = (slot for slot in (cluster.slots if cluster else []) if device in slot.devices)
        found += dict.fromkeys(Machine(slot.name, device, slot.room) for slot in remote)
        if not any(machine.device == device for machine in found):
            raise UsageError("there is no GPU to plan for; give its memory, as in --memory 16GiB")
    return found


def choose(case: Case, plan: Plan, device: str, candidates: Sequence[Machine]) -> tuple[str, str]:
    """Where, and why."""
    last_resort = NOWHERE if plan.peak_bytes is None else SIM
    if device == SIM:
        return last_resort, "sim runs only kernels" if last_resort == NOWHERE else "as asked"
    try:
        check_is_for(case, device)
    except LeftOut as reason:
        return last_resort, str(reason).removeprefix("the case is ")
    too_small: list[str] = []
    for machine in (machine for machine in candidates if machine.device == device):
        if not (short := machine.room.shortfall(plan, device)):
            return machine.name, ", ".join(too_small) or "it fits"
        beside_the_gpu = " of host memory" if device == "cuda" and short.memory == "host" else ""
        too_small.append(f"{machine.name} has {format_bytes(short.free)}{beside_the_gpu}")
    return last_resort, ", ".join(too_small)


def _room_here(device: str, spread: Spread) -> Room | None:
    if spread.memory is not None:
        return Room(gpu=spread.memory) if device == "cuda" else Room(spread.memory)
    if device != "cuda":
        return Room(available_bytes())
    free = [nbytes for gpu in visible_gpus()[: spread.jobs or 1] if (nbytes := nvml.free_bytes(gpu)) is not None]
    return Room(available_bytes(), max(free)) if free else None
