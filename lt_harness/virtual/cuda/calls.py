"""What every call from host code has in common: CUDA's error codes, and the library that traces its values."""

import ctypes
import functools
from contextvars import ContextVar
from enum import IntEnum

from lt_harness.model.places import Place
from lt_harness.toolchain import clang
from lt_harness.verdicts.kinds import FindingKind
from lt_harness.virtual.cuda.linking import tracing_library

Callback = ctypes.CFUNCTYPE(
    ctypes.c_int64, ctypes.c_char_p, ctypes.POINTER(ctypes.c_uint64), ctypes.c_int, ctypes.c_void_p
)

current_call: ContextVar[Place | None] = ContextVar("current_call")  # the line of host code that is being answered


class CudaStatus(IntEnum):
    """As in CUDA's driver_types.h."""

    SUCCESS = 0
    INVALID_VALUE = 1
    MEMORY_ALLOCATION = 2
    INVALID_CONFIGURATION = 9
    INVALID_PITCH_VALUE = 12
    INVALID_SYMBOL = 13
    INVALID_DEVICE_FUNCTION = 98
    FILE_NOT_FOUND = 301
    ILLEGAL_STATE = 401
    NOT_FOUND = 500
    LAUNCH_OUT_OF_RESOURCES = 701
    COOPERATIVE_LAUNCH_TOO_LARGE = 720
    NOT_SUPPORTED = 801
    UNKNOWN = 999


class InvalidCall(Exception):
    """CUDA would refuse the call, and that is a fault of the program's."""

    def __init__(self, kind: FindingKind, headline: str, status: CudaStatus = CudaStatus.INVALID_VALUE) -> None:
        super().__init__(headline)
        self.kind, self.headline, self.status = kind, headline, status


@functools.cache
def tracing() -> ctypes.CDLL:
    library = ctypes.CDLL(str(tracing_library()))
    word = ctypes.c_uint64
    library.lt_connect.argtypes = [ctypes.c_void_p]
    library.lt_reach_argument.argtypes = [word, word, ctypes.c_bool, ctypes.c_bool, word, ctypes.c_char_p]
    library.lt_next_traced.argtypes, library.lt_next_traced.restype = [word], word
    library.lt_take_peak.restype = ctypes.c_bool
    library.lt_calling_site.restype = word
    library.lt_mark_real.argtypes, library.lt_mark_item.argtypes = [word, word], [word]
    library.lt_mark_made_up.argtypes = [word, word, word, ctypes.c_bool]
    return library


def text_at(address: int) -> str:
    return ctypes.string_at(address).decode(errors="replace")


def write_word(address: int, value: int) -> None:
    ctypes.c_uint64.from_address(address).value = value


def demangled(symbol: str) -> str:
    """Return a function's name, without its result and parameters."""
    return clang.demangled(symbol).replace("(anonymous namespace)::", "").removeprefix("void ").partition("(")[0]
