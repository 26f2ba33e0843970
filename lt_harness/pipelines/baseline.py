"""The committed baseline holds each case's exact bytes, from a dry run or a profile."""

import os
import sys
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import pandas as pd

from lt_harness.compare.comparison import compare
from lt_harness.compare.csv_table import read_table
from lt_harness.compare.limits import RegressionLimits
from lt_harness.compare.sides import PROFILED, Side, load_side
from lt_harness.errors import Exit, Refused, UsageError
from lt_harness.model.allocations import MODELLED
from lt_harness.model.builds import BUILDS
from lt_harness.model.gpu_options import GpuOptions
from lt_harness.model.places import shown
from lt_harness.pipelines.processes import profile_command, run_process
from lt_harness.reports.comparison_report import publish_comparison
from lt_harness.results.record import FAILURES, Status
from lt_harness.results.spreadsheet import as_saved, write_csv
from lt_harness.results.store import RUN_FILE, fresh_folder, writing_to
from lt_harness.results.table import make_table
from lt_harness.run.discovery.entries import CaseEntry
from lt_harness.run.discovery.modules import describe
from lt_harness.run.discovery.project import current_root
from lt_harness.run.discovery.suites import collect
from lt_harness.run.planning.deadline import plan_in_time
from lt_harness.text import clip, one_line
from lt_harness.units import counted

_COLUMNS = ["suite", "case", "build", "peak_bytes", "held_bytes", "status", "output_dtypes"]
# Only a profile's rows have these. `--check` leaves them alone, since a model's figures never gate.
_PROFILES_COLUMNS = ["avg_mib", "max_mib", "memory_source", "open_side", "least_bytes", "bound"]


def default_baseline() -> Path:
    return shown(current_root() / "reports" / "baseline.csv")


def named_runs(targets: Sequence[str]) -> list[Path]:
    runs = [Path(target) for target in targets if (Path(target) / RUN_FILE).is_file()]
    if runs and len(runs) < len(targets):
        raise UsageError(f"{runs[0]} is a run; give runs and suites in separate commands")
    return runs


def profile_program(program: Sequence[str], virtual: bool, gpu: GpuOptions, root: Path) -> Path:
    """Returns the run's folder."""
    run = fresh_folder(root, "-profile")
    if status := run_process(profile_command(program, virtual, gpu, run), Path.cwd(), os.environ, sys.stderr.fileno()):
        raise UsageError(f"the command exited with status {status}, and a baseline needs it to pass")
    return run


def profiled_table(runs: Sequence[Path]) -> pd.DataFrame:
    sides = [load_side(run) for run in runs]
    for side in sides:
        if side.info and "targets" in side.info.flags:
            raise UsageError(f"{side.name} is a run of suites; name the suites themselves, which need no run")
        if side.incomplete or side.table["status"].isin([*FAILURES, Status.INCONCLUSIVE]).any():
            raise UsageError(f"{side.name} is incomplete or has failures, and a baseline needs a run that passed")
    table = pd.concat([side.table for side in sides], ignore_index=True)
    passed = table["status"] == Status.PASSED
    measured = table[passed & table["peak_bytes"].notna()]
    if measured.empty:
        raise UsageError("this run has no exact bytes; they need --virtual, or a PyTorch program on a real GPU")
    if not (twice := measured[measured.duplicated(["case", "build"])]).empty:
        raise UsageError(f"{twice['case'].iloc[0]} has two results, and a baseline holds one; give one run of it")
    not_run = table.loc[~passed, ["case", "build", "status"]].drop_duplicates(["case", "build"])
    # A card's samples differ from run to run, so only a model's are kept.
    kept = measured[["case", "build", "peak_bytes", "held_bytes"]].join(
        measured.loc[measured["memory_source"] == MODELLED, _PROFILES_COLUMNS]
    )
    kept = kept.fillna(dict.fromkeys(["memory_source", "open_side", "bound"], ""))
    rows = [*kept.to_dict("records"), *not_run.to_dict("records")]
    return make_table([{"suite": PROFILED} | {str(name): value for name, value in row.items()} for row in rows])


def exact_rows(table: pd.DataFrame) -> pd.DataFrame:
    """Leave out the host's row of a program or test that has exact bytes on a GPU, which the baseline is about."""
    is_exact = table["peak_bytes"].notna()
    return table[is_exact | ~is_exact.groupby([table["case"], table["build"]]).transform("any")]


def suites_in(path: Path) -> set[str]:
    return set(read_table(path)["suite"]) - {PROFILED} if path.exists() else set()


def planned_table(targets: Sequence[str], builds: Sequence[str], shipped: bool) -> pd.DataFrame:
    entries = [entry for entry in collect(targets, shipped=shipped) if isinstance(entry, CaseEntry)]
    records = [record for entry in entries for record in _plan(entry, builds)]
    if not records:
        raise UsageError("these suites hold no cases, so there is no baseline to take")
    return make_table(records)


