"""What a run would do with each case in each build."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from lt_harness.errors import Refused, UsageError
from lt_harness.model.builds import BUILDS
from lt_harness.model.cases import Case
from lt_harness.model.operators import AnyOperator
from lt_harness.run.discovery.modules import describe
from lt_harness.run.discovery.suites import Entry
from lt_harness.run.planning.chains import Chain, Outgrowth, StepPlan
from lt_harness.run.planning.deadline import plan_in_time, refusing_exit
from lt_harness.run.planning.places import NOWHERE, SIM, Machine, choose, machines
from lt_harness.run.scheduling.cluster import connect
from lt_harness.run.scheduling.fleet import Spread
from lt_harness.run.scheduling.sources import Anchors, Sources
from lt_harness.run.workers.calls import Plan
from lt_harness.run.workers.request import RunRequest
from lt_harness.run.workers.room import needs

REFUSED, FAILS = "refused", "fails"


@dataclass(frozen=True)
class Row:
    """A line of plan.csv. What is not known is None."""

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
    machines: list[Machine]
    rows: list[Row] = field(default_factory=list)
    steps: dict[str, dict[str, list[StepPlan]]] = field(default_factory=dict)  # by chain, then by build


def make_forecast(request: RunRequest, spread: Spread) -> Forecast:
    with connect(spread.scheduler, request) as (cluster, request):
        entries = request.entries()
        if cluster:
            cluster.enlist(Sources.behind(entries, Anchors.here()))
        forecast = Forecast(machines(request.chosen_devices, spread, cluster))
    for entry in entries:
        forecast.rows += _rows(entry, request, forecast)
    return forecast


def _rows(entry: Entry, request: RunRequest, forecast: Forecast) -> Iterator[Row]:
    case, builds, devices = entry.case, list(dict.fromkeys(request.builds)), request.chosen_devices
    rows = [Row(case.name, case.op, entry.suite, build, device) for device in devices for build in builds]
    if entry.is_launch_file:
        why = "a launch file"
        yield from dict.fromkeys(
            replace(row, build=BUILDS[row.build].widest, device=SIM, where=SIM, why=why) for row in rows
        )
        return
    if not (op := entry.home.find(case.op)):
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
        yield _placed(row, case, plans[row.build], forecast.machines)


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


def _placed(row: Row, case: Case, plan: Plan | Exception, candidates: Sequence[Machine]) -> Row:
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
