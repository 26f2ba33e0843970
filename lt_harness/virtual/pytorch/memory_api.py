"""What `torch.cuda` says of memory: under `profile`, the modelled card's figures.

A check models no card. It gives the bytes of tensors, and says that all is free, so that a test which skips itself on
a full card runs.
"""

import sys
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch

from lt_harness.measure.caching.allocator import CachingAllocator
from lt_harness.measure.caching.settings import AllocatorSettings
from lt_harness.measure.caching.snapshot import AllocatorRecorder
from lt_harness.virtual import patches
from lt_harness.virtual.gpu import CARD, the_gpu
from lt_harness.virtual.profiling import Profiler, the_profiler
from lt_harness.virtual.pytorch.operators import refuse
from lt_harness.virtual.pytorch.shim import shim

Bindings = dict[str, Callable[..., Any]]


def free_dead_tensors() -> None:
    while address := shim().lt_take_freed():
        the_gpu().memory.free(address)


def out_of_memory_message(nbytes: int) -> str:
    """Programs know the error by how PyTorch words it."""
    free, total = free_and_total()
    allocated, reserved = torch.cuda.memory_allocated(), torch.cuda.memory_reserved()
    asked, free_text, total_text, allocated_text, cached = (
        f"{each / 2**30:.2f} GiB" if each > 2**30 else f"{each / 2**20:.2f} MiB"
        for each in (nbytes, free, total, allocated, reserved - allocated)
    )
    return (
        f"CUDA out of memory. Tried to allocate {asked}. GPU 0 has a total capacity of {total_text} of which "
        f"{free_text} is free. Of the allocated memory {allocated_text} is allocated by PyTorch, and {cached} is "
        "reserved by PyTorch but unallocated. (These are the figures of lt-harness's model.)"
    )


def free_and_total() -> tuple[int, int]:
    profiler = the_profiler()
    return profiler.free_bytes if profiler else CARD.memory_bytes, CARD.memory_bytes


class _TensorsAlone:
    def __init__(self) -> None:
        self.allocator = CachingAllocator(AllocatorSettings())  # never used, but it has every counter
        self.recorder = AllocatorRecorder(self.allocator, tuple, float)

    def statistics(self) -> dict[str, Any]:
        memory, statistics = the_gpu().memory, self.allocator.statistics.as_dict()
        for kind in ("allocated", "reserved", "active", "requested"):
            statistics[f"{kind}_bytes"]["all"] |= {"current": memory.allocated_bytes, "peak": memory.peak_bytes}
        return statistics

    def reset_peaks(self) -> None:
        the_gpu().memory.peak_bytes = the_gpu().memory.allocated_bytes

    def empty_cache(self) -> None:
        """There is none."""

    def change_settings(self, change: Callable[[AllocatorSettings], AllocatorSettings]) -> None:
        """None has an effect here."""


class _Modelled:
    def __init__(self, profiler: Profiler) -> None:
        self._tracker = profiler.tracker
        self.allocator, self.recorder = profiler.card.allocator, profiler.recorder
        self.statistics = self.allocator.statistics.as_dict
        self.reset_peaks = self.allocator.statistics.reset_peaks
        self.change_settings = profiler.change_settings

    def empty_cache(self) -> None:
        with self._tracker.lock:
            for card in self._tracker.cards:
                card.empty_cache()


def install(is_cpu_build: bool) -> None:
    profiler = the_profiler()
    memory = _Modelled(profiler) if profiler else _TensorsAlone()
    is_ours_to_record = memory.recorder.is_recording

    def statistics(index: int) -> dict[str, Any]:
        largest_split = memory.allocator.settings.max_split_bytes
        return memory.statistics() | {"max_split_size": largest_split if largest_split < sys.maxsize else -1}

    def record(is_on: object, most_events: int, clear: bool) -> None:
        if is_on and not is_ours_to_record:
            memory.recorder.start(most_events, clear)
        elif not is_ours_to_record:
            memory.recorder.stop()

    def set_fraction(fraction: float, index: int) -> None:
        memory.change_settings(lambda settings: replace(settings, memory_fraction=fraction))

    bindings: Bindings = {
        "_cuda_memoryStats": statistics,
        "_cuda_resetPeakMemoryStats": lambda index: memory.reset_peaks(),
        "_cuda_resetAccumulatedMemoryStats": lambda index: memory.allocator.statistics.reset_sums(),
        "_cuda_emptyCache": memory.empty_cache,
        "_cuda_setMemoryFraction": set_fraction,
        "_cuda_getMemoryFraction": lambda index: memory.allocator.settings.memory_fraction,
        "_cuda_getAllocatorBackend": lambda: "native",
        "_cuda_memorySnapshot": lambda pool: memory.recorder.snapshot(),
        "_cuda_record_memory_history": lambda on, context, stacks, most, clear, *_: record(on, most, clear),
        "_cuda_record_memory_history_legacy": lambda on, context, most, *rest: record(on, most, rest[2]),
        "_cuda_isHistoryEnabled": lambda: memory.recorder.is_recording,
        "_cuda_attach_out_of_memory_observer": lambda observer: None,
        "_cuda_hostMemoryStats": dict,
        "_cuda_resetPeakHostMemoryStats": lambda: None,
        "_cuda_resetAccumulatedHostMemoryStats": lambda: None,
        "_host_emptyCache": lambda: None,
        "_accelerator_isAllocatorInitialized": lambda: True,
        "_accelerator_getDeviceStats": statistics,
        "_accelerator_resetPeakStats": lambda index: memory.reset_peaks(),
        "_accelerator_resetAccumulatedStats": lambda index: memory.allocator.statistics.reset_sums(),
        "_accelerator_emptyCache": memory.empty_cache,
        "_accelerator_getMemoryInfo": lambda index: free_and_total(),
        "_accelerator_setAllocatorSettings": lambda text: memory.change_settings(lambda old: old.changed_by(text)),
    }
    table = {f"torch._C.{name}": _once_freed(function) for name, function in bindings.items()}
    patches.replace(table, may_be_absent=is_cpu_build)
    # The real cards are hidden, so PyTorch would find none to give NVML's number of.
    patches.replace({f"torch.cuda.{where}_get_nvml_device_index": lambda device: 0 for where in ("", "memory.")})
    if not profiler:
        patches.replace({"torch.cuda._get_pynvml_handler": lambda *args: refuse("torch.cuda's figures from NVML")})


def _once_freed(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*arguments: Any) -> Any:
        free_dead_tensors()
        return function(*arguments)

    return call
