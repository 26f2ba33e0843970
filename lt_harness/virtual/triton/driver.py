"""What Triton and its users ask of the GPU's driver."""

import triton
from triton.backends.compiler import GPUTarget
from triton.backends.nvidia.driver import CudaDriver

from lt_harness.model.cards import REGISTERS_PER_MULTIPROCESSOR, WARP_SIZE
from lt_harness.virtual import patches
from lt_harness.virtual.gpu import CARD

TARGET = GPUTarget("cuda", 10 * CARD.capability[0] + CARD.capability[1], WARP_SIZE)


class _Utilities:
    @staticmethod
    def get_device_properties(device: object) -> dict[str, int]:
        return {
            "max_shared_mem": CARD.shared_bytes_opt_in,
            "max_num_regs": REGISTERS_PER_MULTIPROCESSOR,
            "multiprocessor_count": CARD.multiprocessors,
            "warpSize": WARP_SIZE,
            "sm_clock_rate": 1000 * CARD.clock_mhz,  # in kHz, like the next
            "mem_clock_rate": 1000 * CARD.memory_clock_mhz,
            "mem_bus_width": CARD.memory_bus_bits,
        }


class _VirtualDriver(CudaDriver):  # type: ignore[misc]
    def __init__(self) -> None:  # the real one loads libcuda
        self.utils = _Utilities()

    @staticmethod
    def is_active() -> bool:
        return True

    def get_current_target(self) -> GPUTarget:
        return TARGET

    def get_device_capability(self, device: object = None) -> tuple[int, int]:
        return CARD.capability

    def get_current_device(self) -> int:
        return 0

    def set_current_device(self, device: object) -> None:
        pass

    def get_current_stream(self, device: object = None) -> int:
        return 0


def install() -> None:
    patches.replace({"triton.runtime.driver._default": _VirtualDriver()})
    triton.runtime.driver.reset_active()
