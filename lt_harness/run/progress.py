"""Shows progress on standard error: a live bar on a terminal, and occasional lines in a log."""

import time
from collections.abc import Sequence
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Column

from lt_harness.results.record import FAILURES, Result
from lt_harness.run.workers.protocol import Job
from lt_harness.text import one_line

_LOG_SECONDS = 10


class RunProgress:
    def __init__(self, total: int) -> None:
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False)
        name = TextColumn("{task.description}", markup=False, table_column=Column(ratio=1, no_wrap=True))
        self._bar = Progress(
            *(BarColumn(20), MofNCompleteColumn(), TimeElapsedColumn(), name),
            console=self._console,
            transient=True,
            expand=True,
            refresh_per_second=4,
            disable=not self._console.is_terminal,
        )
        self._task = self._bar.add_task("", total=total)
        self._total, self._finished = total, 0
        self._logged_at = -float("inf")

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def count_resumed(self, count: int) -> None:
        self._finished += count
        if count:
            self.say(f"resuming: {count:,} of {self._total:,} are done")

    def begin(self, job: Job) -> None:
        self.begin_named(f"{job.entry.name} ({job.build}, {job.device})")

    def begin_named(self, name: str) -> None:
        name = one_line(name)
        self._bar.update(self._task, completed=self._finished, description=name)
        if self._bar.disable and time.monotonic() - self._logged_at >= _LOG_SECONDS:
            self._logged_at = time.monotonic()
            self.say(f"[{self._finished + 1}/{self._total}] {name}")

    def finish(self, results: Sequence[Result]) -> None:
        """Count one job, which gave these results."""
        self._finished += 1
        for result in results:
            if result.status in FAILURES:
                self.say(f"{result.status}: {result.case} ({result.build}, {result.device})")

    def say(self, line: str) -> None:
        self._console.print(one_line(line), soft_wrap=True)
