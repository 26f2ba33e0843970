"""The trials of one row, as points among its sizes. Every pass runs its trials through here, and none runs twice."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from lt_harness.check.audit.search.directions import Direction, Point, Wall
from lt_harness.check.audit.search.quantities import Quantity, launch_bytes, measured
from lt_harness.check.audit.trials import Ending, Trial, bytes_in_use
from lt_harness.verdicts.doubts import Doubt, DoubtKind
from lt_harness.verdicts.judge import FaultId, JudgedFinding
from lt_harness.verdicts.kinds import Basis, FindingKind
from lt_harness.verdicts.records import Doubted, KernelId, Launched

RunTrial = Callable[[Mapping[str, int], bool], Trial]  # the sizes, and whether the test is to run to its end


class OutOfTrials(Exception):
    """The test has had all the trials that its budget allows."""


class SampleStatus(StrEnum):
    RAN = "ran"  # the kernels had their turn, whatever became of the test's own code after them
    REFUSED = "refused"  # by the library
    INVALID = "invalid"  # the test's own code objects to these sizes, so nothing that it showed counts
    STUCK = "stuck"  # it could not go on, for a reason that says nothing about the library


@dataclass(eq=False)
class Sample:
    point: Point
    trial: Trial
    status: SampleStatus
    reason: str
    doubts: dict[KernelId, Doubt]  # of the kernels whose launches have no verdict here
    values: dict[Quantity, int] = field(default_factory=dict)
    not_taken: set[Quantity] = field(default_factory=set)  # sites on a branch that no block took

    @property
    def findings(self) -> dict[FaultId, JudgedFinding]:
        return {} if self.status is SampleStatus.INVALID else self.trial.findings

    @property
    def bytes(self) -> int:
        """The most that the tensors of one launch take. Before any launch, only the whole GPU's bytes are known."""
        launched = max(map(launch_bytes, self.trial.launches), default=0)
        return launched or max(map(bytes_in_use, self.trial.records), default=0)

    def wall(self, direction: Direction, most: int) -> Wall:
        """Returns the wall that this sample, which did not run, puts above `most`."""
        if self.status is SampleStatus.REFUSED:
            return Wall(most, f"{direction.name} above {most:,} is refused: {self.reason}")
        reason = f"at {describe(self.point)}, the test {self.reason}"
        return Wall(most, reason, Doubt(DoubtKind.SIZE_STUCK, reason))


class Samples:
    def __init__(self, start: Trial, run: RunTrial) -> None:
        self._run, self._start = run, start
        self._trials: dict[tuple[frozenset[tuple[str, int]], bool], Trial] = {}
        self._confirmed = set(start.findings)
        self.directions: list[Direction] = []
        self.own = self._sample(Point(), start)
        self._by_point = {Point(): self.own}

    def __iter__(self) -> Iterator[Sample]:
        return iter(list(self._by_point.values()))

    def __len__(self) -> int:
        return len(self._by_point)

    def at(self, point: Point, to_the_end: bool = False) -> Sample:
        """Raises OutOfTrials. With `to_the_end`, the test's reference gets the chance to object to the sizes."""
        if point not in self._by_point:
            trial = self._trial(point, to_the_end)
            fresh = [judged.finding for id_, judged in trial.findings.items() if id_ not in self._confirmed]
            is_joint = len(point) > 1
            if not to_the_end and any(is_joint or finding.kind.basis is Basis.DATA for finding in fresh):
                whole = self._trial(point, to_the_end=True)
                trial = whole if whole.ending is Ending.FAILED else trial
            self._by_point[point] = sample = self._sample(point, trial)
            self._confirmed.update(id_ for id_, each in sample.findings.items() if each.finding.is_wrong_integer)
        return self._by_point[point]

    def confirm(self, sample: Sample) -> None:
        """Says that its findings are no fault of sizes that disagree."""
        self._confirmed.update(sample.findings)

    def suspect_findings(self, sample: Sample) -> set[FaultId]:
        """Returns those that sizes which disagree, such as a table that is too short, could have caused."""
        found = {id_ for id_, judged in sample.trial.findings.items() if judged.finding.kind.basis is Basis.DATA}
        return found - self._confirmed

    def forget(self, direction: Direction) -> None:
        self._by_point = {point: sample for point, sample in self._by_point.items() if direction not in point}

    def forget_point(self, point: Point) -> None:
        self._by_point.pop(point, None)

    def line(self, through: Point, direction: Direction) -> dict[int, Sample]:
        """Returns the samples that differ from the point only in this direction, in rising order of its value."""
        rest = through.without(direction)
        on_line = (each for each in self._by_point.values() if each.point.without(direction) == rest)
        return {each.point[direction]: each for each in sorted(on_line, key=lambda each: each.point[direction])}

    def _trial(self, point: Point, to_the_end: bool) -> Trial:
        sizes = point.sizes()
        key = frozenset(sizes.items()), to_the_end
        if key not in self._trials:
            self._trials[key] = self._run(sizes, to_the_end)
        return self._trials[key]

    def _sample(self, point: Point, trial: Trial) -> Sample:
        status, reason = self._status(trial) if point else (SampleStatus.RAN, "")
        doubts: dict[KernelId, Doubt] = {}
        for kernel in trial.judge.kernels:
            if doubt := next((each for each in kernel.doubts if each.forbids_clean), None):
                doubts.setdefault(kernel.launches[0].kernel_id, doubt)
        sample = Sample(point, trial, status, reason, doubts)
        if status is not SampleStatus.INVALID and not (point and _made_up_size(trial)):
            values = measured(trial, set(doubts))
            sample.values = {quantity: value for quantity, value in values.items() if value is not None}
            sample.not_taken = values.keys() - sample.values.keys()
        return sample

    def _status(self, trial: Trial) -> tuple[SampleStatus, str]:
        if trial.ending is Ending.FAILED:
            return SampleStatus.INVALID, f"failed: {trial.reason}"
        if doubt := _made_up_size(trial):
            return SampleStatus.STUCK, f"was stopped: {doubt.reason}"
        if trial.ending is Ending.REFUSED:
            # An extension raises after a refused launch or a negative size, which are faults and not refusals.
            is_fault = any(
                not each.kernel or each.finding.kind is FindingKind.LAUNCH_LIMIT for each in trial.findings.values()
            )
            return (SampleStatus.RAN, "") if is_fault else (SampleStatus.REFUSED, trial.reason)
        if trial.ending is Ending.FINISHED or (trial.kernels and trial.kernels >= self._start.kernels):
            return SampleStatus.RAN, ""
        verb = "was " if trial.ending in (Ending.SKIPPED, Ending.STOPPED, Ending.OUT_OF_MEMORY) else ""
        return SampleStatus.STUCK, f"{verb}{trial.ending}: {trial.reason}"


def describe(point: Point) -> str:
    return ", ".join(f"{name} = {value:,}" for name, value in point.sizes().items()) or "its own sizes"


def _made_up_size(trial: Trial) -> Doubt | None:
    """Returns the doubt if the host read an unknown integer before a launch, whose sizes may then be no GPU's."""
    doubt = None
    for record in trial.records:
        if isinstance(record, Doubted) and record.doubt.kind is DoubtKind.MADE_UP_SIZE:
            doubt = doubt or record.doubt
        elif doubt and isinstance(record, Launched):
            return doubt
    return None
