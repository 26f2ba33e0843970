"""Calls an operator, for real or as a dry run of its own host code on the counting device."""

import functools
import gc
import pickle
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from lt_harness.devices.counting import CountingBackend, placeholder
from lt_harness.devices.device import Account, Device
from lt_harness.devices.launch import Launch
from lt_harness.errors import Fault, Refused
from lt_harness.model.builds import Build, IndexType
from lt_harness.model.cases import Case
from lt_harness.model.operators import AnyOperator
from lt_harness.model.tensors import DType, Shape, Tensor


@dataclass(frozen=True)
class Plan:
    input_bytes: int
    peak_bytes: int
    elements: int
    launches: list[Launch]

    @property
    def total_bytes(self) -> int:
        return self.input_bytes + self.peak_bytes


def plan_case(op: AnyOperator, case: Case, build: Build) -> Plan:
    """Raises Refused if the build cannot index the case."""
    backend = CountingBackend()
    device = Device(backend, build)
    call(op, device, [placeholder(item.shape, item.dtype) for item in case.inputs], case.params)
    return Plan(case.input_bytes, device.account.peak_bytes, device.account.elements, backend.launches)


def call(op: AnyOperator, device: Device, inputs: Sequence[Tensor], params: Mapping[str, Any]) -> list[Tensor]:
    """Run the host code, with the narrowest of the build's index types that reaches every tensor."""
    if len(device.build.index_types) > 1:
        layouts = tuple((tensor.shape, tensor.dtype) for tensor in inputs)
        device.index_type = _narrowest(op, device.build, layouts, pickle.dumps(params))
    return _invoke(op, device, inputs, params)


def check_all_freed(account: Account) -> None:
    """Call this once the outputs have been dropped."""
    if account.live_bytes:
        gc.collect()  # slow, so only when a cycle may be all that holds them
    if account.live_bytes:
        raise Fault(
            f"the operator leaks {account.live_bytes:,} bytes: tensors that it allocated are still referenced "
            "after its outputs were dropped"
        )


@functools.lru_cache(maxsize=256)
def _narrowest(op: AnyOperator, build: Build, layouts: tuple[tuple[Shape, DType], ...], params: bytes) -> IndexType:
    for index_type in build.index_types[:-1]:
        device = Device(CountingBackend(), build)
        device.index_type = index_type
        try:
            _invoke(op, device, [placeholder(*layout) for layout in layouts], pickle.loads(params))
        except Refused:
            continue
        return index_type
    return build.widest


def _invoke(op: AnyOperator, device: Device, inputs: Sequence[Tensor], params: Mapping[str, Any]) -> list[Tensor]:
    for tensor in inputs:
        device.admit(tensor.shape)
    returned = op(device, *inputs, **params)
    outputs = list(returned) if isinstance(returned, tuple | list) else [returned]
    if not outputs or not all(isinstance(output, Tensor) for output in outputs):
        raise Fault(f"{op.name} returned {returned!r}; an operator returns a tensor, or a tuple of tensors")
    return outputs
