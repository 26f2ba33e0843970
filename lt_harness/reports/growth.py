"""Says what a change made grow most, in bytes: in which case, and at which line."""

import pandas as pd

from lt_harness.compare.comparison import Comparison
from lt_harness.compare.judging import GATING
from lt_harness.compare.limits import Judgement
from lt_harness.model.allocations import line_name
from lt_harness.reports.document import Column, Section, Table, Tone
from lt_harness.reports.figures import BYTES_PER_UNIT, FIGURE, percent
from lt_harness.text import clip
from lt_harness.units import format_bytes

_LARGEST_GROWTHS = 5
_SIGNED_BYTES = FIGURE["peak_bytes"].signed


def growths(comparison: Comparison) -> pd.DataFrame:
    """Return the figures that grew past their limits, in bytes. Those that gate come first, then the largest."""
    table = comparison.table
    grew = table["verdict"].isin([Judgement.REGRESSION, Judgement.ACCEPTED]) & table["metric"].isin(GATING)
    rows = table[grew & (table["effect"] == "change")]
    # A sampled maximum only repeats the growth of an exact peak.
    rows = rows[(rows["metric"] != "max_mib") | ~rows.index.isin(rows.index[rows["metric"] == "peak_bytes"])]
    scale = rows["metric"].map(BYTES_PER_UNIT).astype(float)
    rows = rows.assign(**{name: rows[name] * scale for name in ("before", "after", "delta")})
    return rows.sort_values(["gates", "delta"], ascending=False, kind="stable")


def describe_largest(comparison: Comparison) -> list[str]:
    """Return a line for the summary, if anything grew."""
    rows = growths(comparison)
    if rows.empty:
        return []
    row, lines = rows.iloc[0], comparison.lines
    build = "" if row["build"] == "default" else f" [{clip(row['build'], 40)}]"
    text = (
        f"Grew most: {clip(row['case'], 160)}{build}, {FIGURE[row['metric']].name} {_SIGNED_BYTES(row['delta'])} "
        f"({format_bytes(row['before'])} to {format_bytes(row['after'])})"
    )
    if not row["line"]:
        return [f"{text}."]
    top = lines[(lines.index == rows.index[0]) & (lines["metric"] == row["metric"])].iloc[0]
    source = f": {clip(top['source'], 100)}" if top["source"] else "."
    moved = [f"The peak moved {top['peak_moved']}."] if top["peak_moved"] else []
    return [f"{text}, with {_SIGNED_BYTES(top['delta'])} at {row['line']}{source}", *moved]


def growth_section(comparison: Comparison, keys: list[str]) -> Section | None:
    rows = growths(comparison)
    if rows.empty:
        return None
    tones: list[Tone] = ["bad" if gates else "warn" for gates in rows["gates"]]
    columns = [
        *(Column(key, rows[key].tolist()) for key in keys),
        Column("figure", [FIGURE[metric].name for metric in rows["metric"]]),
        Column("base", rows["before"].tolist(), format_bytes),
        Column("head", rows["after"].tolist(), format_bytes),
        Column("growth", rows["delta"].tolist(), _SIGNED_BYTES, tones=tones),
        Column("%", rows["percent"].tolist(), percent),
    ]
    if rows["line"].any():
        columns.append(Column("most at", rows["line"].tolist()))
    if not rows["gates"].all():
        columns.append(Column("accepted, because", rows["note"].tolist()))
    # Whoever reads a passing report must see all that was accepted.
    lead = min(len(rows), _LARGEST_GROWTHS) if rows["gates"].any() else len(rows)
    return Section("What grew most", [], Table(columns, lead, "more that grew", len(keys)))


def lines_section(comparison: Comparison, keys: list[str]) -> Section | None:
    lines = comparison.lines
    if lines.empty:
        return None
    tones: list[Tone] = ["warn" if delta > 0 else "good" for delta in lines["delta"]]
    columns = [
        Column("line", list(map(line_name, lines["file"], lines["line"]))),
        *(Column(key, lines[key].tolist()) for key in keys),
        Column("figure", [FIGURE[metric].name for metric in lines["metric"]]),
        Column("base", lines["before"].tolist(), format_bytes),
        Column("head", lines["after"].tolist(), format_bytes),
        Column("diff", lines["delta"].tolist(), _SIGNED_BYTES, tones=tones),
        Column("operator", lines["op"].tolist()),
        Column("source", lines["source"].tolist()),
    ]
    note = "What each line had allocated at that moment. Line numbers are head's, unless only base has the line."
    if lines["peak_moved"].any():
        note += " Where the peak moved to another moment, it is the most that the line ever held."
    table = Table(columns, int((lines["delta"] > 0).sum()), "that shrank")
    return Section("Lines that changed", [note], table, terminal_rows=6)
