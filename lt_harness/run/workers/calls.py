"""Calls an operator, for real or as a dry run of its own host code on the counting device."""

import functools
import gc
import itertools
import pickle
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from lt_harness.devices.counting import CountingBackend, placeholder
from lt_harness.devices.device import Account, Device
from lt_harness.errors import Fault, Refused
from lt_harness.model.allocations import AllocationSite
from lt_harness.model.builds import Build, IndexType
from lt_harness.model.cases import Case
from lt_harness.model.launches import Launch
from lt_harness.model.layouts import Layout
from lt_harness.model.operators import AnyOperator
from lt_harness.model.tensors import DType, Shape, Tensor


@dataclass(frozen=True)
class ChainStep:
    """A step is one call of an operator in a chain."""

    number: int  # from 1
    op: AnyOperator
    inputs: Sequence[Tensor]
    params: Mapping[str, Any]
    outputs: Sequence[Tensor]


AfterStep = Callable[[ChainStep], None]
# Given a step's operator and inputs before it runs, this returns what to call once it has.
BeforeStep = Callable[[AnyOperator, Sequence[Tensor]], AfterStep]


@dataclass(frozen=True)
class Plan:
    input_bytes: int
    peak_bytes: int | None  # None for a function over a library's arrays, which has no dry run
    elements: int
    launches: list[Launch]
    guessed_bytes: int = 0  # what such a function is assumed to need
    output_dtypes: str = ""  # as in a result; empty for such a function
    written: tuple[int, ...] = ()  # the numbers of the case's inputs that the operator or a step declares it writes
    copied_bytes: int = 0  # the most that verifying keeps of inputs which a step overwrites

    @property
    def total_bytes(self) -> int:
        return self.input_bytes + (self.peak_bytes or 0) + self.guessed_bytes


def plan_case(op: AnyOperator, case: Case, build: Build) -> Plan:
    """Raises Refused if the build cannot index the case."""
    backend = CountingBackend()
    device = Device(backend, build)
    inputs, written, copied_bytes = placeholders(case), set(op.writes), 0

    def note_writes(step: ChainStep) -> None:
        nonlocal copied_bytes
        buffers = [step.inputs[number].storage for number in step.op.writes]
        written.update(number for number, tensor in enumerate(inputs) if tensor.storage in buffers)
        copied_bytes = max(copied_bytes, sum(each.whole.nbytes for each in step.inputs if each.storage in buffers))

    outputs = call(op, device, inputs, case.params, note_writes)
    account = device.account
    return Plan(
        case.input_bytes,
        account.exact_peak,
        account.elements,
        backend.launches,
        backend.guessed_bytes,
        output_dtypes=spell_dtypes(outputs) if account.is_exact else "",
        written=tuple(sorted(written)),
        copied_bytes=copied_bytes,
    )


def spell_dtypes(outputs: Sequence[Tensor]) -> str:
    return ", ".join(output.dtype.name for output in outputs)


def placeholders(case: Case) -> list[Tensor]:
    return [placeholder(item.base.shape, item.dtype).viewed(item.layout) for item in case.inputs]


def call(
    op: AnyOperator,
    device: Device,
    inputs: Sequence[Tensor],
    params: Mapping[str, Any],
    after_step: AfterStep = lambda step: None,
    before_step: BeforeStep = lambda op, inputs: lambda step: None,
) -> list[Tensor]:
    """Run the host code. `after_step` sees each step of a chain while its tensors are alive."""
    if op.reference:
        _check_writes(op, inputs)
        return _outputs(op, _call_one(op, device, inputs, params))
    numbers = itertools.count(1)

    def run_step(step_op: AnyOperator, step_inputs: Sequence[Tensor], step_params: Mapping[str, Any]) -> object:
        number, device.run_step = next(numbers), None
        try:
            _check_writes(step_op, step_inputs)
            finish_step = before_step(step_op, step_inputs)
            returned = _call_one(step_op, device, step_inputs, step_params)
            if not device.account.is_exact:
                raise Fault(
                    "a function over a library's arrays cannot be a step, since a dry run cannot tell its shapes"
                )
            step = ChainStep(number, step_op, step_inputs, step_params, _outputs(step_op, returned))
            finish_step(step)
            after_step(step)
        except (Fault, Refused) as error:
            step_name = f"step {number} ({step_op.name})"
            error.args = (f"{step_name}: {error}",)
            if isinstance(error, Refused):
                error.step = step_name
            raise
        device.run_step = run_step
        return returned

    device.run_step = run_step
    try:
        outputs = _outputs(op, _invoke(op, device, inputs, params))
    finally:
        device.run_step = None
    if next(numbers) == 1:
        raise Fault(f"the chain {op.name} called no operator, so there is nothing to verify")
    return outputs


def check_all_freed(account: Account) -> None:
    """Call this once the outputs have been dropped."""
    if account.live_bytes:
        gc.collect()  # slow, so only when a cycle may be all that holds them
    if account.live_bytes:
        raise Fault(
            f"the operator leaks {account.live_bytes:,} bytes: tensors that it allocated are still referenced "
            "after its outputs were dropped"
        )


def _check_writes(op: AnyOperator, inputs: Sequence[Tensor]) -> None:
    if op.writes and max(op.writes) >= len(inputs):
        raise Fault(f"{op.name} declares that it writes input {max(op.writes)}, but has {len(inputs)}; count from 0")


def _call_one(op: AnyOperator, device: Device, inputs: Sequence[Tensor], params: Mapping[str, Any]) -> object:
    """Call it with the narrowest of the build's index types that reaches every tensor."""
    if len(device.build.index_types) > 1:
        layouts = tuple((tensor.whole.shape, tensor.dtype, tensor.layout) for tensor in inputs)
        device.index_type = _narrowest(op, device.build, layouts, pickle.dumps(params))
    return _invoke(op, device, inputs, params)


@functools.lru_cache(maxsize=256)
def _narrowest(
    op: AnyOperator, build: Build, layouts: tuple[tuple[Shape, DType, Layout], ...], params: bytes
) -> IndexType:
    for index_type in build.index_types[:-1]:
        device = Device(CountingBackend(), build)
        device.index_type = index_type
        try:
            inputs = [placeholder(whole, dtype).viewed(layout) for whole, dtype, layout in layouts]
            _invoke(op, device, inputs, pickle.loads(params))
        except Refused:
            continue
        return index_type
    return build.widest


def _invoke(op: AnyOperator, device: Device, inputs: Sequence[Tensor], params: Mapping[str, Any]) -> object:
    for tensor in inputs:
        device.admit(tensor.layout)
    if device.account.ledger:
        device.account.op = AllocationSite(op.declared_at.file, op.declared_at.line, op.name, op.name)
    return op.host(device, *inputs, **params)


def _outputs(op: AnyOperator, returned: object) -> list[Tensor]:
    outputs: list[Any] = list(returned) if isinstance(returned, tuple | list) else [returned]
    if not outputs or not all(isinstance(output, Tensor) for output in outputs):
        raise Fault(f"{op.name} returned {returned!r}; an operator returns a tensor, or a tuple of tensors")
    return outputs
