"""Chooses the blocks of a launch to run: all of them if they fit the budget, and otherwise a sample."""

import itertools
import math
import random
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from lt_harness.model.tensors import Array
from lt_harness.sim.budgets import SMALL_ELEMENTS, Budget
from lt_harness.sim.engine.buffers import VirtualBuffer
from lt_harness.sim.engine.interpreter import GUESSED, SKIPPED, STEPS, Interpreter
from lt_harness.sim.engine.layout import BatchLimits, Incident, Op, Stop
from lt_harness.sim.launches import index_of, number_of
from lt_harness.sim.tickets import sample_tickets

_UNLIMITED = 2**62
_BATCH = 8192
_FEWEST_SPREAD = 4
_FEW_TICKETS, _LAST_TICKETS = 2, 64  # that a thread may draw from a work counter
_PAUSES_IN_A_LONG_LOOP = 16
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

Score = Callable[[Array], int]  # of a block, from its row


class Stopped(Exception):
    def __init__(self, incident: Incident) -> None:
        self.incident = incident


class BlockSample:
    """The blocks of a launch that have run so far. No block runs twice, except to confirm a suspicion."""

    def __init__(self, interpreter: Interpreter, budget: Budget, seed: int) -> None:
        self.interpreter, self.budget = interpreter, budget
        self.grid, self.blocks = interpreter.launch.grid, interpreter.launch.blocks
        self.rows: dict[int, Array] = {}  # by block number; see Interpreter.run
        self.steps = 0
        self.skipped = False  # whether some block skipped loop iterations
        self.guessed = False  # whether some block worked on values that a GPU would not have had
        self.offsets: dict[VirtualBuffer, int] = {}  # the largest into each, in elements
        self.lowest_stores: dict[VirtualBuffer, int] = {}  # the smallest offset stored to in each, in bytes
        self.used: set[VirtualBuffer] = set()
        self.written: set[VirtualBuffer] = set()
        self._run_in_order_below = 0  # these blocks ran, and most kept no row
        self._has_moved_counter = False  # a work counter, past tickets that no block drew
        self._random = random.Random(seed)

    @property
    def blocks_run(self) -> int:
        return self._run_in_order_below + sum(number >= self._run_in_order_below for number in self.rows)

    @property
    def is_whole(self) -> bool:
        return self.blocks_run == self.blocks and not self.skipped

    def run(self) -> None:
        """Raises Stopped at the first fault that ends a block."""
        budget = self.budget
        skip_after = budget.sample // 4
        self._visit([0], max(skip_after, budget.whole // self.blocks))
        if not self.skipped and int(self.rows[0][STEPS]) * self.blocks <= budget.whole:
            self._run_in_order()
        if self.blocks_run == self.blocks:
            return
        self._visit([self.blocks - 1], skip_after)
        corners = itertools.product(*({0, extent - 1} for extent in self.grid))
        numbers = [number_of(corner, self.grid) for corner in corners]
        self._visit(numbers, skip_after // 4)
        if budget.past_corners:
            if all(map(self._has_stored, numbers)):
                return
            self.budget = budget.past_corners  # the work ends somewhere within the grid
        self._visit([1, self.blocks - 2], skip_after // 4)
        self._spread()
        for axis in range(3):
            self._find_edge_of_work(axis)
        for buffer in dict.fromkeys(argument.buffer for argument in self.interpreter.arguments):
            self._cross_boundaries(buffer)
        if not self.is_whole:
            self.interpreter.project_counters()

    def rerun_with_whole_loops(self, number: int) -> Array:
        """Runs a block again, skipping as late as the budget allows, and returns its row."""
        row: Array = self._run([number], self._limits(self.budget.rerun))[0]
        return row

    def probe(self) -> Incident:
        """Runs a few blocks that are no part of the sample, and returns why one stopped, if it did."""
        limits = self._limits(self.budget.sample // 256, self.budget.sample // 16)
        limits.block_steps, limits.is_probe = self.budget.sample // 4, True
        numbers = [self._random.randrange(self.blocks) for _ in range(_FEWEST_SPREAD)]
        return self.interpreter.run(np.array(numbers, np.int64), limits)[1]

    def maximise(self, score: Score, ceiling: int) -> tuple[int, bool]:
        """Bisects each axis for the block with the highest score. Also returns whether the budget let it finish."""
        best = max(self.rows, key=lambda number: score(self.rows[number]))
        step_limit = min(self.steps + 2 * self.budget.sample, self.budget.block)
        previous = None
        while best != previous and score(self.rows[best]) < ceiling:
            previous = best
            for axis in (2, 1, 0):
                for move in _halving_moves(self.grid[axis]):
                    if self.steps > step_limit:
                        return best, False
                    for number in self.along(best, axis, [index_of(best, self.grid)[axis] + move]):
                        if score(self.rows[number]) > score(self.rows[best]):
                            best = number
        return best, True

    def along(self, number: int, axis: int, coordinates: Iterable[int]) -> list[int]:
        """Runs the blocks in line with this one at these coordinates, and returns those that have rows."""
        index = list(index_of(number, self.grid))
        numbers = []
        for coordinate in coordinates:
            if 0 <= coordinate < self.grid[axis]:
                index[axis] = coordinate
                numbers.append(number_of(index, self.grid))
        self._visit(numbers)
        return [number for number in numbers if number in self.rows]

    def _has_stored(self, number: int) -> bool:
        columns = [self.interpreter.column(argument.buffer, "stored") for argument in self.interpreter.arguments]
        return number in self.rows and bool(self.rows[number][columns].any())

    def _visit(
        self, numbers: Iterable[int], skip_after: int = 0, steps: int = _UNLIMITED, is_fair_sample: bool = False
    ) -> None:
        """Runs those of the blocks that have not run, for about this many steps."""
        first = self._run_in_order_below
        fresh = [
            number for number in dict.fromkeys(numbers) if first <= number < self.blocks and number not in self.rows
        ]
        steps_left = _UNLIMITED if fresh == [self.blocks - 1] else self.budget.block - self.steps
        lines = self.budget.lines if steps < _UNLIMITED else _UNLIMITED
        limits = self._limits(skip_after, min(steps, steps_left), lines)
        limits.is_fair_sample = is_fair_sample
        self.rows.update(zip(fresh, self._run(fresh, limits), strict=False))

    def _limits(self, skip_after: int, batch_steps: int = _UNLIMITED, batch_lines: int = _UNLIMITED) -> BatchLimits:
        return BatchLimits(
            skip_after=skip_after,
            pauses=_PAUSES_IN_A_LONG_LOOP if skip_after else 1,
            block_steps=self.budget.block,
            batch_steps=batch_steps,
            lines=self.budget.lines,
            batch_lines=batch_lines,
            ticket_steps=self.budget.whole if self.interpreter.largest_buffer <= SMALL_ELEMENTS else self.budget.sample,
            tickets=_FEW_TICKETS,
            skips_tickets=self._has_moved_counter,
        )

    def _run(self, numbers: Sequence[int], limits: BatchLimits) -> Array:
        rows, incident = self.interpreter.run(np.array(numbers, np.int64), limits)
        if incident.stop == Stop.OUT_OF_TICKETS and not self._has_moved_counter:
            last_rows, incident = self._finish_tickets(incident)
            rows = np.vstack([rows, last_rows])
        self.steps += int(rows[:, STEPS].sum())
        self.skipped |= bool(rows[:, SKIPPED].any() or incident.after_skipping or self._has_moved_counter)
        self.guessed |= bool(rows[:, GUESSED].any())
        if len(rows) or incident.stop:
            for argument in self.interpreter.arguments:
                self._note_use(argument.buffer, rows)
        is_doubtful = incident.after_skipping and incident.stop in _MAY_COME_FROM_SKIPPING and incident.suspected
        if is_doubtful and not self._has_moved_counter and limits.skip_after < self.budget.rerun:
            return np.vstack([rows, self.rerun_with_whole_loops(incident.block)])
        if incident.stop:
            raise Stopped(incident)
        return rows

    def _finish_tickets(self, stop: Incident) -> tuple[Array, Incident]:
        """Takes the block through a sample of the work that is left, and returns its row or why it stopped."""
        self._has_moved_counter = self.skipped = True

        def run_from(ticket: int, tickets: int = _FEW_TICKETS, is_probe: bool = False) -> tuple[Array, Incident]:
            limits = self._limits(self.budget.sample // 256)
            limits.ticket_steps, limits.tickets, limits.is_probe = 0, tickets, is_probe
            self.interpreter.set_counter(stop.address, stop.bytes, ticket)
            return self.interpreter.run(np.array([stop.block], np.int64), limits)

        def probe(ticket: int) -> Incident:
            return run_from(ticket, is_probe=True)[1]

        def draw(ticket: int) -> None:
            rows, incident = run_from(ticket)
            for argument in self.interpreter.arguments:
                self._note_use(argument.buffer, rows)
            if incident.stop not in (Stop.RUNNING, Stop.OUT_OF_TICKETS):
                raise Stopped(incident)

        last = sample_tickets(stop, self.interpreter.counts_unsigned(stop.site), probe, draw)
        return run_from(last, _LAST_TICKETS)

    def _note_use(self, buffer: VirtualBuffer, rows: Array) -> None:
        def greatest(figure: str) -> int:
            in_last_block = self.interpreter.last_block_figure(buffer, figure)
            return int(rows[:, self.interpreter.column(buffer, figure)].max(initial=in_last_block))

        highest = greatest("highest")
        self.offsets[buffer] = max(self.offsets.get(buffer, 0), highest // self.interpreter.element_bytes[buffer])
        if highest >= 0:
            self.used.add(buffer)
        if greatest("stored"):
            self.written.add(buffer)
            in_last_block = self.interpreter.last_block_figure(buffer, "lowest_stored")
            lowest = int(rows[:, self.interpreter.column(buffer, "lowest_stored")].min(initial=in_last_block))
            self.lowest_stores[buffer] = min(self.lowest_stores.get(buffer, lowest), lowest)

    def _run_in_order(self) -> None:
        budget = self.budget
        self._run_in_order_below = 1
        while self._run_in_order_below < self.blocks and self.steps < 2 * budget.whole:
            numbers = range(self._run_in_order_below, min(self._run_in_order_below + _BATCH, self.blocks))
            limits = self._limits(budget.whole // 2, 2 * budget.whole - self.steps, budget.lines * 3 // 4)
            ended = len(self._run(numbers, limits))
            self._run_in_order_below += ended
            if ended < len(numbers):
                return

    def _spread(self) -> None:
        """Each next block falls in the widest gap so far. The first half of the steps keep loops whole if they can."""
        fractions = (self._random.random() + _GOLDEN * np.arange(min(_BATCH, 3 * self.blocks))) % 1
        spread = (fractions * self.blocks).astype(np.int64).tolist()
        half = self.budget.sample // 2
        careful_steps = self.budget.whole // 2 if self.interpreter.program.uses(Op.COUNT) else half
        self._visit(spread[:_FEWEST_SPREAD], careful_steps // 8, is_fair_sample=True)
        self._visit(spread, careful_steps // 8, careful_steps, is_fair_sample=True)
        self._visit(spread, 0, half, is_fair_sample=True)

    def _find_edge_of_work(self, axis: int) -> None:
        """In a grid that is larger than its work, the last block that has any is the one with the partial tile."""
        columns = [self.interpreter.column(argument.buffer, "highest") for argument in self.interpreter.arguments]
        stride = math.prod(self.grid[:axis])

        def buffers_used(coordinate: int) -> list[bool] | None:
            row = self.rows.get(coordinate * stride)
            return None if row is None else list(row[columns] >= 0)

        low, high = 0, self.grid[axis] - 1
        first, last = buffers_used(low), buffers_used(high)
        step_limit = min(self.steps + self.budget.sample, self.budget.block)
        while last is not None and first != last and high - low > 1 and self.steps < step_limit:
            middle = (low + high) // 2
            self._visit([middle * stride], self.budget.sample // 64)
            low, high = (low, middle) if buffers_used(middle) == last else (middle, high)

    def _cross_boundaries(self, buffer: VirtualBuffer) -> None:
        """Finds the block that goes furthest into the buffer, and those in which offsets pass 2^31 and 2^32."""
        if buffer.nbytes <= 2**31:
            return
        column = self.interpreter.column(buffer, "highest")
        self.maximise(lambda row: int(row[column]), buffer.nbytes - 1)
        step_limit = min(self.steps + self.budget.sample, self.budget.block)
        for boundary in (2**31, 2**32):
            threshold = boundary * self.interpreter.element_bytes[buffer]
            if threshold < buffer.nbytes:
                self._bisect(column, threshold, step_limit)

    def _bisect(self, column: int, threshold: int, step_limit: int) -> None:
        """Runs blocks until it has the first whose figure in this column reaches the threshold."""
        beyond = min((number for number, row in self.rows.items() if row[column] >= threshold), default=0)
        before = max((number for number in self.rows if number < beyond), default=0)
        while beyond - before > 1 and self.steps < step_limit:
            middle = (before + beyond) // 2
            self._visit([middle], self.budget.sample // 64)
            if middle in self.rows and self.rows[middle][column] >= threshold:
                beyond = middle
            else:
                before = middle


def _halving_moves(extent: int) -> list[int]:
    """Returns steps along an axis, both ways, from the longest power of two down to 1."""
    powers = reversed(range((extent - 1).bit_length()))
    return [sign * 2**power for power in powers for sign in (1, -1)]
