"""Reports a comparison: what grew most, then the effect of the change, then the cost of int64, worst rows first."""

import math
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from lt_harness.compare.comparison import Comparison
from lt_harness.compare.judging import GATING, OF_A_MODEL, ONLY_BOUNDS
from lt_harness.compare.limits import Judgement
from lt_harness.errors import UsageError
from lt_harness.reports import comparison_words as words
from lt_harness.reports.document import NOT_MEASURED, Callout, Column, Report, Section, Table, Tone
from lt_harness.reports.figures import (
    BYTES_PER_UNIT,
    FIGURE,
    describe_commit,
    ordered_builds,
    pair_columns,
    percent,
    status_tone,
    tally_apart,
)
from lt_harness.reports.files import write_report
from lt_harness.reports.growth import growth_section, lines_section
from lt_harness.reports.launch_files import launch_file_section
from lt_harness.reports.terminal import print_report
from lt_harness.results.record import Status
from lt_harness.results.spreadsheet import write_csv
from lt_harness.results.store import RUN_FILE, refuse_overwrite, writing_to
from lt_harness.results.table import SEVERITY
from lt_harness.units import MIB

_RANK = {kind.value: rank for rank, kind in enumerate(Judgement)}
_TONES: dict[str, Tone] = {
    **dict.fromkeys([Judgement.NEW_FAILURE, Judgement.LOST, Judgement.NEW_DTYPE, Judgement.REGRESSION], "bad"),
    **dict.fromkeys([Judgement.STILL_FAILING, Judgement.ACCEPTED, Judgement.SLOWER, Judgement.HIGHER], "warn"),
    **dict.fromkeys([Judgement.FIXED, Judgement.LOWER, Judgement.FASTER], "good"),
    **dict.fromkeys([Judgement.UNDECIDED, Judgement.NOT_JUDGED], "muted"),
}
_PEAKS = ("peak_bytes", "max_mib")
_TIMED = ("time_ms", "avg_mib")  # the average is weighted by time, and moves with it
_LINES_NAME = "lines.csv"
_CSV_NAME = "comparison.csv"


def check_out_folder(folder: Path) -> None:
    """An earlier comparison may be replaced; a run's reports, or anyone else's, may not."""
    if (folder / RUN_FILE).exists():
        raise UsageError(f"{folder} holds a run, whose reports a comparison would overwrite; choose another --out")
    refuse_overwrite(folder, *(() if (folder / _CSV_NAME).exists() else ("report.html", "report.md", _LINES_NAME)))


def publish_comparison(comparison: Comparison, folder: Path) -> None:
    report = _report(comparison)
    with writing_to(folder):
        write_csv(comparison.lines, folder / _LINES_NAME)
    print_report(report, write_report(report, comparison.table, folder / _CSV_NAME))


def _report(comparison: Comparison) -> Report:
    is_modelled = comparison.table["note"] == OF_A_MODEL
    table, modelled = comparison.table[~is_modelled], comparison.table[is_modelled]
    change, cost = (table[table["effect"] == effect] for effect in ("change", "int64"))
    statuses = change[change["metric"] == "status"]
    device = ["device"] if len(set(table["device"]) - {""}) > 1 else []
    build = [] if set(table["build"]) <= {"", "default"} else ["build"]
    keys, cost_keys = ["case", *build, *device], ["case", "side", *device]
    revisions, builds = ("base", "head"), ("int32", "int64")
    shared_note = "On-chip memory at the GPU's geometry. It is no part of device memory, and never gates."
    sections = [
        growth_section(comparison, keys),
        _new_failures(statuses),
        lines_section(comparison, keys),
        _matrix(comparison),
        _status_changes(statuses, keys),
        _dtype_changes(change, keys),
        _accepted_times(change, keys),
        _section(
            "The effect of the change",
            ["Head against base, within each build.", words.describe_limits(comparison.limits)],
            _figures(change, keys, revisions, _PEAKS),
        ),
        _modelled("The effect of the change", modelled[modelled["effect"] == "change"], keys, revisions),
        _section(
            "The effect of the change on held memory",
            ["What is still allocated at the end. It gates as the exact peak does or, if sampled, as the maximum."],
            _figures(change, keys, revisions, ["held_bytes"]),
        ),
        _section("The effect of the change on time", [], _figures(change, keys, revisions, _TIMED)),
        _section(
            "The effect of the change on shared memory",
            [shared_note],
            _figures(change, keys, revisions, ["shared_bytes"]),
        ),
        _section(
            "The cost of int64",
            ["The int64 build against the int32 build, within each revision. It never gates."],
            _figures(cost, cost_keys, builds, _PEAKS),
            terminal_rows=6,
        ),
        _modelled("The cost of int64", modelled[modelled["effect"] == "int64"], cost_keys, builds),
        _section("The cost of int64 in time", [], _figures(cost, cost_keys, builds, _TIMED), terminal_rows=0),
        _section("The cost of int64 in shared memory", [], _figures(cost, cost_keys, builds, ["shared_bytes"]), 2),
        launch_file_section(comparison.head.table),
    ]
    facts = {}
    for name, side in (("Base", comparison.base), ("Head", comparison.head)):
        commit = describe_commit(side.info) if side.info else ""
        facts[name] = "; ".join(
            filter(None, [side.name, commit and f"commit {commit}", *side.table["machine"].unique()])
        )
    verdict, tone, summary = words.describe_comparison(comparison)
    return Report("comparison", verdict, tone, summary, list(filter(None, sections)), facts)


