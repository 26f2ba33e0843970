"""Reports a run: failures first, then what did not run, memory and time, and the cost of 64 bits."""

from pathlib import Path
from typing import Any

import pandas as pd

from lt_harness.errors import Exit
from lt_harness.model.allocations import MODELLED
from lt_harness.reports import profile_report
from lt_harness.reports.cost_of_64_bits import cost_sections
from lt_harness.reports.document import Callout, Column, Report, Section, Table, Tone
from lt_harness.reports.figures import run_facts, status_tone, tally, tally_apart
from lt_harness.reports.files import write_report
from lt_harness.reports.junit import render_junit
from lt_harness.reports.launch_files import launch_file_section
from lt_harness.reports.side_by_side import memory_sections
from lt_harness.reports.terminal import print_report
from lt_harness.results.record import FAILURES, HERE, Status, exit_status, profile_exit_status
from lt_harness.results.replacing import replace_text
from lt_harness.results.spreadsheet import write_csv
from lt_harness.results.store import ALLOCATIONS_FILE, Run, load_run, writing_to
from lt_harness.results.table import FIGURES, KEY, LISTS, SEVERITY, allocations_table, fold_seeds, results_table
from lt_harness.text import clip
from lt_harness.units import counted

_VERDICTS: dict[Exit, tuple[str, Tone]] = {
    Exit.OK: ("OK", "good"),
    Exit.FAILURE: ("Failure", "bad"),
    Exit.NO_VERDICT: ("No verdict", "warn"),
}


def publish(folder: Path) -> None:
    """Write the run's reports into its folder, and print the one for the terminal."""
    print_report(*write_run_report(load_run(folder)), verdict_last=True)


def write_run_report(run: Run) -> tuple[Report, str]:
    """Returns the report, and the line that tells where it is."""
    table = results_table(run)
    report = _report(run, table)
    with writing_to(run.folder):
        replace_text(run.folder / "junit.xml", render_junit(run))
        write_csv(allocations_table(run), run.folder / ALLOCATIONS_FILE)
    return report, write_report(report, table.drop(columns=LISTS), run.folder / "results.csv")


def _report(run: Run, table: pd.DataFrame) -> Report:
    folded = fold_seeds(table)
    is_profile = run.info.flags.get("command") in ("profile", "pytest")
    sections = [*_failures(table), *_not_verified(folded, is_profile), *filter(None, [launch_file_section(folded)])]
    for device, rows in folded.groupby("device", sort=False):
        # The modelled card has a table of its own, which this one adds to only by setting builds side by side.
        is_told = is_profile and (rows["memory_source"] == MODELLED).any() and rows["build"].nunique() == 1
        if rows[FIGURES].notna().any(axis=None) and not is_told:
            sections += memory_sections(str(device), rows)
    sections += profile_report.line_sections(folded) if is_profile else []
    sections += cost_sections(folded)

    outcome = (profile_exit_status if run.info.flags.get("command") == "profile" else exit_status)(run.results)
    word, tone = _VERDICTS[outcome]
    verdict, summary = tally_apart(table) or "no case ran", _summary(run, table)
    if is_profile:
        verdict += profile_report.headline(folded)
        summary += profile_report.summary(folded)
    if not run.info.complete:
        word, tone = ("Failure, and incomplete", "bad") if outcome is Exit.FAILURE else ("Incomplete", "warn")
        summary.insert(0, "The run stopped before its last case. These are the results that it had by then.")
    return Report(
        "profile" if is_profile else "run", f"{word}: {verdict}", tone, summary, sections, run_facts(run.info)
    )


def _summary(run: Run, table: pd.DataFrame) -> list[str]:
    lines = []
    groups = table.groupby(["device", "stands_in_for"], sort=False)
    for (device, stands_in_for), rows in groups:
        sampled = int(((rows["coverage"] == "sampled") & (rows["status"] == Status.PASSED)).sum())
        counts = f": {tally(rows['status'])}" if len(groups) > 1 else ""
        counts += f"; {sampled:,} passed on a sample of their blocks" if sampled else ""
        hardware = run.info.devices.get(str(device))
        where = f"standing in for {stands_in_for}, counted apart" if stands_in_for else hardware
        cases = f"{counted(rows['case'].nunique(), 'case')} in {', '.join(rows['build'].unique())}"
        lines.append(f"{device}{f' ({where})' if where else ''}: {cases}{counts}")
    if (table["status"] == Status.REFUSED).all() and not table.empty:
        lines.append("Every case is too large for the builds that were chosen, so nothing was verified.")
    if not table["worker"].isin(["", HERE]).all():
        lines += [_ran_on(str(worker), rows) for worker, rows in table.groupby("worker")]
    seeds, failed = table["seed"].nunique(), table[table["status"].isin(FAILURES)]
    if seeds > 1:
        lines.append(f"Failure rate: {_failure_rate(failed['seed'].unique().tolist(), seeds)}")
    return lines


def _ran_on(worker: str, table: pd.DataFrame) -> str:
    shares = []
    for (device, machine), rows in table.groupby(["device", "machine"]):
        hardware = str(machine).partition(" on ")[0]
        shares.append(f"{tally(rows['status'])} on {device}{f' ({hardware})' if hardware != device else ''}")
    return f"Ran {'here' if worker == HERE else f'on {worker}'}: {'; '.join(shares)}"


def _failure_rate(failing: list[int], seeds: int) -> str:
    rate = f"{len(failing)} of {seeds} seeds ({len(failing) / seeds:.0%})"
    return f"{rate}; failing seeds: {clip(', '.join(map(str, sorted(failing))), 300)}" if failing else rate


def _failures(table: pd.DataFrame) -> list[Section]:
    table = table.assign(seeds=table.groupby(KEY)["seed"].transform("size"))
    by_case: dict[tuple[str, ...], list[dict[Any, Any]]] = {}
    for row in table[table["status"].isin(FAILURES)].to_dict("records"):
        by_case.setdefault(tuple(row[name] for name in KEY), []).append(row)
    callouts = []
    for (case, build, device), rows in by_case.items():
        first = rows[0]
        title = f"{first['status'].upper()} {case} [{build}, {device}]"
        if first["worker"] not in ("", HERE):
            title += f" on {first['worker']}"
        if first["seeds"] > 1:
            title += f" in {_failure_rate([row['seed'] for row in rows], first['seeds'])}"
        callouts.append(Callout(title, first["detail"], first["reproduce"]))
    return [Section("Failures", callouts=callouts)] if callouts else []


def _not_verified(table: pd.DataFrame, is_profile: bool) -> list[Section]:
    rows = table[~table["status"].isin([Status.PASSED, *FAILURES])]
    if rows.empty:
        return []
    if is_profile and len(table) == 1:  # a command and its reasons are too long for a table's cells
        row = rows.iloc[0]
        return [
            Section(
                "Not verified", callouts=[Callout(f"{row['status'].upper()} {row['case']}", row["detail"], "", "warn")]
            )
        ]
    rows = rows.sort_values("status", key=lambda statuses: statuses.map(SEVERITY), kind="stable")
    columns = [
        *(Column(name, rows[name].tolist()) for name in KEY),
        Column("status", rows["status"].tolist(), tones=[status_tone(status) for status in rows["status"]]),
        Column("why", rows["detail"].tolist()),
    ]
    lead = int((rows["status"] != Status.REFUSED).sum())
    return [Section("Not verified", table=Table(columns, lead, "rightly refused as too large for the build", keys=3))]
