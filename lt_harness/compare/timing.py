"""Is a difference in time real? Repeats inside one process agree better than two runs do, and both are allowed for."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lt_harness.compare.limits import Judgement

_FEWEST_REPEATS = 3
# A difference below this is launch overhead, which varies from one process to the next.
_FLOOR_MS = 0.05
_FEWEST_CASES_FOR_DRIFT = 8
_QUICK_MS = 1.0  # quicker cases scatter more, and must not blur the verdicts on slower ones
_DRIFT_SIGMAS = 4.0
_QUARTILE_GAP_SIGMAS = 0.45  # the first quartile of the distance between two draws from a normal distribution


def percent_interval(pairs: pd.DataFrame, *, across_runs: bool) -> tuple["pd.Series[float]", "pd.Series[float]"]:
    """Return bounds on the change of the median, in percent; NaN where a side has too few repeats."""
    before, after = (
        np.array([_median_interval(times) for times in pairs[f"times_ms_{side}"]]).reshape(-1, 2)
        for side in ("before", "after")
    )
    ratios = (pairs["time_ms_after"] / pairs["time_ms_before"]).to_numpy()
    quick = (pairs["time_ms_before"] < _QUICK_MS).to_numpy()
    drift = np.where(quick, _drift(ratios[quick]), _drift(ratios[~quick])) if across_runs else 1.0
    low = np.minimum(after[:, 0] / before[:, 1], ratios / drift)
    high = np.maximum(after[:, 1] / before[:, 0], ratios * drift)
    return pd.Series(100 * (low - 1), pairs.index), pd.Series(100 * (high - 1), pairs.index)


def time_verdicts(figures: pd.DataFrame, limit: float) -> "pd.Series[str]":
    """A time is slower or faster only if its whole interval is past the limit, and the same only if inside it."""
    low, high, delta = figures["percent_low"], figures["percent_high"], figures["delta"]
    rules = {
        Judgement.SLOWER: (low > limit) & (delta > _FLOOR_MS),
        Judgement.FASTER: (high < -limit) & (delta < -_FLOOR_MS),
        Judgement.SAME: (low >= -limit) & (high <= limit),
    }
    return pd.Series(np.select(list(rules.values()), list(rules), Judgement.UNDECIDED), figures.index, dtype=object)


def _median_interval(times: Sequence[float] | float) -> tuple[float, float]:
    """Return the order statistics that bracket the median with about 95% confidence; the range, for a few repeats."""
    if isinstance(times, float) or len(times) < _FEWEST_REPEATS or min(times) <= 0:
        return math.nan, math.nan
    ordered = sorted(times)
    outside = max(0, math.floor((len(times) - 1.96 * math.sqrt(len(times)) - 1) / 2))
    return ordered[outside], ordered[-1 - outside]


def _drift(ratios: NDArray[np.float64]) -> float:
    """Return the factor by which a case may differ between two runs by chance.

    It comes from the closer distances between the cases' ratios, which stay small even if half of them really moved.
    """
    logs = np.sort(np.log(ratios[(ratios > 0) & (ratios < math.inf)]))
    if len(logs) < _FEWEST_CASES_FOR_DRIFT:
        return 1.0
    logs = logs[:: 1 + len(logs) // 200]
    gaps = np.subtract.outer(logs, logs)[np.tril_indices(len(logs), -1)]
    return math.exp(_DRIFT_SIGMAS * np.quantile(gaps, 0.25) / _QUARTILE_GAP_SIGMAS)
