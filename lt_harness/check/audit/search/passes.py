"""Runs the passes of the search over one test, within counted budgets, and keeps what they show."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from lt_harness.check.audit.results import Reach, SiteResult, SiteState, SubjectResult
from lt_harness.check.audit.search.aiming import Aim
from lt_harness.check.audit.search.directions import Point
from lt_harness.check.audit.search.groundwork import Groundwork, layout_of, leverage_of
from lt_harness.check.audit.search.growth import Growth
from lt_harness.check.audit.search.limits import Limits
from lt_harness.check.audit.search.plausibility import is_far_fetched
from lt_harness.check.audit.search.quantities import HOST, Measure, Quantity
from lt_harness.check.audit.search.rows import choices_never_tried, chosen_rows
from lt_harness.check.audit.search.samples import OutOfTrials, Sample, Samples
from lt_harness.check.audit.search.scouting import Lessons, Scouts
from lt_harness.check.audit.search.thresholds import Faults
from lt_harness.check.audit.search.unseen_growth import unseen_growth
from lt_harness.check.audit.trials import Attempt, Ending, Row, Subject, Trial
from lt_harness.model.frames import is_test_file
from lt_harness.model.sizes import Size
from lt_harness.verdicts.doubts import Doubt, DoubtKind
from lt_harness.verdicts.records import KernelId

# Budgets count trials, so that the answer is the same on any machine and under any load.
_ROW_TRIALS = 400
_TEST_TRIALS = 1200
_THRESHOLD_TRIALS = 200  # on top of a row's, so that a fault which was found gets its smallest call
_MOST_HANGS = 3  # or crashes, among a test's grown runs
_HANG_SECONDS = 20  # of CPU time for one grown run, beyond a few times the most that a row took at its own sizes
_SAME_RATIO = 2  # an argument that is rounded up may be this far from what is foretold
_DTYPE_RATIO = 4  # how much less memory another row's dtype may take

Progress = Callable[[SubjectResult], None]


def audit_subject(
    subject: Subject,
    run: Callable[[Attempt], Trial],
    limits: Limits,
    earlier: Sequence[SubjectResult] = (),
    on_fault: Progress = lambda so_far: None,
) -> SubjectResult:
    """`earlier` has the tests before it in its series. `on_fault` is given the result so far at each new fault."""
    result = SubjectResult(subject.name, subject.file, rows=len(subject.rows))
    if subject.error:
        return replace(result, problem="" if subject.is_skipped else "not collected", reason=subject.error)
    _Search(subject, run, limits, Groundwork(earlier, result), result, on_fault).run()
    return result


class _Search:
    def __init__(
        self,
        subject: Subject,
        run: Callable[[Attempt], Trial],
        limits: Limits,
        groundwork: Groundwork,
        result: SubjectResult,
        on_fault: Progress,
    ) -> None:
        self._subject, self._run, self._limits, self._result, self._on_fault = subject, run, limits, result, on_fault
        self._reaches: dict[KernelId, Reach] = {}
        self._groundwork = groundwork
        self._faults, self._lessons = Faults(limits.ceiling, groundwork.faults), Lessons()
        self._goes_further = False  # whether it has met a site that the earlier tests had not settled
        self._targets_met: set[Quantity] = set()  # in the grown rows
        self._new_sizes: set[str] = set()  # that the earlier tests did not grow
        self._paths: set[object] = set()  # that the grown rows took
        self._grown: list[tuple[Samples, Growth]] = []
        self._is_new_layout = False  # of the row that is being grown
        self._pass = ""
        self._last_trial = 0  # that the budget allows
        self._hangs = 0
        self._hang_seconds = float(_HANG_SECONDS)

    def run(self) -> None:
        result, skipped = self._result, ""
        launching: set[str] = set()
        tried: list[Row] = []
        for row in chosen_rows(self._subject.rows, launching):
            tried.append(row)
            self._pass = "own sizes"
            start = self._trial(Attempt(self._subject.name, row.name, is_quick=result.rows_run > 0))
            if start.ending is Ending.SKIPPED:
                skipped = start.reason
                continue
            result.rows_run += 1
            launching.update([row.name] if start.launches else [])
            self._hang_seconds = max(self._hang_seconds, _HANG_SECONDS + 3 * start.cpu_seconds)
            first = start
            if result.rows_run == 1 and start.launches and not start.ending.is_costly:
                # An assertion may have stood before the last launches.
                again = self._trial(Attempt(self._subject.name, row.name, cpu_seconds=self._hang_seconds))
                if again.kernels >= start.kernels and again.findings.keys() >= start.findings.keys():
                    start = again
            self._note_problem(row, start if first.ending is Ending.STOPPED else first)
            self._audit_row(row, start)
            if start.ending.is_costly:
                break
        if not result.rows_run:
            result.reason = skipped
        if names := choices_never_tried(self._subject.rows, tried):
            ran = f"{len(tried):,} of the {result.rows:,} rows of {result.name} ran"
            what = f"{ran}, with only some values of {', '.join(names)}"
            for reach in self._reaches.values():
                reach.doubts.append(Doubt(DoubtKind.ROWS_LEFT, what))
        self._publish()

    def _note_problem(self, row: Row, trial: Trial) -> None:
        result = self._result
        if trial.ending is not Ending.FINISHED and not trial.findings and not result.problem:
            result.problem = Ending.FAILED if trial.ending is Ending.REFUSED else trial.ending
            result.reason = trial.reason if len(self._subject.rows) == 1 else f"{trial.reason} (in {row.name})"

    def _audit_row(self, row: Row, start: Trial) -> None:
        """A row is grown if it takes a path that no earlier one took: other code, other types or other branches."""
        samples = Samples(start, partial(self._grown_trial, row))
        growth = Growth(samples)
        self._note_own_doubts(samples)
        sites = {each for each in samples.own.values if each.measure is Measure.SITE}
        paths = {*sites, *((each.kernel_id, each.code_path, each.call) for each in start.launches)}
        orders: set[object] = set()  # of the strides, which is a part of the layout too
        if not self._is_foretold(row, samples.own):
            orders = {(each.kernel_id, _order_of(dict(each.integers))) for each in start.launches}
        layouts = {*map(layout_of, start.launches), *orders}
        if start.launches and not start.ending.is_costly and not paths | layouts <= self._paths:
            is_first, is_familiar = not start.kernels <= self._paths, self._groundwork.has_grown(samples.own)
            self._is_new_layout = not layouts <= self._paths
            is_repeat = is_familiar and orders <= self._paths and not self._goes_further
            targets = [each for each in samples.own.values if each.is_target]
            if is_repeat:  # only growing it tells what this test's sizes do to a site that its other rows lack
                targets = [
                    each for each in targets if not (each in self._targets_met or self._groundwork.has_passed(each))
                ]
            if is_first or any(map(self._is_open, targets)):
                self._grow(row, samples, growth, is_first, is_new_code=not (is_familiar or paths <= self._paths))
            self._paths |= paths | layouts | start.kernels
            self._groundwork.note_grown(samples.own)
        self._take_faults(row, samples, growth)
        for quantity in {each for sample in samples for each in sample.not_taken}:
            doubt = Doubt(DoubtKind.BRANCH_NOT_TAKEN, "a 32-bit operation", quantity.place)
            self._note(quantity, SiteResult(SiteState.NOT_TAKEN, quantity.name, doubt=doubt), samples)

    def _is_foretold(self, row: Row, own: Sample) -> bool:
        """Says whether a row that has been grown would give about the same arguments at this row's sizes."""
        sizes = row.sizes | {size.name: size.value for size in own.trial.declared}
        arguments = {
            each: value for each, value in own.values.items() if each.measure is Measure.ARGUMENT and value > 1
        }
        for samples, growth in self._grown:
            point = Point({each: sizes.get(each.name, each.own) for each in samples.directions})
            laws = ((growth.law(each), value) for each, value in arguments.items())
            if all(law and law.at(point) / _SAME_RATIO <= value <= law.at(point) * _SAME_RATIO for law, value in laws):
                return True
        return False

    def _is_open(self, target: Quantity) -> bool:
        """Says whether this row could take it further than the earlier ones did, as one with a smaller dtype may."""
        known = self._known(target)
        if known is None or known.state in (SiteState.NOT_TAKEN, SiteState.IN_DOUBT):
            return True
        is_near_ceiling = (known.beyond_bytes or math.inf) <= _DTYPE_RATIO * self._limits.ceiling
        return known.state is not SiteState.PASSED and (self._is_new_layout or is_near_ceiling)

    def _grow(self, row: Row, samples: Samples, growth: Growth, is_first: bool, is_new_code: bool) -> None:
        result, groundwork = self._result, self._groundwork
        is_thorough = is_first and not groundwork.has_grown(samples.own)
        sizes = [Size(name, value) for name, value in row.sizes.items()] + list(samples.own.trial.declared)
        scouts = Scouts(samples, [self._limits.bound(size) for size in sizes], self._limits.ceiling, self._lessons)
        settled: set[Quantity] = set()
        self._last_trial = min(result.trials + _ROW_TRIALS, _TEST_TRIALS)
        with suppress(OutOfTrials):
            self._pass = "sizes"
            scouts.find_sizes(is_thorough)
            self._pass = "scout"
            new = groundwork.new_directions(samples) if is_first else set()
            scouts.scout(set(samples.directions) if is_thorough else new, is_new_code)
            groundwork.note_scouted(samples)
            self._new_sizes |= {each.name for each in new}
            aim = Aim(samples, growth, self._limits, scouts.refused_at_limit)
            self._take_faults(row, samples, growth)
            while targets := [each for each in _targets(samples) if each not in settled]:
                for target in targets:
                    self._pass = f"aim at {target.name}"
                    self._aim_at(target, aim, scouts, samples, growth)
                    settled.add(target)
                self._take_faults(row, samples, growth)
        for target in (each for each in _targets(samples) if each not in settled):
            what = f"{result.name} had used up its trials before {target.name} was settled"
            self._note(
                target, SiteResult(SiteState.IN_DOUBT, target.name, doubt=Doubt(DoubtKind.OUT_OF_TRIALS, what)), samples
            )
        self._targets_met |= settled
        self._grown.append((samples, growth))
        result.rows_grown += bool(samples.directions)
        result.sizes = list(dict.fromkeys([*result.sizes, *(each.name for each in samples.directions)]))
        stuck = [each.wall.reason for each in samples.directions if each.wall and each.wall.doubt]
        result.obstacles = list(dict.fromkeys([*result.obstacles, *stuck]))

    def _aim_at(self, target: Quantity, aim: Aim, scouts: Scouts, samples: Samples, growth: Growth) -> None:
        groundwork, law = self._groundwork, growth.law(target)
        leverage, is_familiar = leverage_of(law, samples.directions), groundwork.has_grown(samples.own)
        has_new_size = bool(law and any(each.name in self._new_sizes for each in law.growing))
        is_settled = is_familiar and (
            groundwork.has_passed(target)
            or (groundwork.has_limited(target, leverage) and not has_new_size and not aim.passes_at_first_try(target))
        )
        if is_settled and not self._faults.calls_at(target):
            if doubt := unseen_growth(target, scouts.immovable, samples):
                self._note(target, SiteResult(SiteState.IN_DOUBT, target.name, doubt=doubt), samples)
            return
        result = self._settle(target, aim, scouts, samples)
        if result.state is SiteState.PASSED and target.kernel == HOST and target.detail.startswith("cast"):
            aim.try_at_the_brink(target)
        self._goes_further |= is_familiar and leverage.sizes > 0 and not is_settled
        self._note(target, result, samples)
        groundwork.note_settled(target, leverage, result.state)

    def _settle(self, target: Quantity, aim: Aim, scouts: Scouts, samples: Samples) -> SiteResult:
        if calls := self._faults.calls_at(target):
            if all(is_far_fetched(call.sizes) for call in calls):
                aim.try_everyday(target)
            aim.try_each_size_alone(target)
            return SiteResult(SiteState.PASSED, target.name)
        if (known := self._known(target)) and known.state >= SiteState.LIMITED and not self._is_open(target):
            return known
        result = aim.settle(target)
        if result.state in (SiteState.PASSED, SiteState.IN_DOUBT):
            return result
        if doubt := unseen_growth(target, scouts.immovable, samples):
            return SiteResult(SiteState.IN_DOUBT, target.name, doubt=doubt)
        limits = [each.wall.reason for each in scouts.immovable if each.wall and not each.wall.doubt]
        if target.measure is Measure.REACH and result.state is SiteState.CONSTANT and limits and not samples.directions:
            return SiteResult(SiteState.LIMITED, target.name, "; ".join(limits))
        return result

    def _take_faults(self, row: Row, samples: Samples, growth: Growth) -> None:
        known, allowed = len(self._faults.by_id), self._last_trial
        self._pass, started = "threshold", self._result.trials
        self._last_trial = started + _THRESHOLD_TRIALS
        self._faults.take(row, samples, growth)
        self._last_trial = allowed + self._result.trials - started
        if len(self._faults.by_id) > known:
            self._publish()
            self._on_fault(self._result)

    def _publish(self) -> None:
        self._result.reaches, self._result.faults = list(self._reaches.values()), self._faults.shown()

    def _known(self, target: Quantity) -> SiteResult | None:
        """Returns the furthest that earlier rows took it."""
        known = [
            reach.sites.get(_key(target)) for kernel, reach in self._reaches.items() if target.kernel in (kernel, HOST)
        ]
        return max(filter(None, known), key=lambda each: each.state, default=None)

    def _note(self, target: Quantity, result: SiteResult, samples: Samples) -> None:
        """A site of host code counts for each kernel that the row launches."""
        for kernel in samples.own.trial.kernels if target.kernel == HOST else [target.kernel]:
            self._reaches[kernel].add(_key(target), result)

    def _note_own_doubts(self, samples: Samples) -> None:
        start = samples.own.trial
        eager = (each.sentence() for each in start.judge.doubts if each.kind is DoubtKind.NOT_COMPILED)
        self._result.notes = list(dict.fromkeys([*self._result.notes, *eager]))
        steering = (DoubtKind.MADE_UP_BRANCH, DoubtKind.MADE_UP_SIZE)
        in_library = [
            each
            for each in start.judge.doubts
            if each.kind in steering and not (each.place and is_test_file(each.place.file))
        ]
        for kernel in start.kernels:
            doubts = self._reaches[kernel].doubts
            doubts += [each for each in (samples.own.doubts.get(kernel), *in_library) if each and each not in doubts]

    def _grown_trial(self, row: Row, sizes: Mapping[str, int], to_the_end: bool) -> Trial:
        if self._result.trials >= self._last_trial:
            raise OutOfTrials
        if self._hangs >= _MOST_HANGS:
            return Trial(Ending.TIMED_OUT, f"{self._hangs} of its grown runs had hung or crashed already")
        attempt = Attempt(self._subject.name, row.name, sizes, cpu_seconds=self._hang_seconds, to_the_end=to_the_end)
        return self._trial(attempt)

    def _trial(self, attempt: Attempt) -> Trial:
        trial, result = self._run(attempt), self._result
        result.trials += 1
        result.cpu_seconds += trial.cpu_seconds
        result.trace.append(_trace_line(self._pass, attempt, trial))
        self._hangs += trial.ending.is_costly
        for launch in trial.launches:
            kernel = launch.kernel_id
            reach = self._reaches.setdefault(kernel, Reach(kernel, launch.place.line if launch.place else 0))
            reach.compiled_lines.update(launch.lines)
            if not trial.findings:  # or else a wrap may only follow from the fault
                reach.deliberate_lines.update(each.finding.place.line for each in launch.excused if each.finding.place)
            if trial.ending is not Ending.FAILED or not attempt.sizes:
                reach.largest_offset = max(reach.largest_offset, launch.largest_offset)
                reach.largest_tensor = max([reach.largest_tensor, *(tensor.elements for tensor in launch.tensors)])
        return trial


def _targets(samples: Samples) -> list[Quantity]:
    """Those that are nearest to their limits come first, since the others often pass with them."""
    nearness: dict[Quantity, float] = {}
    for sample in samples:
        for quantity, value in sample.values.items():
            if quantity.is_target:
                nearness[quantity] = max(value / quantity.limit, nearness.get(quantity, 0))
    return sorted(nearness, key=lambda each: (each.measure is Measure.REACH, -nearness[each], each))


def _order_of(integers: Mapping[str, int]) -> tuple[str, ...]:
    return tuple(sorted(integers, key=integers.__getitem__))


def _key(target: Quantity) -> str:
    return Reach.TENSORS if target.measure is Measure.REACH else f"{target.file}:{target.line} {target.detail}"


def _trace_line(name: str, attempt: Attempt, trial: Trial) -> str:
    sizes = " ".join(f"{size}={value}" for size, value in attempt.sizes.items()) or attempt.row
    found = "".join(f"; {each.finding.kind} at {id_.file}:{id_.line}" for id_, each in trial.findings.items())
    reason = f" ({trial.reason})" if trial.reason else ""
    return f"{name}: {sizes} -> {trial.ending}{reason}{found} [{trial.cpu_seconds:.2f} s]"
