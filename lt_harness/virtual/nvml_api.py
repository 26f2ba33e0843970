"""Under `profile --virtual`, pynvml answers for the modelled card, with this process alone on it."""

import os
import sys
import types
from collections.abc import Callable
from typing import Any

from lt_harness.virtual import patches
from lt_harness.virtual.gpu import CARD, the_gpu
from lt_harness.virtual.profiling import Profiler, the_profiler

_HANDLE = "the virtual GPU"
serves_meters = False  # the harness's own, in a worker that runs the cuda device on the virtual GPU


def install() -> None:
    if profiler := the_profiler():
        for name, answer in _answers(profiler).items():
            if patches.exists(f"pynvml.{name}"):
                patches.wrap(f"pynvml.{name}", _for_the_program(answer))
        patches.wrap("pynvml._nvmlGetFunctionPointer", _for_the_program(_refuse))


def _for_the_program(answer: Callable[..., Any]) -> Callable[..., Any]:
    """The harness's own meters must go on finding only real cards."""

    def call(original: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        caller = sys._getframe(2)
        while caller.f_back and caller.f_globals.get("__name__") in ("pynvml", __name__, patches.__name__):
            caller = caller.f_back
        is_meter = str(caller.f_globals.get("__name__")).startswith("lt_harness.")
        return (original if is_meter and not serves_meters else answer)(*arguments, **options)

    return call


def _refuse(name: str) -> None:
    """A real card lacks some of NVML's figures too, so programs are ready for this error."""
    the_gpu().not_checked("NVML", name)
    raise patches.find("pynvml.NVMLError")(patches.find("pynvml.NVML_ERROR_NOT_SUPPORTED"))


def _answers(profiler: Profiler) -> dict[str, Callable[..., Any]]:
    def used_bytes() -> int:
        profiler.tracker.catch_up()
        return profiler.card.used_bytes if profiler.tracker.allocations else 0

    def memory(handle: str, version: int | None = None) -> Any:
        used, total = used_bytes(), CARD.memory_bytes
        return types.SimpleNamespace(total=total, used=used, free=max(0, total - used), reserved=0)

    def processes(handle: str) -> list[Any]:
        return [types.SimpleNamespace(pid=os.getpid(), usedGpuMemory=used)] if (used := used_bytes()) else []

    def handle(index: int) -> str:
        if index:
            raise patches.find("pynvml.NVMLError")(patches.find("pynvml.NVML_ERROR_INVALID_ARGUMENT"))
        return _HANDLE

    return {
        "nvmlInit": lambda: None,
        "nvmlInitWithFlags": lambda flags: None,
        "nvmlShutdown": lambda: None,
        "nvmlDeviceGetCount": lambda: 1,
        "nvmlDeviceGetHandleByIndex": handle,
        "nvmlDeviceGetHandleByUUID": lambda uuid: _HANDLE,
        "nvmlDeviceGetHandleByPciBusId": lambda bus_id: _HANDLE,
        "nvmlDeviceGetMPSComputeRunningProcesses": lambda handle: [],
        "nvmlDeviceGetIndex": lambda handle: 0,
        "nvmlDeviceGetName": lambda handle: CARD.name,
        "nvmlDeviceGetCudaComputeCapability": lambda handle: CARD.capability,
        "nvmlDeviceGetMemoryInfo": memory,
        **{f"nvmlDeviceGetComputeRunningProcesses{version}": processes for version in ("", "_v2", "_v3")},
        **{f"nvmlDeviceGetGraphicsRunningProcesses{version}": lambda handle: [] for version in ("", "_v2", "_v3")},
    }
