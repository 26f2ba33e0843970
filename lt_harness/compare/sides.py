"""Loads the two sides of a comparison, and pairs their rows."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from lt_harness.compare.csv_table import read_table
from lt_harness.errors import UsageError
from lt_harness.model.allocations import MODELLED, VIRTUAL
from lt_harness.results.record import OpenSide, Status
from lt_harness.results.spreadsheet import as_saved
from lt_harness.results.store import RESULTS_FILE, RUN_FILE, RunInfo, load_run
from lt_harness.results.table import KEY, fold_seeds, results_table

PROFILED = "(profile)"  # the `suite` of a baseline's rows that come from a program or its tests
EARLIER_COUNT = (
    "a lower bound, since an earlier release of lt-harness counted them, without the temporaries inside PyTorch's "
    "operators. To settle it, profile that revision again, or write the baseline again"
)
_DOUBT_IN_WORDS = r"bound, since (?!the peaks of \d+ processes)"
_COMPARED_TEXTS = ["status", "coverage", "detail", "reproduce", "ran_on", "machine", "memory_source", "stands_in_for"]
_COMPARED_TEXTS += ["output_dtypes", "cause", "bound", "open_side", "suite"]


@dataclass
class Side:
    name: str
    table: pd.DataFrame  # with seeds folded
    info: RunInfo | None = None  # a CSV table has none

    @property
    def incomplete(self) -> bool:
        return self.info is not None and not self.info.complete


def load_side(path: Path, suites: Collection[str] = ()) -> Side:
    """Load a run folder or a CSV table. With `suites`, keep only their rows."""
    if not path.exists():
        raise UsageError(f"there is no {path}; name a run folder or a CSV table")
    if path.name in (RUN_FILE, RESULTS_FILE):
        path = path.parent
    if path.is_dir():
        run = load_run(path, figures_only=True)
        table, info = results_table(run), run.info
        table["case"] = table["case"].map(as_saved).astype(object)  # so that a run joins a table on every name
    else:
        table, info = read_table(path), None
    if suites:
        table = table[table["suite"].isin(suites)]
    return Side(str(path), fold_seeds(table), info)


def pair_revisions(base: pd.DataFrame, head: pd.DataFrame) -> pd.DataFrame:
    """Join on case, build and device. A side that names no device, or another one, still has its exact bytes paired."""
    if _names_no_device(head) and not _names_no_device(base):
        head, base = _spread(head, over=base)
    elif _names_no_device(base):
        base, head = _spread(base, over=head)
    else:
        only_base, only_head = _own_devices(base) - _own_devices(head), _own_devices(head) - _own_devices(base)
        if len(only_base) == len(only_head) == 1:
            base = _rename_device(base, old=only_base.pop(), new=only_head.pop())
    pairs = _mark_earlier_counts(_join(base, head))
    # A stand-in is not missed where the device that it stood in for ran the case itself.
    passed = head[head["status"] == Status.PASSED]
    stood_in = pd.MultiIndex.from_frame(pairs[["case", "build", "stands_in_for_before"]])
    return pairs[pairs["in_after"] | ~stood_in.isin(pd.MultiIndex.from_frame(passed[KEY]))].reset_index(drop=True)


def pair_builds(table: pd.DataFrame) -> pd.DataFrame:
    """Return one side's int32 rows, joined to its int64 rows."""
    narrow, wide = (table[table["build"] == build].assign(build="int64") for build in ("int32", "int64"))
    pairs = _join(narrow, wide)
    return pairs[pairs["in_before"] & pairs["in_after"]].reset_index(drop=True)


def _join(before: pd.DataFrame, after: pd.DataFrame) -> pd.DataFrame:
    """Columns end in _before and _after. `ran_on` is the device that a row stated, whatever it is paired with."""
    before, after = (side.assign(ran_on=side.get("ran_on", side["device"])) for side in (before, after))
    pairs = before.merge(after, "outer", on=KEY, suffixes=("_before", "_after"), indicator=True)
    presence = pairs.pop("_merge")
    texts = [f"{name}_{side}" for name in _COMPARED_TEXTS for side in ("before", "after")]
    return pairs.fillna(dict.fromkeys(texts, "")).assign(
        in_before=presence != "right_only", in_after=presence != "left_only"
    )


def _mark_earlier_counts(pairs: pd.DataFrame) -> pd.DataFrame:
    """Before it modelled a card, the virtual GPU missed temporaries. Beside today's count, that is a lower bound."""
    for side, other in (("before", "after"), ("after", "before")):
        is_profiled = (pairs[f"ran_on_{side}"] == VIRTUAL) | (pairs[f"suite_{side}"] == PROFILED)
        is_earlier = (
            is_profiled & (pairs[f"memory_source_{side}"] == "") & (pairs[f"memory_source_{other}"] == MODELLED)
        )
        is_earlier &= pairs[f"peak_bytes_{side}"].notna()
        # Its results gave their doubts only in words.
        had_doubt = (pairs[f"open_side_{side}"] == "") & pairs[f"bound_{side}"].astype(str).str.contains(
            _DOUBT_IN_WORDS
        )
        pairs.loc[is_earlier, f"open_side_{side}"] = OpenSide.HIGHER.value
        pairs.loc[had_doubt, f"open_side_{side}"] = OpenSide.EITHER.value
        pairs.loc[is_earlier & ~had_doubt, f"bound_{side}"] = EARLIER_COUNT
    return pairs


def _names_no_device(table: pd.DataFrame) -> bool:
    return bool((table["device"] == "").all())


def _own_devices(table: pd.DataFrame) -> set[str]:
    return set(table.loc[table["stands_in_for"] == "", "device"])


def _rename_device(table: pd.DataFrame, old: str, new: str) -> pd.DataFrame:
    renamed = table.assign(ran_on=table["device"]).replace({"device": {old: new}, "stands_in_for": {old: new}})
    return renamed.sort_values("stands_in_for", kind="stable").drop_duplicates(KEY)


def _spread(deviceless: pd.DataFrame, over: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Give each row the devices on which the other side ran its case. A skip counts only if every device skipped."""
    ran = over["status"] != Status.SKIPPED
    over = over[ran | ~ran.groupby([over["case"], over["build"]]).transform("any")]
    spread = deviceless.drop(columns="device").merge(over[KEY], "left", on=["case", "build"])
    return spread.fillna({"device": ""}).assign(ran_on=""), over
