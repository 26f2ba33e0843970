"""The one table of the cards that sim and the virtual GPU can stand for.

The figures are from NVIDIA's data sheets, but for the contexts: those are estimates for CUDA 12 and later, which load a
kernel only when it is used.
"""

from dataclasses import dataclass, replace

from lt_harness.units import MIB

WARP_SIZE = 32
REGISTERS_PER_MULTIPROCESSOR = 65536
RESERVED_SHARED_BYTES = 1024  # the driver's own, in each block
_KIB = 2**10
_SCHEDULERS, _REGISTER_UNIT = 4, 8  # each scheduler has its share of the registers, and gives threads eight at a time


@dataclass(frozen=True, kw_only=True)
class Card:
    name: str  # as the driver gives it
    capability: tuple[int, int]
    memory_bytes: int  # that a program can use, which is less than the card is sold with
    context_bytes: int  # of that memory, what CUDA's context takes
    multiprocessors: int
    shared_bytes_per_multiprocessor: int
    threads_per_multiprocessor: int
    blocks_per_multiprocessor: int
    l2_cache_bytes: int
    clock_mhz: int
    memory_clock_mhz: int
    memory_bus_bits: int
    float_flops: float
    half_flops: float  # on tensor cores, dense
    cublas_workspace_bytes: int  # that PyTorch gives each thread and stream

    @property
    def bytes_per_second(self) -> float:
        return 2e6 * self.memory_clock_mhz * self.memory_bus_bits / 8

    @property
    def arch(self) -> str:
        major, minor = self.capability
        return f"sm_{major}{minor}"

    @property
    def shared_bytes_opt_in(self) -> int:
        """The most shared memory that a block can have, static and dynamic together."""
        return self.shared_bytes_per_multiprocessor - RESERVED_SHARED_BYTES

    @property
    def arch_macro(self) -> int:
        """The value of `__CUDA_ARCH__`."""
        major, minor = self.capability
        return 100 * major + 10 * minor

    def occupancy(self, threads: int, registers: int, shared_bytes: int) -> float:
        """Returns the share of a multiprocessor's warps that blocks of this kind can fill."""
        warps, most_warps = -(-threads // WARP_SIZE), self.threads_per_multiprocessor // WARP_SIZE
        per_warp = -(-registers // _REGISTER_UNIT) * _REGISTER_UNIT * WARP_SIZE
        by_registers = REGISTERS_PER_MULTIPROCESSOR // _SCHEDULERS // per_warp * _SCHEDULERS // warps
        by_shared = self.shared_bytes_per_multiprocessor // (shared_bytes + RESERVED_SHARED_BYTES)
        return min(self.blocks_per_multiprocessor, most_warps // warps, by_registers, by_shared) * warps / most_warps


_A100 = Card(
    name="NVIDIA A100-SXM4-80GB",
    capability=(8, 0),
    memory_bytes=81_152 * MIB,
    multiprocessors=108,
    shared_bytes_per_multiprocessor=164 * _KIB,
    threads_per_multiprocessor=2048,
    blocks_per_multiprocessor=32,
    l2_cache_bytes=40 * MIB,
    clock_mhz=1410,
    memory_clock_mhz=1593,
    memory_bus_bits=5120,
    context_bytes=500 * MIB,
    float_flops=19.5e12,
    half_flops=312e12,
    cublas_workspace_bytes=8320 * _KIB,
)
_H100 = replace(
    _A100,
    name="NVIDIA H100 80GB HBM3",
    capability=(9, 0),
    memory_bytes=81_090 * MIB,
    multiprocessors=132,
    shared_bytes_per_multiprocessor=228 * _KIB,
    l2_cache_bytes=50 * MIB,
    clock_mhz=1980,
    memory_clock_mhz=2619,
    context_bytes=620 * MIB,
    float_flops=67e12,
    half_flops=989e12,
    cublas_workspace_bytes=32 * MIB,
)
_RTX_3090 = Card(
    name="NVIDIA GeForce RTX 3090",
    capability=(8, 6),
    memory_bytes=24_260 * MIB,
    multiprocessors=82,
    shared_bytes_per_multiprocessor=100 * _KIB,
    threads_per_multiprocessor=1536,
    blocks_per_multiprocessor=16,
    l2_cache_bytes=6 * MIB,
    clock_mhz=1695,
    memory_clock_mhz=9751,
    memory_bus_bits=384,
    context_bytes=310 * MIB,
    float_flops=35.6e12,
    half_flops=71e12,
    cublas_workspace_bytes=8320 * _KIB,
)
_RTX_4090 = replace(
    _RTX_3090,
    name="NVIDIA GeForce RTX 4090",
    capability=(8, 9),
    memory_bytes=24_210 * MIB,
    multiprocessors=128,
    blocks_per_multiprocessor=24,
    l2_cache_bytes=72 * MIB,
    clock_mhz=2520,
    memory_clock_mhz=10501,
    context_bytes=450 * MIB,
    float_flops=82.6e12,
    half_flops=165e12,
)

DEFAULT_CARD = "a100-80gb"
# The first card of each architecture is the one that `--arch` chooses.
CARDS = {
    DEFAULT_CARD: _A100,
    "a100-40gb": replace(_A100, name="NVIDIA A100-SXM4-40GB", memory_bytes=40_440 * MIB, memory_clock_mhz=1215),
    "h100": _H100,
    "h200": replace(_H100, name="NVIDIA H200", memory_bytes=143_156 * MIB, memory_clock_mhz=3201, memory_bus_bits=6016),
    "b200": replace(
        _H100,
        name="NVIDIA B200",
        capability=(10, 0),
        memory_bytes=182_640 * MIB,
        multiprocessors=148,
        l2_cache_bytes=126 * MIB,
        clock_mhz=1965,
        memory_clock_mhz=3996,
        memory_bus_bits=7680,
        context_bytes=700 * MIB,
        float_flops=75e12,
        half_flops=2250e12,
    ),
    "rtx-3090": _RTX_3090,
    "rtx-4090": _RTX_4090,
    "rtx-5090": replace(
        _RTX_4090,
        name="NVIDIA GeForce RTX 5090",
        capability=(12, 0),
        memory_bytes=32_110 * MIB,
        multiprocessors=170,
        l2_cache_bytes=96 * MIB,
        clock_mhz=2407,
        memory_clock_mhz=14001,
        memory_bus_bits=512,
        context_bytes=590 * MIB,
        float_flops=105e12,
        half_flops=210e12,
        cublas_workspace_bytes=32 * MIB,
    ),
}

DEFAULT_ARCH = CARDS[DEFAULT_CARD].arch
ARCHITECTURES = {card.arch: next(each for each in CARDS.values() if each.arch == card.arch) for card in CARDS.values()}
MOST_SHARED_BYTES = max(card.shared_bytes_opt_in for card in CARDS.values())
