"""Finds the source lines whose bytes differ between two results. A line is known again after it has moved."""

from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

import pandas as pd

from lt_harness.compare.limits import Judgement
from lt_harness.model.allocations import LineShare, line_name
from lt_harness.results.table import KEY

_LINES_OF = {"peak_bytes": "allocations", "held_bytes": "held"}
_COLUMNS = [*KEY, "metric", "file", "line", "op", "source", "before", "after", "delta", "peak_moved"]
_SIDES = ("before", "after")
_place = attrgetter("file", "line", "op")
# What two lines must share to be one, surest first: the same text in the same function, then in a renamed function,
# then in another file, and last an edited line that still calls the same operator.
_LIKENESSES = (("file", "function", "source"), ("file", "source"), ("source",), ("file", "function"))


class _ShareChange(NamedTuple):
    share: LineShare
    before: int
    after: int


def changed_lines(pairs: pd.DataFrame, change: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """Return a row for each line of each figure that moved, with its pair's index. The largest growth comes first."""
    rows, index = [], []
    for metric, column in _LINES_OF.items():
        figures = change[metric]
        moved = pairs[(figures["verdict"] != Judgement.NOT_JUDGED) & (figures["delta"] != 0)]
        for number, pair in zip(moved.index, moved.to_dict("records"), strict=True):
            if any(pair[f"{metric}_{side}"] and not pair[f"{column}_{side}"] for side in _SIDES):
                continue  # as in a baseline, which has no lines
            changes, move = _changes(pair, column), ""
            if metric == "peak_bytes":
                changes, move = _allow_for_a_move(pair, changes)
            for share, before, after in changes:
                place = [share.file, share.line, share.op, share.source]
                rows.append([*(pair[key] for key in KEY), metric, *place, before, after, after - before, move])
                index.append(number)
    return pd.DataFrame(rows, index, _COLUMNS).sort_values("delta", ascending=False, kind="stable")


def _changes(pair: dict[Any, Any], column: str) -> list[_ShareChange]:
    """Return the lines whose bytes differ, the largest growth first."""
    changes = []
    for old, new in match_lines(*(pair[f"{column}_{side}"] for side in _SIDES)):
        before, after = (side.bytes if side else 0 for side in (old, new))
        if (share := new or old) and before != after:
            changes.append(_ShareChange(share, before, after))
    return sorted(changes, key=lambda change: change.before - change.after)


def _allow_for_a_move(pair: dict[Any, Any], at_peak: list[_ShareChange]) -> tuple[list[_ShareChange], str]:
    """At another moment, lines that did not change hold other bytes. Then the most that each ever held tells more.

    Returns the changes to show, and how the peak moved, if it did.
    """
    old, new = (pair[f"reached_by_{side}"] for side in _SIDES)
    if not (old and new):
        return at_peak, ""
    of_their_own = _changes(pair, "line_peaks")
    grown = {_place(change.share) for change in of_their_own if change.after > change.before}
    is_same_line = next(match_lines([old], [new])) == (old, new)
    if is_same_line and (not at_peak or not grown or _place(at_peak[0].share) in grown):
        return at_peak, ""
    start, end = (line_name(share.file, share.line) + (f" ({share.op})" if share.op else "") for share in (old, new))
    move = f"to another call of {end}" if is_same_line else f"from base's {start} to {end}"
    # A line that grew and holds nothing at the new peak has no part in it.
    present = {_place(share) for share in pair["allocations_after"]}
    telling = [change for change in of_their_own if change.after < change.before or _place(change.share) in present]
    return (telling if grown & present else at_peak), move


def match_lines(
    before: Sequence[LineShare], after: Sequence[LineShare]
) -> Iterator[tuple[LineShare | None, LineShare | None]]:
    """Yield each line of either side once, beside its counterpart if it has one."""
    in_order = attrgetter("file", "line")
    old, new = (dict(enumerate(sorted(side, key=in_order))) for side in (before, after))
    for likeness in _LIKENESSES:
        # Of several lines that are alike, those with equal bytes are paired first, so that they do not look changed.
        for names in ((*likeness, "bytes"), likeness):
            key = attrgetter("op", *names)
            waiting: dict[object, list[int]] = {}
            for number in reversed(old):
                waiting.setdefault(key(old[number]), []).append(number)
            for number, share in list(new.items()):
                if waiting.get(key(share)) and (share.source or "file" in likeness):
                    yield old.pop(waiting[key(share)].pop()), new.pop(number)
    yield from ((share, None) for share in old.values())
    yield from ((None, share) for share in new.values())


def top_lines(lines: pd.DataFrame) -> "pd.Series[str]":
    """Return the line that grew most in each pair, given one figure's lines."""
    top = lines[(lines["delta"] > 0) & ~lines.index.duplicated()]
    return pd.Series(list(map(line_name, top["file"], top["line"])), top.index, dtype=object)
