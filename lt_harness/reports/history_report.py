"""Writes the history page: when each case broke or grew, its trends, and the runs themselves."""

import math
import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lt_harness.compare.history import TRENDS, History, Key, Transition
from lt_harness.errors import Exit
from lt_harness.model.places import shown
from lt_harness.reports.document import Callout, Column, Line, Plot, Report, Section, Table, Tone
from lt_harness.reports.figures import (
    BYTES_PER_UNIT,
    FIGURE,
    describe_commit,
    describe_sources,
    memory_label,
    pair_columns,
    run_facts,
    status_tone,
    tally_counts,
)
from lt_harness.reports.page import render_page
from lt_harness.reports.terminal import print_report
from lt_harness.results.record import FAILURES
from lt_harness.results.replacing import replace_text
from lt_harness.results.spreadsheet import write_csv
from lt_harness.results.store import writing_to
from lt_harness.results.table import KEY, SEVERITY
from lt_harness.text import clip
from lt_harness.units import MIB, counted

_EVENT_COLUMNS = [*KEY, "event", "run", "commit", "last_good_run", "last_good_commit", "ended_at", "what", "reproduce"]


def publish_history(history: History, folder: Path) -> None:
    """Write history.html, and history.csv with a row per event."""
    events = sorted(
        history.events, key=lambda event: (event.ended is not None, event.kind, -event.run, -_growth(event))
    )
    table = pd.DataFrame([_event_row(history, event) for event in events], columns=_EVENT_COLUMNS)
    failing = sum(status in FAILURES for run, status in history.latest.values() if run == len(history.nights) - 1)
    grown = len({event.key for event in events if event.kind == "grew" and event.ended is None})
    first, last = history.nights[0], history.nights[-1]
    summary = [f"{counted(len(history.nights), 'run')}, from {first.name} to {last.name}."]
    doubts = _doubts(history)
    if slowed := {event.key for event in events if event.kind == "slowed" and event.ended is None}:
        doubts.append(f"{counted(len(slowed), 'result')} came to take at least twice as long.")
    report = Report(
        "history",
        f"{counted(failing, 'result')} failing in the latest run; {grown:,} grown since the first",
        "bad" if failing else "warn" if grown or doubts else "good",
        summary + doubts,
        [*([_events(table)] if events else []), _trends(history, events), *_commands(table), _runs(history)],
        {f"Latest run: {name.lower()}": text for name, text in run_facts(last.info).items()},
    )
    with writing_to(folder):
        write_csv(table, folder / "history.csv")
        replace_text(folder / "history.html", render_page(report))
    print_report(report, f"Report: {shown(folder / 'history.html')}")


def _growth(event: Transition) -> float:
    return (event.after - event.before) * BYTES_PER_UNIT.get(event.metric, 1) if event.metric else 0.0


def _doubts(history: History) -> list[str]:
    """Return why the latest run may show no failure although all is not well."""
    last, doubts = history.nights[-1], []
    if not last.info.complete:
        doubts.append("The latest run is incomplete.")
    if last.exit is Exit.NO_VERDICT:
        doubts.append("The latest run has no verdict: a case was skipped or inconclusive, or none ran.")
    if lost := history.no_longer_verified():
        doubts.append(f"{counted(len(lost), 'result')} passed earlier, and went unverified in the latest run.")
    if gone := sum(run < len(history.nights) - 1 and status in FAILURES for run, status in history.latest.values()):
        doubts.append(f"Missing from the latest run: {counted(gone, 'result')} that failed when last run.")
    return doubts + [f"Left out: {problem}" for problem in history.unreadable]


def _event_row(history: History, event: Transition) -> list[str]:
    def run_and_commit(number: int | None) -> tuple[str, str]:
        if number is None:
            return "", ""
        return history.nights[number].name, describe_commit(history.nights[number].info)

    what = clip(event.detail, 300)
    if figure := FIGURE.get(event.metric):
        before, growth = figure.spell(event.before), figure.signed(event.after - event.before)
        what = f"{figure.name} {figure.with_unit(growth)} from {figure.with_unit(before)}"
    first, good, (ended, _) = map(run_and_commit, (event.run, event.last_good, event.ended))
    return [*event.key, event.kind, *first, *good, ended, what, event.reproduce or _ab_command(history, event)]


def _ab_command(history: History, event: Transition) -> str:
    """Return the command that shows a growth again, where the runs tell enough."""
    if event.last_good is None or not event.metric:
        return ""
    good, bad = (history.nights[number].info for number in (event.last_good, event.run))
    if not good.commit or not bad.commit or good.commit == bad.commit or "targets" not in bad.flags:
        return ""
    case, build, device = event.key
    words = ["lt-harness", "ab", good.commit[:10], bad.commit[:10], f"--suite={history.suites[event.key]}"]
    words += [
        f"--case={case}",
        f"--build={build}",
        f"--device={device}",
        *["--shipped"] * bool(bad.flags.get("shipped")),
    ]
    return shlex.join([*words, "--gate-time"] if event.kind == "slowed" else words)


