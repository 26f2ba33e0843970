"""What Triton and its users ask of the GPU's driver."""

from collections.abc import Callable, Sequence
from typing import Any

import triton
from triton.backends.compiler import GPUTarget
from triton.backends.nvidia.driver import CudaDriver

from lt_harness.virtual.gpu import Card

TARGET = GPUTarget("cuda", 10 * Card.capability[0] + Card.capability[1], Card.warp_size)


class _Utilities:
    @staticmethod
    def get_device_properties(device: object) -> dict[str, int]:
        return {
            "max_shared_mem": Card.shared_bytes_opt_in,
            "max_num_regs": Card.registers_per_multiprocessor,
            "multiprocessor_count": Card.multiprocessors,
            "warpSize": Card.warp_size,
            "sm_clock_rate": 1_410_000,  # in kHz, like the next
            "mem_clock_rate": 1_593_000,
            "mem_bus_width": 5120,
        }


def _run_once(call: Callable[[], object], quantiles: Sequence[float] | None = None, **_: object) -> Any:
    """Stands for a benchmark. No time is known, so everything takes the same."""
    call()
    return [1.0] * len(quantiles) if quantiles else 1.0


class _VirtualDriver(CudaDriver):  # type: ignore[misc]
    def __init__(self) -> None:  # the real one loads libcuda
        self.utils = _Utilities()

    @staticmethod
    def is_active() -> bool:
        return True

    def get_current_target(self) -> GPUTarget:
        return TARGET

    def get_device_capability(self, device: object = None) -> tuple[int, int]:
        return Card.capability

    def get_current_device(self) -> int:
        return 0

    def set_current_device(self, device: object) -> None:
        pass

    def get_current_stream(self, device: object = None) -> int:
        return 0

    def get_benchmarker(self) -> Callable[..., Any]:
        return _run_once


def install() -> None:
    drivers = triton.runtime.driver
    drivers._default = _VirtualDriver()
    drivers.reset_active()
