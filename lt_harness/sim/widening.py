"""Makes a program's faulty operations 64-bit, with all that they feed, as Triton and C++ would promote it."""

import functools
from collections.abc import Collection, Iterable
from typing import NamedTuple

import numpy as np

from lt_harness.model.tensors import Array
from lt_harness.sim.analysis.dataflow import closure
from lt_harness.sim.engine.layout import Flag, Op
from lt_harness.sim.program import Program

_REDUCES = frozenset({Op.LSHR, Op.ASHR, Op.AND, Op.SDIV, Op.UDIV, Op.SREM, Op.UREM})
_ARITHMETIC = _REDUCES | {Op.ADD, Op.SUB, Op.MUL, Op.SHL, Op.OR, Op.XOR}
_EXTENSIONS = frozenset({Op.AS_SIGNED, Op.ZEXT})
_COMPARISONS = frozenset({Op.EQUAL, Op.LESS, Op.BELOW, Op.IF_EQUAL, Op.IF_LESS, Op.IF_BELOW})
_MOVES: dict[int, str] = {Op.MOVE: "a", Op.REARRANGE: "a", Op.GATHER: "a", Op.SELECT: "bc", Op.SHUFFLE: "b"}
# The operands whose width an instruction adapts to.
_OPERANDS: dict[int, str] = {
    **dict.fromkeys(_ARITHMETIC | _COMPARISONS, "ab"),
    **dict.fromkeys(_EXTENSIONS | {Op.TO_FLOAT}, "a"),
    **_MOVES,
    Op.OFFSET: "b",
}
_LOOP_HEADER_WORDS = 5  # see engine/loops.h


class Widened(NamedTuple):
    """The parts of a program that widening changes."""

    code: Array
    loops: Array
    marks: Array  # a byte for each instruction: whether it reads an unsigned operand as 64 bits


class Promotion:
    """Follows values through a program's registers. Instructions are known by their numbers."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._ops, self._bits, self._results = (program.code[name].tolist() for name in ("op", "bits", "to"))

    def fed_by(self, origins: Iterable[int], apart_from: Collection[int] = ()) -> set[int]:
        """Returns these instructions, and those that would be 64-bit if they were."""
        origins = set(origins)

        def onward(number: int) -> list[int]:
            has_result = number in origins and self._ops[number] in (Op.TRUNC, Op.TO_INTEGER, Op.LOAD)
            return [each for each in self._readers(number, has_result) if each not in apart_from]

        return closure(origins, onward)

    def unreduced_from(self, origins: Iterable[int]) -> set[int]:
        """Returns these instructions, and those that their results go through until something brings them in range."""
        return closure(origins, lambda number: [] if self._ops[number] in _REDUCES else self._readers(number))

    def widened(self, numbers: Collection[int]) -> Widened:
        """`numbers` are as `fed_by` gives them."""
        code, marks = self._program.code.copy(), np.zeros(self._program.code.size, np.uint8)
        for number in numbers:
            op, marks[number] = self._ops[number], True
            if op in _ARITHMETIC | _COMPARISONS | _EXTENSIONS | {Op.TRUNC, Op.TO_INTEGER}:
                code["bits"][number] = 64
            if op in (Op.ZEXT, Op.TO_FLOAT):
                code["extra"][number] = 64
        return Widened(code, self._widened_loops({self._results[number] for number in numbers}), marks)

    def _readers(self, number: int, has_result: bool = False) -> list[int]:
        op = self._ops[number]
        is_narrow = op in _ARITHMETIC | _EXTENSIONS and 1 < self._bits[number] < 64
        return self._readers_of.get(self._results[number], []) if is_narrow or has_result or op in _MOVES else []

    @functools.cached_property
    def _readers_of(self) -> dict[int, list[int]]:
        """By register. The library's own work on bits keeps its width."""
        columns = {name: self._program.code[name].tolist() for name in ("a", "b", "c", "flags")}
        readers: dict[int, list[int]] = {}
        for number, op in enumerate(self._ops):
            if op not in _ARITHMETIC or not columns["flags"][number] & Flag.MODULAR.value:
                for operand in _OPERANDS.get(op, ""):
                    readers.setdefault(columns[operand][number], []).append(number)
        return readers

    def _widened_loops(self, registers: set[int]) -> Array:
        code, loops = self._program.code, self._program.loops.copy()
        for start in code["extra"][code["op"] == Op.LOOP].tolist():
            _, inductions, sums, tests, _ = loops[start : start + _LOOP_HEADER_WORDS].tolist()
            first_induction = start + _LOOP_HEADER_WORDS
            for at in range(first_induction, first_induction + 2 * inductions, 2):
                if loops[at] in registers:
                    loops[at + 1] = 64
            first_test = first_induction + 2 * (inductions + sums)
            for at in range(first_test, first_test + 5 * tests, 5):
                if not registers.isdisjoint(loops[at : at + 2].tolist()):
                    loops[at + 3] = 64
        return loops
