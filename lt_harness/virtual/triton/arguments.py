"""Turns the arguments of a Triton launch into the bytes of its kernel's parameters."""

import contextlib
import ctypes
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from lt_harness.model.dtypes import ELEMENT_TYPES
from lt_harness.model.signatures import Kind
from lt_harness.sim import KernelParameter, misfit
from lt_harness.verdicts.doubts import DoubtKind
from lt_harness.virtual.contents import Unknown
from lt_harness.virtual.gpu import the_gpu
from lt_harness.virtual.memory import Allocation, Bytes


def flattened(of: Any, value: Any) -> Iterator[Any]:
    """Yields what an argument of this type gives to the parameters of the TTIR."""
    if isinstance(of, tuple):
        for part in zip(of, value, strict=True):
            yield from flattened(*part)
    elif of.startswith("tensordesc"):
        yield from (value.base, *value.shape, *value.strides, value.padding == "nan")
        if hasattr(value, "round_f32_to_tf32"):  # not in Triton 3.6
            yield value.round_f32_to_tf32
        yield from (*value.shape, *value.strides)
    elif of != "constexpr":
        yield value


def packed(parameters: Sequence[KernelParameter], values: Sequence[Any], declared: Collection[str]) -> list[bytes]:
    """`declared` names the parameters that the user wrote, as opposed to the parts of a descriptor."""
    return [_bytes_of(each, value, each.name in declared) for each, value in zip(parameters, values, strict=True)]


def _bytes_of(parameter: KernelParameter, value: Any, is_declared: bool) -> bytes:
    of = parameter.type
    if of.pointer:
        return _address(value).to_bytes(8, "little")
    if of.kind in (Kind.FLOAT, Kind.BFLOAT):
        with np.errstate(over="ignore"):
            rounded = np.array(value, ELEMENT_TYPES["bfloat16"].dtype if of.kind is Kind.BFLOAT else f"f{of.size}")
        return bytes(rounded.tobytes())
    number, modulus = int(value), 2 ** (8 * of.size)
    limit = modulus // 2 if of.kind is Kind.SIGNED and of.size < 8 else modulus
    if is_declared and not -modulus // 2 <= number < limit:
        finding = misfit(number, parameter.field, parameter.place)
        the_gpu().host_finding(replace(finding, advice=f"annotate `{parameter.name}` as tl.int64"))
    return int.to_bytes(number % modulus, of.size, "little")


def _address(pointer: Any) -> int:
    return int(pointer.data_ptr() if hasattr(pointer, "data_ptr") else pointer or 0)


def allocation_of(value: Any) -> Allocation | None:
    return the_gpu().memory.find(_address(value)) if hasattr(value, "data_ptr") else None


@contextlib.contextmanager
def on_the_gpu(parameters: Sequence[KernelParameter], values: Sequence[Any]) -> Iterator[list[Any]]:
    """Gives the values for one launch. A kernel can use pinned host memory, so that is copied over and back."""
    memory, reachable = the_gpu().memory, list(values)
    copies: dict[int, tuple[Allocation, Bytes]] = {}  # by the address of a storage on the host
    written = set()
    try:
        for number, (parameter, value) in enumerate(zip(parameters, values, strict=True)):
            if not hasattr(value, "data_ptr") or not _address(value) or allocation_of(value):
                continue
            if not (hasattr(value, "is_pinned") and value.is_pinned()):
                raise ValueError(f"Pointer argument `{parameter.name}` cannot be accessed from Triton (cpu tensor?)")
            start = value.untyped_storage().data_ptr()
            if start not in copies:
                copies[start] = _copy_over(value)
            reachable[number] = copies[start][0].address + _address(value) - start
            if parameter.stored_at:
                written.add(start)
        yield reachable
        for start in written:
            _copy_back(*copies[start])
    finally:
        for allocation, _ in copies.values():
            memory.free(allocation.address)


def _copy_over(tensor: Any) -> tuple[Allocation, Bytes]:
    storage = tensor.untyped_storage()
    host = np.frombuffer((ctypes.c_uint8 * storage.nbytes()).from_address(storage.data_ptr()), np.uint8)
    allocation = the_gpu().memory.allocate(host.size)
    if allocation.is_small:
        allocation.write(0, host)
    else:
        allocation.describe(Unknown())
    return allocation, host


def _copy_back(allocation: Allocation, host: Bytes) -> None:
    if allocation.is_small:
        host[:] = allocation.read(0, host.size)
    if allocation.made_up:
        the_gpu().made_up("a kernel's results in pinned memory", DoubtKind.MADE_UP_READ)
