"""Takes CuPy's calls of CUDA, by changing the pointers that `cuda.bindings` exports to other Cython modules.

CuPy copies those pointers when it is imported, so this must come first.
"""

import ctypes
import functools
import importlib
import re
import sys
from collections.abc import Callable, Sequence
from typing import Any

Answer = Callable[[str, Sequence[int]], int]

_MODULES = ("cuda.bindings.cyruntime", "cuda.bindings.cydriver")
_NARROW = re.compile(r"(unsigned )?int|enum \w+|CUfunction_attribute|CUdevice|CUresult|cudaError_t")

_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_set_pointer = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_void_p)(
    ("PyCapsule_SetPointer", ctypes.pythonapi)
)
_keep_for_ever = ctypes.PYFUNCTYPE(None, ctypes.py_object)(("Py_IncRef", ctypes.pythonapi))


def divert(answer: Answer) -> None:
    """Has every call of CUDA's runtime and driver go to `answer`, with its name and its arguments as integers."""
    for module in _MODULES:
        for name, capsule in importlib.import_module(module).__pyx_capi__.items():
            if name.startswith("cu"):
                parameters = _name_of(capsule).decode().partition("(")[2].removesuffix(")").split(", ")
                are_narrow = tuple(bool(_NARROW.fullmatch(each)) for each in parameters if each != "void")
                callback = _callback_type(are_narrow)(_forwarding(answer, name))
                _keep_for_ever(callback)
                _set_pointer(capsule, ctypes.cast(callback, ctypes.c_void_p))


@functools.cache
def _callback_type(are_narrow: tuple[bool, ...]) -> Any:
    return ctypes.CFUNCTYPE(ctypes.c_int64, *(ctypes.c_uint32 if each else ctypes.c_uint64 for each in are_narrow))


def _forwarding(answer: Answer, name: str) -> Callable[..., int]:
    """CuPy frees its arrays while Python shuts down, when globals may be gone. So the function uses none."""
    is_finalizing = sys.is_finalizing
    return lambda *words: 0 if is_finalizing() else answer(name, words)
