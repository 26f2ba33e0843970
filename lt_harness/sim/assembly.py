"""Collects the engine's instructions, and gives each value a register and each array a region."""

from dataclasses import dataclass

import numpy as np

from lt_harness.model.tensors import Array
from lt_harness.sim.cuda.reader import Function
from lt_harness.sim.cuda.tokens import Address, Operand, Unsupported
from lt_harness.sim.engine import layout
from lt_harness.sim.engine.layout import Op, Space
from lt_harness.sim.program import OwnArray, Site

_JUMPS = (Op.JUMP, Op.IF, Op.IF_EQUAL, Op.IF_LESS, Op.IF_BELOW)
_LARGEST_ARRAY = 64 * 2**20
_LARGEST_LOCAL_ARRAY = 512 * 2**10


@dataclass
class Step:
    """An engine instruction whose jumps still go to labels."""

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
    targets: tuple[str, ...] = ()  # for `c` and `extra`


class Assembly:
    def __init__(self, function: Function) -> None:
        self.steps: list[Step] = []
        self.arrays: list[OwnArray] = []
        self.labels: dict[str, int] = {}
        self._function = function
        self._values = [(0, 0, 0)] * layout.COORDINATES
        self._registers: dict[str | int, int] = {}
        self.variables: dict[str, int] = {}

    def new_register(self, bits: int = 0, ideal: int = 0) -> int:
        self._values.append((bits, ideal, 0))
        return (len(self._values) - 1) * layout.VALUE.itemsize

    def bind(self, name: str, register: int) -> None:
        self._registers[name] = register

    def register(self, operand: Operand) -> int:
        if isinstance(operand, list):
            raise Unsupported("this use of a struct")
        key = self._address(operand) if isinstance(operand, Address) else operand
        if key not in self._registers:
            if isinstance(key, int) and not -(2**63) <= key < 2**63:
                raise Unsupported("integers of more than 64 bits")
            self._registers[key] = self.new_register(key if isinstance(key, int) else 0)
        return self._registers[key]

    def add_array(self, array: OwnArray) -> int:
        """Returns its address."""
        if array.space is Space.LOCAL and (array.size or 0) > _LARGEST_LOCAL_ARRAY:
            raise Unsupported(f"the local array {array.name}: CUDA gives a thread at most 512 KiB")
        self.arrays.append(array)
        if len(self.arrays) >= layout.FIRST_BUFFER_REGION:
            raise Unsupported(f"more than {layout.FIRST_BUFFER_REGION - 1} arrays in one kernel")
        return layout.region_address(len(self.arrays))

    def contents(self, symbol: str) -> bytes:
        variable = self._function.module.variable(symbol)
        if not variable.defined:
            raise Unsupported(f"the variable {variable.name}, which is defined in another file")
        if variable.type.size > _LARGEST_ARRAY:
            raise Unsupported(f"variables of over {_LARGEST_ARRAY >> 20} MiB, such as {variable.name}")
        data = bytearray(variable.type.size)
        for at, part, value in self._function.module.initial_values(symbol):
            if isinstance(value, Address):
                value = self._address(value)
            if isinstance(value, int):
                value = value.to_bytes(part.size, "little", signed=True)
            assert isinstance(value, bytes)
            data[at : at + len(value)] = value
        return bytes(data)

    def _address(self, address: Address) -> int:
        symbol = address.variable
        if symbol not in self.variables:
            variable = self._function.module.variable(symbol)
            is_dynamic = variable.shared and not variable.defined
            array = OwnArray(
                variable.name,
                Space.SHARED if variable.shared else Space.STATIC,
                None if is_dynamic else variable.type.size,
            )
            self.variables[symbol] = self.add_array(array)
            if not variable.shared:
                number = len(self.arrays) - 1
                self.arrays[number] = array._replace(contents=self.contents(symbol))
        return self.variables[symbol] + address.offset

    def registers(self) -> Array:
        return np.array(self._values, layout.VALUE)

    def code(self) -> Array:
        for step in self.steps:
            if step.op in _JUMPS:
                step.c, step.extra = (self._destination(step.targets[end]) for end in (0, -1))
        rows = [(s.op, s.bits, s.flags, s.to, s.a, s.b, s.c, s.extra, s.constant) for s in self.steps]
        return np.array(rows, layout.INSTRUCTION)

    def _destination(self, label: str) -> int:
        """Goes through jumps to jumps. That ends, because every loop has a LOOP in it."""
        while (step := self.steps[self.labels[label]]).op is Op.JUMP:
            label = step.targets[0]
        return self.labels[label]
