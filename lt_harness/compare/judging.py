"""Judges the status and each figure of paired rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from lt_harness.compare.limits import Judgement, RegressionLimits
from lt_harness.compare.timing import percent_interval, time_verdicts
from lt_harness.model.allocations import MODELLED
from lt_harness.results.record import FAILURES, OpenSide, Status
from lt_harness.results.table import percent_change
from lt_harness.units import MIB

EXACT = ("peak_bytes", "shared_bytes")
GATING = ("peak_bytes", "held_bytes", "max_mib")
UNLIKE = {"ran_on": "different devices", "machine": "different machines", "memory_source": "different memory sources"}
NOT_PASSED = "a side did not pass"
ONE_SIDED = "not measured on both sides"
ONLY_BOUNDS = "the bytes are only bounds"
OF_A_MODEL = "a model's figure, which never gates"
_MEASURED = (Status.PASSED, "")  # a table that has figures and no status is taken to have passed


def judge_status(pairs: pd.DataFrame, reasons: "pd.Series[str]") -> pd.DataFrame:
    """A case's reason excuses its removal or shrinking, and never a failure."""
    before, after = _outcome(pairs, "before"), _outcome(pairs, "after")
    passed, passes = before.isin(_MEASURED), after.isin(_MEASURED)
    failed, fails = before.isin(FAILURES), after.isin(FAILURES)
    sampled, samples = before == "sampled", after == "sampled"
    removed = ~pairs["in_after"] & ~before.isin([Status.SKIPPED, Status.REFUSED])
    unverified = (passed | sampled) & pairs["in_after"] & ~passes & ~samples
    unverified |= (pairs["coverage_before"] == "full") & passed & samples
    shrinking = _shrinking(pairs)
    cut = removed | (shrinking != "")
    rules = {
        Judgement.NEW_FAILURE: (fails & ~failed) | ((passed | sampled) & (after == Status.KNOWN_FAILURE)),
        Judgement.STILL_FAILING: fails,
        Judgement.LOST: unverified | (cut & (reasons == "")),
        Judgement.ACCEPTED: cut,
        Judgement.FIXED: (failed | (before == Status.KNOWN_FAILURE)) & (passes | samples),
        Judgement.NEW: ~pairs["in_before"],
        Judgement.SAME: (before == after) | (before == "") | (after == ""),
    }
    verdict = _first_true(rules, Judgement.CHANGED)
    note = pairs["detail_after"].mask(verdict == Judgement.FIXED, pairs["detail_before"])
    note = note.mask((verdict == Judgement.LOST) & (shrinking != ""), shrinking)
    return pd.DataFrame(
        {
            "status_before": before,
            "status_after": after,
            "verdict": verdict,
            "gates": verdict.isin([Judgement.NEW_FAILURE, Judgement.LOST]),
            "note": note.mask(verdict == Judgement.ACCEPTED, reasons),
            "reproduce": pairs["reproduce_after"],
        }
    )


def judge_dtypes(pairs: pd.DataFrame, reasons: "pd.Series[str]") -> pd.DataFrame:
    """Only the pairs whose outputs changed their dtypes get a row."""
    changed = pairs[_changed_dtypes(pairs)]
    accepted = reasons[changed.index] != ""
    return pd.DataFrame(
        {
            "status_before": changed["output_dtypes_before"],
            "status_after": changed["output_dtypes_after"],
            "verdict": _first_true({Judgement.ACCEPTED: accepted}, Judgement.NEW_DTYPE),
            "gates": ~accepted,
            "note": reasons[changed.index],
        }
    )


def has_passed(pairs: pd.DataFrame, side: str) -> "pd.Series[bool]":
    return pairs[f"in_{side}"] & pairs[f"status_{side}"].isin(_MEASURED)


