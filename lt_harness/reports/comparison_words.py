"""Puts a comparison in words: the verdict, the effect of the change and, apart from it, the cost of int64."""

import pandas as pd

from lt_harness.compare.comparison import Comparison
from lt_harness.compare.judging import GATING, ONE_SIDED, UNLIKE
from lt_harness.compare.limits import Judgement, RegressionLimits
from lt_harness.errors import Exit
from lt_harness.model.allocations import VIRTUAL
from lt_harness.reports.document import Tone
from lt_harness.reports.figures import BYTES_PER_UNIT, FIGURE, LARGE_BYTES, describe_sources, ordered_builds, percent
from lt_harness.reports.growth import describe_largest
from lt_harness.text import clip
from lt_harness.units import counted, format_bytes

_MOST_LINES = 4  # of one kind; the tables have the rest


def describe_comparison(comparison: Comparison) -> tuple[str, Tone, list[str]]:
    """Return the verdict, its tone, and the lines of the summary."""
    blind_spots = _blind_spots(comparison)
    verdict, tone = _verdict(comparison, blind_spots)
    return verdict, tone, _summary(comparison, blind_spots)


def _verdict(comparison: Comparison, blind_spots: list[str]) -> tuple[str, Tone]:
    if comparison.exit is Exit.NO_VERDICT:
        return f"No verdict: {comparison.no_verdict}", "warn"
    change = comparison.table[comparison.table["effect"] == "change"]

    def results(kind: Judgement) -> int:
        return int(change.index[change["verdict"] == kind].nunique())

    if comparison.exit is Exit.FAILURE:
        counts = {
            "{} newly failing": results(Judgement.NEW_FAILURE),
            "{} no longer verified": results(Judgement.LOST),
            "{} with another output dtype": results(Judgement.NEW_DTYPE),
            "{} using more memory": results(Judgement.REGRESSION),
            "{} slower": results(Judgement.SLOWER) if comparison.limits.gate_time else 0,
        }
        return f"Regression: {_listed(counts)}", "bad"
    counts = {
        "{} fixed": results(Judgement.FIXED),
        "{} still failing": results(Judgement.STILL_FAILING),
        "{} still with no verdict": comparison.still_unverified,
        "{} with an accepted change": results(Judgement.ACCEPTED),
        "{} surely slower": results(Judgement.SLOWER),
    }
    words = _listed(counts)
    if not (slower := change[change["verdict"] == Judgement.SLOWER]).empty:
        worst = slower.sort_values("percent").iloc[-1]
        words += f" ({'up to ' if len(slower) > 1 else ''}{percent(worst['percent'])} in {clip(worst['case'], 80)})"
    if comparison.same_code:
        return "Nothing to compare: both sides ran the same code" + (f"; {words}" if words else ""), "warn"
    doubtful = not slower.empty or results(Judgement.STILL_FAILING) or comparison.still_unverified or blind_spots
    return "No regression" + (f": {words}" if words else ""), "warn" if doubtful else "good"


def _summary(comparison: Comparison, blind_spots: list[str]) -> list[str]:
    table = comparison.table
    sides = (("Base", comparison.base), ("Head", comparison.head))
    lines = describe_largest(comparison)
    lines += [f"{name} is incomplete: its run stopped before its last case." for name, side in sides if side.incomplete]
    lines += [*comparison.notes, *blind_spots]
    judged = table[table["verdict"] != Judgement.NOT_JUDGED]
    change, cost = (judged[judged["effect"] == effect] for effect in ("change", "int64"))
    for build in ordered_builds(change)[:_MOST_LINES]:
        if words := _ranges(change[change["build"] == build]):
            where = "" if build == "default" else f" in the {clip(build, 40)} build"
            lines.append(f"The effect of the change{where}: {words}.")
    if (cost["metric"].isin(["peak_bytes", "max_mib"]) & (cost["verdict"] != Judgement.SAME)).any():
        for side in ("base", "head"):
            if words := _ranges(cost[cost["side"] == side]):
                lines.append(f"The cost of int64 over int32 in {side}: {words}.")
    if (table["device"] == VIRTUAL).any():
        lines.append("The exact bytes are those of tensors on the virtual GPU, and only they gate.")
    if table["metric"].isin(["max_mib", "avg_mib"]).any():
        lines.append(_memory_note(comparison))
    if (times := change.loc[change["metric"] == "time_ms", "verdict"].value_counts()).any():
        counts = ", ".join(f"{times[kind.value]:,} {kind}" for kind in Judgement if kind.value in times)
        lines.append(f"Time: {counts}" + ("." if comparison.limits.gate_time else "; it gates only with --gate-time."))
    if unlike := sorted(set(table.loc[table["effect"] == "change", "note"]) & set(UNLIKE.values())):
        lines.append(
            f"Sampled memory or time is shown but not judged where it comes from {' or '.join(unlike)}; "
            "--assume-comparable judges it anyway."
        )
    return lines


