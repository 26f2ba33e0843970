"""Runs one job inside the worker: plans it, sees that it fits, makes the passes, and says what came of it."""

import statistics
from dataclasses import replace
from multiprocessing.connection import Connection
from pathlib import Path

from lt_harness.devices.backend import Backend
from lt_harness.devices.device import Account
from lt_harness.devices.physical import PhysicalBackend
from lt_harness.devices.sim import SimBackend
from lt_harness.errors import (
    CompileError,
    DeviceLost,
    DoesNotFit,
    Fault,
    Inconclusive,
    LeftOut,
    NotSupported,
    Refused,
    UsageError,
)
from lt_harness.measure.host import available_bytes
from lt_harness.model.allocations import line_shares
from lt_harness.model.builds import BUILDS
from lt_harness.model.cards import DEFAULT_ARCH
from lt_harness.model.operators import AnyOperator
from lt_harness.results.record import NOT_BUILT, Result, Status
from lt_harness.run.discovery.entries import CaseEntry
from lt_harness.run.discovery.modules import describe, error_location
from lt_harness.run.workers import passes, sim_pass
from lt_harness.run.workers.calls import Plan, plan_case
from lt_harness.run.workers.protocol import BASE_SECONDS, Done, Job, Mark, Phase, Reading
from lt_harness.run.workers.room import Room, device_restriction
from lt_harness.units import MIB

_SLOWEST_BYTES_PER_SECOND = 10 * MIB
_COMPILE_SECONDS = 600
_SIM_SECONDS = 1800  # only for host code and references that hang: sim's own limits are in steps


class Execution:
    def __init__(self, job: Job, backend: Backend, runner: Connection) -> None:
        self._job, self._backend, self._runner = job, backend, runner
        self._result = job.result(Status.PASSED)
        self._plan: Plan | None = None
        self._operator: AnyOperator | None = None
        self._timeout: float | None = None  # for each phase; by default it grows with the case
        self._touched_memory = False
        self._left_to_sim = self._lacked_room = False

    def run(self) -> Done:
        result = self._result
        try:
            if isinstance(self._job.entry, CaseEntry):
                self._run_case(self._job.entry)
            else:
                self._check_launch_file()
        except UsageError:
            raise
        except Refused as refusal:
            result.status, result.detail = Status.REFUSED, str(refusal)
        except (DoesNotFit, LeftOut) as reason:
            result.status, result.detail = Status.SKIPPED, str(reason)
            self._left_to_sim, self._lacked_room = self._plan is not None, isinstance(reason, DoesNotFit)
        except (Inconclusive, NotSupported) as reason:
            result.status, result.detail = Status.INCONCLUSIVE, str(reason)
        except Fault as fault:
            where = "" if isinstance(fault, CompileError) else error_location(fault)
            result.status = Status.CRASHED if isinstance(fault, DeviceLost) else Status.FAILED
            result.detail = f"{where}{fault}"
            result.cause = NOT_BUILT if isinstance(fault, CompileError) else ""
        except Exception as error:
            result.status, result.detail = Status.FAILED, f"{self._declaration(error)}{describe(error)}"
            result.cause = NOT_BUILT if isinstance(error, ImportError | FileNotFoundError) else ""
        launches = self._plan.launches if self._plan else []
        kernels = tuple({(launch.kernel, launch.index_type): launch for launch in launches}.values())
        needs_new_worker = self._touched_memory and result.status is not Status.PASSED
        return Done(result, kernels, needs_new_worker, self._left_to_sim, self._lacked_room)

    def _check_launch_file(self) -> None:
        self._runner.send(Phase("checking", self._job.timeout or _SIM_SECONDS))
        sim_pass.check_launch_file(self._job, self._result)

    def _run_case(self, entry: CaseEntry) -> None:
        job, backend, result, case = self._job, self._backend, self._result, entry.case
        self._timeout = job.timeout or case.timeout
        result.input_bytes = case.input_bytes
        result.elements = max((max(item.layout.size, item.layout.span) for item in case.inputs), default=0)
        self._begin("planning")
        self._operator = op = entry.operator()
        if op is None:
            raise LeftOut(f"this revision has no operator {case.op!r}")
        build = replace(BUILDS[job.build], arch=job.arch or DEFAULT_ARCH)
        self._plan = plan = plan_case(op, case, build)
        result.elements, result.output_dtypes = plan.elements, plan.output_dtypes
        trial = passes.CaseRun(op, case, build, job.seed, plan)
        if isinstance(backend, SimBackend):
            self._compile(plan)
            self._runner.send(Phase("simulating", self._timeout or _SIM_SECONDS))
            _record_account(result, sim_pass.simulate_case(trial, backend, result), entry.home.root_of(op))
            result.kernels = backend.triton_uses(case.op, job.build)
            return
        assert isinstance(backend, PhysicalBackend)
        if restriction := device_restriction(case, backend.name):
            raise LeftOut(f"the case is {restriction}")
        free = Room(available_bytes(), backend.free_bytes()) if backend.gpu else Room(backend.free_bytes())
        free.within(job.limit).check(plan, backend.name)
        self._compile(plan)
        self._touched_memory = True
        self._begin("verifying")
        _record_account(result, self._verify(trial, backend), entry.home.root_of(op))
        self._measure(trial, backend)

    def _verify(self, trial: passes.CaseRun, backend: PhysicalBackend) -> Account:
        account, self._result.output_dtypes = passes.verify(trial, backend)
        self._result.coverage = "full"
        return account

    def _measure(self, trial: passes.CaseRun, backend: PhysicalBackend) -> None:
        self._begin("measuring memory")
        inputs = passes.measure(trial, backend, self._mark)
        self._begin("timing")
        _record_times(self._result, passes.time_calls(trial, backend, inputs))

    def _declaration(self, error: Exception) -> str:
        """Name the operator's line if the error has no line of the user's, as when the reference is NumPy's."""
        return f"{self._operator.declared_at}: " if self._operator and not error_location(error) else ""

    def _compile(self, plan: Plan) -> None:
        self._runner.send(Phase("compiling", _COMPILE_SECONDS))
        self._backend.prepare(plan.launches)

    def _begin(self, doing: str) -> None:
        by_size = BASE_SECONDS + (self._plan.total_bytes if self._plan else 0) / _SLOWEST_BYTES_PER_SECOND
        self._runner.send(Phase(doing, self._timeout or by_size))

    def _mark(self, mark: Mark) -> Reading:
        self._runner.send(mark)
        reading: Reading = self._runner.recv()
        return reading


def _record_account(result: Result, account: Account, root: Path) -> None:
    result.peak_bytes, result.shared_bytes = account.exact_peak, account.shared_bytes
    if account.ledger and account.is_exact:
        result.allocations = line_shares(account.ledger.peak.holders(account.ledger), root)


def _record_times(result: Result, times_ms: list[float]) -> None:
    result.times_ms, result.time_ms = times_ms, statistics.median(times_ms)
