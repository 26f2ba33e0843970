"""Checks outputs whole, a tile at a time, so that the extra memory does not grow with the tensors."""

import functools
import itertools
import math
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from lt_harness.errors import Fault
from lt_harness.model.dtypes import is_float
from lt_harness.model.poison import is_poison
from lt_harness.model.references import Expected, Mismatch, Tolerance
from lt_harness.model.tensors import Array, Shape, Tensor, Window
from lt_harness.run.verification.cancellation import Rerun, term_sizes
from lt_harness.run.verification.elements import ROUNDING, compare
from lt_harness.units import GIB, MIB

TILE_ELEMENTS = 2**20
_MOST_THREADS = 8  # each may hold about 100 bytes per element of its tile
T = TypeVar("T")


def verification_bytes(tensor_bytes: int) -> int:
    """Return the most host memory that checking a case of this size takes."""
    return min(GIB, 32 * MIB + 100 * tensor_bytes)


@dataclass
class _Variation:
    """This tracks whether an output and its reference vary, over all the windows that have been checked."""

    actual: set[float] = field(default_factory=set)
    expected: set[float] = field(default_factory=set)
    windows: list[Window] = field(default_factory=list)

    def add(self, window: Window, expected: Array, actual: Array) -> None:
        if len(self.actual) > 1:
            return
        is_finite = np.isfinite(expected) & np.isfinite(actual)
        if is_finite.any():
            for seen, values in ((self.actual, actual[is_finite]), (self.expected, expected[is_finite])):
                seen.update((float(values.min()), float(values.max())))
            self.windows.append(window)


@dataclass(frozen=True)
class Output:
    number: int
    tensor: Tensor
    expected: Expected
    tolerance: Tolerance
    read: Callable[[Tensor, Window], Array]
    rerun: Rerun | None = None
    source: str = ""  # of what is expected, if that is not the operator's own reference
    _variation: _Variation = field(default_factory=_Variation)

    @property
    def view(self) -> Shape:
        return self.expected.shape if self.expected.view is None else self.expected.view

    def check_layout(self) -> None:
        tensor, expected = self.tensor, self.expected
        if tensor.shape != tuple(expected.shape):
            raise Fault(f"output {self.number} has shape {tensor.shape}, expected {tuple(expected.shape)}")
        if expected.dtype is not None and tensor.dtype != expected.dtype:
            raise Fault(f"output {self.number} has dtype {tensor.dtype}, expected {expected.dtype}")

    def tiles(self) -> Iterator[Window]:
        tile = self.expected.tile or _consecutive_tile(self.view)
        parts = [
            [slice(start, min(start + step, extent)) for start in range(0, extent, max(step, 1))]
            for extent, step in zip(self.view, tile, strict=True)
        ]
        return itertools.product(*parts)

    def check(self, window: Window) -> None:
        viewed = self.tensor.reshape(*self.view)
        try:
            with np.errstate(all="ignore"):  # references may make infinities and NaN on purpose
                if self.expected.verifier:
                    self.expected.verifier(window, lambda part: self.read(viewed, part))
                elif self.expected.values:
                    expected, actual = np.asarray(self.expected.values(window)), self.read(viewed, window)
                    self._compare(window, expected, actual, self.tolerance, self.expected.scale)
                    if is_float(expected.dtype) and is_float(actual.dtype):
                        self._variation.add(window, expected, actual)
        except Mismatch as mismatch:
            raise Fault(self._describe(mismatch)) from None

    def check_varies(self) -> None:
        """Call this after the windows. No tolerance lets a constant stand for an answer that varies beyond rounding."""
        seen, viewed = self._variation, self.tensor.reshape(*self.view)
        if len(seen.actual) != 1 or len(seen.expected) == 1:
            return
        assert self.expected.values
        rounding = Tolerance(relative=ROUNDING[self.tensor.dtype.name])
        try:
            with np.errstate(all="ignore"):
                for window in seen.windows:
                    self._compare(window, np.asarray(self.expected.values(window)), self.read(viewed, window), rounding)
        except Mismatch as mismatch:
            raise Fault(f"{self._describe(mismatch)}; the output is constant, and the reference is not") from None

    def _compare(
        self, window: Window, expected: Array, actual: Array, tolerance: Tolerance, scale: float | None = None
    ) -> None:
        sizes = term_sizes(self.rerun, window, expected) if self.rerun else ()
        compare(window, expected, actual, tolerance, scale, sizes)

    def _describe(self, mismatch: Mismatch) -> str:
        flat = int(np.ravel_multi_index(mismatch.position, self.view)) if self.view else 0
        position = [int(index) for index in np.unravel_index(flat, self.tensor.shape)]
        actual = mismatch.actual
        unwritten = isinstance(actual, np.generic) and is_poison(np.asarray(actual))
        return (
            f"output {self.number} is wrong at {position} (element {flat:,}): expected {mismatch.expected!s}, "
            f"got {actual!s}"
            + (", the poison that it started with, so it was never written" if unwritten else "")
            + self.source
        )