def _commands(table: pd.DataFrame) -> list[Section]:
    callouts = [
        Callout(
            f"{row['event'].upper()} {row['case']} [{row['build']}, {row['device']}]",
            row["what"],
            row["reproduce"],
            "bad" if row["event"] == "broke" else "warn",
        )
        for row in table[(table["ended_at"] == "") & (table["reproduce"] != "")].to_dict("records")
    ]
    return [Section("To reproduce them", callouts=callouts, terminal_callouts=3)] if callouts else []


def _events(table: pd.DataFrame) -> Section:
    lasting = table["ended_at"] == ""
    tones: list[Tone] = [
        "muted" if not lasts else "bad" if kind == "broke" else "warn"
        for kind, lasts in zip(table["event"], lasting, strict=True)
    ]
    columns = [
        *(Column(name, table[name].tolist()) for name in KEY),
        Column("event", table["event"].tolist(), tones=tones),
        Column("run", table["run"].tolist(), group="first seen"),
        Column("commit", table["commit"].tolist(), group="first seen"),
        Column("last good commit", table["last_good_commit"].tolist()),
        Column("what", table["what"].tolist()),
    ]
    if not lasting.all():
        columns.append(Column("ended at", table["ended_at"].tolist()))
    note = "To narrow it down between the two commits, give them to git bisect as bad and good."
    return Section(
        "Where cases broke, grew or slowed", [note], Table(columns, int(lasting.sum()), "since ended", keys=3)
    )


def _trends(history: History, events: list[Transition]) -> Section:
    runs = len(history.nights)
    marks: dict[Key, list[Transition]] = {}
    for event in events:
        marks.setdefault(event.key, []).append(event)
    blank = np.full((len(TRENDS), runs), np.nan)
    trends = {key: history.trends.get(key, blank)[:, :runs] for key in history.latest}
    ends = {key: np.array([_ends(values) for values in trend]) for key, trend in trends.items()}
    keys = [*marks, *sorted(trends.keys() - marks.keys(), key=lambda key: (-np.nan_to_num(ends[key][0, 1]), key))]

    statuses = [status if run == runs - 1 else "missing" for run, status in map(history.latest.__getitem__, keys)]
    columns = [Column(name, [key[index] for key in keys]) for index, name in enumerate(KEY)]
    columns.append(Column("latest status", statuses, tones=[status_tone(status) for status in statuses]))
    for index, metric in enumerate(TRENDS):
        first, last = (pd.Series([ends[key][index, end] for key in keys], dtype=float) for end in (0, 1))
        if first.notna().any():
            _, latest, delta, _ = pair_columns(FIGURE[metric], ("first", "latest"), first, last)
            columns += [latest, replace(delta, title="since first")]
    plots = [_plots(trends[key], history.sources.get(key, ""), marks.get(key, [])) for key in keys]
    note = "Figures of the runs in which a case passed. An upright line marks where it broke, grew or slowed."
    if sources := describe_sources(history.sources.values()):
        note += f" The maximum is {sources}."
    table = Table(columns, len(keys), keys=3, plots=plots, x_names=[night.name for night in history.nights])
    return Section("Trends", [note], table, terminal_rows=0)


def _ends(values: NDArray[np.float64]) -> tuple[float, float]:
    measured = values[~np.isnan(values)]
    return (measured[0], measured[-1]) if len(measured) else (math.nan, math.nan)


def _plots(trend: NDArray[np.float64], source: str, events: list[Transition]) -> list[Plot]:
    """A growth is marked on the figure that grew, and a failure on all of them."""
    plots = []
    for metric, values in zip(TRENDS, trend, strict=True):
        if np.isnan(values).all():
            continue
        if metric == "max_mib":
            label, values = memory_label(source), values.round(1)
        elif metric == "time_ms":
            label = "ms"
        else:
            label, values = ("MiB", values / MIB) if (values >= MIB).any() else ("bytes", values)
        marks = [(event.run, event.kind) for event in events if event.metric in ("", metric)]
        plots.append(Plot(label, [_line(FIGURE[metric].name, values.round(3))], marks))
    return plots


def _line(name: str, values: NDArray[np.float64]) -> Line:
    """A figure that seldom moves is stored as its steps, which keeps a year of runs small."""
    filled = np.nan_to_num(values, nan=math.inf)
    moved = filled[1:] != filled[:-1]
    corners = np.flatnonzero(np.r_[True, moved] | np.r_[moved, True])
    sparse = 2 * len(corners) < len(values)
    ys = [value if value == value else None for value in (values[corners] if sparse else values).tolist()]
    return Line(name, ys, corners.tolist() if sparse else None)


def _runs(history: History) -> Section:
    nights = history.nights[::-1]
    worst = [min(night.statuses.index, key=SEVERITY.__getitem__, default="") for night in nights]
    results = [("" if night.info.complete else "incomplete: ") + tally_counts(night.statuses) for night in nights]
    columns = [
        Column("run", [night.name for night in nights]),
        Column("started, UTC", [night.info.started[:16].replace("T", " ") for night in nights]),
        Column("commit", [describe_commit(night.info) for night in nights]),
        Column("results", results, tones=[status_tone(status) for status in worst]),
    ]
    return Section("Runs", table=Table(columns, len(nights)), terminal_rows=3)
