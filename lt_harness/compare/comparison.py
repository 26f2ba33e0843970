"""A comparison is one table with a row per effect, case, build and figure, which reports only render."""

import fnmatch
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import pandas as pd

from lt_harness.compare.judging import (
    GATING,
    NOT_PASSED,
    ONE_SIDED,
    ONLY_BOUNDS,
    gate,
    has_passed,
    judge_dtypes,
    judge_figure,
    judge_status,
    lacks_verdict,
)
from lt_harness.compare.limits import Judgement, RegressionLimits
from lt_harness.compare.lines import changed_lines, top_lines
from lt_harness.compare.sides import Side, pair_builds, pair_revisions
from lt_harness.errors import Exit, UsageError
from lt_harness.results.record import NOT_BUILT, Status
from lt_harness.results.table import FIGURES, KEY
from lt_harness.units import counted

_MOST_EXPLAINED = 5
_TEXTS = ["status_before", "status_after", "note", "reproduce", "line"]
_COLUMNS = ["effect", "side", *KEY, "metric", "before", "after", "delta", "percent", "percent_low", "percent_high"]
_COLUMNS += ["verdict", "gates", *_TEXTS]


@dataclass(frozen=True)
class RevisionFacts:
    """`ab` knows these things of two revisions, and their results do not show them."""

    lost: Mapping[str, str] = field(default_factory=dict)  # each case that head removed or shrank, and how
    no_verdict: str = ""  # why head cannot be cleared, whatever the results are
    same_code: str = ""  # why both sides are known to have run the same code
    allow_same_code: bool = False
    notes: Sequence[str] = ()  # for the report's summary
    doubts: Sequence[str] = ()  # the same, where a change may have gone unseen


@dataclass
class Comparison:
    """For the effect `change`, before and after are base and head. For `int64` they are one side's int32 and int64."""

    base: Side
    head: Side
    limits: RegressionLimits
    table: pd.DataFrame  # rows that describe the same pair of results share an index value
    no_verdict: str  # why there is none, or empty
    still_unverified: int  # results that got no verdict on either side
    exit: Exit
    same_code: bool
    notes: list[str]
    doubts: list[str]  # notes that keep a pass from being green
    lines: pd.DataFrame  # the source lines whose bytes changed, under the index of their pair in `table`


def compare(base: Side, head: Side, limits: RegressionLimits, known: RevisionFacts | None = None) -> Comparison:
    known = known or RevisionFacts()
    pairs = pair_revisions(base.table, head.table)
    accepted, unused_trailers = _accepted_cases({*pairs["case"], *known.lost}, limits)
    reasons = pd.Series([accepted.get(case, "") for case in pairs["case"]], pairs.index, dtype=object)
    change = {"status": judge_status(pairs, reasons), "output_dtypes": judge_dtypes(pairs, reasons)}
    for metric in FIGURES:
        change[metric] = gate(judge_figure(pairs, metric, limits, across_runs=True), metric, reasons, limits)
    lines = changed_lines(pairs, change)
    for metric in FIGURES:
        change[metric]["line"] = top_lines(lines[lines["metric"] == metric])
    parts = _label(pairs, change, effect="change", side="")
    builds = pd.concat(
        [pair_builds(side.table).assign(side=name) for name, side in (("base", base), ("head", head))],
        ignore_index=True,
    )
    builds.index += len(pairs)
    cost = {metric: judge_figure(builds, metric, limits, across_runs=False) for metric in FIGURES}
    parts += _label(builds, cost, effect="int64", side=builds["side"])
    told = set(pairs.loc[change["status"]["verdict"].isin([Judgement.LOST, Judgement.ACCEPTED]), "case"])
    if lost := {case: how for case, how in known.lost.items() if case not in told}:
        parts.append(_lost_rows(lost, accepted, set(head.table["case"]), first_index=len(pairs) + len(builds)))
    table = pd.concat(parts).reindex(columns=_COLUMNS).fillna(dict.fromkeys(_TEXTS, "")).sort_index(kind="stable")
    table = table.astype({"gates": bool})

    lacked, lacks = lacks_verdict(pairs, "before"), lacks_verdict(pairs, "after")
    # An operator may read files that are not code, so a difference that cannot be noise outranks the files' word.
    same_code = bool(known.same_code) and not _differs_exactly(table)
    if not (pairs["in_before"] & pairs["in_after"]).any() and not lost:
        table, why = table.assign(gates=False), known.no_verdict or "the two sides have no case and build in common"
    elif same_code and not known.allow_same_code:
        table, why = table.assign(gates=False), known.no_verdict or f"both sides ran the same code: {known.same_code}"
    elif table["gates"].any():
        why = ""
    else:
        why = known.no_verdict or _why_unfinished(base, head, pairs, lacks & ~lacked)
        why = why or _why_nothing_judged(pairs, change, limits) or _why_left_open(pairs, change, reasons)
    if why:
        outcome = Exit.NO_VERDICT
    elif table["gates"].any():
        outcome = Exit.FAILURE
    else:
        outcome = Exit.OK
    notes = [*_base_not_built(pairs), *known.notes]
    notes += [f"The trailer that accepts {pattern} matches no case here." for pattern in unused_trailers]
    unverified, doubts = int((lacked & lacks).sum()), [*known.doubts, *_bounds(pairs, change)]
    return Comparison(base, head, limits, table, why, unverified, outcome, same_code, notes, doubts, lines)


