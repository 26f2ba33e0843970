"""A kernel's parameters, and the packing of arguments to match. CUDA itself checks neither type nor count."""

import numbers
import struct
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lt_harness.errors import Fault
from lt_harness.model.dtypes import ELEMENT_TYPES, INTEGER_KINDS, element_type
from lt_harness.model.dtypes import Kind as Kind
from lt_harness.model.launches import Argument, Launch
from lt_harness.model.tensors import Tensor

_FLOAT_FORMATS = {2: "<e", 4: "<f", 8: "<d"}  # by size, for the struct module
_TYPE_STEMS = {Kind.SIGNED: "int", Kind.UNSIGNED: "uint", Kind.FLOAT: "float", Kind.BFLOAT: "bfloat"}


@dataclass(frozen=True)
class Parameter:
    kind: Kind
    size: int  # of the value, or of the element pointed at
    pointer: bool = False
    const: bool = False

    @classmethod
    def decode(cls, code: int) -> "Parameter":
        """Reads the code that toolchain/signature.cuh works out for a parameter."""
        return cls(kind=Kind(code & 15), size=code >> 8, pointer=bool(code & 16), const=bool(code & 32))

    @property
    def type_name(self) -> str:
        if self.kind in _TYPE_STEMS:
            return f"{_TYPE_STEMS[self.kind]}{8 * self.size}"
        return f"a struct of {self.size} bytes" if self.kind is Kind.STRUCT else self.kind.name.lower()

    def __str__(self) -> str:
        return f"a pointer to {self.type_name}" if self.pointer else self.type_name


class DoesNotFitParameter(Fault):
    """An argument of the right sort whose value the parameter cannot hold."""


def pack_arguments(launch: Launch, parameters: Sequence[Parameter]) -> list[bytes]:
    name, arguments = launch.kernel.name, launch.arguments
    if len(arguments) != len(parameters):
        raise Fault(f"{name} takes {len(parameters)} arguments, but the launch passes {len(arguments)}")
    packed = []
    for number, (argument, parameter) in enumerate(zip(arguments, parameters, strict=True), 1):
        try:
            packed.append(pack(argument, parameter))
        except Fault as fault:
            raise type(fault)(f"argument {number} of {name}: {fault}") from None
    return packed


def pack(argument: Argument, parameter: Parameter) -> bytes:
    if parameter.pointer:
        if argument is None:
            return bytes(8)
        if isinstance(argument, Tensor) and can_point_at(parameter, argument):
            return struct.pack("Q", argument.address)
    elif parameter.kind is Kind.STRUCT:
        if isinstance(argument, np.ndarray | np.void) and argument.nbytes == parameter.size:
            return argument.tobytes()
    elif parameter.kind in (Kind.FLOAT, Kind.BFLOAT):
        if isinstance(argument, numbers.Real):
            return _pack_float(float(argument), parameter)
    elif isinstance(argument, int | np.integer | np.bool_):
        return _pack_integer(int(argument), parameter)
    raise Fault(f"the parameter is {parameter}, but the launch passes {_describe(argument)}")


def can_point_at(parameter: Parameter, tensor: Tensor, any_sign: bool = False) -> bool:
    """A struct such as float4 may lie over anything, and bytes may hold 8-bit floats."""
    if not parameter.pointer:
        return False
    if parameter.kind in (Kind.VOID, Kind.STRUCT):
        return True
    kinds = {element_type(tensor.dtype).kind}
    if tensor.dtype.name.startswith("float8"):
        kinds.add(Kind.UNSIGNED)  # __nv_fp8_storage_t
    if any_sign and not kinds.isdisjoint(INTEGER_KINDS):
        kinds.update(INTEGER_KINDS)
    return parameter.kind in kinds and parameter.size == tensor.dtype.itemsize


def _pack_integer(value: int, parameter: Parameter) -> bytes:
    try:
        if parameter.kind is not Kind.BOOL or value in (0, 1):
            return value.to_bytes(parameter.size, "little", signed=parameter.kind is Kind.SIGNED)
    except OverflowError:
        pass
    raise DoesNotFitParameter(f"{value:,} does not fit the parameter's type, {parameter}; widen it")


def _pack_float(value: float, parameter: Parameter) -> bytes:
    try:
        if parameter.kind is Kind.BFLOAT:
            single = np.frombuffer(struct.pack("<f", value), np.float32)
            return single.astype(ELEMENT_TYPES["bfloat16"].dtype).tobytes()
        return struct.pack(_FLOAT_FORMATS[parameter.size], value)
    except OverflowError:
        raise DoesNotFitParameter(f"{value:g} does not fit the parameter's type, {parameter}; widen it") from None


def _describe(argument: Argument) -> str:
    if isinstance(argument, Tensor):
        return f"a tensor of {argument.dtype}"
    if isinstance(argument, np.ndarray | np.void):
        return f"a struct of {argument.nbytes} bytes"
    return repr(argument)