def pair_up(
    tensors: Sequence[Tensor],
    expected: Sequence[Expected],
    tolerance: Tolerance,
    read: Callable[[Tensor, Window], Array],
    expect_nudged: Callable[[int], Sequence[Expected]] | None = None,
) -> list[Output]:
    """`expect_nudged` gives the reference's answer for a draw of nudged inputs."""
    if len(tensors) != len(expected):
        raise Fault(f"the operator returned {len(tensors)} outputs, expected {len(expected)}")
    outputs = []
    for number, tensor in enumerate(tensors):
        rerun = functools.partial(_rerun, expect_nudged, number, expected[number]) if expect_nudged else None
        outputs.append(Output(number, tensor, expected[number], tolerance, read, rerun))
    for output in outputs:
        output.check_layout()
    return outputs


def _rerun(
    expect_nudged: Callable[[int], Sequence[Expected]], number: int, original: Expected, draw: int, window: Window
) -> Array:
    answer = expect_nudged(draw)[number]
    assert answer.values
    if answer.view is None or answer.view == original.view:
        return np.asarray(answer.values(window))
    # A recorded output has windows of its own, and is small.
    whole = answer.values(tuple(slice(0, extent) for extent in answer.view))
    return np.asarray(np.reshape(whole, original.shape)[window])


def verify_whole(outputs: Sequence[Output]) -> None:
    def check(windows: tuple[Window | None, ...]) -> None:
        for output, window in zip(outputs, windows, strict=True):
            if window is not None:
                output.check(window)

    # The outputs advance together, so a reference that computes them together can reuse its last answer.
    tiles = itertools.zip_longest(*(output.tiles() for output in outputs))
    with _library_threads().limit(limits=1):  # tiles already take every core, and BLAS's threads spin while they wait
        _each_in_order(check, tiles)
    for output in outputs:
        output.check_varies()


@functools.cache
def _library_threads() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def _each_in_order(work: Callable[[T], None], items: Iterable[T]) -> None:
    """Use several threads if there are several items. The earliest item's error is the one raised."""
    remaining = iter(items)
    for first in itertools.islice(remaining, 1):
        work(first)
    threads = min(_MOST_THREADS, len(os.sched_getaffinity(0)))
    with ThreadPoolExecutor(threads) as pool:
        running: deque[Future[None]] = deque()
        for item in remaining:
            running.append(pool.submit(work, item))
            if len(running) > 2 * threads:
                running.popleft().result()
        for future in running:
            future.result()


def _consecutive_tile(shape: Shape) -> Shape:
    return tuple(
        max(1, min(extent, TILE_ELEMENTS // max(1, math.prod(shape[axis + 1 :])))) for axis, extent in enumerate(shape)
    )
