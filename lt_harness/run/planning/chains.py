"""Finds the shape and bytes of each step of a chain, and the batch size at which int32 gives out."""

import bisect
import itertools
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from lt_harness.devices.counting import CountingBackend, placeholder
from lt_harness.devices.device import Device
from lt_harness.errors import Refused
from lt_harness.model.builds import BUILDS, INT32_LIMIT, Build
from lt_harness.model.cases import Case
from lt_harness.model.operators import AnyOperator
from lt_harness.model.tensors import Shape
from lt_harness.run.workers.calls import ChainStep, call, placeholders

_MOST_GUESSES = 64  # at which of the inputs are batched


@dataclass(frozen=True)
class StepPlan:
    number: int
    op: str
    shapes: list[Shape]  # of its outputs
    per_sample: int | None  # elements of its first output; None unless that is in proportion to the batch
    live_bytes: int  # as it returns: its inputs, its outputs and all that later steps need, but not the case's inputs
    peak_bytes: int  # the same with its workspace


@dataclass(frozen=True)
class Outgrowth:
    batch: int  # the smallest that int32 cannot index
    tensor: str


class Chain:
    """This dry-runs a case at any size of its batch, which is the first axis of its first input."""

    def __init__(self, op: AnyOperator, case: Case) -> None:
        self._op, self._case = op, case
        self._batched, self._per_sample = self._find_batched()

    def steps(self, build: Build) -> list[StepPlan]:
        device, steps = Device(CountingBackend(), build), []

        def note(step: ChainStep) -> None:
            account, shapes = device.account, [tensor.shape for tensor in step.outputs]
            per_sample = self._per_sample.get(step.number)
            peak = max(account.peak_bytes, account.live_bytes)  # a view allocates nothing
            steps.append(StepPlan(step.number, step.op.name, shapes, per_sample, account.live_bytes, peak))
            account.peak_bytes = 0  # so that the next step's is its own

        call(self._op, device, placeholders(self._case), self._case.params, note)
        return steps

    def outgrowth(self) -> Outgrowth | None:
        """Return None if the chain does not take every batch size, as when a parameter spells out a shape."""
        if not self._batched:
            return None
        with suppress(Exception):  # the chain's own objection to a size that no case has
            batch = bisect.bisect(range(INT32_LIMIT + 2), False, lo=1, key=lambda size: bool(self._refusal(size)))
            return Outgrowth(batch, self._refusal(batch))
        return None

    def _refusal(self, batch: int) -> str:
        try:
            self._dry_run(self._batched, batch, BUILDS["int32"])
        except Refused as refusal:
            return f"{refusal.step or 'an input'}: shape {refusal.shape}"
        return ""

    def _find_batched(self) -> tuple[tuple[int, ...], dict[int, int]]:
        """Return the fewest inputs that must grow together. A weight may have the batch's extent by chance."""
        extents = [item.shape[:1] for item in self._case.inputs]
        if not extents or not extents[0]:
            return (), {}
        batch = max(2, extents[0][0])
        alike = [number for number, extent in enumerate(extents) if number and extent == extents[0]]
        guesses = ((0, *others) for count in range(len(alike) + 1) for others in itertools.combinations(alike, count))
        for batched in itertools.islice(guesses, _MOST_GUESSES):
            with suppress(Exception):  # the chain's own objection to a wrong guess
                small, large = (self._output_sizes(batched, size) for size in (batch, batch + 1))
                sizes = enumerate(zip(small, large, strict=True), 1)
                return batched, {number: more - size for number, (size, more) in sizes if size == batch * (more - size)}
        return (), {}

    def _output_sizes(self, batched: tuple[int, ...], batch: int) -> list[int]:
        sizes: list[int] = []
        self._dry_run(batched, batch, BUILDS["int64"], lambda step: sizes.append(step.outputs[0].size))
        return sizes

    def _dry_run(
        self,
        batched: tuple[int, ...],
        batch: int,
        build: Build,
        after_step: Callable[[ChainStep], None] = lambda step: None,
    ) -> None:
        inputs = [
            placeholder((batch, *item.shape[1:]) if number in batched else item.shape, item.dtype)
            for number, item in enumerate(self._case.inputs)
        ]
        call(self._op, Device(CountingBackend(), build), inputs, self._case.params, after_step)
