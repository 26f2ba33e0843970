"""Measures the host memory of all this process's descendants."""

import ctypes
import os
import re
import time
from pathlib import Path

import psutil

from lt_harness.measure.meter import Meter

_PR_SET_CHILD_SUBREAPER = 36
_FIELD = re.compile(rb"^(PPid|Vm(?:Size|HWM|RSS)|Anonymous|Pss_Anon):\s+(\d+)", re.MULTILINE)
_KIB = 1024
_SEARCH_SHARE = 0.1  # of the time, at most, goes to finding processes and what they share


def adopt_orphans() -> None:
    """A child whose parent has exited then stays in this tree."""
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def own_high_water() -> int:
    return _fields(os.getpid(), "status").get(b"VmHWM", 0) * _KIB


class ProcessTreeMeter(Meter):
    """This adds up resident sets, and counts once the pages that a fork shares."""

    source = "rss"

    def __init__(self) -> None:
        self.pids: set[int] = set()
        self._earlier = _descendants()  # such as a shell's `> >(tee log)`
        self._next_search = 0.0
        self._shared: dict[int, int] = {}
        self._used: dict[int, int] = {}
        self._high_water: dict[int, int] = {}
        self._peak = 0

    def read(self) -> int | None:
        if time.perf_counter() >= self._next_search:
            self._search()
        statuses = {pid: status for pid in self.pids if b"VmRSS" in (status := _fields(pid, "status"))}
        own = {pid: status for pid, status in statuses.items() if not _borrows(status, statuses.get(status[b"PPid"]))}
        used = {pid: max(0, status[b"VmRSS"] - self._shared.get(pid, 0)) * _KIB for pid, status in own.items()}
        # The kernel's high-water marks show what came and went between two samples.
        held_throughout = {pid: min(size, self._used.get(pid, 0)) for pid, size in used.items()}
        total_held = sum(held_throughout.values())
        for pid, status in own.items():
            if status[b"VmHWM"] != self._high_water.get(pid):
                mark = (status[b"VmHWM"] - self._shared.get(pid, 0)) * _KIB
                self._peak = max(self._peak, total_held - held_throughout[pid] + mark)
        self._used, self._high_water = used, {pid: status[b"VmHWM"] for pid, status in own.items()}
        return sum(used.values()) if used else None

    def peak(self) -> int:
        return self._peak

    def _search(self) -> None:
        started = time.perf_counter()
        self.pids = _descendants() - self._earlier
        rollups = {pid: _fields(pid, "smaps_rollup") for pid in self.pids} if len(self.pids) > 1 else {}
        self._shared = {
            pid: pages[b"Anonymous"] - pages[b"Pss_Anon"] for pid, pages in rollups.items() if b"Pss_Anon" in pages
        }
        self._next_search = started + (time.perf_counter() - started) / _SEARCH_SHARE


def _descendants() -> set[int]:
    return {child.pid for child in psutil.Process().children(recursive=True)}


def _borrows(status: dict[bytes, int], parent: dict[bytes, int] | None) -> bool:
    """Between vfork and exec, a child shows its parent's memory as its own."""
    return parent is not None and all(status[name] == parent[name] for name in (b"VmSize", b"VmRSS"))


def _fields(pid: int, name: str) -> dict[bytes, int]:
    """Return nothing once the process has gone."""
    try:
        return {field: int(value) for field, value in _FIELD.findall(Path(f"/proc/{pid}/{name}").read_bytes())}
    except OSError:
        return {}
