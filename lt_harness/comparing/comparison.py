"""The comparison: one table with a row per effect, case, build and figure, which every report only renders."""

import fnmatch
from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from lt_harness.comparing.judging import gate, judge_figure, judge_status, lacks_verdict
from lt_harness.comparing.limits import Limits, Verdict
from lt_harness.comparing.sides import Side, pair_builds, pair_revisions
from lt_harness.errors import Exit, UsageError
from lt_harness.results.record import Status
from lt_harness.results.table import FIGURES, KEY

_TEXTS = ["status_before", "status_after", "note", "reproduce"]
_COLUMNS = ["effect", "side", *KEY, "metric", "before", "after", "delta", "percent", "percent_low", "percent_high"]
_COLUMNS += ["verdict", "gates", *_TEXTS]


@dataclass
class Comparison:
    """For the effect `change`, before and after are base and head. For `int64` they are one side's int32 and int64."""

    base: Side
    head: Side
    limits: Limits
    table: pd.DataFrame  # rows that describe the same pair of results share an index value
    no_verdict: str  # why there is none, or empty
    still_unverified: int  # results that got no verdict on either side
    exit: Exit


def compare(base: Side, head: Side, limits: Limits) -> Comparison:
    pairs = pair_revisions(base.table, head.table)
    reasons = _reasons_to_grow(pairs["case"], limits.accept)
    change = {"status": judge_status(pairs)} | {
        metric: gate(judge_figure(pairs, metric, limits, across_runs=True), metric, reasons, limits)
        for metric in FIGURES
    }
    parts = _label(pairs, change, effect="change", side="")
    builds = pd.concat(
        [pair_builds(side.table).assign(side=name) for name, side in (("base", base), ("head", head))],
        ignore_index=True,
    )
    builds.index += len(pairs)
    cost = {metric: judge_figure(builds, metric, limits, across_runs=False) for metric in FIGURES}
    parts += _label(builds, cost, effect="int64", side=builds["side"])
    table = pd.concat(parts).reindex(columns=_COLUMNS).fillna(dict.fromkeys(_TEXTS, "")).sort_index(kind="stable")

    lacked, lacks = lacks_verdict(pairs, "before"), lacks_verdict(pairs, "after")
    if not (pairs["in_before"] & pairs["in_after"]).any():
        table, why = table.assign(gates=False), "the two sides have no case and build in common"
    else:
        why = "" if table["gates"].any() else _why_no_verdict(base, head, pairs, change, lacks & ~lacked)
    outcome = Exit.NO_VERDICT if why else Exit.FAILURE if table["gates"].any() else Exit.OK
    return Comparison(base, head, limits, table, why, int((lacked & lacks).sum()), outcome)


def _label(
    pairs: pd.DataFrame, judged: dict[str, pd.DataFrame], **labels: "str | pd.Series[str]"
) -> list[pd.DataFrame]:
    parts = []
    for metric, rows in judged.items():
        part = pd.concat([pairs[KEY], rows], axis=1).assign(metric=metric, **labels)
        if metric == "status":
            parts.append(part[(part["status_before"] != "") | (part["status_after"] != "")])
        else:
            parts.append(part.dropna(subset=["before", "after"], how="all"))
    return parts


def _why_no_verdict(
    base: Side, head: Side, pairs: pd.DataFrame, change: dict[str, pd.DataFrame], newly_unverified: "pd.Series[bool]"
) -> str:
    if head.incomplete:
        return "head's run is incomplete"
    if base.incomplete and not pairs["in_before"].all():
        return "base's run is incomplete, and lacks some of head's cases"
    ran = pairs["in_after"] & ~pairs["status_after"].isin([Status.SKIPPED, Status.INCONCLUSIVE])
    if not ran.any():
        return "no case ran in head"
    if newly_unverified.any():
        return f"{pairs.loc[newly_unverified, 'case'].iloc[0]} is newly skipped or inconclusive in head"
    statuses = ((pairs["status_before"] != "") & (pairs["status_after"] != "")).any()
    if not statuses and all((change[metric]["verdict"] == Verdict.NOT_JUDGED).all() for metric in FIGURES):
        return "the two sides have no figure that can be judged against the other's"
    return ""


def _reasons_to_grow(cases: "pd.Series[str]", accept: Mapping[str, str]) -> "pd.Series[str]":
    names = set(cases)
    reasons: dict[str, str] = {}
    for pattern, reason in accept.items():
        matches = [pattern] if pattern in names else fnmatch.filter(names, pattern)
        if not matches:
            raise UsageError(
                f"--accept {pattern!r} matches no case; give a case's whole name, or a pattern like 'topk*'"
            )
        reasons |= dict.fromkeys(matches, reason)
    return pd.Series([reasons.get(case, "") for case in cases], cases.index, dtype=object)
