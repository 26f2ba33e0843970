"""CuPy passes a raw kernel its arguments with no look at its parameters. This compares the two."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from lt_harness.model.signatures import Kind, Parameter
from lt_harness.sim import CompiledKernel, KernelParameter, integer_arguments, misfit
from lt_harness.units import counted
from lt_harness.verdicts.findings import Finding
from lt_harness.verdicts.kinds import FindingKind
from lt_harness.verdicts.records import HostSites, Launched
from lt_harness.verdicts.sites import SiteReach
from lt_harness.virtual.gpu import VirtualGpu, python_call

_NUMPY_KINDS = {Kind.SIGNED: "i", Kind.UNSIGNED: "u", Kind.FLOAT: "f"}


def shortfall(kernel: CompiledKernel, count: int) -> Finding | None:
    """The driver would read past the end of too few arguments."""
    wanted = len(kernel.program.parameters) - len(kernel.variables)
    headline = f"{kernel.name} takes {counted(wanted, 'argument')}, but the launch passes {count}"
    return Finding(FindingKind.INVALID_CALL, python_call(), headline) if count < wanted else None


def misreads(gpu: VirtualGpu, kernel: CompiledKernel, given: Sequence[Any], packed: Sequence[bytes]) -> list[Finding]:
    """Returns a finding for each number that the kernel reads as another. An audit hears how large each one is."""
    sites, findings = [], []
    for number, (parameter, value, data) in enumerate(zip(kernel.program.parameters, given, packed, strict=False)):
        is_integer = isinstance(value, int | np.integer)
        if parameter.type.pointer or parameter.type.kind not in _NUMPY_KINDS:
            continue
        if parameter.type.kind is not Kind.FLOAT and is_integer:
            if number in kernel.seeds or (parameter.place and parameter.place.silenced):
                continue
            if parameter.type.size <= 4:
                sites.append(SiteReach(parameter.place, "cast", number, _limit(parameter.type), abs(int(value)), False))
        if (is_integer or isinstance(value, float | np.floating)) and (finding := _misread(parameter, value, data)):
            findings.append(finding)
    if sites and gpu.measures_sites:
        gpu.record(HostSites(tuple(sites), gpu.memory.allocated_bytes))
    return findings


def wrapped_sizes(launched: Launched, kernel: CompiledKernel, packed: Sequence[bytes]) -> Iterator[Finding]:
    """NumPy's integers wrap before CuPy sees them. What is left are the low bits of a huge array's size."""
    narrow = {each.name for each in kernel.program.parameters if each.type.size == 4}
    for name, value in integer_arguments(kernel.program, packed):
        for tensor in launched.tensors if name in narrow and not launched.findings else ():
            # The same bits may be a width or an offset, but then the launch does not end just there.
            ends_there = tensor.largest_offset == value - 1 if value else not launched.used
            if tensor.elements != value and (tensor.elements - value) % 2**32 == 0 and (value < -1 or ends_there):
                headline = f"`{name}` is given {value:,}, the low 32 bits of an array's size, {tensor.elements:,}"
                advice = "work out the size with Python's integers, and make the parameter 64 bits wide"
                yield Finding(FindingKind.ARGUMENT, python_call(), headline, (), advice)


def _limit(of: Parameter) -> int:
    return int(2 ** (8 * of.size - (of.kind is Kind.SIGNED)))


def _misread(parameter: KernelParameter, value: Any, data: bytes) -> Finding | None:
    of = parameter.type
    dtype = np.dtype(f"{_NUMPY_KINDS[of.kind]}{of.size}")
    read = np.frombuffer(data, dtype)[0].item()
    if isinstance(value, np.generic) and value.dtype == dtype:
        return None
    if read == value or (read != read and value != value):
        return None
    if of.kind is not Kind.FLOAT and isinstance(value, int | np.integer):
        if of.kind is Kind.UNSIGNED and read - _limit(of) == value:  # -1, for every bit
            return None
        if not -_limit(of) <= value < _limit(of):
            note = f"CuPy passes its low bytes, so the kernel gets {read:,}"
            return misfit(int(value), parameter.field, parameter.place).with_notes(note)
    passed = np.asarray(value).dtype.name
    headline = f"the argument {value} is passed as {passed}, but `{parameter.name}` is {of}, so the kernel gets {read}"
    return Finding(FindingKind.ARGUMENT, python_call(), headline, (), f"pass `cupy.{dtype.name}(...)`")
