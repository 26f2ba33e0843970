"""Makes a launch file's arguments, and looks for what a kernel left unwritten."""

import math
import struct
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from lt_harness.check.launch_file import FileArgument, PointerTable, ScalarArgument, StructArgument, TensorArgument
from lt_harness.errors import Fault
from lt_harness.model.dtypes import ELEMENT_TYPES, INTEGER_KINDS, element_type, is_float
from lt_harness.model.inputs import default_range, random_values
from lt_harness.model.lazy import LazyArray
from lt_harness.model.places import Place
from lt_harness.model.signatures import DoesNotFitParameter, Kind, can_point_at, pack
from lt_harness.model.tensors import Role, Storage, Tensor
from lt_harness.sim import DeviceVariable, Field, KernelParameter, Knowledge, VirtualBuffer, misfit
from lt_harness.verdicts.findings import Finding

_CHUNK = 2**18


class PackedArguments:
    """The bytes that a kernel is passed, and the buffers that they point to.

    An argument of the wrong kind raises UsageError. A value that is too large for its parameter is a finding.
    """

    def __init__(self, arguments: Sequence[FileArgument], parameters: Sequence[KernelParameter], seed: int) -> None:
        self.tensors: dict[VirtualBuffer, Tensor] = {}
        self.indirect: dict[str, VirtualBuffer] = {}  # those that a table points to, by name
        self.misfits: list[Finding] = []
        self.packed: list[bytes] = []
        self._seed = seed
        self._position = 0  # counts scalars and tensors, so that each tensor gets random values of its own
        for argument, parameter in zip(arguments, parameters, strict=True):
            self.packed.append(self._pack(argument, parameter.field, parameter.place))

    def pack_variables(
        self, values: Mapping[str, FileArgument], variables: Mapping[str, DeviceVariable]
    ) -> dict[str, bytes]:
        """Returns the contents of each variable that the launch file sets."""
        for name, value in values.items():
            if name not in variables:
                known = ", ".join(variables) or "none"
                raise value.item.error(
                    f"the kernel uses no __constant__ or __device__ variable {name}; it uses {known}"
                )
        return {name: self._pack(value, variables[name].field, None) for name, value in values.items()}

    def _pack(self, argument: FileArgument, field: Field, place: Place | None) -> bytes:
        if isinstance(argument, StructArgument):
            return self._pack_struct(argument, field, place)
        if isinstance(argument, PointerTable):
            return self._pack_table(argument, field)
        position = self._position
        self._position += 1
        if isinstance(argument, ScalarArgument):
            return self._pack_scalar(argument, field, place)
        if field.length is not None:
            return self._pack_array(argument, field, position)
        return self._pack_pointer(argument, field, position)

    def _pack_pointer(self, argument: TensorArgument, field: Field, position: int) -> bytes:
        tensor = argument.tensor
        if not can_point_at(field.type, tensor, any_sign=True):
            raise argument.item.error(
                f"for `{field.name}`, the parameter is {field.type}, but the launch passes a tensor of {tensor.dtype}"
            )
        return struct.pack("Q", self._add_buffer(argument, position).address)

    def _pack_table(self, table: PointerTable, field: Field) -> bytes:
        addresses = np.zeros(len(table.targets), np.uint64)
        tensor = Tensor.contiguous(Storage.without_memory(), addresses.shape, addresses.dtype)
        if not can_point_at(field.type, tensor, any_sign=True):
            raise table.item.error(f"`{field.name}` is {field.type}, which cannot point to a table of pointers")
        for number, target in enumerate(table.targets):
            if target:
                buffer = self.indirect[f"{field.name}[{number}]"] = self._add_buffer(target, self._position)
                addresses[number] = buffer.address
                self._position += 1
        buffer = VirtualBuffer.holding(LazyArray(addresses.shape, addresses))
        buffer.state.read_only = True
        self.tensors[buffer] = tensor
        return struct.pack("Q", buffer.address)

    def _add_buffer(self, argument: TensorArgument, position: int) -> VirtualBuffer:
        tensor = argument.tensor
        buffer = make_buffer(argument, self._seed, position)
        buffer.state.read_only = tensor.role is Role.IN
        buffer.limit_stores_to(tensor.shape, tensor.strides)
        self.tensors[buffer] = tensor
        return buffer

    def _pack_array(self, argument: TensorArgument, field: Field, position: int) -> bytes:
        """An array that is too long to list may be given as a tensor."""
        tensor = argument.tensor
        if tensor.role is Role.OUT or tensor.span * tensor.dtype.itemsize != field.size:
            raise argument.item.error(f"`{field.name}` takes {field.size:,} bytes; give a tensor of just that size")
        values, _ = make_buffer(argument, self._seed, position).gather(np.arange(tensor.span))
        return values.tobytes()

    def _pack_scalar(self, argument: ScalarArgument, field: Field, place: Place | None) -> bytes:
        value = argument.value
        if isinstance(value, float) and value.is_integer() and field.type.kind in INTEGER_KINDS:
            value = int(value)
        try:
            return pack(value, field.type)
        except DoesNotFitParameter:
            self.misfits.append(misfit(value, field, place))
            return bytes(field.size)
        except Fault as fault:
            hint = ""
            if field.type.pointer:
                hint = '; give a dtype and shape, or value = "nullptr"'
            elif field.type.kind is Kind.STRUCT:
                hint = "; give its fields"
            raise argument.item.error(f"for `{field.name}`, {str(fault).replace('None', 'nullptr')}{hint}") from None

    def _pack_struct(self, argument: StructArgument, field: Field, place: Place | None) -> bytes:
        """An array may be given in part, as in C; the rest is zeros."""
        count = len(argument.fields)
        if field.type.kind is not Kind.STRUCT or field.type.pointer:
            raise argument.item.error(f"`{field.name}` is {field.type}, which has no fields")
        if field.has_bit_fields:
            raise argument.item.error(f"`{field.name}` has bit-fields, which a launch file cannot fill")
        if field.length is None and count != len(field.parts):
            names = ", ".join(part.name for part in field.parts)
            raise argument.item.error(f"`{field.name}` has {len(field.parts)} fields ({names}), not {count}")
        if field.length is not None and count > field.length:
            raise argument.item.error(f"`{field.name}` has {field.length} elements, not {count}")
        data = bytearray(field.size)
        for number, member in enumerate(argument.fields):
            part = field.part(number)
            start = part.offset - field.offset
            data[start : start + part.size] = self._pack(member, part, place)
        return bytes(data)


