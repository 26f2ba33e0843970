"""Follows the integers that ctypes cuts to 32 bits, in silence, as it calls a library built for the virtual GPU.

Each gets the trace that a cast in host code would, so it is blamed on its line of Python once it reaches a size.
"""

import ctypes
import functools
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any

from lt_harness.model.places import Place
from lt_harness.verdicts.findings import Finding
from lt_harness.verdicts.kinds import FindingKind
from lt_harness.virtual import patches
from lt_harness.virtual.cuda.calls import tracing
from lt_harness.virtual.cuda.hooks import InstructionFlag, packed
from lt_harness.virtual.cuda.host_findings import HostSite
from lt_harness.virtual.cuda.linking import lacked_by_whole_files
from lt_harness.virtual.gpu import python_call, the_gpu

_NARROW_TYPES = (ctypes.c_int, ctypes.c_uint)
_MEANT = "_lt_meant"  # the attribute with the value that a c_int was given, and where
_word, _pointer = ctypes.c_int64, ctypes.c_void_p


@functools.cache
def install() -> None:
    for narrow in _NARROW_TYPES:
        narrow.__init__ = _remembering(narrow.__init__)  # type: ignore[method-assign]
    patches.wrap("ctypes.CDLL.__getitem__", _look_up)
    library = tracing()
    library.lt_cast.argtypes, library.lt_cast.restype = [_pointer, ctypes.c_uint32, _word, _pointer], _pointer
    library.lt_enter.argtypes = library.lt_call.argtypes = [_pointer, _pointer]
    library.lt_pass.argtypes = [ctypes.c_int, _pointer]


def _remembering(initialise: Callable[..., None]) -> Callable[..., None]:
    def initialise_and_remember(number: Any, *given: Any) -> None:
        initialise(number, *given)
        if given and isinstance(given[0], int):
            caller = sys._getframe(1)
            setattr(number, _MEANT, (given[0], caller.f_code.co_filename, caller.f_lineno))

    return initialise_and_remember


def _look_up(look_up: Callable[[ctypes.CDLL, Any], Any], library: ctypes.CDLL, name: Any) -> Any:
    if library is tracing() or not library._name or not _has(library, "lt_enter"):
        return look_up(library, name)
    try:
        return _traced_type(library._FuncPtr)((name, library))
    except AttributeError:
        if isinstance(name, str) and (lacking := lacked_by_whole_files(library)):
            the_gpu().unsupported(f"the function {name}, whose file may be the one that needs {lacking}")
        raise


def _has(library: ctypes.CDLL, symbol: str) -> bool:
    try:
        ctypes.c_char.in_dll(library, symbol)
    except ValueError:
        return False
    return True


@functools.cache
def _traced_type(plain: Any) -> Any:
    def call(function: Any, *arguments: Any) -> Any:
        if not _pass_traces(function, arguments):
            return plain.__call__(function, *arguments)
        try:
            return plain.__call__(function, *arguments)
        finally:
            tracing().lt_stop(0)

    return type(plain)(
        plain.__name__, (plain,), {"_flags_": plain._flags_, "_restype_": plain._restype_, "__call__": call}
    )


def _pass_traces(function: Any, arguments: Sequence[Any]) -> bool:
    """Returns whether any argument has one. The function then takes its caller for traced code."""
    call, declared, traces = python_call(), list(function.argtypes or ()), {}
    if call is None:
        return False
    for number, argument in enumerate(arguments):
        if isinstance(argument, ctypes.Structure | ctypes.Union):  # it may take any number of registers
            break
        kind = declared[number] if number < len(declared) else None
        if trace := _trace_of(argument, kind, call):
            traces[number] = trace
    if traces:
        site = ctypes.addressof(_site(call.file, call.line))
        tracing().lt_enter(site, site)  # as at any entry from Python, which forgets the last call
        tracing().lt_call(site, ctypes.cast(function, _pointer))
        for number, trace in traces.items():
            tracing().lt_pass(number, trace)
    return bool(traces)


def _trace_of(argument: Any, kind: type | None, call: Place) -> int | None:
    if isinstance(argument, int) and kind in (None, *_NARROW_TYPES):
        meant, file, line = argument, call.file, call.line
    elif hasattr(argument, _MEANT) and (getattr(argument, _MEANT)[0] - argument.value) % 2**32 == 0:
        (meant, file, line), kind = getattr(argument, _MEANT), type(argument)
    else:
        return None
    if meant >= 2**32 and the_gpu().memory.find(meant):
        headline = "narrowing: ctypes passes this address as an int, which keeps only its low 32 bits"
        advice = "wrap it in ctypes.c_void_p, or give the function its argtypes"
        the_gpu().host_finding(Finding(FindingKind.NARROWING, Place(file, line), headline, (), advice))
        return None
    if abs(meant) >= 2**63:
        return None
    signing = InstructionFlag.NONE if kind is ctypes.c_uint else InstructionFlag.READ_AS_SIGNED
    instruction = packed("trunc", 32, 64, InstructionFlag.MEASURED | signing)
    trace: int | None = tracing().lt_cast(ctypes.addressof(_site(file, line)), instruction, meant, None)
    return trace


@functools.cache
def _site(file: str, line: int) -> HostSite:
    """The cache keeps it alive, since traces point to it."""
    return HostSite(os.fsencode(file), line, 0)
