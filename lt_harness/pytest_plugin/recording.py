"""Carries tests' results, on their reports, to the one process that writes the run."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict

import pytest

from lt_harness.devices.catalogue import cpu_model
from lt_harness.measure.gpus import all_cards
from lt_harness.measure.nvml import NvmlUnavailable
from lt_harness.results.record import Result, Status, parse_result
from lt_harness.results.store import BadOutFolder, RunWriter


def attach(report: pytest.TestReport, results: Sequence[Result]) -> None:
    """Attach them as text, which pytest-xdist can send. A block in a test that failed has not passed."""
    for result in results:
        if result.suite != "pytest":
            continue
        if report.skipped and hasattr(report, "wasxfail"):
            result.status, result.detail = Status.KNOWN_FAILURE, report.wasxfail or "marked xfail"
        elif report.failed and result.status is Status.PASSED:
            result.status, result.detail = Status.FAILED, "the test failed after this block"
    vars(report)["lt_results"] = [json.dumps(asdict(result)) for result in results]


class Recording:
    def __init__(self, config: pytest.Config) -> None:
        devices = {"cpu": cpu_model()}
        with suppress(NvmlUnavailable):
            devices["cuda"] = ", ".join(all_cards().values())
        try:
            self._writer = RunWriter.create(config.option.lt_out, config.rootpath, {"command": "pytest"}, devices)
        except BadOutFolder as error:
            raise pytest.UsageError(f"{error.problem}; choose another --lt-out") from None

    def add(self, report: pytest.TestReport) -> None:
        for text in vars(report)["lt_results"]:
            self._writer.add(parse_result(json.loads(text)))

    def finish(self, terminal: pytest.TerminalReporter, exit_status: int) -> None:
        from lt_harness.reports.run_report import publish  # pandas takes a while to load

        ran_to_the_end = exit_status in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED)
        self._writer.__exit__(None if ran_to_the_end else pytest.ExitCode(exit_status))
        terminal.section("lt-harness")
        terminal.flush()
        publish(self._writer.folder)
