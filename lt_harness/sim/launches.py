"""The one kind of launch that sim takes, wherever it came from."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from lt_harness.model.cards import DEFAULT_ARCH
from lt_harness.model.launches import Dim3
from lt_harness.model.places import Place
from lt_harness.sim.engine.buffers import VirtualBuffer
from lt_harness.sim.program import Program


@dataclass(frozen=True)
class PackedLaunch:
    program: Program
    grid: Dim3
    block: Dim3
    arguments: Sequence[bytes]  # one for each parameter; a pointer is an address within a VirtualBuffer
    shared_bytes: int = 0  # dynamic
    variables: Mapping[str, bytes] = field(default_factory=dict)  # the contents of device variables, by name
    # Where the "grid", "block" and "shared_bytes" were chosen, for a finding about one of them.
    geometry_places: Mapping[str, Place] = field(default_factory=dict)
    max_shared_bytes: int | None = None  # the opt-in to more dynamic shared memory
    # Buffers whose addresses the kernel finds in other buffers, by the name that a finding gives them.
    indirect_buffers: Mapping[str, VirtualBuffer] = field(default_factory=dict)
    arch: str = DEFAULT_ARCH  # whose limits apply
    has_random_indices: bool = False  # its inputs stand for real ones, whose integers may all be distinct
    widens_overflows: bool = True  # or else it runs once, with a GPU's bits, and a wrong address ends it
    measures_sites: bool = False  # whether its outcome is to say how far each site got

    @property
    def blocks(self) -> int:
        return math.prod(self.grid)

    @property
    def threads_per_block(self) -> int:
        return math.prod(self.block)


def index_of(number: int, extents: Dim3) -> Dim3:
    """Returns the coordinates of a block in its grid, or of a thread in its block."""
    rest, x = divmod(number, extents[0])
    z, y = divmod(rest, extents[1])
    return x, y, z


def number_of(index: Sequence[int], extents: Dim3) -> int:
    x, y, z = index
    return (z * extents[1] + y) * extents[0] + x
