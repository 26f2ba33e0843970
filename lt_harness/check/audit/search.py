"""Chooses the rows and sizes of one test to grow, and keeps what its trials show."""

import fnmatch
import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from lt_harness.check.audit.axis import Axis
from lt_harness.check.audit.growth import Measure
from lt_harness.check.audit.results import FailingCall, Fault, Reach, SubjectResult
from lt_harness.check.audit.trials import Attempt, Ending, KernelId, Row, Sighting, Subject, Trial
from lt_harness.model.sizes import Size
from lt_harness.units import format_bytes

_FEWEST_ROWS = 12  # that run, if the test has so many
_MOST_SIZES = 16
_MOST_COSTLY_TRIALS = 6
_GROWN_SECONDS = 5  # of CPU time, beyond a few times what the row took at its own sizes
_SAME_THRESHOLD = 1.01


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


def chosen_rows(rows: Sequence[Row]) -> list[Row]:
    """Small rows come first. Each value of each parameter is in some row, and so is each set of sizes."""

    def traits(row: Row) -> set[object]:
        return {*row.choices.items(), tuple(row.sizes.items())}

    left = sorted(rows, key=lambda row: math.prod(row.sizes.values()))
    chosen, covered = [left.pop(0)], set[object]()
    while left:
        covered |= traits(chosen[-1])
        best = max(left, key=lambda row: len(traits(row) - covered))
        if not traits(best) - covered:
            break
        chosen.append(best)
        left.remove(best)
    distinct = list({tuple(row.choices.items()): row for row in reversed(left)}.values())[::-1]
    room = max(0, _FEWEST_ROWS - len(chosen))
    return chosen + distinct[:: max(1, len(distinct) // max(room, 1))][:room]


class _Search:
    def __init__(self, subject: Subject, run: Callable[[Attempt], Trial], limits: Limits, result: SubjectResult):
        self._subject, self._run, self._limits, self._result = subject, run, limits, result
        self._reaches: dict[KernelId, Reach] = {}
        self._faults: dict[object, Fault] = {}
        self._code_paths: set[object] = set()
        self._grown: set[KernelId] = set()
        self._not_sizes: set[str] = set()
        self._known_limits: dict[str, set[int]] = {}
        self._costly_trials = 0

    def run(self) -> None:
        result, skipped = self._result, ""
        for row in chosen_rows(self._subject.rows):
            start = self._trial(Attempt(self._subject.name, row.name, is_quick=result.rows_run > 0))
            if start.ending is Ending.SKIPPED:
                skipped = start.reason
                continue
            result.rows_run += 1
            if start.ending is not Ending.FINISHED and not start.sightings and not result.problem:
                result.problem = Ending.FAILED if start.ending is Ending.REFUSED else start.ending
                result.reason = start.reason if len(self._subject.rows) == 1 else f"{start.reason} (in {row.name})"
            if start.ending.is_costly:
                self._keep_at_own_sizes(row, start)
                break
            if result.rows_run == 1 and start.launches:  # an assertion may have stood before the last launches
                start = self._trial(Attempt(self._subject.name, row.name, cpu_seconds=_allowance(start)), or_else=start)
            self._audit_row(row, start)
        if not result.rows_run:
            result.reason = skipped
        result.reaches, result.faults = list(self._reaches.values()), list(self._faults.values())

    def _audit_row(self, row: Row, start: Trial) -> None:
        paths = {(KernelId.of(launch), launch.code_path, launch.call) for launch in start.launches}
        if not paths <= self._code_paths:
            self._code_paths |= paths
            is_new = not start.kernels <= self._grown
            self._grown |= start.kernels
            if is_new or not start.kernels <= self._faulty_kernels():
                self._grow_row(row, start, thoroughly=is_new)
        self._keep_at_own_sizes(row, start)

    def _grow_row(self, row: Row, start: Trial, thoroughly: bool) -> None:
        sizes = [Size(name, value) for name, value in row.sizes.items()] + list(start.declared)
        sizes = [self._limits.bound(size) for size in sizes if thoroughly or size.name not in self._not_sizes]
        run = functools.partial(self._grown_trial, row, _allowance(start))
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
            self._keep_faults(row, axis, may_shrink=thoroughly)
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
            crossings = {axis: axis.growth.first_crossing(Measure.OFFSET, 2**31, kernel) for axis in axes}
            for _, axis in sorted(((value, axis) for axis, value in crossings.items() if value), key=lambda x: x[0]):
                if self._reaches[kernel].largest_offset < 2**31 and kernel not in self._faulty_kernels(axes):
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

    def _keep_faults(self, row: Row, axis: Axis, may_shrink: bool) -> None:
        """Shrinking one finding may bring another to light, so this goes on until none is new."""
        done: dict[object, tuple[Sighting, int]] = {}
        first_seen = {cause for trial in axis.trials.values() for cause in trial.sightings}
        while new := [
            each for trial in axis.trials.values() for each in trial.sightings.values() if each.cause not in done
        ]:
            sighting = new[0]
            fault = self._faults.get(sighting.cause)
            value = axis.failing_values(sighting.cause)[0]
            done[sighting.cause] = sighting, value
            if value == axis.size.value and (axis.held or not axis.growth.growing_kernels()):
                continue  # this size has no part in it
            if fault:
                self._add_kernels(fault, axis)
                has_parameter = any(call.parameter == axis.size.name for call in fault.failing)
                if axis.held or has_parameter or not may_shrink:
                    continue
            value = axis.shrink(sighting)
            if sighting.cause not in first_seen and _is_echo(sighting, value, done):
                continue
            done[sighting.cause] = sighting, value
            sizes = axis.sizes_at(value) if value != axis.size.value else {}
            self._keep(row, axis.size.name, value, sizes, axis.trials[value].sightings[sighting.cause])
            self._add_kernels(self._faults[sighting.cause], axis)

    def _keep_at_own_sizes(self, row: Row, start: Trial) -> None:
        for cause, sighting in start.sightings.items():
            if cause not in self._faults:
                name, value = next(iter(row.sizes.items()), (None, None))
                self._keep(row, name, value, {}, sighting)

    def _keep(self, row: Row, name: str | None, value: int | None, sizes: dict[str, int], seen: Sighting) -> None:
        fault = self._faults.setdefault(seen.cause, Fault(seen.cause, [seen.kernel] if seen.kernel else [], []))
        nbytes = seen.record.allocated_bytes
        fault.failing.append(FailingCall(row.name, name, value, nbytes, sizes, seen.finding, seen.record.call))

    @staticmethod
    def _add_kernels(fault: Fault, axis: Axis) -> None:
        """Several kernels may call the helper that is at fault."""
        for launch in (launch for trial in axis.trials.values() for launch in trial.launches):
            is_its_fault = any(Sighting(finding, launch).cause == fault.cause for finding in launch.findings)
            if is_its_fault and KernelId.of(launch) not in fault.kernels:
                fault.kernels.append(KernelId.of(launch))

    def _faulty_kernels(self, axes: Sequence[Axis] = ()) -> set[KernelId]:
        launches = [launch for axis in axes for trial in axis.trials.values() for launch in trial.launches]
        kept = {kernel for fault in self._faults.values() for kernel in fault.kernels}
        return kept | {KernelId.of(launch) for launch in launches if launch.findings}

    def _grown_trial(self, row: Row, seconds: float, sizes: Mapping[str, int]) -> Trial:
        if self._costly_trials >= _MOST_COSTLY_TRIALS:
            return Trial(Ending.TIMED_OUT, f"{self._costly_trials} of its grown runs had hung or crashed already")
        return self._trial(Attempt(self._subject.name, row.name, sizes, cpu_seconds=seconds))

    def _trial(self, attempt: Attempt, or_else: Trial | None = None) -> Trial:
        trial, most_bytes = self._run(attempt), self._limits.gpu_bytes
        self._result.trials += 1
        self._result.cpu_seconds += trial.cpu_seconds
        self._costly_trials += trial.ending.is_costly
        if attempt.sizes and most_bytes and trial.gpu_bytes > most_bytes:
            return Trial(Ending.OVER_LIMIT, f"the project declares {format_bytes(most_bytes)}")
        for launch in trial.launches:
            kernel = KernelId.of(launch)
            reach = self._reaches.setdefault(kernel, Reach(kernel, launch.place.line if launch.place else 0))
            reach.largest_offset = max(reach.largest_offset, launch.largest_offset)
            reach.largest_tensor = max([reach.largest_tensor, *(tensor.elements for tensor in launch.tensors)])
            if launch.unfinished and not reach.unfinished:
                sizes = ", ".join(f"{name} = {value:,}" for name, value in attempt.sizes.items())
                reach.unfinished = f"with {sizes}, {launch.unfinished}" if sizes else launch.unfinished
        if or_else and (not trial.kernels >= or_else.kernels or not trial.sightings.keys() >= or_else.sightings.keys()):
            return or_else
        return trial


def _allowance(start: Trial) -> float:
    return _GROWN_SECONDS + 5 * start.cpu_seconds


def _stopped_early(axis: Axis) -> bool:
    first = axis.growth.first_crossing(Measure.ELEMENTS, 2**30)
    return bool(axis.limit or axis.obstacle) and first is not None and first > axis.largest


def _limit_for(kernel: KernelId, axis: Axis) -> str:
    top = axis.trials[axis.largest]
    if kernel not in top.kernels and top.ending is Ending.FINISHED:
        return f"other kernels take over as {axis.size.name} grows"
    return axis.limit


def _is_echo(sighting: Sighting, value: int, earlier: Mapping[object, tuple[Sighting, int]]) -> bool:
    """Just below a finding's threshold, the next line often overflows in its place, for the same reason."""
    return any(
        other.cause != sighting.cause
        and (other.kernel, other.cause[2]) == (sighting.kernel, sighting.cause[2])
        and threshold <= max(value * _SAME_THRESHOLD, value + 1)
        for other, threshold in earlier.values()
    )