def other_suites(targets: Sequence[str], root: Path) -> set[str]:
    """Return the suites that exist and were not named whole, whose other rows in the file are not this command's
    business.
    """
    named = {Path(target).resolve() for target in targets} | {root / "suites" / target for target in targets}
    return {PROFILED, *(folder.name for folder in root.glob("suites/[!_.]*/") if not named & {folder, folder.parent})}


def update_baseline(table: pd.DataFrame, path: Path, others: Collection[str] = ()) -> None:
    kept = table[:0]
    # A file that cannot be read, as after a merge conflict, is simply replaced if all its suites are written anew.
    if path.exists() and (set(others) - {PROFILED} or PROFILED.encode() in path.read_bytes()):
        committed = read_table(path)
        kept = committed[_left_alone(committed, table, others)]
    rows = pd.concat([table, kept])[[*_COLUMNS, *_PROFILES_COLUMNS]]
    optional = ["held_bytes", *_PROFILES_COLUMNS]
    rows = rows.drop(columns=[name for name in optional if (rows[name].isna() | (rows[name] == "")).all()])
    with writing_to(path.parent):
        # Sorted, so that the file's diff holds only what changed.
        write_csv(rows.sort_values(_COLUMNS[:3]), path)
    print(f"wrote {counted(len(table), 'row')} to {path}" + (f", and kept {len(kept):,} others" if len(kept) else ""))
    _name_uncovered(_uncovered(table))


def check_baseline(table: pd.DataFrame, path: Path, others: Collection[str], root: Path) -> Exit:
    """Any difference fails, a saving or a new case too, or the next growth could hide in the slack."""
    if not path.exists():
        raise UsageError(f"there is no baseline at {path}; run this command without --check to write it")
    whole = read_table(path)
    committed = Side(str(path), whole[~_left_alone(whole, table, others)])
    # A baseline that was written without dtypes still holds the code to its bytes.
    has_dtypes = committed.table["output_dtypes"].any() or not table["output_dtypes"].any()
    columns = _COLUMNS if has_dtypes else _COLUMNS[:-1]
    then, now = (set(side[columns].fillna(-1).itertuples(index=False)) for side in (committed.table, table))
    if then == now:
        uncovered = _uncovered(table)
        if len(uncovered) == len(table):
            print(f"No verdict: no row of {path} holds bytes for these suites.")
        else:
            print(f"{path} is up to date: {counted(len(table) - len(uncovered), 'row')}")
        _name_uncovered(uncovered)
        if not has_dtypes:
            print("Output dtypes are not covered, since the file has none. Run this command without --check.")
        return Exit.NO_VERDICT if len(uncovered) == len(table) else Exit.OK
    comparison = compare(committed, Side("the working tree", table), RegressionLimits())
    publish_comparison(comparison, fresh_folder(root, "-baseline"))
    is_recounted = (table["memory_source"] == MODELLED).any() and not committed.table["memory_source"].any()
    if is_recounted and comparison.exit is not Exit.FAILURE:
        print(f"\nNo verdict: an earlier release wrote {path}. Run this command without --check and commit the file.")
        return Exit.NO_VERDICT
    stale = {(row.case, row.build) for row in then ^ now}
    print(
        f"\n{path} is out of date in {counted(len(stale), 'row')}. If that is intended, run this command without "
        "--check and commit the file."
    )
    return Exit.FAILURE


def _uncovered(table: pd.DataFrame) -> pd.DataFrame:
    """A refusal holds no bytes either, but is all that there is to check."""
    return table[table["peak_bytes"].isna() & (table["status"] != Status.REFUSED)]


def _name_uncovered(rows: pd.DataFrame) -> None:
    if not rows.empty:
        names = one_line(clip(", ".join(rows["case"].unique()), 300))
        print(
            f"Not covered, for lack of bytes: {counted(len(rows), 'row')} ({names}). A skipped test, a known failure "
            "and a function over a library's arrays have none here; `lt-harness ab` compares what runs."
        )


def _left_alone(committed: pd.DataFrame, planned: pd.DataFrame, others: Collection[str]) -> "pd.Series[bool]":
    return committed["suite"].isin(others) & ~committed["case"].isin(planned["case"])


def _plan(entry: CaseEntry, builds: Sequence[str]) -> Iterator[dict[str, object]]:
    case, operator = entry.case, entry.operator()
    assert operator, "only another revision can lack an operator"
    for build in dict.fromkeys(builds):
        record: dict[str, object] = {"suite": entry.suite, "case": as_saved(case.name), "build": build}
        if case.known_failure:
            yield record | {"status": Status.KNOWN_FAILURE.value}
            continue
        try:
            plan = plan_in_time(operator, case, BUILDS[build])
            yield record | {"peak_bytes": plan.peak_bytes, "output_dtypes": plan.output_dtypes}
        except UsageError:
            raise
        except Refused:
            yield record | {"status": Status.REFUSED.value}
        except Exception as error:
            raise UsageError(f"the dry run of {case.name} in the {build} build fails: {describe(error)}") from None
