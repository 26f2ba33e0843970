"""The GPU architectures that the devices without a GPU can stand for."""

from dataclasses import dataclass

_RESERVED_SHARED_BYTES = 1024  # the driver's own, in each block


@dataclass(frozen=True)
class Architecture:
    """Its counts are those of the usual card: an A100 for sm_80, and an H100 for sm_90."""

    capability: tuple[int, int]
    multiprocessors: int
    shared_bytes_per_multiprocessor: int
    l2_cache_bytes: int

    @property
    def shared_bytes_opt_in(self) -> int:
        """Returns the most shared memory that a block can have, static and dynamic together."""
        return self.shared_bytes_per_multiprocessor - _RESERVED_SHARED_BYTES

    @property
    def macro(self) -> int:
        """Returns the value of `__CUDA_ARCH__`."""
        major, minor = self.capability
        return 100 * major + 10 * minor


DEFAULT_ARCH = "sm_80"
ARCHITECTURES = {
    "sm_80": Architecture((8, 0), 108, 164 * 2**10, 40 * 2**20),
    "sm_90": Architecture((9, 0), 132, 228 * 2**10, 50 * 2**20),
}
MOST_SHARED_BYTES = max(architecture.shared_bytes_opt_in for architecture in ARCHITECTURES.values())
