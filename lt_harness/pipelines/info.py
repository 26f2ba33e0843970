"""Describes what this installation can do. Devices are opened as a run opens them, so the answer is a run's."""

import platform
from collections.abc import Callable
from importlib import metadata
from pathlib import Path

import pynvml

from lt_harness.devices.catalogue import choose_devices
from lt_harness.errors import UsageError
from lt_harness.measure.nvml import NVML_ERRORS, NvmlUnavailable, start_nvml
from lt_harness.model.builds import BUILDS, DEFAULT_BUILDS, DEVICES, Build
from lt_harness.run.discovery.project import SHIPPED_ROOT, find_root, operators_in
from lt_harness.run.workers.runner import Runner
from lt_harness.run.workers.worker import DeviceUnavailable
from lt_harness.toolchain.cache import cache_folder
from lt_harness.toolchain.clang import compiler_version
from lt_harness.toolchain.nvrtc import nvrtc_version
from lt_harness.version import __version__

_LIBRARIES = ("numpy", "pandas", "nvidia-ml-py", "ziglang", "cupy-cuda12x", "cupy-cuda13x")


def describe_installation() -> dict[str, dict[str, str]]:
    root = find_root(Path.cwd())
    return {
        "Builds": {name: _build(build) for name, build in BUILDS.items()},
        "Devices": {
            **{name: _or_why_not(_device, name) for name in DEVICES},
            "default": _or_why_not(lambda: choose_devices([])[0]),
        },
        "Versions": {
            "lt-harness": __version__,
            "Python": f"{platform.python_version()} on {platform.machine()}",
            **{found.name: found.version for name in _LIBRARIES for found in metadata.distributions(name=name)},
            "clang": _or_why_not(compiler_version),
            "NVRTC": _or_why_not(lambda: ".".join(map(str, nvrtc_version()))),
            "NVIDIA driver": _or_why_not(_driver),
        },
        "Folders": {
            "project": _or_why_not(_project, root) if root else "none: no suites/ here or above",
            "shipped": _or_why_not(_project, SHIPPED_ROOT),
            "compile cache": str(cache_folder()),
        },
    }


def _or_why_not(describe: Callable[..., str], *arguments: object) -> str:
    try:
        return describe(*arguments)
    except DeviceUnavailable as error:
        return f"unavailable: {error.reason}"
    except (UsageError, NvmlUnavailable, *NVML_ERRORS) as reason:
        return f"unavailable: {reason}"


def _build(build: Build) -> str:
    default = " (default)" if build.name in DEFAULT_BUILDS else ""
    return f"index_t is {' where every offset fits, else '.join(build.index_types)}{default}"


def _device(name: str) -> str:
    with Runner() as runner:
        worker = runner.worker(name)
        memory = f"memory from {worker.meter.source}" if worker.meter else "memory not sampled"
        return "; ".join(filter(None, (worker.ready.hardware, memory, worker.unmeasured)))


def _driver() -> str:
    start_nvml()
    return str(pynvml.nvmlSystemGetDriverVersion())


def _project(root: Path) -> str:
    return f"{root} ({len(operators_in(root))} operators)"
