"""A case gets three passes: verify, measure memory, time. Each would disturb the others' figures."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

from lt_harness.devices.allocators import Committing, Poisoning, Pool
from lt_harness.devices.backend import Backend
from lt_harness.devices.device import Account, Device
from lt_harness.devices.physical import PhysicalBackend
from lt_harness.errors import DoesNotFit, Inconclusive
from lt_harness.model import gradients
from lt_harness.model.builds import Build
from lt_harness.model.cases import Case
from lt_harness.model.dtypes import is_float
from lt_harness.model.lazy import LazyArray
from lt_harness.model.operators import AnyOperator, only_forward
from lt_harness.model.references import EXACT, Expected, Tolerance, as_tolerance
from lt_harness.model.tensors import Tensor
from lt_harness.run.verification.cancellation import nudged
from lt_harness.run.verification.elements import DEFAULT_TOLERANCES
from lt_harness.run.verification.input_watch import InputWatch
from lt_harness.run.verification.outputs import Output, pair_up, verify_whole
from lt_harness.run.workers.calls import AfterStep, ChainStep, Plan, call, check_all_freed, spell_dtypes
from lt_harness.run.workers.leaks import MemoryInUse, check_level_holds, repeat
from lt_harness.run.workers.protocol import Mark, Reading
from lt_harness.units import MIB

LARGE_CASE_BYTES = 16 * MIB  # below this, sampled memory is mostly rounding
_SAMPLES_FOR_A_MEAN = 40
_TIMED_REPEATS = 7
_TIMING_SECONDS = 1.0
Filter = Callable[[LazyArray], LazyArray]  # between a reference and its inputs
# Verifies tensors. Its second argument puts each beside what is expected of it.
Check = Callable[[Sequence[Tensor], Callable[[Filter], list[Output]]], None]


@dataclass(frozen=True)
class CaseRun:
    op: AnyOperator
    case: Case
    build: Build
    seed: int
    plan: Plan

    def values(self) -> list[LazyArray]:
        return [item.values(self.seed, position) for position, item in enumerate(self.case.inputs)]

    def load_inputs(self, backend: Backend) -> list[Tensor]:
        return [backend.load(values) for values in self.values()]

    @cached_property
    def overwritten(self) -> dict[int, LazyArray]:
        """Return the elements of each input that the operator writes, by its number."""
        return {number: self.case.inputs[number].values(self.seed, number) for number in self.plan.written}

    def restore_inputs(self, backend: PhysicalBackend, inputs: list[Tensor]) -> None:
        """Reload them, so that every repeat of an operator that works in place is the call that was verified."""
        for number, values in self.overwritten.items():
            backend.reload(inputs[number], values)

    def run(self, device: Device, inputs: list[Tensor]) -> list[Tensor]:
        return call(self.op, device, inputs, self.case.params)

    def run_watched(self, device: Device, backend: Backend, inputs: list[Tensor], check: Check) -> list[Tensor]:
        """Run, see that the inputs are unchanged, and `check` each step of a chain."""

        def before_step(op: AnyOperator, step_inputs: Sequence[Tensor]) -> AfterStep:
            step_watch = InputWatch(backend, step_inputs, op.writes)
            originals = step_watch.originals()

            def after_step(step: ChainStep) -> None:
                step_watch.check()
                check(step.outputs, partial(self._paired, op, step.outputs, originals, step.params, backend))

            return after_step

        watch = InputWatch(backend, inputs, self.plan.written)
        outputs = call(self.op, device, inputs, self.case.params, before_step=before_step)
        watch.check()
        return outputs

    def outputs(self, tensors: list[Tensor], backend: Backend, through: Filter = lambda values: values) -> list[Output]:
        """Return what the operator returned, each beside what is expected of it."""
        op, params = self.op, self.case.params
        if self.case.outputs is None and not op.reference:
            return []  # a chain's outputs were verified with the steps that made them
        inputs = self.values()
        if self.case.outputs is None:
            return self._paired(op, tensors, inputs, params, backend, through)
        expected = [_recorded(item.values(self.seed, 0)) for item in self.case.outputs]
        expect_nudged = partial(_expect_nudged, op, inputs, params) if op.reference else None
        return pair_up(tensors, expected, self._tolerance(op), backend.read, expect_nudged)

    def _paired(
        self,
        op: AnyOperator,
        tensors: Sequence[Tensor],
        inputs: list[LazyArray],
        params: Mapping[str, Any],
        backend: Backend,
        through: Filter,
    ) -> list[Output]:
        """Return each tensor beside what the reference makes of these inputs, and what the forward operator does."""
        outputs, tolerance = [], self._tolerance(op)
        if op.reference is not only_forward:
            expected = op.expected([through(values) for values in inputs], params)
            outputs = pair_up(tensors, expected, tolerance, backend.read, partial(_expect_nudged, op, inputs, params))
        if op.forward and ((slopes := op.expected_gradients(inputs, params, len(tensors))) or not outputs):
            source = f"; the expected value is the slope of the reference of {op.forward.name}"
            for output in pair_up(tensors, slopes, tolerance, backend.read):
                relative = tolerance.relative or DEFAULT_TOLERANCES.get(output.tensor.dtype.name, 0)
                loosened = replace(tolerance, relative=max(relative, gradients.ACCURACY))
                outputs.append(replace(output, tolerance=loosened, source=source))
        return outputs

    def _tolerance(self, op: AnyOperator) -> Tolerance:
        """A case cannot loosen the exact steps of a chain."""
        is_exact_step = op is not self.op and op.tolerance == EXACT
        return op.tolerance if self.case.tolerance is None or is_exact_step else as_tolerance(self.case.tolerance)


def verify(trial: CaseRun, backend: PhysicalBackend) -> tuple[Account, str]:
    """Returns the operator's account and its outputs' dtypes."""
    poisoning, input_guards = Poisoning(backend), Poisoning(backend, for_inputs=True)
    device = Device(backend, trial.build, poisoning, Account(by_line=True))
    backend.verifying = True
    try:
        inputs = [backend.load(values, input_guards) for values in trial.values()]
        tensors = trial.run_watched(device, backend, inputs, lambda _, pair: verify_whole(pair(lambda values: values)))
    finally:
        backend.verifying = False
    del inputs
    input_guards.check_guards()
    poisoning.check_guards()
    verify_whole(trial.outputs(tensors, backend))
    dtypes = spell_dtypes(tensors)
    del tensors
    check_all_freed(device.account)
    return device.account, dtypes


def measure(trial: CaseRun, backend: PhysicalBackend, mark: Callable[[Mark], Reading]) -> list[Tensor]:
    """Repeat the operator, with no pool to hide its frees, while the runner samples. Returns the inputs."""
    try:
        return _measure(trial, backend, mark)
    except DoesNotFit as error:
        # Skipping would let sim's verdict stand in, and sim sees no such leak.
        raise Inconclusive(
            f"the operator fitted once, but not when repeated, so it leaks or another program took the memory: {error}"
        ) from None


def _measure(trial: CaseRun, backend: PhysicalBackend, mark: Callable[[Mark], Reading]) -> list[Tensor]:
    _ = trial.overwritten  # made now, so that they are part of the baseline
    backend.trim()
    mark(Mark.BASELINE)
    inputs = trial.load_inputs(backend)
    backend.trim()
    device = Device(backend, trial.build, Committing(backend), Account(lambda: mark(Mark.HIGH_WATER)))
    is_first = True

    def run_once() -> None:
        nonlocal is_first
        if not is_first:
            trial.restore_inputs(backend, inputs)
        is_first = False
        outputs = trial.run(device, inputs)
        backend.synchronize()
        del outputs

    counted = backend.library_bytes()
    start = mark(Mark.START)
    seconds = _SAMPLES_FOR_A_MEAN * start.interval if trial.plan.total_bytes >= LARGE_CASE_BYTES else 0
    calls = repeat(run_once, backend, seconds)
    stop = mark(Mark.STOP)
    check_all_freed(device.account)
    growth = MemoryInUse(backend.library_bytes(), stop.own_bytes).growth_since(
        MemoryInUse(counted, start.own_bytes), calls
    )
    # A function over a library's arrays takes all its memory outside the device, so it always gets the closer look.
    if growth or trial.plan.peak_bytes is None:
        check_level_holds(run_once, backend, mark)
    return inputs


def time_calls(trial: CaseRun, backend: PhysicalBackend, inputs: list[Tensor]) -> list[float]:
    """Return milliseconds per call, host code included, with allocations from a warm pool."""
    spare = backend.free_bytes() // 2 if trial.plan.total_bytes >= LARGE_CASE_BYTES else 16 * LARGE_CASE_BYTES
    pool = Pool(backend, max(trial.plan.peak_bytes or 0, spare))
    device = Device(backend, trial.build, pool)
    times: list[float] = []
    try:
        while len(times) < 2 or (len(times) <= _TIMED_REPEATS and sum(times[1:]) < _TIMING_SECONDS):
            trial.restore_inputs(backend, inputs)
            started = time.perf_counter()
            trial.run(device, inputs)
            backend.synchronize()
            times.append(time.perf_counter() - started)
    finally:
        pool.drain()
    return [round(seconds * 1000, 4) for seconds in times[1:]]  # the first call warmed the pool


def _expect_nudged(op: AnyOperator, inputs: list[LazyArray], params: Mapping[str, Any], draw: int) -> list[Expected]:
    return op.expected(nudged(inputs, draw), params)


def _recorded(values: LazyArray) -> Expected:
    """Indices compare by value, whatever their width."""
    return Expected(values.shape, values.__getitem__, dtype=values.dtype if is_float(values.dtype) else None)
