"""Ties what happens on the virtual GPU to pytest's tests. The environment of boot.py loads this as a plugin."""

from collections.abc import Generator

import pytest

from lt_harness.model.places import Place, spot
from lt_harness.sim import Finding
from lt_harness.text import clip, one_line
from lt_harness.virtual.gpu import the_gpu
from lt_harness.virtual.records import Ending, HostFinding, Launched, MadeUp, Record, TestEnded, Unsupported

_RECORDS = pytest.StashKey[list[Record]]()
_LONGEST_REASON = 200


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, object, object]:
    gpu, listener = the_gpu(), item.stash.setdefault(_RECORDS, []).append
    gpu.test = item.nodeid
    gpu.listeners.append(listener)
    try:
        return (yield)
    finally:
        gpu.test = ""
        gpu.listeners.remove(listener)
        del item.stash[_RECORDS]


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    """A test with a finding fails. One that made-up values may have decided is skipped, however it ended."""
    report = yield
    if report.when != "call" and report.passed:
        return report
    records = item.stash[_RECORDS]
    findings = [finding for record in records for finding in _findings(record)]
    doubt = next(filter(None, map(_doubt, records)), "")
    error = clip(one_line(call.excinfo.exconly()), _LONGEST_REASON) if call.excinfo else ""
    if findings:
        ended = TestEnded(Ending.FAULT)
        _overrule(report, "failed", findings[0].render("lt-harness found this on the virtual GPU"))
    elif doubt:
        ended = TestEnded(Ending.STOPPED, f"{doubt}; then {error}") if error else TestEnded(Ending.UNDECIDED, doubt)
        _overrule(report, "skipped", (str(item.path), (item.location[1] or 0) + 1, f"no verdict: {doubt}"))
    elif not report.failed:
        ended = TestEnded(Ending.PASSED if report.passed else Ending.SKIPPED)
    elif call.excinfo and call.excinfo.errisinstance((AssertionError, pytest.fail.Exception)):
        ended = TestEnded(Ending.FAILED, error, call=_failing_line(item, call.excinfo))
    else:
        ended = TestEnded(Ending.STOPPED, error or "pytest counts it as failed")
    the_gpu().record(ended)
    return report


def _findings(record: Record) -> tuple[Finding, ...]:
    if isinstance(record, Launched):
        return record.findings
    return (record.finding,) if isinstance(record, HostFinding) else ()


def _doubt(record: Record) -> str:
    if isinstance(record, MadeUp):
        return f"made-up values reached the host at {spot(record.call)}"
    if isinstance(record, Unsupported):
        return f"the virtual GPU does not support {record.what}"
    return ""


def _overrule(report: pytest.TestReport, outcome: str, text: str | tuple[str, int, str]) -> None:
    vars(report).update(outcome=outcome, longrepr=text)
    vars(report).pop("wasxfail", None)


def _failing_line(item: pytest.Item, error: pytest.ExceptionInfo[BaseException]) -> Place:
    lines = [entry.lineno for entry in error.traceback if entry.path == item.path]
    return Place(str(item.path), (lines[-1] if lines else item.location[1] or 0) + 1)
