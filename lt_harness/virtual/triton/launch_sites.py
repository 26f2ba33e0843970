"""Finds the line that launches a kernel. Many libraries launch all of theirs through one wrapper."""

import inspect
from types import FrameType
from typing import Any

from triton.runtime.jit import KernelInterface

from lt_harness.model.frames import users_frames
from lt_harness.model.generated import is_stand_in
from lt_harness.model.places import Place
from lt_harness.virtual.gpu import python_call

_MOST_WRAPPERS = 4


def launch_site(function: Any) -> Place | None:
    """Returns the line of the innermost function that names this kernel, or else of one that is no mere forwarder."""
    fallback = None
    for depth, frame in enumerate(users_frames()):
        if depth > _MOST_WRAPPERS:
            break
        is_forwarder = bool(frame.f_code.co_flags & inspect.CO_VARARGS)
        is_mentioned = not is_forwarder and _mentions(frame, function.__name__)
        if is_stand_in(frame) or is_mentioned or _names_as_global(frame, function):
            return python_call(skipping=depth)
        if fallback is None and not is_forwarder:
            fallback = depth
    return python_call(skipping=fallback or 0)


def _names_as_global(frame: FrameType, function: Any) -> bool:
    for name in frame.f_code.co_names:
        value = frame.f_globals.get(name)
        while value is not function and KernelInterface in type(value).__mro__:  # such as an autotuner
            value = getattr(value, "fn", None)
        if value is function:
            return True
    return False


def _mentions(frame: FrameType, name: str) -> bool:
    """Whether it has that name as an attribute, as in `kernels.add`, or from an enclosing function."""
    return name in frame.f_code.co_names or name in frame.f_code.co_freevars
