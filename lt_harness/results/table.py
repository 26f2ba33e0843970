"""Makes a pandas table of results. A figure that was not measured is NaN, and unstated text is empty."""

from dataclasses import fields
from itertools import chain

import pandas as pd

from lt_harness.results.provenance import machine_label
from lt_harness.results.record import FAILURES, Result, Status
from lt_harness.results.store import Run

KEY = ["case", "build", "device"]
FIGURES = ["peak_bytes", "held_bytes", "shared_bytes", "max_mib", "avg_mib", "time_ms"]
COUNTS = ["elements", "peak_bytes", "shared_bytes", "samples", "input_bytes", "held_bytes", "reserved_bytes"]
COUNTS += ["allocated_bytes", "context_bytes", "limit_bytes", "least_bytes"]
LISTS = [
    "times_ms",
    "timeline",
    "kernels",
    "allocations",
    "held",
    "stacked",
    "line_peaks",
    "reached_by",
    "parts",
    "holders",
]
_REALS = ["avg_mib", "max_mib", "baseline_mib", "time_ms", "peak_ms"]
_COLUMNS = [field.name for field in fields(Result)]
_TEXTS = [name for name in _COLUMNS if name not in (*COUNTS, *_REALS, *LISTS, "seed")]
# Of several seeds, the one with the largest figure also gives what explains that figure.
_TAKEN_WITH = {
    "peak_bytes": [
        "allocations",
        "stacked",
        "peak_ms",
        "line_peaks",
        "reached_by",
        "parts",
        "allocated_bytes",
        "reserved_bytes",
        "bound",
        "open_side",
        "least_bytes",
    ],
    "held_bytes": ["held", "holders"],
    "max_mib": ["timeline", "baseline_mib", "samples", "context_bytes"],
}
_WORST_FIRST = [*FAILURES, Status.INCONCLUSIVE, Status.SKIPPED, Status.KNOWN_FAILURE, Status.REFUSED, Status.PASSED]
SEVERITY = {str(status): rank for rank, status in enumerate(_WORST_FIRST)}


def results_table(run: Run) -> pd.DataFrame:
    devices = {result.device for result in run.results}
    own = {device: machine_label(run.info.devices.get(device, device), run.info.machine) for device in devices}
    return make_table(
        [
            vars(result)
            | {
                "status": result.status.value,
                "open_side": result.open_side.value,
                "machine": result.machine or own[result.device],
            }
            for result in run.results
        ]
    )


def make_table(records: list[dict[str, object]]) -> pd.DataFrame:
    """Every column is present and has its type, whatever the records leave out."""
    columns = {}
    for name in _COLUMNS:
        values = [record.get(name) for record in records]
        if name in _TEXTS:
            columns[name] = pd.Series([value or "" for value in values], dtype=object)
        elif name in LISTS:
            columns[name] = pd.Series([value or () for value in values], dtype=object)
        else:
            columns[name] = pd.Series(values, dtype=object if name == "seed" else float)
    return pd.DataFrame(columns)


def fold_seeds(table: pd.DataFrame) -> pd.DataFrame:
    """Return a row per case, build and device: that of its worst seed, with the figures of all its seeds."""
    if not table.duplicated(KEY).any():
        return table
    table = table.assign(group=table.groupby(KEY, sort=False).ngroup(), severity=table["status"].map(SEVERITY))
    worst = table.sort_values(["group", "severity"]).drop_duplicates("group").set_index("group")
    groups = table.groupby("group")
    for names, how in ((["shared_bytes"], "max"), (["avg_mib", "time_ms"], "median")):
        worst[names] = groups[names].agg(how)
    for figure, companions in _TAKEN_WITH.items():
        largest = table.sort_values(figure, ascending=False, kind="stable").drop_duplicates("group").set_index("group")
        worst[[figure, *companions]] = largest[[figure, *companions]]
    worst["times_ms"] = groups["times_ms"].agg(lambda repeats: list(chain.from_iterable(repeats)))
    return worst.drop(columns="severity").reset_index(drop=True)


def allocations_table(run: Run) -> pd.DataFrame:
    """Return a row for each source line's share of each peak."""
    of_result, of_share = [*KEY, "seed"], ["file", "line", "op", "bytes", "function", "source", "called_from"]
    rows = [
        [*(getattr(result, name) for name in of_result), *(getattr(share, name) for name in of_share)]
        for result in run.results
        for share in result.allocations
    ]
    return pd.DataFrame(rows, columns=[*of_result, *of_share], dtype=object)


def percent_change(before: "pd.Series[float]", after: "pd.Series[float]") -> "pd.Series[float]":
    return (100 * (after - before) / before.abs()).mask(after == before, 0.0)
