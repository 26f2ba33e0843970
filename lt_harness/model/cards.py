"""The one table of the cards that sim and the virtual GPU can stand for. The figures are from NVIDIA's data sheets."""

from dataclasses import dataclass, replace

from lt_harness.units import MIB

WARP_SIZE = 32
REGISTERS_PER_MULTIPROCESSOR = 65536
RESERVED_SHARED_BYTES = 1024  # the driver's own, in each block
_KIB = 2**10


@dataclass(frozen=True, kw_only=True)
class Card:
    name: str  # as the driver gives it
    capability: tuple[int, int]
    memory_bytes: int  # that a program can use, which is less than the card is sold with
    context_bytes: int = 0  # of that memory, what CUDA's context takes
    multiprocessors: int
    shared_bytes_per_multiprocessor: int
    threads_per_multiprocessor: int
    blocks_per_multiprocessor: int
    l2_cache_bytes: int
    clock_mhz: int
    memory_clock_mhz: int
    memory_bus_bits: int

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
    ),
}

DEFAULT_ARCH = CARDS[DEFAULT_CARD].arch
ARCHITECTURES = {card.arch: next(each for each in CARDS.values() if each.arch == card.arch) for card in CARDS.values()}
MOST_SHARED_BYTES = max(card.shared_bytes_opt_in for card in CARDS.values())
