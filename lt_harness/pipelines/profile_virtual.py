"""Profiles a program on the virtual GPU: once, or at each value that the search for its largest size asks for."""

import os
import shlex
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from lt_harness.check.programs import read_journals
from lt_harness.children.resizing import size_variables
from lt_harness.measure import in_process
from lt_harness.measure.watching import watch
from lt_harness.model.allocations import VIRTUAL
from lt_harness.pipelines.largest_size import SizeTrial, largest_that_fits
from lt_harness.pipelines.profile_gathering import PER_TEST, ProfileOutcome, gather, program_result
from lt_harness.results.record import DOES_NOT_FIT, FAILURES, Result, Status
from lt_harness.results.usage import record_usage
from lt_harness.units import MIB, format_bytes
from lt_harness.verdicts.doubts import UNSUPPORTED_KINDS, Cost, DoubtKind
from lt_harness.verdicts.judge import Judge
from lt_harness.virtual import boot

_TESTS_FAILED = 1  # pytest's exit status


class _NoAnswer(Exception):
    """The run at one value says nothing of whether it fits, so the search cannot go on."""


def run_virtual(command: Sequence[str], limit: int | None, variables: Mapping[str, str]) -> ProfileOutcome:
    with tempfile.TemporaryDirectory(prefix="lt-harness-", ignore_cleanup_errors=True) as name:
        (journals := Path(name, "journals")).mkdir()
        base = in_process.environment({**os.environ, **variables}, Path(name), False, limit)
        environment = boot.environment(base, journals) | PER_TEST
        environment["PYTEST_PLUGINS"] += ",lt_harness.pytest_plugin.per_test"  # even where pytest loads none by itself
        ending = watch(command, [], environment)
        records = read_journals(shlex.join(command), ending.status, 0, journals).records
        gathered = gather(Path(name))

    program = replace(program_result(command, ending), device=VIRTUAL)
    if gathered.tests:
        has_failed_test = any(test.status in FAILURES for test in gathered.tests)
        is_explained = ending.status == 0 or (ending.status == _TESTS_FAILED and has_failed_test)
        return ProfileOutcome(ending, [] if is_explained else [program], gathered.tests, gathered.snapshot)
    for doubt in Judge(records).doubts:
        # A program that fails after such a doubt may have been sent a way that it would never take on a GPU.
        explains_failure = doubt.costs(Cost.UPPER_BOUND) or doubt.kind is DoubtKind.COMPILED_LIBRARY
        if doubt.kind in UNSUPPORTED_KINDS or (ending.status > 0 and explains_failure):
            program.detail = " ".join(filter(None, [doubt.sentence(), program.detail and f"Then {program.detail}."]))
            program.status = Status.INCONCLUSIVE
            break
    if gathered.usage:
        record_usage(program, gathered.usage)
    elif program.status is Status.PASSED:
        program.detail = "It allocated nothing on the virtual GPU; see that it is Python and asks for the cuda device."
    if program.status is Status.PASSED and program.peak_bytes is None:
        program.status = Status.INCONCLUSIVE
    return ProfileOutcome(ending, [program], [], gathered.snapshot)


def run_largest(name: str, command: Sequence[str], limit: int, variables: Mapping[str, str]) -> ProfileOutcome:
    """Returns the run at the largest value that surely fits, or else the run that ended the search."""
    outcomes: dict[int, ProfileOutcome] = {}

    def run(value: int) -> SizeTrial:
        words = [word.replace(f"{{{name}}}", str(value)) for word in command]
        sizes = size_variables({name: value}) if words == list(command) else {}
        outcome = outcomes[value] = run_virtual(words, limit, {**variables, **sizes})
        results = _judged(outcome)
        if not results or not all(map(_says_whether_it_fits, results)):
            raise _NoAnswer
        most = format_bytes(MIB * max(result.max_mib or 0 for result in results))
        print(f"lt-harness: {name} = {value:,} {_answer(outcome)} ({most} by the model)", file=sys.stderr)
        needed = max(
            max(each.allocated_bytes or 0, each.peak_bytes or 0) + (each.context_bytes or 0) for each in results
        )
        return SizeTrial(all(result.status is Status.PASSED for result in results), needed)

    try:
        best = largest_that_fits(name, limit, run)
    except _NoAnswer:
        value, outcome = outcomes.popitem()
        return _with_remark(outcome, f"The search for the largest {name} stopped at {value:,}, which has no answer.")
    if not best:
        return _with_remark(outcomes[1], f"Even with {name} = 1, it {_answer(outcomes[1])}.")
    remark = f"The largest {name} that fits is {best:,}; {best + 1:,} {_answer(outcomes[best + 1])}."
    return _with_remark(outcomes[best], remark)


def _judged(outcome: ProfileOutcome) -> list[Result]:
    return [result for result in (*outcome.programs, *outcome.tests) if result.status is not Status.SKIPPED]


def _says_whether_it_fits(result: Result) -> bool:
    """A close call is an answer too: it does not surely fit."""
    is_close_call = result.status is Status.INCONCLUSIVE and not result.open_side.may_be_higher
    return result.cause == DOES_NOT_FIT or (
        result.peak_bytes is not None and (is_close_call or result.status is Status.PASSED)
    )


def _answer(outcome: ProfileOutcome) -> str:
    statuses = {result.status for result in _judged(outcome)}
    if Status.FAILED in statuses:
        return "does not fit"
    return "may or may not fit" if Status.INCONCLUSIVE in statuses else "fits"


def _with_remark(outcome: ProfileOutcome, remark: str) -> ProfileOutcome:
    for result in sorted(_judged(outcome), key=lambda result: -(result.peak_bytes or 0))[:1]:
        result.detail = f"{remark}\n{result.detail}".strip()
    return outcome