def lacks_verdict(pairs: pd.DataFrame, side: str) -> "pd.Series[bool]":
    """As in a run, a result lacks one if it is inconclusive, or its case was skipped on every device."""
    status = pairs[f"status_{side}"]
    skipped = status == Status.SKIPPED
    ran_somewhere = (pairs[f"in_{side}"] & ~skipped).groupby([pairs["case"], pairs["build"]]).transform("any")
    return (status == Status.INCONCLUSIVE) | (skipped & ~ran_somewhere)


def judge_figure(pairs: pd.DataFrame, metric: str, limits: RegressionLimits, *, across_runs: bool) -> pd.DataFrame:
    """Nothing gates yet: a growth is `higher` or `slower` until `gate` has seen it."""
    before, after = pairs[f"{metric}_before"], pairs[f"{metric}_after"]
    figures = pd.DataFrame(
        {"before": before, "after": after, "delta": after - before, "percent": percent_change(before, after)}
    )
    is_sampled = pd.Series(metric not in EXACT, pairs.index)
    if metric == "held_bytes":
        is_sampled = held_is_sampled(pairs, "_before") | held_is_sampled(pairs, "_after")
    if metric == "time_ms":
        figures["percent_low"], figures["percent_high"] = percent_interval(pairs, across_runs=across_runs)
        verdict = time_verdicts(figures, limits.time_percent)
    else:
        moved = beyond_limits(metric, before, after, limits, is_sampled)
        verdict = _first_true({Judgement.HIGHER: moved & (after > before), Judgement.LOWER: moved}, Judgement.SAME)

    # What a wrong operator used is no yardstick, and a fix must be free to take the memory that it needs.
    obstacles = {NOT_PASSED: ~_both_passed(pairs), ONE_SIDED: figures["delta"].isna()}
    if across_runs:  # a smaller answer, or a smaller question, is no saving
        obstacles["the outputs changed their dtypes"] = _changed_dtypes(pairs) & (after < before)
        obstacles["the case shrank"] = (_shrinking(pairs) != "") & (after < before)
    if metric in ("max_mib", "avg_mib"):
        obstacles[OF_A_MODEL] = (pairs["memory_source_before"] == MODELLED) | (pairs["memory_source_after"] == MODELLED)
    if metric not in EXACT and not limits.assume_comparable:
        for name, reason in UNLIKE.items():
            if name != "memory_source" or metric != "time_ms":
                one, other = pairs[f"{name}_before"], pairs[f"{name}_after"]
                obstacles[reason] = is_sampled & (one != other) & (one != "") & (other != "")
    note = _first_true(obstacles, "")
    verdict = verdict.mask(note != "", Judgement.NOT_JUDGED.value)
    if metric in ("peak_bytes", "held_bytes"):
        is_open = (note == "") & ~is_sampled & _is_left_open(pairs, metric, limits)
        verdict, note = verdict.mask(is_open, Judgement.UNDECIDED.value), note.mask(is_open, ONLY_BOUNDS)
    return figures.assign(verdict=verdict, gates=False, note=note)


def _is_left_open(pairs: pd.DataFrame, metric: str, limits: RegressionLimits) -> "pd.Series[bool]":
    """Return the pairs in which a GPU's bytes could have grown past the limit, and could also not have."""
    (low_before, high_before), (low_after, high_after) = (_span(pairs, metric, side) for side in ("before", "after"))

    def grows(before: "pd.Series[float]", after: "pd.Series[float]") -> Any:
        return (after > before) & beyond_limits(metric, before, after, limits, False)

    return grows(low_before, high_after) & ~grows(high_before, low_after)  # type: ignore[no-any-return]


def _span(pairs: pd.DataFrame, metric: str, side: str) -> tuple["pd.Series[float]", "pd.Series[float]"]:
    """Return the least and the most that a GPU's bytes can be."""
    counted, open_side = pairs[f"{metric}_{side}"], pairs[f"open_side_{side}"]
    least = pairs[f"least_bytes_{side}"].fillna(0) if metric == "peak_bytes" else 0
    low = counted.mask(open_side.isin([OpenSide.LOWER, OpenSide.EITHER]), least)
    return low, counted.mask(open_side.isin([OpenSide.HIGHER, OpenSide.EITHER]), np.inf)


