"""Notes the kernels that the user's code makes, since one may be named like CuPy's own."""

import inspect
import itertools
import linecache
import re
import sys
from types import FrameType
from typing import Any

from lt_harness.model.frames import is_users_frame
from lt_harness.virtual import patches

_KERNEL_NAME = re.compile(r"__global__\b(?:[^(;]|__launch_bounds__\s*\([^)]*\))*?(?!__launch_bounds__)\b(\w+)\s*\(")

_texts: set[str] = set()  # the names that the user gave, and that of the first kernel in each source


def first_kernel_in(source: str) -> str | None:
    found = _KERNEL_NAME.search(source)
    return found[1] if found else None


def is_users(name: str) -> bool:
    return name in _texts


class _LikeItsBase(type):
    def __instancecheck__(cls, instance: object) -> bool:
        is_ours = type(cls.__mro__[1]) is not _LikeItsBase  # and not a subclass of the program's
        return isinstance(instance, cls.__mro__[1]) if is_ours else super().__instancecheck__(instance)


def _is_calling(frame: FrameType, base: type) -> bool:
    """CuPy's compiled modules make kernels too, and leave no frame of their own."""
    line, _, column, _ = next(itertools.islice(frame.f_code.co_positions(), frame.f_lasti // 2, None))
    text = linecache.getline(frame.f_code.co_filename, line or 0).encode()[column:].decode(errors="replace")
    name = text.partition("(")[0].rpartition(".")[2].strip()
    alias = frame.f_globals.get(name)
    return name == base.__name__ or (isinstance(alias, type) and issubclass(alias, base))


def _noting(base: Any) -> type:
    def initialise(self: Any, *arguments: Any, **options: Any) -> None:
        base.__init__(self, *arguments, **options)
        if is_users_frame(frame := sys._getframe(1)) and _is_calling(frame, base):
            given = (each for each in (*arguments, *options.values()) if isinstance(each, str))
            _texts.update(first_kernel_in(text) or text for text in given)

    members = {"__init__": initialise, "__module__": "cupy", "__doc__": inspect.getdoc(base)}
    return _LikeItsBase(base.__name__, (base,), members)


def install() -> None:
    """They are compiled classes, whose methods cannot be replaced."""
    targets = [f"cupy.{name}" for name in ("ElementwiseKernel", "ReductionKernel", "RawKernel", "RawModule")]
    patches.replace({target: _noting(patches.find(target)) for target in targets})
