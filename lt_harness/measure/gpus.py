"""Measures the GPU memory of a process tree, on every card."""

import time

import pynvml

from lt_harness.measure.meter import Meter
from lt_harness.measure.nvml import (
    NVML_ERRORS,
    CardMeter,
    GpuProcessMeter,
    NvmlCard,
    NvmlUnavailable,
    pause_after_listing,
    start_nvml,
)
from lt_harness.measure.process_tree import ProcessTreeMeter


def all_cards() -> dict[NvmlCard, str]:
    """Return each card and its name. Raises NvmlUnavailable if there is none."""
    start_nvml()
    try:
        handles = [pynvml.nvmlDeviceGetHandleByIndex(index) for index in range(pynvml.nvmlDeviceGetCount())]
        cards = {NvmlCard(handle): str(pynvml.nvmlDeviceGetName(handle)) for handle in handles}
    except NVML_ERRORS as error:
        raise NvmlUnavailable(f"NVML cannot list the GPUs: {error}") from None
    if not cards:
        raise NvmlUnavailable("NVML finds no GPU")
    return cards


class TreeOnGpusMeter(Meter):
    """This reads what the driver charges to the tree's processes. Make it before the program starts."""

    source = GpuProcessMeter.source

    def __init__(self, cards: list[NvmlCard], tree: ProcessTreeMeter) -> None:
        self._cards, self._tree = cards, tree
        # In a container the list may hold the host's PIDs, which can equal ours by chance.
        self._strangers = {pid for pid, _ in self._listed()}

    def read(self) -> int:
        started = time.perf_counter()
        used = sum(size for pid, size in self._listed() if pid in self._tree.pids and pid not in self._strangers)
        self.interval = pause_after_listing(time.perf_counter() - started)
        return used

    def _listed(self) -> list[tuple[int, int]]:
        return [entry for card in self._cards for entry in (card.bytes_by_pid() | card.bytes_by_pid(mps=True)).items()]


class CardsGrowthMeter(Meter):
    """This reads how much the cards' use has risen since it was made, whoever caused that."""

    source = CardMeter.source

    def __init__(self, cards: list[NvmlCard]) -> None:
        self._idle = {card: used for card in cards if (used := card.used_bytes()) is not None}

    def read(self) -> int | None:
        rises = [max(0, used - idle) for card, idle in self._idle.items() if (used := card.used_bytes()) is not None]
        return sum(rises) if rises and len(rises) == len(self._idle) else None