def make_buffer(argument: TensorArgument, seed: int, position: int) -> VirtualBuffer:
    tensor = argument.tensor
    count, dtype = tensor.span, tensor.dtype
    if tensor.role is Role.OUT:
        buffer = VirtualBuffer.blank(count, dtype)
        buffer.stored_count = min(count, math.prod(_without_broadcasts(tensor)))
        return buffer
    if argument.values is not None:
        buffer = VirtualBuffer.filled(count, dtype, 0)
        for index, value in zip(np.ndindex(tensor.shape), argument.values, strict=True):
            buffer.plant(int(np.dot(index, tensor.strides)), _within_limits(argument, value))
        return buffer
    if argument.rising:
        first, last = (int(_within_limits(argument, end)) for end in argument.rising)
        return VirtualBuffer.rising(count, dtype, first, last)
    if argument.fill is not None or (tensor.role is Role.INOUT and not argument.range):
        return VirtualBuffer.filled(count, dtype, _within_limits(argument, argument.fill or 0))

    low, high = (_within_limits(argument, bound) for bound in argument.range or default_range(dtype))
    values = random_values((count,), dtype, (low, high), not is_float(dtype), seed, position)
    planted = {}
    if argument.range and count > 1:
        # The first and last blocks always run, so that is where the ends of the range are put.
        planted[count - 1] = high
        if is_float(dtype) or count <= 16:  # a longer run of integers has both near its start already
            planted |= {0: high, 1: low}
    return VirtualBuffer.holding(replace(values, planted=planted))


def _within_limits(argument: TensorArgument, value: float) -> float:
    """Returns a value that the tensor's dtype holds, or raises UsageError."""
    element = element_type(argument.tensor.dtype)
    lowest, highest = element.limits
    if element.kind is Kind.BOOL or lowest <= value <= highest or not math.isfinite(value):
        return value
    # People write the largest bfloat16 as 3.39e38 or as float32's, and both are a little over it.
    if element.kind is Kind.BFLOAT and abs(value) <= ELEMENT_TYPES["float32"].limits[1]:
        return math.copysign(highest, value)
    raise argument.item.error(f"{element.name} cannot hold {value:,}; use a wider dtype")


def _without_broadcasts(tensor: Tensor) -> tuple[int, ...]:
    """Returns the shape with each axis of stride 0 cut to one element, since all of them are the same."""
    axes = zip(tensor.shape, tensor.strides, strict=True)
    return tuple(extent if stride else min(extent, 1) for extent, stride in axes)


def first_gap(tensor: Tensor, buffer: VirtualBuffer) -> str | None:
    """Names the first element that a whole run left unwritten. It ends soon, since only so much can be written."""
    shape = _without_broadcasts(tensor) or (1,)
    strides = tensor.strides or (0,)
    size = math.prod(shape)
    for start in range(0, size, _CHUNK):
        indices = np.unravel_index(np.arange(start, min(start + _CHUNK, size)), shape)
        offsets = np.zeros_like(indices[0])
        for index, stride in zip(indices, strides, strict=True):
            offsets += index * stride
        _, knowledge = buffer.gather(offsets)
        missing = np.flatnonzero(knowledge == Knowledge.UNWRITTEN)
        if missing.size:
            first = [int(index[missing[0]]) for index in indices]
            return f"the first element that no block writes is {first} of {list(tensor.shape)}"
    return None
