"""Makes a launch file's arguments, and looks for what a kernel left unwritten."""

import math
import struct
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from lt_harness.check.launch_file import Given, Scalar, Struct, View
from lt_harness.errors import Fault
from lt_harness.model.inputs import Random
from lt_harness.model.places import Place
from lt_harness.model.signatures import DoesNotFitParameter, Kind, Parameter, pack
from lt_harness.model.tensors import Array, DType
from lt_harness.sim import DeviceVariable, Field, Finding, KernelParameter, Knowledge, VirtualBuffer, misfit

_CHUNK = 2**18
_INTEGER_KINDS = (Kind.SIGNED, Kind.UNSIGNED, Kind.BOOL)


class Arguments:
    """Raises UsageError for one that is of the wrong kind. A value that is too large is a finding."""

    def __init__(self, given: Sequence[Given], parameters: Sequence[KernelParameter], seed: int) -> None:
        self.views: dict[VirtualBuffer, View] = {}
        self.misfits: list[Finding] = []
        self.packed: list[bytes] = []
        self._seed, self._position = seed, 0
        for each, parameter in zip(given, parameters, strict=True):
            self.packed.append(self._pack(each, parameter.field, parameter.place))

    def set_variables(self, given: Mapping[str, Given], variables: Mapping[str, DeviceVariable]) -> dict[str, bytes]:
        """Returns the contents of each variable that the launch file sets."""
        for name, each in given.items():
            if name not in variables:
                known = ", ".join(variables) or "none"
                raise each.item.error(f"the kernel uses no __constant__ or __device__ variable {name}; it uses {known}")
        return {name: self._pack(each, variables[name].field, None) for name, each in given.items()}

    def _pack(self, given: Given, field: Field, place: Place | None) -> bytes:
        if isinstance(given, Struct):
            return self._pack_struct(given, field, place)
        position, self._position = self._position, self._position + 1
        if isinstance(given, Scalar):
            return self._pack_scalar(given, field, place)
        if field.length is not None:
            return self._pack_array(given, field, position)
        if not _can_point_at(field.type, given):
            tensor = f"a tensor of {'b' * given.is_bfloat}{given.dtype}"
            raise given.item.error(f"for `{field.name}`, the parameter is {field.type}, but the launch passes {tensor}")
        buffer = _make_buffer(given, self._seed, position)
        buffer.state.read_only = given.role == "in"
        buffer.limit_stores_to(given.shape, given.strides)
        self.views[buffer] = given
        return struct.pack("Q", buffer.address)

    def _pack_array(self, given: View, field: Field, position: int) -> bytes:
        """An array that is too long to list may be given as a tensor."""
        if given.role == "out" or given.extent * given.dtype.itemsize != field.size:
            raise given.item.error(f"`{field.name}` takes {field.size:,} bytes; give a tensor of just that size")
        values, _ = _make_buffer(given, self._seed, position).gather(np.arange(given.extent))
        return values.tobytes()

    def _pack_scalar(self, given: Scalar, field: Field, place: Place | None) -> bytes:
        value = given.value
        if isinstance(value, float) and value.is_integer() and field.type.kind in _INTEGER_KINDS:
            value = int(value)
        try:
            return pack(value, field.type)
        except DoesNotFitParameter:
            self.misfits.append(misfit(value, field, place))
            return bytes(field.size)
        except Fault as fault:
            hint = '; give a dtype and shape, or value = "nullptr"' if field.type.pointer else ""
            hint = hint or ("; give its fields" if field.type.kind is Kind.STRUCT else "")
            raise given.item.error(f"for `{field.name}`, {str(fault).replace('None', 'nullptr')}{hint}") from None

    def _pack_struct(self, given: Struct, field: Field, place: Place | None) -> bytes:
        """An array may be given in part, as in C; the rest is zeros."""
        count = len(given.fields)
        if field.type.kind is not Kind.STRUCT or field.type.pointer:
            raise given.item.error(f"`{field.name}` is {field.type}, which has no fields")
        if field.has_bit_fields:
            raise given.item.error(f"`{field.name}` has bit-fields, which a launch file cannot fill")
        if field.length is None and count != len(field.parts):
            names = ", ".join(part.name for part in field.parts)
            raise given.item.error(f"`{field.name}` has {len(field.parts)} fields ({names}), not {count}")
        if field.length is not None and count > field.length:
            raise given.item.error(f"`{field.name}` has {field.length} elements, not {count}")
        data = bytearray(field.size)
        for number, each in enumerate(given.fields):
            part = field.part(number)
            start = part.offset - field.offset
            data[start : start + part.size] = self._pack(each, part, place)
        return bytes(data)


def _can_point_at(of: Parameter, view: View) -> bool:
    """The sign may differ, and a struct such as float4 may lie over anything."""
    kinds = (Kind.BFLOAT,) if view.is_bfloat else (Kind.FLOAT,) if view.dtype.kind == "f" else _INTEGER_KINDS
    return of.pointer and (of.kind in (Kind.VOID, Kind.STRUCT) or (of.kind in kinds and of.size == view.dtype.itemsize))


def _make_buffer(view: View, seed: int, position: int) -> VirtualBuffer:
    dtype: DType = np.dtype("float32") if view.is_bfloat else view.dtype

    def stored(values: Array | float) -> Any:
        """A bfloat16 is the upper half of a float32."""
        exact = np.asarray(values, dtype)
        return np.asarray(exact.view(np.uint32) >> 16, np.uint16).view(view.dtype) if view.is_bfloat else exact

    for value in (*(view.range or ()), view.fill or 0):
        if dtype.kind != "b" and math.isfinite(value):
            is_float = dtype.kind == "f"
            high = float(np.finfo(dtype).max) if is_float else np.iinfo(dtype).max
            if not (-high if is_float else np.iinfo(dtype).min) <= value <= high:
                raise view.item.error(f"{dtype} cannot hold {value:,}; use a wider dtype")
    if view.role == "out":
        buffer = VirtualBuffer.blank(view.extent, view.dtype)
        buffer.stored_count = min(
            view.extent, math.prod(n for n, step in zip(view.shape, view.strides, strict=True) if step)
        )
        return buffer
    if view.fill is not None or (view.role == "inout" and not view.range):
        return VirtualBuffer.filled(view.extent, view.dtype, stored(view.fill or 0)[()])
    values = Random(view.extent, dtype, range=view.range).values(seed, position)
    planted = {}
    if view.range and view.extent > 1:
        # The first and last blocks always run, so that is where the ends of the range are put.
        low, high = view.range
        planted = {view.extent - 1: high, **({0: high, 1: low} if dtype.kind == "f" or view.extent <= 16 else {})}
    planted = {at: stored(value)[()] for at, value in planted.items()}
    return VirtualBuffer.holding(replace(values, table=stored(values.table), planted=planted))


def first_gap(view: View, buffer: VirtualBuffer) -> str | None:
    """After a whole run. It ends soon for any size, since only so much can have been written."""
    shape = tuple(
        extent if stride else min(extent, 1) for extent, stride in zip(view.shape, view.strides, strict=True)
    ) or (1,)
    for start in range(0, size := math.prod(shape), _CHUNK):
        indices = np.unravel_index(np.arange(start, min(start + _CHUNK, size)), shape)
        offsets = sum(
            (index * stride for index, stride in zip(indices, view.strides, strict=False)), np.zeros_like(indices[0])
        )
        if (missing := np.flatnonzero(buffer.gather(offsets)[1] == Knowledge.UNWRITTEN)).size:
            first = [int(index[missing[0]]) for index in indices]
            return f"the first element that no block writes is {first} of {list(view.shape)}"
    return None
