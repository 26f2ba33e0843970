"""The three passes over a case: verify, measure memory, time. Each would disturb the others' figures."""

import gc
import time
from collections.abc import Callable
from dataclasses import dataclass

from lt_harness.devices.allocators import Committing, Poisoning, Pool
from lt_harness.devices.backend import Backend
from lt_harness.devices.device import Account, Device
from lt_harness.devices.physical import PhysicalBackend
from lt_harness.errors import Fault
from lt_harness.model.builds import Build
from lt_harness.model.cases import Case
from lt_harness.model.expected import Expected
from lt_harness.model.lazy import LazyArray
from lt_harness.model.operators import AnyOperator
from lt_harness.model.tensors import Tensor
from lt_harness.running.calls import Plan, Step, call, check_all_freed, spell_dtypes
from lt_harness.running.protocol import Mark, Reading
from lt_harness.units import MIB, format_bytes
from lt_harness.verifying.outputs import Output, pair_up, verify_whole

LARGE_CASE_BYTES = 16 * MIB  # below this, sampled memory is mostly rounding
_SAMPLES_FOR_A_MEAN = 40
_LEAK_NOISE = 4 * MIB
_TIMED_REPEATS = 7
_TIMING_SECONDS = 1.0
Filter = Callable[[LazyArray], LazyArray]  # between a reference and its inputs


@dataclass(frozen=True)
class Trial:
    op: AnyOperator
    case: Case
    build: Build
    seed: int
    plan: Plan

    def values(self) -> list[LazyArray]:
        return [item.values(self.seed, position) for position, item in enumerate(self.case.inputs)]

    def load_inputs(self, backend: Backend) -> list[Tensor]:
        return [backend.load(values) for values in self.values()]

    def run(
        self, device: Device, inputs: list[Tensor], after_step: Callable[[Step], None] = lambda step: None
    ) -> list[Tensor]:
        return call(self.op, device, inputs, self.case.params, after_step)

    def step_outputs(self, step: Step, backend: Backend, through: Filter = lambda values: values) -> list[Output]:
        """What a chain's step returned, beside what its reference makes of the tensors that it was given."""
        expected = step.op.expected([through(backend.elements(tensor)) for tensor in step.inputs], step.params)
        return pair_up(step.outputs, expected, self._tolerance(step.op), backend.read)

    def outputs(self, tensors: list[Tensor], backend: Backend, through: Filter = lambda values: values) -> list[Output]:
        """What the operator returned, each beside what is expected of it."""
        if self.case.outputs is not None:
            expected = [_recorded(item.values(self.seed, 0)) for item in self.case.outputs]
        elif self.op.reference:
            expected = self.op.expected([through(values) for values in self.values()], self.case.params)
        else:
            return []  # a chain's outputs were verified with the steps that made them
        return pair_up(tensors, expected, self._tolerance(self.op), backend.read)

    def _tolerance(self, op: AnyOperator) -> float | None:
        """A case cannot loosen the exact steps of a chain."""
        is_exact_step = op is not self.op and op.tolerance == 0
        return op.tolerance if self.case.tolerance is None or is_exact_step else self.case.tolerance


def verify(trial: Trial, backend: PhysicalBackend) -> tuple[Account, str]:
    """Returns the operator's account and its outputs' dtypes."""
    poisoning = Poisoning(backend)
    device = Device(backend, trial.build, poisoning)
    backend.verifying = True
    try:
        tensors = trial.run(
            device, trial.load_inputs(backend), lambda step: verify_whole(trial.step_outputs(step, backend))
        )
    finally:
        backend.verifying = False
    poisoning.check_guards()
    verify_whole(trial.outputs(tensors, backend))
    dtypes = spell_dtypes(tensors)
    del tensors
    check_all_freed(device.account)
    return device.account, dtypes


def measure(trial: Trial, backend: PhysicalBackend, mark: Callable[[Mark], Reading]) -> list[Tensor]:
    """Repeat the operator, with no pool to hide its frees, while the runner samples. Returns the inputs."""
    backend.trim()
    mark(Mark.BASELINE)
    inputs = trial.load_inputs(backend)
    backend.trim()
    device = Device(backend, trial.build, Committing(backend), Account(lambda: mark(Mark.HIGH_WATER)))

    def run_once() -> None:
        outputs = trial.run(device, inputs)
        backend.synchronize()
        del outputs

    before = mark(Mark.START)
    seconds = _SAMPLES_FOR_A_MEAN * before.interval if trial.plan.total_bytes >= LARGE_CASE_BYTES else 0
    started, repeats = time.perf_counter(), 0
    while not repeats or time.perf_counter() - started < seconds:
        run_once()
        repeats += 1
    after = mark(Mark.STOP)
    check_all_freed(device.account)
    if _growth(before, after) > _LEAK_NOISE:
        _check_level_holds(run_once, lambda: _settled(backend, mark), repeats)
    return inputs


def time_calls(trial: Trial, backend: PhysicalBackend, inputs: list[Tensor]) -> list[float]:
    """Milliseconds per call, host code included, with allocations from a warm pool."""
    spare = backend.free_bytes() // 2 if trial.plan.total_bytes >= LARGE_CASE_BYTES else 16 * LARGE_CASE_BYTES
    pool = Pool(backend, max(trial.plan.peak_bytes or 0, spare))
    device = Device(backend, trial.build, pool)
    times: list[float] = []
    try:
        while len(times) < 2 or (len(times) <= _TIMED_REPEATS and sum(times[1:]) < _TIMING_SECONDS):
            started = time.perf_counter()
            trial.run(device, inputs)
            backend.synchronize()
            times.append(time.perf_counter() - started)
    finally:
        pool.drain()
    return [round(seconds * 1000, 4) for seconds in times[1:]]  # the first call warmed the pool


def _check_level_holds(run_once: Callable[[], None], level: Callable[[], Reading], repeats: int) -> None:
    """For memory taken behind the device's back. A cache grows once; a leak grows again."""
    before = level()
    for _ in range(repeats):
        run_once()
    if (growth := _growth(before, level())) > _LEAK_NOISE / 2:
        raise Fault(f"the operator leaks about {format_bytes(growth / repeats)} a call, allocated outside the device")


def _settled(backend: PhysicalBackend, mark: Callable[[Mark], Reading]) -> Reading:
    gc.collect()
    backend.trim()
    return mark(Mark.LEVEL)


def _growth(before: Reading, after: Reading) -> int:
    return 0 if before.own_bytes is None or after.own_bytes is None else after.own_bytes - before.own_bytes


def _recorded(values: LazyArray) -> Expected:
    """Indices compare by value, whatever their width."""
    return Expected(values.shape, values.__getitem__, dtype=values.dtype if values.dtype.kind == "f" else None)
