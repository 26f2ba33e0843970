"""Makes a launch file's arguments, and looks for what a kernel left unwritten."""

import math
from dataclasses import replace

import numpy as np

from lt_harness.checking.launch_file import Scalar, View
from lt_harness.devices.launch import Argument
from lt_harness.devices.signature import DoesNotFitParameter, Kind, pack
from lt_harness.devices.sim.buffers import VirtualBuffer
from lt_harness.devices.sim.layout import Knowledge
from lt_harness.devices.sim.program import KernelParameter
from lt_harness.errors import Fault
from lt_harness.model.inputs import Random
from lt_harness.model.tensors import Buffer, Tensor

_CHUNK = 2**18
_INTEGER_KINDS = {Kind.SIGNED: "i", Kind.UNSIGNED: "u", Kind.BOOL: "b"}


def make_buffer(view: View, seed: int, position: int) -> VirtualBuffer:
    for value in (*(view.range or ()), view.fill or 0):
        if view.dtype.kind != "b" and math.isfinite(value):
            is_float = view.dtype.kind == "f"
            high = float(np.finfo(view.dtype).max) if is_float else np.iinfo(view.dtype).max
            if not (-high if is_float else np.iinfo(view.dtype).min) <= value <= high:
                raise view.item.error(f"{view.dtype} cannot hold {value:,}; use a wider dtype")
    if view.role == "out":
        buffer = VirtualBuffer.blank(view.extent, view.dtype)
        buffer.stored_count = min(
            view.extent, math.prod(n for n, step in zip(view.shape, view.strides, strict=True) if step)
        )
        return buffer
    if view.fill is not None or (view.role == "inout" and not view.range):
        return VirtualBuffer.filled(view.extent, view.dtype, view.fill or 0)
    values = Random(view.extent, view.dtype, range=view.range).values(seed, position)
    if view.range and view.extent > 1:
        # The first and last blocks always run, so that is where the ends of the range are put.
        low, high = view.range
        values = replace(
            values,
            planted={
                view.extent - 1: high,
                **({0: high, 1: low} if view.dtype.kind == "f" or view.extent <= 16 else {}),
            },
        )
    return VirtualBuffer.holding(values)


def as_argument(given: Scalar | View, buffer: VirtualBuffer | None, parameter: KernelParameter) -> Argument:
    """Raises UsageError for one that is of the wrong kind. A value that is too large is left to be a finding."""
    argument: Argument
    if isinstance(given, Scalar):
        is_whole = isinstance(given.value, float) and given.value.is_integer() and parameter.type.kind in _INTEGER_KINDS
        argument = int(given.value) if is_whole else given.value
    else:
        assert buffer
        dtype, of = given.dtype, parameter.type
        if dtype.kind != "f" and of.kind in _INTEGER_KINDS and of.size == dtype.itemsize:  # the sign may differ
            dtype = np.dtype(f"{_INTEGER_KINDS[of.kind]}{of.size}")
        argument = Tensor(Buffer(buffer.address, lambda address: None), given.shape, dtype)
    try:
        pack(argument, parameter.type)
    except DoesNotFitParameter:
        pass
    except Fault as fault:
        raise given.item.error(f"for `{parameter.name}`, {fault}") from None
    return argument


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
