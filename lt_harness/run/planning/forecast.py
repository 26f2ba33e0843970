"""Forecasts what a run would do with each entry in each build, and which machine it would choose."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from lt_harness.errors import Refused, UsageError
from lt_harness.measure import nvml
from lt_harness.measure.host import available_bytes
from lt_harness.model.builds import BUILDS
from lt_harness.model.cases import Case
from lt_harness.model.operators import AnyOperator
from lt_harness.results.record import HERE
from lt_harness.run.discovery.entries import CaseEntry, LaunchFileEntry
from lt_harness.run.discovery.modules import describe
from lt_harness.run.planning.chains import Chain, Outgrowth, StepPlan
from lt_harness.run.planning.deadline import plan_in_time, refusing_exit
from lt_harness.run.request import RunRequest
from lt_harness.run.scheduling.cluster import Cluster, connect
from lt_harness.run.scheduling.fleet import Placement
from lt_harness.run.scheduling.slots import visible_gpus
from lt_harness.run.scheduling.sources import Anchors, Sources
from lt_harness.run.workers.calls import Plan
from lt_harness.run.workers.room import Room, device_restriction, needs
from lt_harness.units import format_bytes

SIM, NOWHERE = "sim", "nowhere"

REFUSED, FAILS = "refused", "fails"


@dataclass(frozen=True)
class Destination:
    name: str
    device: str
    room: Room

    @property
    def free_bytes(self) -> int | None:
        return self.room.gpu if self.device == "cuda" else self.room.host


def destinations(devices: Sequence[str], placement: Placement, cluster: Cluster | None) -> list[Destination]:
    """List them for the devices that have memory, in the order in which a run tries them."""
    found = []
    for device in (device for device in devices if device != SIM):
        here = _room_here(device, placement) if placement.jobs != 0 else None
        found += [Destination(HERE, device, here)] if here else []
        remote = (slot for slot in (cluster.slots if cluster else []) if device in slot.devices)
        found += dict.fromkeys(Destination(slot.name, device, slot.room) for slot in remote)
        if not any(destination.device == device for destination in found):
            raise UsageError("there is no GPU to plan for; give its memory, as in --memory 16GiB")
    return found


def choose(case: Case, plan: Plan, device: str, candidates: Sequence[Destination]) -> tuple[str, str]:
    """Return where a run would put the case, and why."""
    last_resort = NOWHERE if plan.peak_bytes is None else SIM
    if device == SIM:
        return last_resort, "sim runs only kernels" if last_resort == NOWHERE else "as asked"
    if restriction := device_restriction(case, device):
        return last_resort, restriction
    too_small: list[str] = []
    for destination in (destination for destination in candidates if destination.device == device):
        if not (short := destination.room.shortfall(plan, device)):
            return destination.name, ", ".join(too_small) or "it fits"
        beside_the_gpu = " of host memory" if device == "cuda" and short.memory == "host" else ""
        too_small.append(f"{destination.name} has {format_bytes(short.free)}{beside_the_gpu}")
    return last_resort, ", ".join(too_small)


def _room_here(device: str, placement: Placement) -> Room | None:
    if placement.memory is not None:
        return Room(gpu=placement.memory) if device == "cuda" else Room(placement.memory)
    if device != "cuda":
        return Room(available_bytes())
    free = [nbytes for gpu in visible_gpus()[: placement.jobs or 1] if (nbytes := nvml.free_bytes(gpu)) is not None]
    return Room(available_bytes(), max(free)) if free else None


@dataclass(frozen=True)
class PlanRow:
    """A row is a line of plan.csv. What is not known is None."""

    case: str
    op: str
    suite: str
    build: str
    device: str
    where: str = ""  # a machine's name, or SIM, REFUSED, FAILS or NOWHERE
    why: str = ""
    elements: int | None = None
    input_bytes: int | None = None
    peak_bytes: int | None = None
    need_bytes: int | None = None  # of the device's memory, with the harness's own
    fits_int32: bool | None = None
    outgrows_int32_at_batch: int | None = None
    outgrows_int32_first: str = ""


@dataclass
class Forecast:
    destinations: list[Destination]
    rows: list[PlanRow] = field(default_factory=list)
    steps: dict[str, dict[str, list[StepPlan]]] = field(default_factory=dict)  # by chain, then by build


def make_forecast(request: RunRequest, placement: Placement) -> Forecast:
    with connect(placement.scheduler, request) as (cluster, request):
        entries = request.entries()
        if cluster:
            cluster.admit_workers(Sources.behind(entries, Anchors.here()))
        forecast = Forecast(destinations(request.chosen_devices, placement, cluster))
    for entry in entries:
        if isinstance(entry, CaseEntry):
            forecast.rows += _case_rows(entry, request, forecast)
        else:
            forecast.rows += _launch_file_rows(entry, request)
    return forecast


def _launch_file_rows(entry: LaunchFileEntry, request: RunRequest) -> list[PlanRow]:
    builds = dict.fromkeys(BUILDS[build].widest for build in request.builds)
    return [PlanRow(entry.name, entry.op, entry.suite, build, SIM, where=SIM, why="a launch file") for build in builds]


def _case_rows(entry: CaseEntry, request: RunRequest, forecast: Forecast) -> Iterator[PlanRow]:
    case, builds, devices = entry.case, list(dict.fromkeys(request.builds)), request.chosen_devices
    rows = [PlanRow(case.name, case.op, entry.suite, build, device) for device in devices for build in builds]
    if not (op := entry.operator()):
        yield from (replace(row, where=NOWHERE, why=f"this revision has no operator {case.op!r}") for row in rows)
        return
    plans = {build: _dry_run(op, case, build, request.timeout) for build in {"int32", *builds}}
    outgrowth: Outgrowth | None = None
    if planned := [build for build in builds if not op.reference and isinstance(plans[build], Plan)]:
        with refusing_exit(case):
            chain = Chain(op, case)
            forecast.steps[case.name] = {build: chain.steps(BUILDS[build]) for build in planned}
            outgrowth = chain.outgrowth()
    for row in rows:
        row = replace(row, input_bytes=case.input_bytes, fits_int32=_fits_int32(plans["int32"]))
        if outgrowth:
            row = replace(row, outgrows_int32_at_batch=outgrowth.batch, outgrows_int32_first=outgrowth.tensor)
        yield _placed(row, case, plans[row.build], forecast.destinations)


def _dry_run(op: AnyOperator, case: Case, build: str, timeout: float | None) -> Plan | Exception:
    try:
        return plan_in_time(op, case, BUILDS[build], timeout)
    except UsageError:
        raise
    except Exception as error:
        return error


def _fits_int32(narrow: Plan | Exception) -> bool | None:
    if isinstance(narrow, Refused):
        return False
    return True if isinstance(narrow, Plan) and narrow.peak_bytes is not None else None


def _placed(row: PlanRow, case: Case, plan: Plan | Exception, candidates: Sequence[Destination]) -> PlanRow:
    if isinstance(plan, Refused):
        return replace(row, where=REFUSED, why=str(plan))
    if isinstance(plan, Exception):
        if case.known_failure:
            return replace(row, where=NOWHERE, why=f"known failure, {case.known_failure}: {describe(plan)}")
        return replace(row, where=FAILS, why=describe(plan))
    where, why = choose(case, plan, row.device, candidates)
    need = next(iter(needs(plan, row.device).values()))
    if plan.peak_bytes is None:
        return replace(row, where=where, why=f"{why}, by a guess", need_bytes=need)
    return replace(row, where=where, why=why, elements=plan.elements, peak_bytes=plan.peak_bytes, need_bytes=need)
