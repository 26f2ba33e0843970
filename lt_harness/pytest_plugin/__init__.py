"""Runs suites under pytest. Every pytest start loads this, so the harness is imported only where it is used."""

import os
from collections.abc import Generator
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from lt_harness.model.builds import BUILDS, DEVICES, Build

if TYPE_CHECKING:
    from lt_harness.pytest_plugin.measuring import MeasureFixture
    from lt_harness.pytest_plugin.recording import Recording
    from lt_harness.results.record import Result

RESULTS = pytest.StashKey[list["Result"]]()  # on a test, until its report takes them
CAVEATS = "lt_caveats"  # the property of a launch file's test that says what its pass does not cover


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("lt-harness")
    group.addoption("--lt-device", action="append", default=[], choices=DEVICES, help="as lt-harness run --device")
    group.addoption("--lt-build", action="append", default=[], choices=list(BUILDS), help="as lt-harness run --build")
    group.addoption("--lt-seed", type=int, help="as lt-harness run --seed")
    group.addoption("--lt-out", type=Path, metavar="DIR", help="a new folder for the run; default: under reports/runs/")
    group.addoption(
        "--lt-size", action="append", default=[], metavar="NAME=VALUE", help="run the tests with this size instead"
    )


def pytest_configure(config: pytest.Config) -> None:
    if "LT_HARNESS_SIZES" in os.environ:
        from lt_harness.children.resizing import sizes_asked_for

        config.option.lt_size = [*sizes_asked_for(), *config.option.lt_size]
    if config.option.lt_size:
        from lt_harness.pytest_plugin.resizing import Resizing

        config.pluginmanager.register(Resizing(config.option.lt_size))
    is_profiled = "LT_HARNESS_PROFILE_TESTS" in os.environ and "PYTEST_CURRENT_TEST" not in os.environ
    if is_profiled:
        config.pluginmanager.import_plugin("lt_harness.pytest_plugin.per_test")
    # Under pytest-xdist, only the controller writes.
    if not hasattr(config, "workerinput") and (config.option.lt_out or not is_profiled):
        config.pluginmanager.register(_RunKeeper(config))


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if not _holds_cases(file_path, parent.session):
        return None
    from lt_harness.pytest_plugin.suite_items import SuiteFile

    return SuiteFile.from_parent(parent, path=file_path)


@pytest.hookimpl(tryfirst=True)
def pytest_pycollect_makemodule(module_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    """pytest would also import a suite file that is named on its command line, outside its project."""
    is_suite = _holds_cases(module_path, parent.session)
    return _AlreadyCollected.from_parent(parent, path=module_path) if is_suite else None


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "lt_build" in metafunc.fixturenames:
        from lt_harness.pytest_plugin.choices import choices

        metafunc.parametrize("lt_build", choices(metafunc.config)["builds"], indirect=True)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if results := item.stash.get(RESULTS, None):
        from lt_harness.pytest_plugin.recording import attach

        attach(report, results)
        results.clear()
    return report


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    lines = [
        f"{report.nodeid}: {text}"
        for report in terminalreporter.stats.get("passed", [])
        for name, text in getattr(report, "user_properties", [])
        if name == CAVEATS
    ]
    if lines:
        terminalreporter.section("launch files")
        terminalreporter.line("\n".join(lines))


@pytest.fixture
def lt_build(request: pytest.FixtureRequest) -> Build:
    """Runs the test once per build. It has `name`, `index_dtype` and `index_c_type`."""
    return BUILDS[request.param]


@pytest.fixture
def lt_measure(request: pytest.FixtureRequest) -> "MeasureFixture":
    """`with lt_measure(max_mib=100) as result:` records a block's memory and time, and can enforce a limit."""
    from lt_harness.pytest_plugin.measuring import MeasureFixture

    return MeasureFixture(request.node, request.node.stash.setdefault(RESULTS, []))


def _holds_cases(file: Path, session: pytest.Session) -> bool:
    """Decide by the file's place and name where possible, which needs no import."""
    if file.name.startswith("test_") or not ("suites" in file.parent.parts or session.isinitpath(file)):
        return False
    from lt_harness.run.discovery.case_files import holds_cases

    return holds_cases(file)


class _AlreadyCollected(pytest.File):
    def collect(self) -> list[pytest.Item]:
        return []


class _RunKeeper:
    """Starts a run folder when the first result comes."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._recording: Recording | None = None

    def pytest_sessionstart(self) -> None:
        if self._config.option.lt_out:  # so that a folder in use is refused before the tests, not after
            self._start()

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if hasattr(report, "lt_results"):
            self._start().add(report)

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter, exitstatus: int) -> None:
        if self._recording:
            self._recording.finish(terminalreporter, exitstatus)

    def _start(self) -> "Recording":
        from lt_harness.pytest_plugin.recording import Recording

        self._recording = self._recording or Recording(self._config)
        return self._recording
