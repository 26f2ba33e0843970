"""Collects suite files for pytest, as one test per entry, build and device."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from lt_harness.errors import Exit, UsageError
from lt_harness.pytest_plugin import CAVEATS, RESULTS
from lt_harness.pytest_plugin.choices import choices
from lt_harness.results.record import FAILURES, Status
from lt_harness.run.discovery.entries import LaunchFileEntry
from lt_harness.run.request import RunRequest
from lt_harness.run.workers.protocol import Job
from lt_harness.run.workers.runner import Runner
from lt_harness.text import one_line, printable

_RUNNER = pytest.StashKey[Runner]()


class SuiteFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        try:
            jobs = RunRequest([str(self.path)], **choices(self.config)).jobs()
        except UsageError as error:
            raise self.CollectError(printable(str(error))) from None
        for job in jobs:
            name = one_line(f"{job.entry.name}[{job.build}-{job.device}]")
            yield CaseItem.from_parent(self, name=name, job=job)


class CaseItem(pytest.Item):
    def __init__(self, *, job: Job, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._job = job

    def runtest(self) -> None:
        try:
            results = list(self._runner().run(self._job))
        except UsageError as error:
            pytest.exit(str(error), Exit.USAGE)
        if self.config.option.lt_out:
            self.stash[RESULTS] = list(results)
        for result in results:
            if result.status in (*FAILURES, Status.INCONCLUSIVE):
                advice = f"\nReproduce: {result.reproduce}" if result.reproduce else ""
                pytest.fail(printable(f"{result.status} on {result.device}: {result.detail}{advice}"), pytrace=False)
        if results[0].status is Status.KNOWN_FAILURE:
            pytest.xfail(results[0].detail)
        if results[0].status in (Status.SKIPPED, Status.REFUSED):
            pytest.skip("; ".join([results[0].detail, *(f"{other.status} on {other.device}" for other in results[1:])]))
        if isinstance(self._job.entry, LaunchFileEntry):
            self.user_properties.append((CAVEATS, printable(results[0].detail)))

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name

    def _runner(self) -> Runner:
        if _RUNNER not in self.config.stash:
            runner = self.config.stash[_RUNNER] = Runner()
            self.config.add_cleanup(runner.__exit__)
        return self.config.stash[_RUNNER]
