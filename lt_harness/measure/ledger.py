"""Keeps count of live bytes by site, and remembers who held them at the peak and along the way."""

from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

from lt_harness.model.allocations import UNKNOWN_SITE, AllocationSite, Band, StackedTimeline, line_name, portable_path
from lt_harness.units import MIB

_NAMED_BANDS = 7


class HighWater:
    """This marks the highest moment so far. It keeps the changes since then, so that a new high copies nothing."""

    def __init__(self) -> None:
        self.nbytes = 0
        self.allocations = 0  # how many had been made by then
        self.site = UNKNOWN_SITE  # of the allocation that reached it
        self.step = 0  # that allocation's bytes
        self._changes: defaultdict[AllocationSite, int] = defaultdict(int)

    def follow(self, ledger: "Ledger", site: AllocationSite, change: int) -> None:
        if change > 0 and ledger.live_bytes > self.nbytes:
            self.nbytes, self.allocations, self.site = ledger.live_bytes, ledger.allocations, site
            self.step = change
            self._changes.clear()
        else:
            self._changes[site] += change

    def holders(self, ledger: "Ledger") -> dict[AllocationSite, int]:
        return {site: then for site, now in ledger.live.items() if (then := now - self._changes.get(site, 0))}


class _LedgerPoint(NamedTuple):
    nbytes: int
    allocations: int
    holders: dict[AllocationSite, int]


class Ledger:
    def __init__(self, timeline_points: int = 0) -> None:
        """The timeline gets at most that many points, however long the program runs."""
        self.live: defaultdict[AllocationSite, int] = defaultdict(int)
        self.highest: Counter[AllocationSite] = Counter()  # the most that each site ever held
        self.live_bytes = 0
        self.allocations = 0
        self.peak = HighWater()
        self._most_points = timeline_points
        self._points: list[_LedgerPoint] = []  # the highest moment of each stretch of allocations
        self._stretch = HighWater()
        self._stretch_length = 1

    def add(self, site: AllocationSite, nbytes: int) -> None:
        self.allocations += 1
        self._change(site, nbytes)
        self.highest[site] = max(self.highest[site], self.live[site])
        if self._most_points and self.allocations % self._stretch_length == 0:
            self._end_stretch()

    def remove(self, site: AllocationSite, nbytes: int) -> None:
        self._change(site, -nbytes)

    def timeline(self, root: Path) -> StackedTimeline:
        """The lines that ever held most get a band each, and the others share one."""
        unfinished = [self._stretch_point()] if self._stretch.nbytes else []
        points = [
            _LedgerPoint(0, 0, {}),
            *self._points,
            *unfinished,
            _LedgerPoint(self.live_bytes, self.allocations, self.live),
        ]
        by_line: defaultdict[str, list[int]] = defaultdict(lambda: [0] * len(points))
        for position, point in enumerate(points):
            for site, nbytes in point.holders.items():
                by_line[line_name(portable_path(site.file, root), site.line)][position] += nbytes
        names = sorted(by_line, key=lambda name: -max(by_line[name]))
        series = {name: by_line[name] for name in names[:_NAMED_BANDS]}
        if others := [by_line[name] for name in names[_NAMED_BANDS:]]:
            series["other lines"] = [sum(column) for column in zip(*others, strict=True)]
        bands = [Band(name, [round(nbytes / MIB, 4) for nbytes in values]) for name, values in series.items()]
        reached_at = line_name(portable_path(self.peak.site.file, root), self.peak.site.line)
        return StackedTimeline([point.allocations for point in points], bands, self.peak.allocations, reached_at)

    def _change(self, site: AllocationSite, change: int) -> None:
        self.live[site] += change
        self.live_bytes += change
        self.peak.follow(self, site, change)
        self._stretch.follow(self, site, change)

    def _stretch_point(self) -> _LedgerPoint:
        return _LedgerPoint(self._stretch.nbytes, self._stretch.allocations, self._stretch.holders(self))

    def _end_stretch(self) -> None:
        self._points.append(self._stretch_point())
        self._stretch = HighWater()
        if len(self._points) == self._most_points:
            pairs = zip(self._points[::2], self._points[1::2], strict=True)
            self._points = [max(pair, key=lambda point: point.nbytes) for pair in pairs]
            self._stretch_length *= 2
