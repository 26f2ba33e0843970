"""Collects a project's tests with pytest, and runs one of them at other sizes."""

import inspect
import sys
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest
from _pytest.runner import runtestprotocol

from lt_harness.check.audit.parameters import split_parameters, with_sizes
from lt_harness.check.audit.running import brief, run_trial
from lt_harness.check.audit.sizes.examples import fix_example
from lt_harness.check.audit.sizes.hooks import SizedRun
from lt_harness.check.audit.sizes.pacing import Precedent
from lt_harness.check.audit.sizes.rewriting import rewrite_behind
from lt_harness.check.audit.trials import Attempt, Ending, Row, Subject, Trial
from lt_harness.errors import UsageError
from lt_harness.model.places import shown


def parameters_of(item: pytest.Item) -> dict[str, object]:
    """Those of the test and of its fixtures. pytest reads this very dictionary as it sets the test up."""
    parameters: dict[str, object] = item.callspec.params if hasattr(item, "callspec") else {}
    return parameters


def sized_run(item: pytest.Item, sizes: Mapping[str, int]) -> SizedRun:
    """Makes the test's code ready, and returns a run of it that has not begun."""
    if isinstance(item, pytest.Function):
        rewrite_behind(item.module)
        fix_example(_function_of(item))
    return SizedRun(sizes, split_parameters(parameters_of(item))[0], getattr(item, "fixturenames", ()))


@contextmanager
def resized(item: pytest.Item, sizes: Mapping[str, int]) -> Iterator[None]:
    """Within this, the test's parameters have these sizes."""
    parameters = parameters_of(item)
    original = dict(parameters)
    parameters.update(with_sizes(original, sizes))
    try:
        yield
    finally:
        parameters.update(original)


def _function_of(item: pytest.Function) -> Any:
    return getattr(item.cls or item.module, item.originalname, None)


def _written_name(item: pytest.Function) -> str:
    """PyTorch's `parametrize` and its like make a method for each row, and name it after the one that was written."""
    function = _function_of(item)
    name = inspect.unwrap(function).__name__ if inspect.isfunction(function) else ""
    return name if name.startswith("test") and item.originalname.startswith(f"{name}_") else item.originalname


def _row(name: str, item: pytest.Function) -> Row:
    sizes, choices = split_parameters(parameters_of(item))
    words = item.originalname.removeprefix(_written_name(item)).split("_")[1:]
    return Row(name, sizes, choices | {f"word {number}": word for number, word in enumerate(words)})


class PytestTrials:
    """A plugin, which keeps the tests that pytest has collected and hands over to `serve` in place of running them."""

    def __init__(self, on_file: Callable[[Path], None], serve: Callable[[list[Subject]], None]) -> None:
        self._on_file, self._serve = on_file, serve
        self._items: dict[str, pytest.Item] = {}
        self.uncollected: list[Subject] = []
        self._error: BaseException | None = None
        self._run: SizedRun | None = None
        self._root = Path.cwd()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, Any, Any]:
        """The project's own options may ask for pytest-xdist's workers, or to stop at the first error."""
        vars(config.option).update(numprocesses=0, dist="no", maxfail=0)
        self._root = config.rootpath
        return (yield)

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        if isinstance(collector, pytest.File):
            self._on_file(collector.path)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.passed:
            return
        if isinstance(report.longrepr, tuple):
            reason = report.longrepr[2]
        else:
            errors = [line[1:].strip() for line in report.longreprtext.splitlines() if line.startswith("E ")]
            reason = errors[-1] if errors else report.longreprtext
        file = str(shown(self._root / report.fspath))
        self.uncollected.append(Subject(file, file, error=brief(reason), is_skipped=report.skipped))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        rows: dict[tuple[str, str], list[Row]] = {}
        for item in session.items:
            if isinstance(item, pytest.Function):
                file = str(shown(item.path))
                name = f"{file}::{item.nodeid.partition('::')[2]}"
                self._items[name] = item
                function = name.removesuffix(item.name) + _written_name(item)
                rows.setdefault((function, file), []).append(_row(name, item))
        self._serve([*self.uncollected, *(Subject(*names, tuple(its_rows)) for names, its_rows in rows.items())])
        return True

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Generator[None, Any, Any]:
        report = yield
        if call.excinfo and not self._error:
            self._error = call.excinfo.value
        return report

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_teardown(self) -> None:
        if self._run:
            self._run.pace.release()

    def prepare(self, attempt: Attempt) -> None:
        """Do once, before the fork, what every child would otherwise do for itself."""
        with sized_run(self._items[attempt.row], {}).on_virtual_gpu(True, None):
            pass

    def run(self, attempt: Attempt, precedent: Precedent) -> Trial:
        item = self._items[attempt.row]
        # pytest would read and format the source of every frame of a failure.
        vars(item).update(repr_failure=lambda *_, **__: "", _repr_failure_py=lambda *_, **__: "", _report_sections=[])
        reports: list[pytest.TestReport] = []

        def execute() -> BaseException | None:
            reports.extend(runtestprotocol(item, log=False))
            error, self._error = self._error, None
            return error

        self._run = sized_run(item, attempt.sizes)
        try:
            with resized(item, attempt.sizes):
                trial = run_trial(attempt, precedent, self._run, execute)
        except UsageError as error:
            return Trial(Ending.FAILED, brief(str(error)))
        finally:
            self._run = None
            vars(sys).update(last_value=None, last_traceback=None, last_exc=None)  # these hold a failed test's tensors
        is_expected = any(hasattr(report, "wasxfail") and report.skipped for report in reports)
        if is_expected and not attempt.sizes:
            return replace(trial, ending=Ending.SKIPPED, reason=brief(f"it is expected to fail: {trial.reason}"))
        return trial
