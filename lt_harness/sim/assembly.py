"""Collects the engine's instructions, and gives each value a register and each array a region."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from lt_harness.model.tensors import Array
from lt_harness.sim.engine import layout
from lt_harness.sim.engine.layout import Op, Space, State
from lt_harness.sim.ir import Address, Global, Operand, Unsupported
from lt_harness.sim.program import OwnArray, Site
from lt_harness.sim.tile_memory import TileAllocator, TileMemory

SCRATCH = ""  # names the register for results that nothing keeps, which is also an instruction's name for none
_LARGEST_LOCAL_ARRAY = 512 * 2**10


@dataclass
class EngineInstruction:
    """A row of `layout.INSTRUCTION` whose jumps still go to labels."""

    op: Op
    site: Site
    bits: int = 64
    flags: int = 0
    to: int = 0
    a: int = 0
    b: int = 0
    c: int = 0
    extra: int = 0
    constant: int = 0
    targets: tuple[str, ...] = ()  # of a jump, or of a branch if true and if false; they become `c` and `extra`


class Assembly:
    """A register is known by its byte offset among a thread's registers."""

    def __init__(self, globals_: Mapping[str, Global]) -> None:
        self.instructions: list[EngineInstruction] = []
        self.arrays: list[OwnArray] = []
        self.array_numbers: dict[str, int] = {}  # of the globals that the code uses, by symbol
        self._globals = globals_
        self._labels: dict[str, int] = {}
        self._initial_values = [(0, 0, 0)] * layout.COORDINATES
        self._registers: dict[str | int, int] = {}
        self._tiles = TileAllocator()
        self._constant_tiles: dict[tuple[int, ...], int] = {}

    def mark(self, label: str) -> None:
        """Gives this label to the next instruction."""
        self._labels[label] = len(self.instructions)

    def new_register(self, bits: int = 0, ideal: int = 0) -> int:
        register = len(self._initial_values) * layout.VALUE.itemsize
        self._initial_values.append((bits, ideal, 0))
        return register

    def new_tile(self, lanes: int) -> int:
        """Returns a register that stands for a tile."""
        register = self.new_register(ideal=lanes)
        self._tiles.lanes[register] = lanes
        return register

    def constant_tile(self, numbers: tuple[int, ...]) -> int:
        if numbers not in self._constant_tiles:
            self._constant_tiles[numbers] = self.new_register(ideal=len(numbers))
            self._tiles.add_constant(self._constant_tiles[numbers], numbers)
        return self._constant_tiles[numbers]

    def lanes_of(self, register: int) -> int:
        """Returns 0 for a scalar's register."""
        return self._tiles.lanes.get(register, 0)

    def allocate_tiles(self) -> TileMemory:
        """Call it once, after the last instruction and before `registers` and `code`."""
        named = [(row.to, row.a, row.b, row.c) for row in self.instructions]
        return self._tiles.allocate(named, self._labels.values())

    def bind(self, name: str, register: int) -> None:
        self._registers[name] = register

    def register(self, operand: Operand) -> int:
        """Returns the register of a value or a constant, which it gets on first use."""
        key = self._address(operand) if isinstance(operand, Address) else operand
        if key not in self._registers:
            initial = key if isinstance(key, int) else 0
            if not -(2**63) <= initial < 2**63:
                raise Unsupported("integers of more than 64 bits")
            self._registers[key] = self.new_register(initial)
        return self._registers[key]

    def add_array(self, array: OwnArray) -> int:
        """Adds an array, and returns its number."""
        if array.space is Space.LOCAL and (array.size or 0) > _LARGEST_LOCAL_ARRAY:
            raise Unsupported(f"the local array {array.name}: CUDA gives a thread at most 512 KiB")
        self.arrays.append(array)
        if len(self.arrays) >= layout.FIRST_BUFFER_REGION:
            raise Unsupported(f"more than {layout.FIRST_BUFFER_REGION - 1} arrays in one kernel")
        return len(self.arrays) - 1

    def array_register(self, number: int) -> int:
        """Returns the register that holds this array's address."""
        return self.register(_array_address(number))

    def registers(self) -> Array:
        """A tile's register has its byte offset in the memory for tiles, to which a launch adds the address."""
        registers = np.array(self._initial_values, layout.VALUE)
        tiles = np.array(list(self._tiles.starts), int) // layout.VALUE.itemsize
        registers["bits"][tiles] = 8 * np.array(list(self._tiles.starts.values()), int)
        registers["tag"][tiles] = State.PLAIN_TILE
        return registers

    def code(self) -> Array:
        rows = []
        for row in self.instructions:
            if row.targets:
                row.c = self.destination(row.targets[0])
                row.extra = self.destination(row.targets[-1])
            rows.append((row.op, row.bits, row.flags, row.to, row.a, row.b, row.c, row.extra, row.constant))
        return np.array(rows, layout.INSTRUCTION)

    def _address(self, address: Address) -> int:
        if address.symbol not in self.array_numbers:
            self._add_global(address.symbol)
        return _array_address(self.array_numbers[address.symbol]) + address.offset

    def _add_global(self, symbol: str) -> None:
        variable = self._globals[symbol]
        if variable.unsupported:
            raise Unsupported(variable.unsupported)
        array = OwnArray(variable.name, Space.SHARED if variable.shared else Space.STATIC, variable.size)
        # It gets its number first, because its contents may point back at it.
        number = self.array_numbers[symbol] = self.add_array(array)
        contents = bytearray(variable.contents)
        for offset, target in variable.pointers:
            contents[offset : offset + 8] = self._address(target).to_bytes(8, "little", signed=True)
        self.arrays[number] = array._replace(contents=bytes(contents))

    def destination(self, label: str) -> int:
        """Follows jumps to jumps. That ends, because every loop has a LOOP in it."""
        while (target := self.instructions[self._labels[label]]).op is Op.JUMP:
            label = target.targets[0]
        return self._labels[label]


def _array_address(number: int) -> int:
    return layout.region_address(layout.array_region(number))
