"""Chooses the rows and sizes of one test to grow, and keeps what its trials show."""

import fnmatch
import functools
import math
import random
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from lt_harness.check.audit.axis import Axis
from lt_harness.check.audit.faults import Faults
from lt_harness.check.audit.growth import Measure
from lt_harness.check.audit.results import Reach, SubjectResult
from lt_harness.check.audit.trials import Attempt, Ending, Row, Subject, Trial
from lt_harness.model.sizes import Size
from lt_harness.units import format_bytes
from lt_harness.verdicts.records import KernelId

_FEWEST_ROWS = 12  # that run, if the test has so many
_MOST_IDLE_ROWS = 12  # in a row, that launch nothing
_TEST_SECONDS = 60  # of CPU time, after which no further row begins
_MOST_SIZES = 16
_MOST_COSTLY_TRIALS = 6
_GROWN_SECONDS = 5  # of CPU time, beyond a few times the most that a row took at its own sizes


@dataclass(frozen=True)
class Limits:
    """What a project has declared about the sizes that it supports."""

    sizes: dict[str, int] = field(default_factory=dict)  # by name, with * and ? as in file names
    gpu_bytes: int | None = None

    def bound(self, size: Size) -> Size:
        bounds = [most for pattern, most in self.sizes.items() if matches(size.name, pattern)]
        return replace(size, up_to=min(filter(None, [size.up_to, *bounds]), default=None))


def matches(name: str, pattern: str) -> bool:
    return fnmatch.fnmatchcase(name, pattern.replace("[", "[[]"))  # as in shape[0]


def audit_subject(subject: Subject, run: Callable[[Attempt], Trial], limits: Limits) -> SubjectResult:
    result = SubjectResult(subject.name, subject.file, rows=len(subject.rows))
    if subject.error:
        return replace(result, problem="" if subject.is_skipped else "not collected", reason=subject.error)
    _Search(subject, run, limits, result).run()
    return result


def chosen_rows(rows: Sequence[Row], launching: Container[str]) -> Iterator[Row]:
    """Yields small rows first, until each value of each parameter has been in a row that launched a kernel.

    The caller adds those rows' names to `launching` as it goes. Others may skip, or return at once.
    """
    left = sorted(rows, key=lambda row: math.prod(row.sizes.values()))
    traits = {row.name: {*row.choices.items(), *row.sizes.items()} for row in left}
    covered: set[object] = set()
    shuffled = random.Random(0).sample(left, len(left))
    run = idle = 0
    while left and idle < _MOST_IDLE_ROWS:
        # What made one row idle may be in all its neighbours, so the next is taken from anywhere.
        row = max(shuffled if idle else left, key=lambda row: len(traits[row.name] - covered))
        if not traits[row.name] - covered:
            if run >= _FEWEST_ROWS:
                return
            row = shuffled[0]
        left.remove(row)
        shuffled.remove(row)
        yield row
        if row.name in launching:
            covered |= traits[row.name]
            run, idle = run + 1, 0
        else:
            idle += 1


