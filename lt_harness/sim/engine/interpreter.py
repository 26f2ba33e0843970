"""One launch inside the engine. It runs whichever blocks it is asked to."""

import ctypes
import functools
import struct
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from lt_harness.model.places import Place
from lt_harness.model.signatures import Kind
from lt_harness.model.tensors import Array
from lt_harness.sim.engine import layout
from lt_harness.sim.engine.buffers import VirtualBuffer, buffer_at
from lt_harness.sim.engine.layout import Arrival, BatchLimits, Incident, Op, Space, State
from lt_harness.sim.engine.library import load_engine
from lt_harness.sim.fields import Field
from lt_harness.sim.launches import PackedLaunch
from lt_harness.sim.widening import Widened

_WAITING_OPS = (
    Op.BARRIER,
    Op.BALLOT,
    Op.ACTIVE_LANES,
    Op.SYNC_WARP,
    Op.SHUFFLE,
    Op.NAMED_BARRIER,
    Op.MULTIPLY_FRAGMENTS,
)
_ARRAY_ALIGNMENT = 16
STEPS, SKIPPED, GUESSED, _BLOCK_COLUMNS = range(4)  # the columns of a block's row; those of the buffers follow


class BufferArgument(NamedTuple):
    name: str
    buffer: VirtualBuffer
    stored_at: Place | None
    scatters: bool
    lags: bool
    is_read: bool = True
    access_bytes: int = 0  # if its pointer has no type, the size of the smallest access through it


