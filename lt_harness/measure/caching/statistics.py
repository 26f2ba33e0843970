"""The counters behind `torch.cuda.memory_stats()`."""

from typing import Any

_KINDS = ("allocation", "segment", "active", "inactive_split")
_KINDS_IN_BYTES = ("allocated_bytes", "reserved_bytes", "active_bytes", "inactive_split_bytes", "requested_bytes")
_EVENTS = (
    "num_alloc_retries",
    "num_ooms",
    "num_oom_rejections",
    "num_sync_all_streams",
    "num_device_alloc",
    "num_device_free",
)


class Level:
    """A figure that rises and falls. One of a pool also moves the `total` of both pools."""

    __slots__ = ("allocated", "current", "freed", "highest", "peak", "total")

    def __init__(self, total: "Level | None" = None) -> None:
        self.current = self.peak = self.allocated = self.freed = 0
        self.highest = 0  # unlike `peak`, the program cannot reset it
        self.total = total

    def rise(self, amount: int) -> None:
        self.current += amount
        self.allocated += amount
        if self.current > self.peak:
            self.peak = self.current
            self.highest = max(self.highest, self.peak)
        if self.total:
            self.total.rise(amount)

    def fall(self, amount: int) -> None:
        self.current -= amount
        self.freed += amount
        if self.total:
            self.total.fall(amount)

    def as_dict(self) -> dict[str, int]:
        return {"current": self.current, "peak": self.peak, "allocated": self.allocated, "freed": self.freed}


class AllocatorStatistics:
    def __init__(self) -> None:
        self.all = {kind: Level() for kind in (*_KINDS, *_KINDS_IN_BYTES)}
        self.small = {kind: Level(total) for kind, total in self.all.items()}
        self.large = {kind: Level(total) for kind, total in self.all.items()}
        self.oversize = {"oversize_allocations": Level(), "oversize_segments": Level()}
        self.events = dict.fromkeys(_EVENTS, 0)

    def as_dict(self) -> dict[str, Any]:
        """In the nested form that PyTorch's binding returns."""
        pools = {"all": self.all, "small_pool": self.small, "large_pool": self.large}
        by_pool = {kind: {name: levels[kind].as_dict() for name, levels in pools.items()} for kind in self.all}
        return {**self.events, **by_pool, **{kind: level.as_dict() for kind, level in self.oversize.items()}}

    def reset_peaks(self) -> None:
        for level in self._levels():
            level.peak = level.current

    def reset_sums(self) -> None:
        self.events = dict.fromkeys(_EVENTS, 0)
        for level in self._levels():
            level.allocated = level.freed = 0

    def _levels(self) -> list[Level]:
        return [level for levels in (self.all, self.small, self.large, self.oversize) for level in levels.values()]
