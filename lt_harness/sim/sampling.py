"""Chooses the blocks to run. Budgets count interpreted steps, so a verdict never depends on the machine's load."""

import itertools
import math
import random
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from lt_harness.model.launches import Dim3
from lt_harness.model.tensors import Array
from lt_harness.sim.engine.buffers import VirtualBuffer
from lt_harness.sim.engine.layout import Op, Pace, Report, Stop
from lt_harness.sim.engine.machine import GUESSED, SKIPPED, STEPS, Machine

_UNLIMITED = 2**62
_BATCH = 8192
_FEWEST_SPREAD = 4
_STOPS_IN_A_LONG_LOOP = 16
_GOLDEN = (math.sqrt(5) - 1) / 2
_MAY_COME_FROM_SKIPPING = (
    Stop.OUT_OF_BOUNDS,
    Stop.MISALIGNED,
    Stop.OUTSIDE_VIEW,
    Stop.RACE,
    Stop.DIVERGENCE,
    Stop.DEADLOCK,
    Stop.TRAPPED,
)


@dataclass(frozen=True)
class Budget:
    whole: int  # the whole grid runs if it seems to fit in this
    sample: int  # otherwise, about this much does
    block: int  # a block that takes more is given up; after this much in all, only the last block must still run
    lines: int = 2_000_000  # of 64 bytes that the launch's buffers may hold; each takes about 110


class Stopped(Exception):
    def __init__(self, report: Report) -> None:
        self.report = report


def block_index(number: int, extents: Dim3) -> Dim3:
    return number % extents[0], number // extents[0] % extents[1], number // extents[0] // extents[1]