def _blind_spots(comparison: Comparison) -> list[str]:
    """Say where a regression could have gone unseen."""
    change = comparison.table[comparison.table["effect"] == "change"]
    gating = [*GATING, *(["time_ms"] if comparison.limits.gate_time else [])]
    dropped = change.loc[(change["note"] == ONE_SIDED) & change["after"].isna(), "metric"].value_counts()
    lines = [
        f"Not judged: the {FIGURE[metric].name} of {counted(dropped[metric], 'result')}, which only base measured."
        for metric in gating
        if metric in dropped
    ]
    decided = set(change.loc[~change["verdict"].isin([Judgement.NOT_JUDGED, Judgement.UNDECIDED]), "metric"])
    if comparison.exit is Exit.OK and decided.isdisjoint(GATING):
        lines.append("No exact peak (peak_bytes) or maximum (max_mib) could be judged, so growth would not show.")
    undecided = change.loc[change["metric"] == "time_ms", "verdict"].eq(Judgement.UNDECIDED).sum()
    if comparison.limits.gate_time and undecided:
        lines.append(f"Not judged: the time of {counted(undecided, 'result')}, which could not be decided.")
    return [*comparison.doubts, *lines]


def _memory_note(comparison: Comparison) -> str:
    sources = {
        name: describe_sources(side.table["memory_source"]) or "memory whose source the table does not state"
        for name, side in (("base", comparison.base), ("head", comparison.head))
        if side.table[["max_mib", "avg_mib"]].notna().any(axis=None)
    }
    if len(distinct := set(sources.values())) == 1:
        return f"Maximum and average are {distinct.pop()}."
    return f"Maximum and average: {'; '.join(f'in {name}, {source}' for name, source in sources.items())}."


def describe_limits(limits: RegressionLimits) -> str:
    peak = f"over {limits.peak_percent:g}%" if limits.peak_percent else "at all"
    time = f", or time by over {limits.time_percent:g}%" if limits.gate_time else ""
    return (
        f"It is a regression if the exact peak grows {peak}, or the maximum by over both {limits.max_percent:g}% and "
        f"{limits.max_mib:g} MiB{time}. Averages never gate."
    )


def _listed(counts: dict[str, int]) -> str:
    present = [(words, count) for words, count in counts.items() if count]
    return ", ".join(
        words.format(f"{count:,}" if index else counted(count, "result"))
        for index, (words, count) in enumerate(present)
    )


def _ranges(rows: pd.DataFrame) -> str:
    phrases = []
    for metric in GATING:
        figure, figures = FIGURE[metric], rows[rows["metric"] == metric]
        if figures.empty:
            continue
        if not figures["delta"].any():
            phrases.append(f"{figure.name} unchanged")
            continue
        amounts = figure.with_unit(_span(*map(figure.signed, figures["delta"].agg(["min", "max"]))))
        # A percentage of next to nothing is noise, and would drown the others.
        is_large = figures["before"].abs() * BYTES_PER_UNIT[metric] >= LARGE_BYTES
        percents = figures.loc[is_large, "percent"]
        share = "" if percents.empty else _span(*map(percent, percents.agg(["min", "max"])))
        if share and figures.loc[~is_large, "delta"].any():
            share += f" of those that had {format_bytes(LARGE_BYTES)} or more"
        share = share and f" ({share})"
        phrases.append(f"{figure.name} {amounts}{share}")
    return "; ".join(phrases)


def _span(low: str, high: str) -> str:
    if low == high:
        return low
    return f"up to {high}" if low.startswith("0") else f"{low} to {high}"
