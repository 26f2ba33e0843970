"""Gives each tile of a program its place in the engine's memory for tiles. See `Lanes` in engine/values.h."""

import bisect
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np

from lt_harness.model.tensors import Array

_WORDS_PER_LANE = 3  # its bits, its true value and its tag


@dataclass(frozen=True)
class TileMemory:
    words: int = 0
    constants: Array = field(default_factory=lambda: np.zeros(0, np.int64))  # the first of those words


class TileAllocator:
    """Tiles that are never alive together share their memory, so that a program stays in the processor's cache."""

    def __init__(self) -> None:
        self.lanes: dict[int, int] = {}  # of each tile that is computed, by its register
        self.starts: dict[int, int] = {}  # in words, by register
        self._constants: list[int] = []

    def add_constant(self, register: int, numbers: Sequence[int]) -> None:
        self.starts[register] = len(self._constants)
        self._constants += numbers

    def allocate(self, registers: Sequence[Sequence[int]], labels: Collection[int]) -> TileMemory:
        """`registers` are those that each instruction names, and `labels` the instructions that jumps go to."""
        last_uses = {register: number for number, named in enumerate(registers) for register in named}
        jump_targets = sorted(labels)
        words = len(self._constants)
        free: dict[int, list[int]] = {lanes: [] for lanes in self.lanes.values()}
        short_lived = set()
        for number, named in enumerate(registers):
            tiles = [register for register in dict.fromkeys(named) if register in self.lanes]
            for tile in (tile for tile in tiles if tile not in self.starts):
                lanes = self.lanes[tile]
                # Only straight code is sure to be done with a tile after its last use.
                if bisect.bisect(jump_targets, number) == bisect.bisect(jump_targets, last_uses[tile]):
                    short_lived.add(tile)
                if tile in short_lived and free[lanes]:
                    self.starts[tile] = free[lanes].pop()
                else:
                    self.starts[tile] = words
                    words += _WORDS_PER_LANE * lanes
            for tile in tiles:
                if tile in short_lived and last_uses[tile] == number:
                    free[self.lanes[tile]].append(self.starts[tile])
        return TileMemory(words, np.array(self._constants, np.int64))
