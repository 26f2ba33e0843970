"""The nightly job runs suites or a command, gates on the committed baseline, and updates the history's page."""

import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from lt_harness.compare.comparison import compare
from lt_harness.compare.history import load_history
from lt_harness.compare.limits import RegressionLimits
from lt_harness.compare.sides import PROFILED, Side, load_side
from lt_harness.errors import Exit, UsageError
from lt_harness.model.gpu_options import GpuOptions
from lt_harness.model.places import shown
from lt_harness.pipelines.baseline import exact_rows
from lt_harness.pipelines.processes import profile_command, run_process
from lt_harness.pipelines.run import run_and_report
from lt_harness.reports.comparison_report import publish_comparison
from lt_harness.reports.history_report import publish_history
from lt_harness.results.record import FAILURES
from lt_harness.results.store import RUN_FILE, new_folder
from lt_harness.run.request import RunRequest
from lt_harness.run.scheduling.fleet import Placement


def nightly_suites(
    history: Path, request: RunRequest, placement: Placement, baseline: Path, limits: RegressionLimits
) -> Exit:
    committed = _load_baseline(baseline)
    # A device that is named and missing ends the job here, so a GPU job never passes without its GPU.
    request = replace(request, devices=request.chosen_devices)
    run = new_folder(history)
    try:
        ran = run_and_report(request, placement, run)
    finally:
        _discard_if_empty(run)
    if not run.exists():
        return ran
    tonight = load_side(shown(run))
    rows = committed.table[committed.table["build"].isin(request.builds)]
    rows = rows[rows["suite"].isin([*request.targets, *tonight.table["suite"].unique()])]
    if request.expression or request.names:
        rows = rows[rows["case"].isin(tonight.table["case"])]
    return _gate(history, run, ran, replace(committed, table=rows), tonight, limits)


def nightly_command(
    history: Path, program: Sequence[str], virtual: bool, gpu: GpuOptions, baseline: Path, limits: RegressionLimits
) -> Exit:
    committed = _load_baseline(baseline)
    run = new_folder(history)
    try:
        status = run_process(profile_command(program, virtual, gpu, run), Path.cwd(), os.environ)
    finally:
        _discard_if_empty(run)
    if not (run / RUN_FILE).exists():
        raise UsageError("the command could not be run, for the reason above")
    tonight = load_side(shown(run))
    # Unlike a skipped case, a skipped test is ordinary. The comparison tells if it used to run.
    ran = Exit.FAILURE if tonight.table["status"].isin(FAILURES).any() else Exit.NO_VERDICT if status else Exit.OK
    rows = committed.table[committed.table["suite"] == PROFILED]
    tonight = replace(tonight, table=exact_rows(tonight.table))
    return _gate(history, run, ran, replace(committed, table=rows), tonight, limits)


def _load_baseline(path: Path) -> Side:
    if not path.exists():
        raise UsageError(f"there is no baseline at {path}; write it with `lt-harness baseline` and commit it")
    return load_side(path)


def _discard_if_empty(run: Path) -> None:
    if not any(run.iterdir()):
        run.rmdir()


def _gate(history: Path, run: Path, ran: Exit, committed: Side, tonight: Side, limits: RegressionLimits) -> Exit:
    """It never gates on the night before: the first night works, and a regression stays red until it is accepted."""
    comparison = compare(committed, tonight, limits)
    print(f"\nAgainst {committed.name}:")
    publish_comparison(comparison, run / "against-baseline")
    print()
    publish_history(load_history(history), history)
    if comparison.exit is Exit.FAILURE:
        print("If a change in memory is intended, update the baseline and commit it.", file=sys.stderr)
        return Exit.FAILURE
    return ran or comparison.exit