class _Search:
    def __init__(self, subject: Subject, run: Callable[[Attempt], Trial], limits: Limits, result: SubjectResult):
        self._subject, self._run, self._limits, self._result = subject, run, limits, result
        self._reaches: dict[KernelId, Reach] = {}
        self._faults = Faults()
        self._code_paths: set[object] = set()
        self._grown: set[KernelId] = set()
        self._not_sizes: set[str] = set()
        self._known_limits: dict[str, set[int]] = {}
        self._costly_trials = 0
        self._allowance = 0.0  # of CPU seconds, for a grown trial

    def run(self) -> None:
        result, skipped = self._result, ""
        launching: set[str] = set()
        for row in chosen_rows(self._subject.rows, launching):
            if result.cpu_seconds > _TEST_SECONDS:
                result.obstacles.insert(0, f"it had no time for more rows after {_TEST_SECONDS} s; -k can choose them")
                break
            start = self._trial(Attempt(self._subject.name, row.name, is_quick=result.rows_run > 0))
            if start.ending is Ending.SKIPPED:
                skipped = start.reason
                continue
            result.rows_run += 1
            launching.update([row.name] if start.launches else [])
            self._allowance = max(self._allowance, _GROWN_SECONDS + 3 * start.cpu_seconds)  # which includes compiling
            if start.ending is not Ending.FINISHED and not start.findings and not result.problem:
                result.problem = Ending.FAILED if start.ending is Ending.REFUSED else start.ending
                result.reason = start.reason if len(self._subject.rows) == 1 else f"{start.reason} (in {row.name})"
            if start.ending.is_costly:
                self._faults.add_at_own_sizes(row, start)
                break
            if result.rows_run == 1 and start.launches:  # an assertion may have stood before the last launches
                again = self._trial(Attempt(self._subject.name, row.name, cpu_seconds=self._allowance))
                if again.kernels >= start.kernels and again.findings.keys() >= start.findings.keys():
                    start = again
            self._audit_row(row, start)
        if not result.rows_run:
            result.reason = skipped
        result.reaches, result.faults = list(self._reaches.values()), list(self._faults.by_cause.values())

    def _audit_row(self, row: Row, start: Trial) -> None:
        paths = {(launch.kernel_id, launch.code_path, launch.call) for launch in start.launches}
        if not paths <= self._code_paths:
            self._code_paths |= paths
            is_new = not start.kernels <= self._grown
            self._grown |= start.kernels
            self._grow_row(row, start, thoroughly=is_new)
        self._faults.add_at_own_sizes(row, start)

    def _grow_row(self, row: Row, start: Trial, thoroughly: bool) -> None:
        sizes = [Size(name, value) for name, value in row.sizes.items()] + list(start.declared)
        sizes = [self._limits.bound(size) for size in sizes if thoroughly or size.name not in self._not_sizes]
        run = functools.partial(self._grown_trial, row)
        axes: list[Axis] = []
        unmoved: list[Axis] = []
        for size in sizes[:_MOST_SIZES]:
            axis = Axis(size, start, run, {})
            equals = [other.name for other in sizes if other.value == size.value and other is not size]
            if any(size.name in other.tied for other in axes):
                continue
            if axis.is_size(equals, self._known_limits.get(size.name, ())):
                axes.append(axis)
                self._grow(axis, thoroughly)
            else:
                unmoved.append(axis)
                if not axis.limit and not axis.obstacle:
                    self._not_sizes.add(size.name)
        pairs = list(self._grow_pairs(axes, start)) if thoroughly else []
        self._catch_up(axes)
        for axis in (*axes, *unmoved, *pairs):
            self._faults.add(row, axis, with_each_size=thoroughly)
        self._note_ends(start, [*axes, *pairs], unmoved)
        self._result.rows_grown += bool(axes)
        self._result.sizes = list(dict.fromkeys([*self._result.sizes, *(axis.size.name for axis in axes)]))

    def _grow(self, axis: Axis, thoroughly: bool) -> None:
        known = self._known_limits.setdefault(axis.size.name, set())
        axis.climb(sorted(known))
        if axis.limit:
            known.add(axis.largest)
        axis.probe_between(thoroughly)

    def _grow_pairs(self, axes: list[Axis], start: Trial) -> Iterator[Axis]:
        """Holds a size that was stopped early at its largest value, and grows the next."""
        stopped = [axis for axis in axes if _stopped_early(axis)]
        if not stopped:
            return
        last = stopped[0]
        for other in [*stopped[1:], *(axis for axis in axes if axis not in stopped)]:
            held = last.sizes_at(last.largest)
            pair = Axis(other.size, last.trials[last.largest], last.run, held)
            pair.tied = other.tied
            if pair.is_size([], [other.largest]):
                self._grow(pair, thoroughly=False)
                yield pair
                if not _stopped_early(pair):
                    return
                last = pair

    def _catch_up(self, axes: list[Axis]) -> None:
        """A kernel with smaller tensors than the others' has not yet been taken past 2^31."""
        for kernel in sorted({kernel for axis in axes for kernel in axis.growth.growing_kernels()}):
            crossings = {axis: axis.growth.first_crossing(Measure.OFFSET, 2**31, kernel) or 0 for axis in axes}
            for axis in sorted(filter(crossings.get, axes), key=crossings.__getitem__):
                is_faulty = kernel in self._faults.kernels() or any(_shows_fault(each, kernel) for each in axes)
                if self._reaches[kernel].largest_offset < 2**31 and not is_faulty:
                    axis.catch_up(kernel)

    def _note_ends(self, start: Trial, axes: list[Axis], unmoved: list[Axis]) -> None:
        """A kernel is at its limit if every size that grows it has met one, or has led to another kernel."""
        obstacles = [axis.obstacle for axis in (*axes, *unmoved) if axis.obstacle]
        self._result.obstacles = list(dict.fromkeys([*self._result.obstacles, *obstacles]))
        refused_at_once = [axis.limit for axis in unmoved if axis.limit]
        for kernel in start.kernels.union(*(trial.kernels for axis in axes for trial in axis.trials.values())):
            growing = [axis for axis in axes if kernel in axis.growth.growing_kernels()]
            limits = [_limit_for(kernel, axis) for axis in growing] or ([] if axes or obstacles else refused_at_once)
            reach = self._reaches[kernel]
            if limits and all(limits):
                reach.limit = reach.limit or "; ".join(dict.fromkeys(limits))
            elif obstacles:
                reach.obstacle = reach.obstacle or obstacles[0]
            elif axes and not growing:
                reach.obstacle = reach.obstacle or "none of the test's sizes makes its tensors grow"

    def _grown_trial(self, row: Row, sizes: Mapping[str, int]) -> Trial:
        if self._costly_trials >= _MOST_COSTLY_TRIALS:
            return Trial(Ending.TIMED_OUT, f"{self._costly_trials} of its grown runs had hung or crashed already")
        return self._trial(Attempt(self._subject.name, row.name, sizes, cpu_seconds=self._allowance))

    def _trial(self, attempt: Attempt) -> Trial:
        trial, most_bytes = self._run(attempt), self._limits.gpu_bytes
        self._result.trials += 1
        self._result.cpu_seconds += trial.cpu_seconds
        self._costly_trials += trial.ending.is_costly
        if attempt.sizes and most_bytes and trial.gpu_bytes > most_bytes:
            return Trial(Ending.OVER_LIMIT, f"the project declares {format_bytes(most_bytes)}")
        for launch in trial.launches:
            kernel = launch.kernel_id
            reach = self._reaches.setdefault(kernel, Reach(kernel, launch.place.line if launch.place else 0))
            reach.largest_offset = max(reach.largest_offset, launch.largest_offset)
            reach.largest_tensor = max([reach.largest_tensor, *(tensor.elements for tensor in launch.tensors)])
        for judged in trial.judge.kernels:
            reach = self._reaches[judged.launches[0].kernel_id]
            if (doubt := next((each for each in judged.doubts if each.forbids_clean), None)) and not reach.unfinished:
                sizes = ", ".join(f"{name} = {value:,}" for name, value in attempt.sizes.items())
                reach.unfinished = f"with {sizes}, {doubt.reason}" if sizes else doubt.reason
        return trial


def _stopped_early(axis: Axis) -> bool:
    first = axis.growth.first_crossing(Measure.ELEMENTS, 2**30)
    return bool(axis.limit or axis.obstacle) and first is not None and first > axis.largest


def _limit_for(kernel: KernelId, axis: Axis) -> str:
    top = axis.trials[axis.largest]
    if kernel not in top.kernels and top.ending is Ending.FINISHED:
        return f"other kernels take over as {axis.size.name} grows"
    return axis.limit


def _shows_fault(axis: Axis, kernel: KernelId) -> bool:
    return any(kernel in each.kernels for trial in axis.trials.values() for each in trial.findings.values())