def _label(
    pairs: pd.DataFrame, judged: dict[str, pd.DataFrame], **labels: "str | pd.Series[str]"
) -> list[pd.DataFrame]:
    parts = []
    for metric, rows in judged.items():
        part = pd.concat([pairs.loc[rows.index, KEY], rows], axis=1).assign(metric=metric, **labels)
        if metric in FIGURES:
            parts.append(part.dropna(subset=["before", "after"], how="all"))
        else:
            parts.append(part[(part["status_before"] != "") | (part["status_after"] != "")])
    return parts


def _lost_rows(lost: Mapping[str, str], accepted: Mapping[str, str], kept: set[str], first_index: int) -> pd.DataFrame:
    """Base's version of such a case did not run, so its row has no build or device."""
    rows = [
        {
            "case": case,
            "verdict": (Judgement.ACCEPTED if case in accepted else Judgement.LOST).value,
            "gates": case not in accepted,
            "status_after": "shrunk" if case in kept else "missing",
            "note": accepted.get(case, how),
        }
        for case, how in lost.items()
    ]
    table = pd.DataFrame(rows, range(first_index, first_index + len(rows)))
    return table.assign(effect="change", side="", build="", device="", metric="status", status_before="declared")


def _differs_exactly(table: pd.DataFrame) -> bool:
    change = table[table["effect"] == "change"]
    peaks = change.loc[change["metric"] == "peak_bytes", "delta"].dropna()
    held = change.loc[(change["metric"] == "held_bytes") & change.index.isin(peaks.index), "delta"].dropna()
    others = change.loc[~change["metric"].isin(FIGURES), "verdict"]
    telling = [Judgement.NEW_FAILURE, Judgement.LOST, Judgement.NEW_DTYPE, Judgement.FIXED, Judgement.ACCEPTED]
    return bool(peaks.any() or held.any() or others.isin(telling).any())


def _left_open(change: dict[str, pd.DataFrame]) -> "pd.Series[bool]":
    return (change["peak_bytes"]["note"] == ONLY_BOUNDS) | (change["held_bytes"]["note"] == ONLY_BOUNDS)


def _bounds(pairs: pd.DataFrame, change: dict[str, pd.DataFrame]) -> list[str]:
    """Say why each result's change is open, and what would settle it."""
    rows = pairs[_left_open(change)]
    lines = [
        f"The bytes of {case} in {'head' if after else 'base'} are {after or before or 'only a bound'}."
        for case, before, after in rows[["case", "bound_before", "bound_after"]].head(_MOST_EXPLAINED).to_numpy()
    ]
    if (rest := len(rows) - _MOST_EXPLAINED) > 0:
        lines.append(f"The bytes of {counted(rest, 'more result')} are only bounds too.")
    return lines


