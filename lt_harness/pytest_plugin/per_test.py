"""Under `profile`, this gives every test a result, with no change to the test."""

import json
import os
import shlex
import time
from collections.abc import Generator, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, replace
from pathlib import Path

import pytest

from lt_harness.measure import in_process
from lt_harness.model.allocations import VIRTUAL
from lt_harness.pytest_plugin.measuring import observed
from lt_harness.results.record import NOT_BUILT, Result, Status, parse_result
from lt_harness.results.usage import record_usage
from lt_harness.text import clip, one_line
from lt_harness.verdicts.records import Record, TestEnded, TestEnding
from lt_harness.virtual import journal
from lt_harness.virtual.gpu import the_gpu
from lt_harness.virtual.profiling import the_profiler

_LONGEST_DETAIL = 1000
_NOT_BUILT_ERRORS = (ImportError, FileNotFoundError)


def pytest_configure(config: pytest.Config) -> None:
    if "PYTEST_CURRENT_TEST" in os.environ:
        return  # a pytest that a test starts is part of that test
    if journal.FOLDER:
        the_profiler()
        config.pluginmanager.register(PerTest(VIRTUAL))
    elif in_process.ON_REAL_GPU:
        config.pluginmanager.register(PerTest("cuda"))


def _leave_result(result: Result) -> None:
    """Leave it for `profile` to collect. A later result of the same name replaces it."""
    with Path(in_process.FOLDER, f"{os.getpid()}.tests").open("a") as file:
        file.write(json.dumps(asdict(result)) + "\n")


class PerTest:
    """Its hooks run in the process that runs the test, which under xdist is a worker."""

    def __init__(self, device: str) -> None:
        self._device = device
        self._result: Result | None = None  # of the test that is running
        self._stopped = ""  # why the virtual GPU could not take it to its end
        self._is_undecided = False
        if device == VIRTUAL:
            the_gpu().listeners.append(self._hear)

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        with in_process.owned_by(collector.nodeid if isinstance(collector, pytest.Module) else ""):
            report = yield
        if not report.passed:
            result = self._blank_result(collector, Status.SKIPPED if report.skipped else Status.FAILED)
            call = getattr(report, "call", None)
            error = call.excinfo.value if call and call.excinfo else None
            _explain(result, error and (error.__cause__ or error), report.longreprtext)
            _leave_result(result)
        return report

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: pytest.FixtureDef[object]) -> Generator[None, object, object]:
        with nullcontext() if fixturedef.scope == "function" else in_process.owned_by(_owner_name(fixturedef)):
            return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        self._result = result = self._blank_result(item, Status.PASSED)
        self._stopped, self._is_undecided = "", False
        _leave_result(replace(result, status=Status.CRASHED, detail="the process ended during this test"))
        with self._measured(item, result):
            outcome = yield
            if self._stopped and result.status is not Status.FAILED:
                result.status, result.detail = Status.INCONCLUSIVE, self._stopped
        self._result = None
        if result.status is not Status.PASSED:
            result.held_bytes, result.held, result.holders = None, [], []  # its traceback keeps its tensors alive
        if result.status is Status.SKIPPED:
            result = replace(self._blank_result(item, Status.SKIPPED), detail=result.detail)
        _leave_result(result)
        return outcome

    def pytest_exception_interact(self, call: pytest.CallInfo[object]) -> None:
        if self._result and self._result.status is Status.FAILED and call.excinfo:
            _explain(self._result, call.excinfo.value, "")

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        result = self._result
        for block in getattr(report, "lt_results", []) if result else []:
            _leave_result(parse_result(json.loads(block)))
        if result is None or report.passed or result.status is Status.FAILED:
            return
        if report.failed:
            result.status, result.detail = Status.FAILED, clip(report.longreprtext, _LONGEST_DETAIL)
        elif hasattr(report, "wasxfail"):
            result.status, result.detail = Status.KNOWN_FAILURE, report.wasxfail or "marked xfail"
        elif not self._is_undecided:  # pytest shows such a test as skipped, but all its tensors were counted
            reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else ""
            result.status, result.detail = Status.SKIPPED, reason

    def _hear(self, record: Record) -> None:
        if isinstance(record, TestEnded) and record.ending is TestEnding.UNDECIDED:
            self._is_undecided = True
        elif isinstance(record, TestEnded) and record.ending is TestEnding.STOPPED:
            self._stopped = record.reason

    @contextmanager
    def _measured(self, item: pytest.Item, result: Result) -> Iterator[None]:
        """Without PyTorch there is no exact count on a real GPU, so NVML is sampled."""
        if (tracker := in_process.tracker) is None:
            with observed(result, item.config):
                yield
            return
        scope, started = tracker.open(_shared_with(item)), time.perf_counter()
        yield
        if self._device != VIRTUAL:
            result.time_ms = round(1000 * (time.perf_counter() - started), 3)
            result.times_ms = [result.time_ms]
        record_usage(result, tracker.close(scope))

    def _blank_result(self, node: pytest.Item | pytest.Collector, status: Status) -> Result:
        result = Result(node.nodeid, getattr(node, "originalname", node.name), "default", self._device, 0, status)
        result.suite, result.reproduce = "pytest", shlex.join(["pytest", node.nodeid])
        return result


def _explain(result: Result, error: BaseException | None, otherwise: str) -> None:
    result.detail = clip(one_line(f"{type(error).__name__}: {error}") if error else otherwise, _LONGEST_DETAIL)
    result.cause = NOT_BUILT if isinstance(error, _NOT_BUILT_ERRORS) else ""


def _owner_name(fixture: pytest.FixtureDef[object]) -> str:
    return f"{fixture.baseid} {fixture.argname}"


def _shared_with(item: pytest.Item) -> set[str]:
    """A test counts its module's tensors and its fixtures', so that its peak is the same whichever test made them."""
    owners = {node.nodeid for node in item.listchain() if isinstance(node, pytest.Module)}
    if isinstance(item, pytest.Function):
        owners.update(_owner_name(each) for found in item._fixtureinfo.name2fixturedefs.values() for each in found)
    return owners