def _section(title: str, sentences: list[str], table: Table | None, terminal_rows: int = 12) -> Section | None:
    notes = [" ".join(sentences)] if sentences else []
    return Section(title, notes, table, terminal_rows=terminal_rows) if table else None


def _modelled(title: str, rows: pd.DataFrame, keys: list[str], titles: tuple[str, str]) -> Section | None:
    largest_first = rows[rows["metric"] == "max_mib"].sort_values("delta", ascending=False, key=abs, kind="stable")
    if largest_first.empty:
        return None
    columns = [Column(key, largest_first[key].tolist()) for key in keys]
    for metric in ("avg_mib", "max_mib"):
        figures = rows[rows["metric"] == metric].reindex(largest_first.index)
        columns += pair_columns(FIGURE[metric], titles, figures["before"], figures["after"])
    note = "These figures come from a model of the card and PyTorch's allocator. They never gate."
    table = Table(columns, int(largest_first["delta"].ne(0).sum()) or len(largest_first), "unchanged", len(keys))
    return Section(f"{title}, as NVML would show it", [note], table, terminal_rows=6)


def _matrix(comparison: Comparison) -> Section | None:
    tables = [comparison.base.table, comparison.head.table]
    if any(table.empty or (table["status"] == "").any() for table in tables):  # as in the baseline, which ran nothing
        return None
    columns = [Column("revision", ["base (before)", "head (after)"])]
    for build in ordered_builds(pd.concat([table[["build"]] for table in tables]))[:8]:
        cells = [table[table["build"] == build] for table in tables]
        tones = [status_tone(min(rows["status"], key=SEVERITY.__getitem__, default="")) for rows in cells]
        title = "results" if build == "default" else build
        columns.append(Column(title, [tally_apart(rows) or "not run" for rows in cells], tones=tones))
    return Section("Verdicts", table=Table(columns, lead=2))


def _new_failures(statuses: pd.DataFrame) -> Section | None:
    callouts = [
        Callout(
            f"{row['status_after'].upper()} {row['case']} [{', '.join(filter(None, (row['build'], row['device'])))}]",
            row["note"],
            row["reproduce"],
        )
        for row in statuses[statuses["verdict"] == Judgement.NEW_FAILURE].to_dict("records")
    ]
    return Section("New failures", callouts=callouts) if callouts else None


def _status_changes(statuses: pd.DataFrame, keys: list[str]) -> Section | None:
    doubtful = statuses["status_after"].isin([Status.SKIPPED, Status.INCONCLUSIVE])
    statuses = statuses.assign(
        folded=(statuses["verdict"] == Judgement.NEW) & ~doubtful, rank=statuses["verdict"].map(_RANK)
    )
    rows = statuses[~statuses["verdict"].isin([Judgement.SAME, Judgement.NEW_FAILURE])].sort_values(["rank", "folded"])
    columns = [
        *(Column(key, rows[key].tolist()) for key in keys),
        _verdict_column("verdict", rows["verdict"].tolist()),
        Column("base", rows["status_before"].replace("", "measured").tolist()),
        Column("head", rows["status_after"].replace("", "measured").tolist()),
    ]
    if rows["note"].any():
        columns.append(Column("detail", rows["note"].tolist()))
    table = Table(columns, int((~rows["folded"]).sum()), "new in head", len(keys))
    is_cut = (rows["verdict"] == Judgement.LOST) & (
        rows["status_after"].isin(["missing", "shrunk"]) | (rows["status_after"] == rows["status_before"])
    )
    advice = ["If a case was removed or shrunk on purpose, pass --accept CASE REASON."] if is_cut.any() else []
    return _section("Changes of status", advice, table)


