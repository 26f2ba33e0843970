"""Collects a project's tests with pytest, and runs one of them at other sizes."""

import sys
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import pytest
from _pytest.runner import runtestprotocol

from lt_harness.check.audit.assertions import standing_aside
from lt_harness.check.audit.endings import ending_of
from lt_harness.check.audit.parameters import split_parameters, with_sizes
from lt_harness.check.audit.trials import Attempt, Ending, Row, Subject, Trial
from lt_harness.model.places import shown
from lt_harness.model.sizes import Size, choosing
from lt_harness.text import clip, one_line
from lt_harness.verdicts.records import Record
from lt_harness.virtual.gpu import the_gpu

_LONGEST_REASON = 240


def parameters_of(item: pytest.Item) -> dict[str, object]:
    """Those of the test and of its fixtures. pytest reads this very dictionary as it sets the test up."""
    parameters: dict[str, object] = item.callspec.params if hasattr(item, "callspec") else {}
    return parameters


@contextmanager
def resized(item: pytest.Item, sizes: Mapping[str, int]) -> Iterator[dict[str, Size]]:
    """Within this, the test has these sizes. Yields those that it declares with `lt.size`."""
    parameters = parameters_of(item)
    original = dict(parameters)
    parameters.update(with_sizes(original, sizes))
    try:
        with choosing(sizes) as declared:
            yield declared
    finally:
        parameters.update(original)


@contextmanager
def without_values(item: pytest.Item) -> Iterator[None]:
    """Within this, the test's assertions stand aside, and its large host tensors take no memory."""
    gpu = the_gpu()
    launches_before = gpu.launch_count
    with ExitStack() as stack:
        if isinstance(item, pytest.Function):
            stack.enter_context(standing_aside(item.module, lambda: gpu.launch_count > launches_before))
        if "torch" in sys.modules:
            from lt_harness.virtual.pytorch.host_tensors import LargeTensorsOnDevice

            stack.enter_context(LargeTensorsOnDevice())
        yield


class PytestTrials:
    """A plugin, which keeps the tests that pytest has collected and hands over to `serve` in place of running them."""

    def __init__(self, on_file: Callable[[Path], None], serve: Callable[[list[Subject]], None]) -> None:
        self._on_file, self._serve = on_file, serve
        self._items: dict[str, pytest.Item] = {}
        self.uncollected: list[Subject] = []
        self._error: BaseException | None = None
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
        self.uncollected.append(Subject(file, file, error=_brief(reason), is_skipped=report.skipped))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        rows: dict[tuple[str, str], list[Row]] = {}
        for item in session.items:
            if isinstance(item, pytest.Function):
                file = str(shown(item.path))
                name = f"{file}::{item.nodeid.partition('::')[2]}"
                self._items[name] = item
                function = name.removesuffix(item.name) + item.originalname
                rows.setdefault((function, file), []).append(Row(name, *split_parameters(parameters_of(item))))
        self._serve([*self.uncollected, *(Subject(*names, tuple(its_rows)) for names, its_rows in rows.items())])
        return True

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Generator[None, Any, Any]:
        report = yield
        if call.excinfo and not self._error:
            self._error = call.excinfo.value
        return report

    def prepare(self, attempt: Attempt) -> None:
        """Do once, before the fork, what every child would otherwise do for itself."""
        with without_values(self._items[attempt.row]):
            pass

    def run(self, attempt: Attempt) -> Trial:
        """The launches are not in the answer. They are in the journals, which outlast a crash."""
        item, gpu = self._items[attempt.row], the_gpu()
        records: list[Record] = []
        with ExitStack() as stack:
            gpu.listeners.append(records.append)
            stack.callback(gpu.listeners.remove, records.append)
            declared = stack.enter_context(resized(item, attempt.sizes))
            if attempt.is_quick:
                stack.enter_context(without_values(item))
            reports = runtestprotocol(item, log=False)
        error, self._error = self._error, None
        is_expected = any(hasattr(report, "wasxfail") for report in reports) and not attempt.sizes
        ending, reason = ending_of(error, str(item.path), records)
        if is_expected and error:
            ending, reason = Ending.SKIPPED, f"it is expected to fail: {reason}"
        return Trial(ending, _brief(reason), declared=tuple(declared.values()))


def _brief(text: str) -> str:
    return clip(one_line(text), _LONGEST_REASON)