def held_is_sampled(table: pd.DataFrame, suffix: str = "") -> "pd.Series[bool]":
    """Held bytes are exact beside an exact peak. Beside a sampled maximum alone, they are the gap of two samples."""
    return table[f"peak_bytes{suffix}"].isna() & table[f"max_mib{suffix}"].notna()


def beyond_limits(metric: str, before: Any, after: Any, limits: RegressionLimits, is_sampled: Any) -> Any:
    """Return whether memory moved, either way, by more than its limits. Takes numbers or columns of them."""
    exact_percent = 0.0 if metric == "shared_bytes" else limits.peak_percent
    percent = is_sampled * limits.max_percent + (1 - is_sampled) * exact_percent
    amount = is_sampled * limits.max_mib * (MIB if metric == "held_bytes" else 1)
    # The slack keeps a change of exactly the limit inside it, whatever its decimals round to.
    moved = abs(after - before) - 1e-9
    return (moved > amount) & (moved > abs(before) * percent / 100)


def gate(figures: pd.DataFrame, metric: str, reasons: "pd.Series[str]", limits: RegressionLimits) -> pd.DataFrame:
    """Turn a change's growth into a regression, unless its case has a reason to grow."""
    if metric not in GATING and not (metric == "time_ms" and limits.gate_time):
        return figures
    grew = figures["verdict"].isin([Judgement.HIGHER, Judgement.SLOWER])
    accepted, gates = grew & (reasons != ""), grew & (reasons == "")
    verdict = figures["verdict"].mask(accepted, Judgement.ACCEPTED.value)
    verdict = verdict.mask(gates & (verdict == Judgement.HIGHER), Judgement.REGRESSION.value)
    return figures.assign(verdict=verdict, gates=gates, note=figures["note"].mask(accepted, reasons))


def _both_passed(pairs: pd.DataFrame) -> "pd.Series[bool]":
    return has_passed(pairs, "before") & has_passed(pairs, "after")


def _changed_dtypes(pairs: pd.DataFrame) -> "pd.Series[bool]":
    before, after = pairs["output_dtypes_before"], pairs["output_dtypes_after"]
    return _both_passed(pairs) & (before != after) & (before != "") & (after != "")


def _shrinking(pairs: pd.DataFrame) -> "pd.Series[str]":
    """Return how each case shrank, or nothing. A launch file has no bytes of input, and goes by its largest tensor."""
    notes = pd.Series("", pairs.index, dtype=object)
    lacks_input_bytes = pairs["input_bytes_before"].isna() & pairs["input_bytes_after"].isna()
    for name, unit, rows in (("input_bytes", "bytes", pairs), ("elements", "elements", pairs[lacks_input_bytes])):
        sizes = rows[[f"{name}_before", f"{name}_after"]]
        for index, before, after in sizes[sizes.iloc[:, 1] < sizes.iloc[:, 0]].itertuples():
            notes[index] = f"shrunk from {before:,.0f} to {after:,.0f} {unit}"
    return notes


def _outcome(pairs: pd.DataFrame, side: str) -> "pd.Series[str]":
    status = pairs[f"status_{side}"]
    sampled = status.isin(_MEASURED) & (pairs[f"coverage_{side}"] == "sampled")
    return status.mask(sampled, "sampled").where(pairs[f"in_{side}"], "missing")


def _first_true(rules: Mapping[Any, "pd.Series[bool]"], otherwise: str) -> "pd.Series[str]":
    conditions = list(rules.values())
    names = np.array([*map(str, rules), str(otherwise)], dtype=object)
    chosen = np.select(conditions, list(range(len(rules))), len(rules))
    return pd.Series(names[chosen], conditions[0].index, dtype=object)