class Interpreter:
    def __init__(self, launch: PackedLaunch, widened: Widened | None = None) -> None:
        self.launch, self.program = launch, launch.program
        self.code = (widened or self.program).code.copy()  # the engine adds flags to it
        self.arguments = list(_buffer_arguments(launch))
        self.element_bytes = {each.buffer: each.access_bytes or each.buffer.dtype.itemsize for each in self.arguments}
        self.largest_buffer = max((buffer.nbytes // size for buffer, size in self.element_bytes.items()), default=0)
        last_region = max((argument.buffer.region for argument in self.arguments), default=0)
        self.regions = np.zeros(max(last_region + 1, layout.FIRST_BUFFER_REGION), layout.REGION)
        space_bytes = self._lay_out_arrays()
        self._map_buffers()

        # The engine keeps pointers into these arrays.
        self._registers = self.program.registers.copy()
        self._statics = np.zeros(space_bytes[Space.STATIC], np.uint8)
        self._functions = np.array([_maths_function(name) for name in self.program.functions], np.int64)
        self._tile_memory = np.zeros(self.program.tile_memory.words, np.int64)
        self.float_sums = self.program.float_sums.copy()
        self.extents = np.zeros(self.code.size, layout.EXTENT)
        self.extents["lowest"] = np.iinfo(np.int64).max
        self.peaks = np.full(self.code.size, layout.NO_SITE, np.int64)
        self._widened = widened
        if launch.measures_sites:
            self.peaks[list(self.program.site_limits)] = layout.NOT_REACHED
        self._set_initial_values()
        setup = layout.Setup(
            code=self.code.ctypes.data,
            instructions=self.code.size,
            loops=(widened or self.program).loops.ctypes.data,
            functions=self._functions.ctypes.data,
            registers=self._registers.ctypes.data,
            register_count=self._registers.size,
            regions=self.regions.ctypes.data,
            region_count=self.regions.size,
            first_buffer=layout.FIRST_BUFFER_REGION,
            statics=self._statics.ctypes.data,
            shared_bytes=space_bytes[Space.SHARED],
            shared_grain=self.program.shared_grain,
            frame_bytes=space_bytes[Space.LOCAL],
            block=launch.block,
            grid=launch.grid,
            waits=self.program.uses(*_WAITING_OPS) or self.program.polls,
            extents=self.extents.ctypes.data,
            float_sums=self.float_sums.ctypes.data,
            float_sum_count=self.float_sums.size,
            ticket_site=self.program.ticket_site,
            peaks=self.peaks.ctypes.data if launch.measures_sites else 0,
            is_widened=widened.marks.ctypes.data if widened else 0,
        )
        self._handle = load_engine().lt_open(ctypes.addressof(setup))

    @property
    def is_widened(self) -> bool:
        return self._widened is not None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        load_engine().lt_close(self._handle)

    def run(self, blocks: Array, limits: BatchLimits) -> tuple[Array, Incident]:
        """Returns a row for each block that ended, and why the next one stopped, if it did."""
        width = _BLOCK_COLUMNS + len(layout.REACH) * (self.regions.size - layout.FIRST_BUFFER_REGION)
        rows, incident = np.empty((blocks.size, width), np.int64), Incident()
        ended = load_engine().lt_run(
            self._handle,
            ctypes.addressof(limits),
            blocks.ctypes.data,
            blocks.size,
            rows.ctypes.data,
            ctypes.addressof(incident),
        )
        return rows[:ended], incident

    def column(self, buffer: VirtualBuffer, figure: str) -> int:
        """Returns where a block's row has this figure of `layout.REACH` for the buffer."""
        number = buffer.region - layout.FIRST_BUFFER_REGION
        return _BLOCK_COLUMNS + len(layout.REACH) * number + layout.REACH.index(figure)

    def last_block_figure(self, buffer: VirtualBuffer, figure: str) -> int:
        """Returns this figure of `layout.REACH` for the block that ran last, even if it stopped."""
        return int(self.regions[figure][buffer.region])

    def project_counters(self) -> None:
        """Adds an arrival for each counter that the whole grid would take past its limit."""
        load_engine().lt_project_counters(self._handle, self.launch.blocks)

    def tallied_blocks(self) -> int:
        """Returns how many blocks have run as a fair sample."""
        return int(load_engine().lt_tallied_blocks(self._handle))

    def counts_unsigned(self, load: int) -> bool:
        """Says whether the atomic whose load is at this site adds to a uint32."""
        after = self.code[load:]
        flags = after["flags"][after["op"] == layout.Op.COUNT]
        return bool(len(flags)) and not flags[0] & layout.Flag.SIGNED

    def slot_counters(self) -> list[layout.SlotCounter]:
        counters = (layout.SlotCounter * layout.SLOT_COUNTERS)()
        load_engine().lt_slot_counters(self._handle, ctypes.addressof(counters))
        return [counter for counter in counters if counter.address]

    def set_counter(self, address: int, size: int, value: int) -> None:
        load_engine().lt_set(self._handle, address, size, value)

    def arrivals(self) -> list[Arrival]:
        arrivals = (Arrival * load_engine().lt_arrivals(self._handle, 0))()
        load_engine().lt_arrivals(self._handle, ctypes.addressof(arrivals))
        return list(arrivals)

    def has_used(self, array: int) -> bool:
        """Whether a block has used this static array of the program's."""
        return bool(self.regions["highest"][layout.array_region(array)])

    def _lay_out_arrays(self) -> dict[Space, int]:
        """Gives each of the kernel's own arrays its region, and returns the bytes that each space needs."""
        ends = {Space.SHARED: self.launch.shared_bytes, Space.LOCAL: 0, Space.STATIC: 0}
        for number, array in enumerate(self.program.arrays):
            region = self.regions[layout.array_region(number)]
            region["space"] = array.space
            if array.size is None:  # every `extern __shared__` array starts at 0
                region["size"] = self.launch.shared_bytes
                continue
            start = ends[array.space] + -ends[array.space] % _ARRAY_ALIGNMENT
            region["start"], region["size"] = start, array.size
            ends[array.space] = start + array.size
        return ends

    def _map_buffers(self) -> None:
        stored = {argument.buffer for argument in self.arguments if argument.stored_at}
        for argument in self.arguments:
            region = self.regions[argument.buffer.region]
            region["space"], region["size"] = Space.GLOBAL, argument.buffer.nbytes
            region["buffer"] = argument.buffer.pointer
            argument.buffer.state.may_be_stored = argument.buffer in stored

    def _set_initial_values(self) -> None:
        launch, program = self.launch, self.program
        sizes = slice(layout.BLOCK_DIM_REGISTER, layout.BLOCK_DIM_REGISTER + 6)
        self._registers["bits"][sizes] = (*launch.block, *launch.grid)
        self._tile_memory[: program.tile_memory.constants.size] = program.tile_memory.constants
        self._registers["bits"][self._registers["tag"] == State.PLAIN_TILE] += self._tile_memory.ctypes.data
        for number, array in enumerate(program.arrays):
            self._fill_array(number, array.contents)
        for name, contents in launch.variables.items():
            self._fill_array(program.variables[name].array, contents)
        for parameter, data in zip(program.parameters, launch.arguments, strict=True):
            if parameter.in_memory:
                self._fill_array(parameter.slot, data)
                continue
            bits = int.from_bytes(data, "little", signed=True)
            if parameter.type.kind is Kind.UNSIGNED and bits < 0 and len(data) < 8:
                self._registers[parameter.slot] = (bits, int.from_bytes(data, "little"), State.HIGH)
            else:
                self._registers[parameter.slot] = (bits, 0, State.EXACT)

    def _fill_array(self, array: int, contents: bytes) -> None:
        start = self.regions["start"][layout.array_region(array)]
        self._statics[start : start + len(contents)] = np.frombuffer(contents, np.uint8)


def _buffer_arguments(launch: PackedLaunch) -> Iterator[BufferArgument]:
    program = launch.program
    for parameter, data in zip(program.parameters, launch.arguments, strict=True):
        if parameter.type.pointer or parameter.type.kind is Kind.STRUCT:  # a struct may hold pointers
            for field, buffer in _pointers(parameter.field, data):
                uses = parameter.stored_at, parameter.scatters, parameter.lags, parameter.is_read
                access_bytes = parameter.access_bytes if field.type.kind is Kind.VOID else 0
                yield BufferArgument(field.name, buffer, *uses, access_bytes)
    for variable, data in launch.variables.items():
        for field, buffer in _pointers(program.variables[variable].field, data):
            yield BufferArgument(field.name, buffer, program.place, scatters=True, lags=False)
    for name, buffer in launch.indirect_buffers.items():
        yield BufferArgument(name, buffer, program.place, scatters=True, lags=False)


def _pointers(field: Field, data: bytes) -> Iterator[tuple[Field, VirtualBuffer]]:
    for offset in range(0, len(data) - 7, 8):
        (word,) = struct.unpack_from("Q", data, offset)
        if buffer := buffer_at(word):
            yield field.field_at(offset), buffer


@functools.cache
def _maths_function(name: str | None) -> int:
    """Returns the address of this function of libm, or 0 for None."""
    if name is None:
        return 0
    return ctypes.cast(getattr(ctypes.CDLL("libm.so.6"), name), ctypes.c_void_p).value or 0