class Sample:
    """The blocks of a launch that have run so far. No block runs twice, except to confirm a suspicion."""

    def __init__(self, machine: Machine, budget: Budget, seed: int) -> None:
        self.machine, self.budget = machine, budget
        self.rows: dict[int, Array] = {}
        self.steps = 0
        self.skipped = False
        self.guessed = False  # some block worked on values that a GPU would not have had
        self.largest_offset = 0  # in elements, into any buffer
        self._in_order = 0  # the blocks below this ran, and most kept no row
        self._random = random.Random(seed)

    @property
    def blocks_run(self) -> int:
        return self._in_order + sum(number >= self._in_order for number in self.rows)

    @property
    def is_whole(self) -> bool:
        return self.blocks_run == self.machine.blocks and not self.skipped

    def run(self) -> None:
        """Raises Stopped at the first fault."""
        budget, blocks = self.budget, self.machine.blocks
        patience = budget.sample // 4
        self.visit([0], max(patience, budget.whole // blocks))
        if not self.skipped and int(self.rows[0][STEPS]) * blocks <= budget.whole:
            self._run_in_order()
        if self.blocks_run == blocks:
            return
        self.visit([blocks - 1], patience)
        corners = itertools.product(*({0, extent - 1} for extent in self.machine.launch.grid))
        self.visit([*map(self.number, corners), 1, blocks - 2], patience // 4)
        self._spread()
        for buffer in {each.buffer.region: each.buffer for each in self.machine.arguments}.values():
            self._cross_boundaries(buffer)
        if not self.is_whole:
            self.machine.project_counters()

    def number(self, index: Iterable[int]) -> int:
        (x, y, z), grid = index, self.machine.launch.grid
        return (z * grid[1] + y) * grid[0] + x

    def visit(self, numbers: Iterable[int], patience: int = 0, steps: int = _UNLIMITED, tallies: bool = False) -> None:
        fresh = [n for n in dict.fromkeys(numbers) if self._in_order <= n < self.machine.blocks and n not in self.rows]
        left = _UNLIMITED if fresh == [self.machine.blocks - 1] else self.budget.block - self.steps
        pace = self._pace(patience, min(steps, left), self.budget.lines if steps < _UNLIMITED else _UNLIMITED, tallies)
        self.rows.update(zip(fresh, self._run(fresh, pace), strict=False))

    def repeat_patiently(self, number: int) -> Array:
        (row,) = self._run([number], self._pace(self.budget.block // 4))
        result: Array = row
        return result

    def climb(self, height: Callable[[Array], int], summit: int) -> tuple[int, bool]:
        """Bisects each axis for the highest block. Also returns whether the budget let it finish."""
        best = max(self.rows, key=lambda number: height(self.rows[number]))
        grid, start = self.machine.launch.grid, None
        limit = self.steps + 2 * self.budget.sample
        while best != start and height(self.rows[best]) < summit:
            start = best
            for axis in (2, 1, 0):
                for power, sign in itertools.product(reversed(range((grid[axis] - 1).bit_length())), (1, -1)):
                    if self.steps > min(limit, self.budget.block):
                        return best, False
                    for number in self.along(best, axis, [block_index(best, grid)[axis] + sign * 2**power]):
                        best = number if height(self.rows[number]) > height(self.rows[best]) else best
        return best, True

    def along(self, number: int, axis: int, places: Iterable[int]) -> list[int]:
        """Runs the blocks in line with this one at these places, and returns those that have rows."""
        grid = self.machine.launch.grid
        index = block_index(number, grid)
        numbers = [self.number((*index[:axis], at, *index[axis + 1 :])) for at in places if 0 <= at < grid[axis]]
        self.visit(numbers)
        return [each for each in numbers if each in self.rows]

    def _pace(self, patience: int, steps: int = _UNLIMITED, lines: int = _UNLIMITED, tallies: bool = False) -> Pace:
        stops = _STOPS_IN_A_LONG_LOOP if patience else 1
        return Pace(patience, stops, self.budget.block, steps, self.budget.lines, lines, tallies)

    def _run(self, numbers: list[int] | range, pace: Pace) -> Array:
        rows, report = self.machine.run(np.array(numbers, np.int64), pace)
        self.steps += int(rows[:, STEPS].sum())
        self.skipped |= bool(rows[:, SKIPPED].any() or report.hurried)
        for buffer in (each.buffer for each in self.machine.arguments):
            highest = int(rows[:, self.machine.column(buffer, "highest")].max(initial=0))
            self.largest_offset = max(self.largest_offset, highest // buffer.dtype.itemsize)
        self.guessed |= bool(rows[:, GUESSED].any())
        suspect = report.hurried and report.stop in _MAY_COME_FROM_SKIPPING and bool(report.suspected)
        if suspect and pace.patience < self.budget.block // 4:
            return np.vstack([rows, self.repeat_patiently(report.block)])
        if report.stop:
            raise Stopped(report)
        return rows

    def _run_in_order(self) -> None:
        self._in_order, budget = 1, self.budget
        while (left := 2 * budget.whole - self.steps) > 0 and self._in_order < self.machine.blocks:
            numbers = range(self._in_order, min(self._in_order + _BATCH, self.machine.blocks))
            ended = len(self._run(numbers, self._pace(budget.whole // 2, left, budget.lines * 3 // 4)))
            self._in_order += ended
            if ended < len(numbers):
                return

    def _spread(self) -> None:
        """Each next block falls in the widest gap so far. The first half keeps its loops whole where it can."""
        start, blocks, half = self._random.random(), self.machine.blocks, self.budget.sample // 2
        spread = ((start + _GOLDEN * np.arange(min(_BATCH, 3 * blocks))) % 1 * blocks).astype(np.int64).tolist()
        patient = self.budget.whole // 2 if self.machine.program.uses(Op.COUNT) else half
        for numbers, steps in ((spread[:_FEWEST_SPREAD], _UNLIMITED), (spread, patient)):
            self.visit(numbers, patient // 8, steps, tallies=True)
        self.visit(spread, 0, half, tallies=True)

    def _cross_boundaries(self, buffer: VirtualBuffer) -> None:
        """Finds the blocks in which offsets into the buffer pass 2^31 and 2^32, and the one that goes furthest."""
        if buffer.nbytes <= 2**31:
            return
        column = self.machine.column(buffer, "highest")
        self.climb(lambda row: int(row[column]), buffer.nbytes - 1)
        limit = min(self.steps + self.budget.sample, self.budget.block)
        for edge in (power * buffer.dtype.itemsize for power in (2**31, 2**32) if power < buffer.count):
            beyond = min((number for number, row in self.rows.items() if row[column] >= edge), default=0)
            before = max((number for number in self.rows if number < beyond), default=0)
            while beyond - before > 1 and self.steps < limit:
                self.visit([middle := (before + beyond) // 2], self.budget.sample // 64)
                before, beyond = (
                    (before, middle) if middle in self.rows and self.rows[middle][column] >= edge else (middle, beyond)
                )
