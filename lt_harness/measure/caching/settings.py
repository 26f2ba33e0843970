"""The settings of `PYTORCH_ALLOC_CONF` that change how much is reserved."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from lt_harness.units import MIB

SMALLEST_BLOCK = 512
_VARIABLES = ("PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_ALLOC_CONF")
_WITHOUT_EFFECT = ("pinned_", "release_lock_on_", "graph_capture_")  # how their names begin
_SETTING = re.compile(r"(\w+):(\[[^\]]*\]|[^,]*)(?:,|$)")
_SIZES_IN_MIB = {
    "max_split_size_mb": "max_split_bytes",
    "max_non_split_rounding_mb": "non_split_rounding_bytes",
    "large_segment_size_mb": "large_segment_bytes",
}


@dataclass(frozen=True)
class AllocatorSettings:
    expandable_segments: bool = False
    max_split_bytes: float = math.inf
    non_split_rounding_bytes: int = 20 * MIB
    large_segment_bytes: int = 20 * MIB
    collection_threshold: float = 0.0
    memory_fraction: float = 1.0
    divisions: tuple[tuple[float, int], ...] = ()  # for requests below each size, the steps between powers of two
    is_caching: bool = True

    @classmethod
    def from_environment(cls, environment: Mapping[str, str]) -> Self:
        """Raises ValueError for a setting that is wrong, or that the model lacks."""
        text = next((environment[name] for name in _VARIABLES if name in environment), "")
        return cls(is_caching=environment.get("PYTORCH_NO_CUDA_MEMORY_CACHING") != "1").changed_by(text)

    def changed_by(self, text: str) -> Self:
        text = "".join(text.split())
        if rest := _SETTING.sub("", text):
            raise ValueError(f"the allocator's setting {rest!r}")
        changes: dict[str, Any] = {}
        for name, value in _SETTING.findall(text):
            try:
                changes |= _read(name, value)
            except (KeyError, ValueError):
                raise ValueError(f"the allocator's setting {name}:{value}") from None
        return replace(self, **changes)

    def rounded(self, nbytes: int) -> int:
        """The size of the block that a request needs."""
        step = SMALLEST_BLOCK
        if self.divisions:
            count = next((count for below, count in self.divisions if nbytes < below), self.divisions[-1][1])
            if count > 1 and nbytes > SMALLEST_BLOCK * count:
                step = (1 << nbytes.bit_length() - 1) // count
        return max(SMALLEST_BLOCK, rounded_up(nbytes, step))


def rounded_up(size: int, multiple: int) -> int:
    return size + -size % multiple


def _read(name: str, value: str) -> dict[str, Any]:
    if name in _SIZES_IN_MIB and int(value) > 0:
        return {_SIZES_IN_MIB[name]: int(value) * MIB}
    if name == "expandable_segments":
        return {name: {"True": True, "False": False}[value]}
    if name == "garbage_collection_threshold" and 0 < float(value) < 1:
        return {"collection_threshold": float(value)}
    if name == "per_process_memory_fraction" and 0 <= float(value) <= 1:
        return {"memory_fraction": float(value)}
    if name == "roundup_power2_divisions":
        pairs = [pair.split(":") for pair in value[1:-1].split(",")] if value.startswith("[") else [[">", value]]
        # A size in the list stands for all requests up to the next power of two.
        steps = [(math.inf if mib == ">" else 2 * int(mib) * MIB, int(count)) for mib, count in pairs]
        return {"divisions": tuple(steps)}
    if name.startswith(_WITHOUT_EFFECT) or (name, value) == ("backend", "native"):
        return {}
    raise ValueError