def _why_left_open(pairs: pd.DataFrame, change: dict[str, pd.DataFrame], reasons: "pd.Series[str]") -> str:
    """A case that has a reason to grow needs no verdict on whether it did."""
    if not (rows := pairs[_left_open(change) & (reasons == "")]).empty:
        others = f" and {counted(len(rows) - 1, 'other result')}" if len(rows) > 1 else ""
        return f"the bytes of {rows['case'].iloc[0]}{others} are only bounds, so they may have grown or not"
    lacks_peak = (change["peak_bytes"]["note"] == ONE_SIDED) & change["peak_bytes"]["after"].notna()
    # An operator that has no dry run never has bytes, or dtypes, in a baseline.
    lacks_peak &= pairs["input_bytes_after"].isna() | (pairs["output_dtypes_before"] != "")
    if not (rows := pairs[lacks_peak & (change["max_mib"]["verdict"] == Judgement.NOT_JUDGED) & (reasons == "")]).empty:
        return (
            f"base has no exact peak (peak_bytes) for {rows['case'].iloc[0]}; measure it, or write the baseline again"
        )
    return ""


def _base_not_built(pairs: pd.DataFrame) -> list[str]:
    """Explain why base could not be built, for the report's summary."""
    details = pairs.loc[_not_built(pairs), "detail_before"]
    if details.empty:
        return []
    return [
        f"In base: {' '.join(details.iloc[0].splitlines()[:3])}",
        "If base lacks a file that git ignores or does not track, commit that file or what makes it.",
    ]


def _not_built(pairs: pd.DataFrame) -> "pd.Series[bool]":
    """Return the pairs in which head passes and base has nothing to hold it to. A known failure is no surprise."""
    return (pairs["cause_before"] == NOT_BUILT) & (pairs["status_before"] == Status.FAILED) & has_passed(pairs, "after")


def _why_unfinished(base: Side, head: Side, pairs: pd.DataFrame, newly_unverified: "pd.Series[bool]") -> str:
    if head.incomplete:
        return "head's run is incomplete"
    if base.incomplete and not pairs["in_before"].all():
        return "base's run is incomplete, and lacks some of head's cases"
    if (not_built := _not_built(pairs)).any():
        return f"base could not be built for {pairs.loc[not_built, 'case'].iloc[0]}"
    ran = pairs["in_after"] & ~pairs["status_after"].isin([Status.SKIPPED, Status.INCONCLUSIVE, Status.REFUSED])
    if not ran.any():
        return "no case ran in head"
    if newly_unverified.any():
        return f"{pairs.loc[newly_unverified, 'case'].iloc[0]} is newly skipped or inconclusive in head"
    return ""


def _why_nothing_judged(pairs: pd.DataFrame, change: dict[str, pd.DataFrame], limits: RegressionLimits) -> str:
    if not has_passed(pairs, "after").any():
        return "no case passed in head, so nothing could be held to base"
    decided_time = not change["time_ms"]["verdict"].isin([Judgement.NOT_JUDGED, Judgement.UNDECIDED]).all()
    if limits.gate_time and not decided_time:
        return "no time could be decided, which --gate-time needs; try --repeat, larger cases or a quieter machine"
    memory = pd.concat([change[metric] for metric in GATING])
    if (memory["verdict"] != Judgement.NOT_JUDGED).any():
        return ""
    if memory.loc[memory["note"] != NOT_PASSED, ["before", "after"]].notna().any(axis=None):
        return "no exact peak (peak_bytes) or maximum (max_mib) could be judged against the other side's"
    statuses = ((pairs["status_before"] != "") & (pairs["status_after"] != "")).any()
    if not statuses and not limits.gate_time:
        return "the two sides share nothing that gates: no status, exact peak (peak_bytes) or maximum (max_mib)"
    return ""


def _accepted_cases(names: set[str], limits: RegressionLimits) -> tuple[dict[str, str], list[str]]:
    """Return each accepted case's reason, and the trailers that match none: they may be meant for another job."""
    reasons: dict[str, str] = {}
    unused = []
    for pattern, reason in {**limits.trailers, **limits.accept}.items():
        matches = [pattern] if pattern in names else fnmatch.filter(names, pattern)
        if not matches and pattern in limits.accept:
            raise UsageError(
                f"--accept {pattern!r} matches no case; give a case's whole name, or a pattern like 'topk*'"
            )
        if not matches:
            unused.append(pattern)
        reasons |= dict.fromkeys(matches, reason)
    return reasons, unused
