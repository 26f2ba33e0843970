"""Runs one test on the patched copy: the calls that failed, its small rows with real values, and a whole audit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from lt_harness.check.audit.commands import without_card
from lt_harness.check.audit.results import FailingCall, SubjectResult
from lt_harness.check.audit.search.limits import Limits
from lt_harness.check.audit.search.passes import audit_subject
from lt_harness.check.audit.trials import Attempt, Ending, Subject, Trial
from lt_harness.verdicts.doubts import MADE_UP_ON_HOST
from lt_harness.verdicts.records import KernelId

CallKey = tuple[str, tuple[tuple[str, int], ...]]
_MOST_SMALL_ROWS = 2  # besides the audit's own
_FAILURES = (Ending.FAILED, Ending.REFUSED, Ending.CRASHED)


def key_of(call: FailingCall) -> CallKey:
    return without_card(call.test), tuple(sorted(call.sizes.items()))


@dataclass(frozen=True)
class Shown:
    """A finding of the patched copy."""

    call: FailingCall
    kernels: tuple[KernelId, ...]


@dataclass(frozen=True)
class ProofJob:
    before: SubjectResult
    calls: Sequence[FailingCall]
    is_expected: Callable[[Shown], bool]  # whether a finding is one that the edits were not meant to mend


@dataclass
class Proof:
    replays: dict[CallKey, Trial] = field(default_factory=dict)
    shown: list[Shown] = field(default_factory=list)
    result: SubjectResult | None = None  # None if the audit did not run, since the edits had already failed
    objection: str = ""  # how the test went wrong, other than by a finding
    passed_rows: set[str] = field(default_factory=set)  # with real values
    files_run: set[str] = field(default_factory=set)  # of the kernels and their callers; the copy's are relative


def prove(
    subject: Subject | None,
    run: Callable[[Attempt], Trial],
    limits: Limits,
    job: ProofJob,
    earlier: Sequence[SubjectResult],
) -> Proof:
    proof = Proof()
    if subject is None or subject.error:
        proof.objection = f"{job.before.name} is no longer collected{f': {subject.error}' if subject else ''}"
        return proof
    with_values: dict[str, Trial] = {}

    def watched(attempt: Attempt) -> Trial:
        trial = run(attempt)
        for launch in trial.launches:
            for place in (launch.place, launch.call):
                while place:
                    proof.files_run.add(place.file)
                    place = place.caller
        if not attempt.is_quick and not attempt.sizes:
            with_values[attempt.row] = trial
        return trial

    for call in {key_of(call): call for call in job.calls}.values():
        row = without_card(call.test)
        if row != call.test and row not in with_values:  # a row finds its card when it skips at its own sizes
            watched(Attempt(subject.name, row, is_quick=False))
        trial = proof.replays[key_of(call)] = watched(Attempt(subject.name, row, call.sizes))
        for judged in trial.judge.findings:
            proof.shown.append(
                Shown(replace(call, finding=judged.finding, call=judged.record.call), tuple(judged.kernels))
            )
    if all(map(job.is_expected, proof.shown)):
        proof.result = audit_subject(subject, watched, limits, earlier)
        proof.shown += [
            Shown(call, tuple(fault.kernels))
            for fault in proof.result.faults
            for call in fault.failing
            if call.counts(limits.ceiling)
        ]
        if proof.result.problem and not job.before.problem:
            proof.objection = f"{subject.name} {proof.result.problem}: {proof.result.reason}"
        proof.objection = proof.objection or _lost_wraps(job.before, proof.result)
        rows = dict.fromkeys(without_card(call.test) for call in job.calls)
        for row in [row for row in rows if row not in with_values][:_MOST_SMALL_ROWS]:
            watched(Attempt(subject.name, row, is_quick=False))
    for row, trial in with_values.items():
        if trial.ending in _FAILURES and not trial.findings and not job.before.problem:
            proof.objection = proof.objection or f"{row} {Ending.FAILED}: {trial.reason}"
        is_real = not any(doubt.kind in MADE_UP_ON_HOST for doubt in trial.judge.doubts)
        if trial.ending is Ending.FINISHED and trial.launches and not trial.findings and is_real:
            proof.passed_rows.add(row)
    return proof


def _lost_wraps(before: SubjectResult, after: SubjectResult) -> str:
    """A hash that is widened gives other values at every size, which a test of its statistics may not notice."""
    kept = {reach.kernel.name: len(reach.deliberate_lines) for reach in after.reaches}
    for reach in before.reaches:
        if kept.get(reach.kernel.name, len(reach.deliberate_lines)) < len(reach.deliberate_lines):
            return f"it would widen arithmetic of {reach.kernel.name} that is meant to wrap, such as a hash"
    return ""
