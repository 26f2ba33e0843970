"""Ties what happens on the virtual GPU to pytest's tests. The environment of boot.py loads this as a plugin."""

from collections.abc import Generator
from pathlib import Path

import pytest

from lt_harness.model.card_skips import speaks_of_a_card
from lt_harness.model.places import Place
from lt_harness.text import clip, one_line
from lt_harness.verdicts.doubts import MADE_UP_ON_HOST
from lt_harness.verdicts.judge import Judge
from lt_harness.verdicts.records import Record, TestEnded, TestEnding, WantsAnotherCard
from lt_harness.virtual.gpu import the_gpu

_RECORDS = pytest.StashKey[list[Record]]()
_LONGEST_REASON = 200


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, object, object]:
    gpu, listener = the_gpu(), item.stash.setdefault(_RECORDS, []).append
    gpu.begin_test(item.nodeid)
    gpu.listeners.append(listener)
    try:
        return (yield)
    finally:
        gpu.begin_test("")
        gpu.listeners.remove(listener)
        del item.stash[_RECORDS]


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    """A test with a finding fails. One that is in doubt, or that made-up values may have decided, is skipped."""
    report = yield
    if report.when != "call" and report.passed:
        return report
    judge = Judge(item.stash[_RECORDS])
    findings = [judged.finding for judged in judge.findings]
    doubt = next((doubt.reason for doubt in judge.doubts if doubt.forbids_clean or doubt.kind in MADE_UP_ON_HOST), "")
    error = clip(one_line(call.excinfo.exconly()), _LONGEST_REASON) if call.excinfo else ""
    if findings:
        ended = TestEnded(TestEnding.FAULT)
        _overrule(report, "failed", findings[0].render("lt-harness found this on the virtual GPU"))
    elif doubt:
        ended = (
            TestEnded(TestEnding.STOPPED, f"{doubt}; then {error}") if error else TestEnded(TestEnding.UNDECIDED, doubt)
        )
        _overrule(report, "skipped", (str(item.path), (item.location[1] or 0) + 1, f"no verdict: {doubt}"))
    elif not report.failed:
        ended = TestEnded(TestEnding.PASSED if report.passed else TestEnding.SKIPPED)
    elif call.excinfo and call.excinfo.errisinstance((AssertionError, pytest.fail.Exception)):
        ended = TestEnded(TestEnding.FAILED, error, call=_failing_line(item, call.excinfo))
    else:
        ended = TestEnded(TestEnding.STOPPED, error or "pytest counts it as failed")
    if ended.ending is TestEnding.SKIPPED:
        _note_skip(report)
    the_gpu().record(ended)
    return report


def pytest_collectreport(report: pytest.CollectReport) -> None:
    _note_skip(report)


def _note_skip(report: pytest.CollectReport | pytest.TestReport) -> None:
    if isinstance(report.longrepr, tuple):
        file, _, reason = report.longrepr
        if speaks_of_a_card(Path(file), reason):
            the_gpu().record(WantsAnotherCard(clip(one_line(reason.removeprefix("Skipped: ")), _LONGEST_REASON)))


def _overrule(report: pytest.TestReport, outcome: str, text: str | tuple[str, int, str]) -> None:
    vars(report).update(outcome=outcome, longrepr=text)
    vars(report).pop("wasxfail", None)


def _failing_line(item: pytest.Item, error: pytest.ExceptionInfo[BaseException]) -> Place:
    lines = [entry.lineno for entry in error.traceback if entry.path == item.path]
    return Place(str(item.path), (lines[-1] if lines else item.location[1] or 0) + 1)
