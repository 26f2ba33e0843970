"""Finds the source lines whose bytes differ between two results. A line is known again after it has moved."""

from collections.abc import Iterator, Sequence
from operator import attrgetter

import pandas as pd

from lt_harness.compare.limits import Judgement
from lt_harness.model.allocations import LineShare, line_name
from lt_harness.results.table import KEY

_LINES_OF = {"peak_bytes": "allocations", "held_bytes": "held"}
_COLUMNS = [*KEY, "metric", "file", "line", "op", "source", "before", "after", "delta"]
# What two lines must share to be one, surest first: the same text in the same function, then in a renamed function,
# then in another file, and last an edited line that still calls the same operator.
_LIKENESSES = (("file", "function", "source"), ("file", "source"), ("source",), ("file", "function"))


def changed_lines(pairs: pd.DataFrame, change: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """Return a row for each line of each figure that moved, with its pair's index. The largest growth comes first."""
    rows, index = [], []
    for metric, column in _LINES_OF.items():
        figures = change[metric]
        moved = pairs[(figures["verdict"] != Judgement.NOT_JUDGED) & (figures["delta"] != 0)]
        names = [*KEY, f"{column}_before", f"{column}_after", f"{metric}_before", f"{metric}_after"]
        for pair, case, build, device, before, after, bytes_before, bytes_after in moved[names].itertuples():
            if (bytes_before and not before) or (bytes_after and not after):  # as in a baseline, which has no lines
                continue
            for old, new in match_lines(before, after):
                share, sizes = new or old, [side.bytes if side else 0 for side in (old, new)]
                if share and (delta := sizes[1] - sizes[0]):
                    place = [share.file, share.line, share.op, share.source]
                    rows.append([case, build, device, metric, *place, *sizes, delta])
                    index.append(pair)
    return pd.DataFrame(rows, index, _COLUMNS).sort_values("delta", ascending=False, kind="stable")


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
