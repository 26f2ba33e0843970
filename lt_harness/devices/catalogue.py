"""Which devices there are, and why one is not available. Nothing here touches a GPU's memory."""

import importlib.util
import os
import platform
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from lt_harness.errors import UsageError

if TYPE_CHECKING:
    from lt_harness.devices.backend import Backend

_INSTALL_CUPY = "install lt-harness with the extra for your driver, [cuda12] or [cuda13]"


def open_backend(name: str) -> "Backend":
    """Raises UsageError, with the reason, for a device that is not there."""
    if name == "cuda":
        if not has_cupy():
            raise UsageError(f"CuPy is not installed; {_INSTALL_CUPY}")
        from lt_harness.devices.cuda.backend import CudaBackend

        return CudaBackend()
    from lt_harness.toolchain.clang import compiler_version

    compiler_version()
    if name == "sim":
        from lt_harness.devices.sim import SimBackend

        return SimBackend()
    from lt_harness.devices.cpu.backend import CpuBackend

    return CpuBackend()


def choose_devices(named: Sequence[str]) -> list[str]:
    """Returns the named devices, or else cuda where there is an NVIDIA GPU and cpu where there is none."""
    if named:
        return list(dict.fromkeys(named))
    if not has_nvidia_gpu():
        return ["cpu"]
    if not has_cupy():
        raise UsageError(
            f"this machine has an NVIDIA GPU, but CuPy is not installed. To use the GPU, {_INSTALL_CUPY}; "
            "to run without it, pass --device cpu."
        )
    return ["cuda"]


def has_cupy() -> bool:
    return importlib.util.find_spec("cupy") is not None


def has_nvidia_gpu() -> bool:
    from lt_harness.measure.nvml import gpu_count

    # A device node counts too: a GPU whose driver is broken should stop the run, not move it to the CPU.
    return any(Path("/dev").glob("nvidia[0-9]*")) or gpu_count() > 0


def cpu_threads() -> int:
    chosen = os.environ.get("LT_HARNESS_THREADS")
    if not chosen:
        return len(os.sched_getaffinity(0))
    if not chosen.isdecimal() or not 1 <= int(chosen) <= 1024:
        raise UsageError(f"LT_HARNESS_THREADS is {chosen!r}; set it to a whole number from 1 to 1024, or unset it")
    return int(chosen)


def cpu_model() -> str:
    named = re.search(r"^model name\s*:\s*(.+)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return f"{named[1] if named else platform.machine()}, {cpu_threads()} threads"