def _dtype_changes(change: pd.DataFrame, keys: list[str]) -> Section | None:
    rows = change[change["metric"] == "output_dtypes"]
    columns = [
        *(Column(key, rows[key].tolist()) for key in keys),
        _verdict_column("verdict", rows["verdict"].tolist()),
        Column("base", rows["status_before"].tolist()),
        Column("head", rows["status_after"].tolist()),
    ]
    if rows["note"].any():
        columns.append(Column("reason", rows["note"].tolist()))
    advice = [] if rows["note"].all() else ["If that is intended, pass --accept CASE REASON."]
    return _section("Changes of output dtype", advice, Table(columns, len(rows), keys=len(keys)))


def _accepted_times(change: pd.DataFrame, keys: list[str]) -> Section | None:
    rows = change[(change["verdict"] == Judgement.ACCEPTED) & (change["metric"] == "time_ms")]
    growths = [
        f"{figure.name} {figure.with_unit(figure.signed(delta))} ({percent(share)})"
        for figure, delta, share in zip(
            map(FIGURE.__getitem__, rows["metric"]), rows["delta"], rows["percent"], strict=True
        )
    ]
    columns = [*(Column(key, rows[key].tolist()) for key in keys), Column("growth", growths)]
    columns.append(Column("reason", rows["note"].tolist()))
    return _section("Accepted slowdowns", [], Table(columns, len(rows), keys=len(keys)))


def _figures(rows: pd.DataFrame, keys: list[str], titles: tuple[str, str], metrics: Sequence[str]) -> Table | None:
    """Return a row per pair of results. Its verdict is the worst of its figures', and the worst rows come first."""
    rows = rows[rows["metric"].isin(metrics)].dropna(subset="delta")
    if metrics == ["shared_bytes"]:
        rows = rows[(rows["before"] != 0) | (rows["after"] != 0)]
    if rows.empty:
        return None
    rows = rows.assign(
        rank=rows["verdict"].mask(rows["note"] == ONLY_BOUNDS, Judgement.HIGHER.value).map(_RANK),
        passes=~rows["gates"],
        size=rows["delta"].abs() * rows["metric"].map(BYTES_PER_UNIT).fillna(MIB),
    )
    worst = rows.sort_values(["passes", "rank", "size"], ascending=[True, True, False], kind="stable")
    worst = worst[~worst.index.duplicated()]
    columns = [Column(key, worst[key].tolist()) for key in keys]
    if (worst["effect"] == "change").all():
        columns.append(_verdict_column("verdict", worst["verdict"].tolist()))
        columns[-1].values = list(map(_with_figure, worst["verdict"], worst["metric"]))
    for metric in metrics:
        if (figures := rows[rows["metric"] == metric]).empty:
            continue
        figure, figures = FIGURE[metric], figures.reindex(worst.index)
        before, after, delta, share = pair_columns(figure, titles, figures["before"], figures["after"])
        verdicts = figures["verdict"].fillna(NOT_MEASURED).tolist()
        delta.tones = share.tones = [_TONES.get(kind, "") for kind in verdicts]
        if metric in GATING:
            delta.bars = "MiB" if metric == "max_mib" else "bytes"
        if metric == "time_ms":
            extra = [Column("interval", list(map(_interval, figures["percent_low"], figures["percent_high"])))]
            extra.append(_verdict_column("is", verdicts))
            for column in extra:
                column.group = figure.heading
            columns += [before, after, share, *extra]
        else:
            columns += [before, after, delta, share]
    lead = int((worst["rank"] < _RANK[Judgement.SAME]).sum())
    rest = (
        "unchanged or not judged" if (worst["verdict"] == Judgement.NOT_JUDGED).any() else "unchanged within the limits"
    )
    return Table(columns, lead, rest, len(keys))


def _verdict_column(title: str, verdicts: list[str]) -> Column:
    return Column(title, verdicts, tones=[_TONES.get(kind, "") for kind in verdicts])


def _with_figure(verdict: str, metric: str) -> str:
    return f"{FIGURE[metric].name} {verdict}" if verdict in (Judgement.HIGHER, Judgement.LOWER) else verdict


def _interval(low: float, high: float) -> str:
    return NOT_MEASURED if math.isnan(low) else f"{low:+z.0f} to {high:+z.0f}%"
