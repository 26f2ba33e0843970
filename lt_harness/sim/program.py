"""A kernel as the engine runs it."""

from dataclasses import dataclass, replace
from enum import Flag, auto
from typing import NamedTuple

import numpy as np

from lt_harness.model.places import Place
from lt_harness.model.signatures import Parameter
from lt_harness.model.tensors import Array
from lt_harness.sim.analysis.steering import ElementUse
from lt_harness.sim.engine.layout import Flag as InstructionFlag
from lt_harness.sim.engine.layout import Op, Space
from lt_harness.sim.fields import Field
from lt_harness.sim.ir import Variable
from lt_harness.sim.tile_memory import TileMemory
from lt_harness.sim.wording import Wording


class Trait(Flag):
    """What the code around an instruction shows about it, for the rules in excuses.py."""

    NONE = 0
    # The other half of a bit idiom is in the code, and that idiom may fairly end at this kind of sink.
    IDIOM_FOR_OUTPUT = auto()
    IDIOM_FOR_BRANCH = auto()
    IDIOM_FOR_FLOAT = auto()
    SUMS_DATA = auto()  # both terms come from the elements of buffers
    MULTIPLIES_POSITIONS = auto()  # both factors change with the thread or the iteration
    PLAIN_PRODUCT = auto()  # no factor is a large constant, or the product's own earlier value
    # One factor is a position, and the product goes straight into a remainder by a size: `i * step % n`.
    FIRST_IS_STEP = auto()
    SECOND_IS_STEP = auto()
    SEEDS_GENERATOR = auto()  # the result is a position that is then scrambled, and its upper bits go nowhere


class Site(NamedTuple):
    """What a finding says about an instruction."""

    place: Place | None
    variable: Variable | None = None  # that holds its result
    traits: Trait = Trait.NONE
    symbol: str = ""  # of its operation, and how many like it lie around it; see analysis/sites.py
    depth: int = 0
    in_library: bool = False  # it comes from a library's header, inlined at that place
    assigned_to: Variable | None = None  # if the instruction is nothing but the assignment to a signed variable
    is_short_mask: bool = False  # it is the narrowing within `offset & ~31u`
    trap_message: str = ""
    unsupported: str = ""  # what sim lacks, if the instruction is a trap in its place


class OwnArray(NamedTuple):
    """Memory that the kernel declares itself."""

    name: str
    space: Space
    size: int | None  # None for dynamic shared memory
    contents: bytes = b""


class DeviceVariable(NamedTuple):
    """A `__constant__` or `__device__` variable, which host code can set."""

    field: Field
    array: int  # its number among the program's arrays
    needs_setting: bool  # it has no initialiser, and the kernel never writes it


class KernelParameter(NamedTuple):
    field: Field
    place: Place | None
    in_memory: bool  # as structs are
    slot: int  # the number of its register, or of the own array that it is passed in
    stored_at: Place | None  # the first line that may write through it
    scatters: bool  # whether data decides where that goes
    lags: bool  # whether that place may fall behind when loop iterations are skipped
    is_read: bool  # whether the kernel may load through it
    access_bytes: int  # the size of the smallest access through it, or 0
    use: ElementUse  # of the elements that it points at

    @property
    def name(self) -> str:
        return self.field.name

    @property
    def type(self) -> Parameter:
        return self.field.type


@dataclass(frozen=True)
class Program:
    code: Array  # of layout.INSTRUCTION
    sites: list[Site]
    registers: Array  # of layout.VALUE
    loops: Array
    functions: list[str | None]  # of libm
    arrays: list[OwnArray]  # regions 1, 2, ...
    parameters: list[KernelParameter]
    shared_grain: int  # log2 of the smallest access to shared memory
    polls: bool  # whether a loop may be waiting for another thread's store
    keeps_pointers_in_buffers: bool
    takes_tickets: bool  # whether a block may act on what an atomic says of the others
    place: Place | None  # of the kernel itself
    variables: dict[str, DeviceVariable]
    wording: Wording
    tile_memory: TileMemory
    float_sums: Array  # of layout.FLOAT_SUM
    ticket_site: int  # the atomic by which a loop draws its work from a counter, or 0
    most_threads: int | None  # in a block, by its `__launch_bounds__`
    site_limits: dict[int, int]  # by the number of each instruction that an audit measures
    replaced_headers: tuple[str, ...] = ()

    def does_the_same_as(self, other: "Program") -> bool:
        return (
            self.code.tobytes() == other.code.tobytes()
            and self.registers.tobytes() == other.registers.tobytes()
            and self.arrays == other.arrays
            and self.parameters == other.parameters
        )

    def ignoring_wraps(self) -> "Program":
        """Returns the program as if each of its lines had the comment that excuses a wrap."""
        code = self.code.copy()
        code["flags"] |= int(InstructionFlag.SILENCED)
        return replace(self, code=code)

    def without_sites_in_libraries(self) -> "Program":
        """Returns the program in which an audit measures none of its headers' arithmetic. Faults there still show."""
        sites = self.sites
        kept = {
            n: limit for n, limit in self.site_limits.items() if not sites[n].in_library or sites[n].symbol == "atomic"
        }
        return replace(self, site_limits=kept)

    def uses(self, *ops: Op) -> bool:
        return not set(self.code["op"].tolist()).isdisjoint(ops)

    def sum_may_stall(self, elements: int, blocks: int) -> bool:
        """Whether one of its sums of floats could get too many of that many terms. Only atomics add across blocks."""
        bits = self.float_sums["significant_bits"]
        is_atomic = self.float_sums["pointer"] != 0
        terms = np.where(is_atomic, elements, elements // max(blocks, 1))
        return bool(((bits < 16) | (terms > 2.0**bits)).any())

    @property
    def uses_shared_memory(self) -> bool:
        return any(array.space is Space.SHARED for array in self.arrays)

    @property
    def static_shared_bytes(self) -> int:
        return sum(array.size or 0 for array in self.arrays if array.space is Space.SHARED)
