"""Follows each case's figures over a folder of runs, and finds where it broke, grew, slowed or recovered."""

import math
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lt_harness.compare.judging import beyond_limits
from lt_harness.compare.limits import RegressionLimits
from lt_harness.errors import Exit, UsageError
from lt_harness.model.allocations import MODELLED
from lt_harness.results.record import FAILURES, Status, exit_status
from lt_harness.results.store import RUN_FILE, Run, RunInfo, load_info, load_run
from lt_harness.results.table import KEY, fold_seeds, results_table

TRENDS = ("peak_bytes", "held_bytes", "max_mib", "time_ms")
Key = tuple[str, str, str]  # case, build and device
_LIMITS = RegressionLimits()
# Nights differ far more than two runs back to back, so only a gross change of time is an event.
_TIME_FACTOR, _TIME_FLOOR_MS = 2.0, 1.0


@dataclass
class RunSummary:
    name: str
    info: RunInfo
    statuses: "pd.Series[int]"  # how many results had each
    exit: Exit


@dataclass
class Transition:
    key: Key
    kind: str  # "broke", "grew" or "slowed"
    run: int
    last_good: int | None  # None if it failed from its first run
    detail: str = ""
    reproduce: str = ""
    metric: str = ""
    before: float = np.nan
    after: float = np.nan
    ended: int | None = None  # the run at which it passed again, or shrank back


@dataclass
class _GrowthBase:
    """Growth is measured from this figure. It stays put, so that a slow creep is caught too."""

    value: float
    run: int  # the latest that was still at this level
    open_growths: list[Transition] = field(default_factory=list)


class History:
    def __init__(self, most_runs: int) -> None:
        self.nights: list[RunSummary] = []
        self.unreadable: list[str] = []
        self.events: list[Transition] = []
        self.latest: dict[Key, tuple[int, str]] = {}  # the last run that had the case, and its status there
        self.sources: dict[Key, str] = {}
        self.suites: dict[Key, str] = {}
        self.trends: dict[Key, NDArray[np.float64]] = {}  # a row for each of TRENDS, a column for each run
        self._most_runs = most_runs
        self._last_pass: dict[Key, int] = {}
        self._broken: dict[Key, Transition] = {}
        self._levels: dict[tuple[Key, str, str], _GrowthBase] = {}

    def add(self, name: str, run: Run) -> None:
        table = fold_seeds(results_table(run))
        number = len(self.nights)
        self.nights.append(RunSummary(name, run.info, table["status"].value_counts(), exit_status(run.results)))
        names = [*KEY, "status", "detail", "reproduce", "machine", "memory_source", "suite", *TRENDS]
        for case, build, device, status, detail, reproduce, machine, source, suite, *figures in table[names].to_numpy():
            key = (case, build, device)
            self.latest[key] = (number, status)
            if status in FAILURES and key not in self._broken:
                self._broken[key] = Transition(key, "broke", number, self._last_pass.get(key), detail, reproduce)
                self.events.append(self._broken[key])
            if status != Status.PASSED:
                continue
            self._last_pass[key] = number
            if key in self._broken:
                self._broken.pop(key).ended = number
            if key not in self.trends:
                self.trends[key] = np.full((len(TRENDS), self._most_runs), np.nan)
            self.trends[key][:, number] = figures
            self.sources[key], self.suites[key] = source, suite
            (peak, held, maximum, time), where = figures, f"{machine} {source}"
            # The virtual GPU has counted more since it models a card, so those runs start levels of their own.
            exact = MODELLED if source == MODELLED else ""
            grew = self._follow(key, "peak_bytes", exact, peak, number)
            self._follow(key, "held_bytes", where if math.isnan(peak) else exact, held, number)
            self._follow(key, "max_mib", where, maximum, number, already_told=grew or source == MODELLED)
            self._follow(key, "time_ms", where, time, number)

    def no_longer_verified(self) -> list[Key]:
        """Return what passed in an earlier run, and in the latest one neither passed nor failed."""
        return [
            key
            for key, (run, status) in self.latest.items()
            if run == len(self.nights) - 1 and key in self._last_pass and status not in (Status.PASSED, *FAILURES)
        ]

    def _follow(self, key: Key, metric: str, where: str, value: float, run: int, already_told: bool = False) -> bool:
        """Returns whether the figure grew. `where` names the machine of a sampled one, which has a level on each."""
        if math.isnan(value):
            return False
        if (level := self._levels.get((key, metric, where))) is None:
            level = self._levels[key, metric, where] = _GrowthBase(value, run)
        grew, is_sampled = False, where not in ("", MODELLED)
        if _has_moved(metric, level.value, value, is_sampled):
            grew = value > level.value
            if grew and not already_told:
                kind = "slowed" if metric == "time_ms" else "grew"
                event = Transition(key, kind, run, level.run, metric=metric, before=level.value, after=value)
                self.events.append(event)
                level.open_growths.append(event)
            level.value = value
        for event in level.open_growths:
            if value < event.before or not _has_moved(metric, event.before, value, is_sampled):
                event.ended = run
        if level.open_growths:
            level.open_growths = [event for event in level.open_growths if event.ended is None]
        level.run = run
        return grew


def _has_moved(metric: str, before: float, after: float, is_sampled: bool) -> bool:
    if metric == "time_ms":
        return abs(after - before) > _TIME_FLOOR_MS and max(before, after) >= _TIME_FACTOR * min(before, after)
    return before != after and bool(beyond_limits(metric, before, after, _LIMITS, is_sampled))


def load_history(folder: Path) -> History:
    """Runs are taken in the order in which they started. One that cannot be read is named and left out."""
    if not folder.is_dir():
        raise UsageError(f"{folder} is not a folder; name one that has a run in each of its sub-folders")
    folders = sorted(path.parent for path in folder.glob(f"*/{RUN_FILE}"))
    history = History(len(folders))
    started = {}
    for path in folders:
        try:
            started[path] = load_info(path).started
        except UsageError as error:
            history.unreadable.append(str(error))
    for path in sorted(started, key=started.__getitem__):
        try:
            history.add(path.name, load_run(path, figures_only=True))
        except UsageError as error:
            history.unreadable.append(str(error))
    if not history.nights:
        hint = (
            "it is one run; name the folder above it"
            if (folder / RUN_FILE).exists()
            else "write runs into it with `lt-harness run --out DIR/NAME`"
        )
        raise UsageError(f"{folder} has no run that can be read: {next(iter(history.unreadable), hint)}")
    return history
