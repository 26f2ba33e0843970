"""One launch inside the engine. It runs whichever blocks it is asked to."""

import ctypes
import functools
import math
import struct
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from lt_harness.model.launches import Launch
from lt_harness.model.signatures import Kind
from lt_harness.model.tensors import Array
from lt_harness.sim.cuda.debug_info import Place
from lt_harness.sim.cuda.structs import Field
from lt_harness.sim.cuda.tokens import sign_extended
from lt_harness.sim.engine import layout
from lt_harness.sim.engine.buffers import VirtualBuffer, buffer_at
from lt_harness.sim.engine.layout import Arrival, Op, Pace, Report, Space
from lt_harness.sim.engine.library import engine
from lt_harness.sim.program import Program

_WAITS = (Op.BARRIER, Op.BALLOT, Op.ACTIVE_LANES, Op.SYNC_WARP, Op.SHUFFLE)
_ARRAY_ALIGNMENT = 16
STEPS, SKIPPED, GUESSED, _BLOCK_COLUMNS = range(4)  # of a block's row; those of the buffers follow


class BufferArgument(NamedTuple):
    name: str
    buffer: VirtualBuffer
    stored_at: Place | None
    scatters: bool
    lags: bool


class Machine:
    def __init__(
        self, program: Program, launch: Launch, packed: Sequence[bytes], variables: Mapping[str, bytes]
    ) -> None:
        self.program, self.launch = program, launch
        self.blocks = math.prod(launch.grid)
        self.code = program.code.copy()  # the engine adds flags to it
        self.arguments = [*_buffer_arguments(program, packed), *_buffers_in_variables(program, variables)]
        region_count = max((each.buffer.region + 1 for each in self.arguments), default=layout.FIRST_BUFFER_REGION)
        self.regions = np.zeros(region_count, layout.REGION)
        self._registers = program.registers.copy()
        self._registers["bits"][layout.BLOCK_DIM_REGISTER :][:6] = (*launch.block, *launch.grid)
        ends = self._lay_out_arrays()
        self._statics = np.zeros(ends[Space.STATIC], np.uint8)
        for number, array in enumerate(program.arrays):
            self._initialise(number, array.contents)
        for name, contents in variables.items():
            self._initialise(program.variables[name].array, contents)
        self._pass_arguments(packed)
        self._functions = np.array([_maths_function(name) for name in program.functions], np.int64)
        setup = layout.Setup(
            *(self.code.ctypes.data, self.code.size, program.loops.ctypes.data, self._functions.ctypes.data),
            *(self._registers.ctypes.data, self._registers.size),
            *(self.regions.ctypes.data, region_count, layout.FIRST_BUFFER_REGION, self._statics.ctypes.data),
            *(ends[Space.SHARED], program.shared_grain, ends[Space.LOCAL], launch.block, launch.grid),
            program.uses(*_WAITS) or program.polls,
        )
        self._handle = engine().lt_open(ctypes.addressof(setup))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        engine().lt_close(self._handle)

    def run(self, blocks: Array, pace: Pace) -> tuple[Array, Report]:
        """A row for each block that ended, and why the next one stopped, if it did. See lt_run."""
        width = _BLOCK_COLUMNS + len(layout.REACH) * (self.regions.size - layout.FIRST_BUFFER_REGION)
        rows, report = np.empty((blocks.size, width), np.int64), Report()
        ended = engine().lt_run(
            self._handle,
            ctypes.addressof(pace),
            blocks.ctypes.data,
            blocks.size,
            rows.ctypes.data,
            ctypes.addressof(report),
        )
        return rows[:ended], report

    @staticmethod
    def column(buffer: VirtualBuffer, figure: str) -> int:
        number = buffer.region - layout.FIRST_BUFFER_REGION
        return _BLOCK_COLUMNS + len(layout.REACH) * number + layout.REACH.index(figure)

    def project_counters(self) -> None:
        """Adds an arrival for each counter that the whole grid would take past its limit."""
        engine().lt_project_counters(self._handle, self.blocks)

    def arrivals(self) -> list[Arrival]:
        arrivals = (Arrival * engine().lt_arrivals(self._handle, 0))()
        engine().lt_arrivals(self._handle, ctypes.addressof(arrivals))
        return list(arrivals)

    def has_used(self, array: int) -> bool:
        """Whether a block has used this static array of the program's."""
        return bool(self.regions["highest"][array + 1])

    def _lay_out_arrays(self) -> dict[Space, int]:
        """Every `extern __shared__` array starts at the same place. Returns the bytes that each space needs."""
        ends = {Space.SHARED: self.launch.shared_bytes, Space.LOCAL: 0, Space.STATIC: 0}
        for region, array in enumerate(self.program.arrays, 1):
            if array.size is None:
                self.regions[region] = (array.space, self.launch.shared_bytes, 0, *[0] * 6)
            else:
                start = ends[array.space] + -ends[array.space] % _ARRAY_ALIGNMENT
                self.regions[region] = (array.space, array.size, start, *[0] * 6)
                ends[array.space] = start + array.size
        return ends

    def _initialise(self, array: int, contents: bytes) -> None:
        self._statics[self.regions["start"][array + 1] :][: len(contents)] = np.frombuffer(contents, np.uint8)

    def _pass_arguments(self, packed: Sequence[bytes]) -> None:
        for buffer in (each.buffer for each in self.arguments):
            self.regions[buffer.region] = (Space.GLOBAL, buffer.nbytes, 0, buffer.pointer, *[0] * 5)
        for parameter, data in zip(self.program.parameters, packed, strict=True):
            if parameter.in_memory:
                self._initialise(parameter.slot, data)
                continue
            value = int.from_bytes(data, "little")
            bits = sign_extended(value, 8 * len(data))
            is_high = parameter.type.kind is Kind.UNSIGNED and bits < 0 and len(data) < 8
            self._registers[parameter.slot] = (bits, value if is_high else 0, layout.HIGH_TAG * is_high)


def _buffer_arguments(program: Program, packed: Sequence[bytes]) -> Iterator[BufferArgument]:
    for parameter, data in zip(program.parameters, packed, strict=True):
        if parameter.type.pointer or parameter.type.kind is Kind.STRUCT:  # a struct may hold pointers
            for name, buffer in _pointers(parameter.field, data):
                yield BufferArgument(name, buffer, parameter.stored_at, parameter.scatters, parameter.lags)


def _buffers_in_variables(program: Program, variables: Mapping[str, bytes]) -> Iterator[BufferArgument]:
    for variable, data in variables.items():
        for name, buffer in _pointers(program.variables[variable].field, data):
            yield BufferArgument(name, buffer, program.place, scatters=True, lags=False)


def _pointers(field: Field, data: bytes) -> Iterator[tuple[str, VirtualBuffer]]:
    for number, (word,) in enumerate(struct.iter_unpack("Q", data[: len(data) // 8 * 8])):
        if buffer := buffer_at(word):
            yield field.name_at(8 * number), buffer


@functools.cache
def _maths_function(name: str | None) -> int:
    return ctypes.cast(getattr(ctypes.CDLL("libm.so.6"), name), ctypes.c_void_p).value or 0 if name else 0
