"""Measures host memory on Linux: a process's resident set, and how much more it may take."""

import ctypes
import functools
import mmap
import re
import resource
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from lt_harness.measure.meter import Meter

_CGROUPS = Path("/sys/fs/cgroup")
# The files that hold the limit and the use, and the statistic for cache that the kernel can take back.
_CGROUP_V2 = ("memory.max", "memory.current", "inactive_file")
_CGROUP_V1 = ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file")


class ResidentSetMeter(Meter):
    source = "rss"

    def __init__(self, pid: int) -> None:
        self._proc = Path(f"/proc/{pid}")
        self._peak_was_reset = False

    def read(self) -> int | None:
        try:
            return int((self._proc / "statm").read_bytes().split()[1]) * mmap.PAGESIZE or None  # 0 once it has died
        except OSError:
            return None

    def reset_peak(self) -> None:
        self._peak_was_reset = False
        with suppress(OSError):  # some sandboxes forbid it, and then the samples stand alone
            (self._proc / "clear_refs").write_bytes(b"5")
            self._peak_was_reset = True

    def peak(self) -> int | None:
        with suppress(OSError):
            if self._peak_was_reset and (mark := re.search(rb"VmHWM:\s*(\d+)", (self._proc / "status").read_bytes())):
                return int(mark[1]) * 1024
        return None


def available_bytes() -> int:
    """Return what this process can still take, within its container's limit and its own."""
    room = [psutil.virtual_memory().available, *cgroup_headroom(Path("/proc/self/cgroup"), _CGROUPS)]
    address_limit = resource.getrlimit(resource.RLIMIT_AS)[0]
    if address_limit != resource.RLIM_INFINITY:
        room.append(address_limit - psutil.Process().memory_info().vms)
    return max(0, min(room))


def cgroup_headroom(membership: Path, mount: Path) -> Iterator[int]:
    for folder, (limit_file, use_file, cache_statistic) in _limited_cgroups(membership, mount):
        with suppress(OSError, ValueError):
            cache = re.search(rf"^{cache_statistic} (\d+)", (folder / "memory.stat").read_text(), re.MULTILINE)
            in_use = int((folder / use_file).read_text()) - (int(cache[1]) if cache else 0)
            yield int((folder / limit_file).read_text()) - in_use


@functools.cache
def _limited_cgroups(membership: Path, mount: Path) -> list[tuple[Path, tuple[str, str, str]]]:
    """Return this process's memory cgroup and its ancestors, where they set a limit.

    A container sees its own as the root.
    """
    limited = []
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controllers, path = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        root, files = (mount / "memory", _CGROUP_V1) if controllers else (mount, _CGROUP_V2)
        own = Path(path.lstrip("/"))
        for folder in (root / part for part in (own, *own.parents)):
            with suppress(OSError, ValueError):  # absent, or "max"
                if int((folder / files[0]).read_text()) < 2**60:
                    limited.append((folder, files))
    return limited


def trim_heap() -> None:
    """glibc keeps freed memory resident until asked."""
    _libc().malloc_trim(0)


class _HeapStatistics(ctypes.Structure):
    """This is glibc's `struct mallinfo`. Its successor with wider fields needs glibc 2.33."""

    _fields_ = [
        (name, ctypes.c_uint)
        for names in (
            ("arena", "ordblks", "smblks", "hblks", "hblkhd"),
            ("usmblks", "fsmblks", "uordblks", "fordblks", "keepcost"),
        )
        for name in names
    ]


def heap_bytes() -> int:
    """Return what this process holds from `malloc`, touched or not. The count wraps at 4 GiB."""
    mallinfo = _libc().mallinfo
    mallinfo.restype = _HeapStatistics
    statistics = mallinfo()
    return int(statistics.uordblks + statistics.hblkhd)


@functools.cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None)
