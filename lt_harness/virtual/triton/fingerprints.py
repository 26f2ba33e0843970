"""Describes all of the user's that goes into a kernel's TTIR, for the compile cache.

Triton's own key is not enough. It leaves out the files' names, what a module's attribute holds, and which builtin a
global stands for, as in `exp = libdevice.fast_expf if FAST else tl.exp`.
"""

import ast
import enum
import functools
from types import ModuleType
from typing import Any

import numpy as np
import triton.language as tl
from triton.runtime.jit import JITCallable

_PLAIN = (int, float, str, bytes, type(None), enum.Enum, np.number, np.bool_, tl.dtype)
_FIXED_PACKAGES = ("triton", "builtins", "math", "typing")  # the cache's key has their versions


class _Opaque(Exception):
    """A value whose meaning cannot be told from outside, such as an instance of the user's own class."""


def fingerprint(*values: Any) -> str | None:
    """Returns a text that changes with these values and with all the code that they name, or None if none can."""
    try:
        return _describe(values, {})
    except _Opaque:
        return None


def _describe(value: Any, seen: dict[int, int]) -> str:
    """`seen` numbers the functions that have been described, so that each is described once."""
    if isinstance(value, _PLAIN):
        return f"{type(value).__name__} {value!r}"
    if isinstance(value, tl.constexpr):
        return f"constexpr({_describe(value.value, seen)})"
    if isinstance(value, dict):
        return f"dict({_describe(list(value.items()), seen)})"
    if isinstance(value, tuple | list):
        items = ", ".join(_describe(item, seen) for item in value)
        return f"{type(value).__name__}{getattr(value, '_fields', '')}({items})"
    if name := _fixed_name(value):
        return name
    if not isinstance(value, JITCallable):
        raise _Opaque
    if id(value) in seen:
        return f"function {seen[id(value)]}"
    seen[id(value)] = len(seen)
    return _describe_function(value, seen)


def _fixed_name(value: Any) -> str:
    """Returns the name of a module, class or function of Triton or Python, and otherwise nothing."""
    if isinstance(value, ModuleType):
        name = value.__name__
    elif callable(value) and hasattr(value, "__qualname__"):
        name = f"{getattr(value, '__module__', '')}.{value.__qualname__}"
    else:
        return ""
    return name if name.partition(".")[0] in _FIXED_PACKAGES else ""


def _describe_function(function: Any, seen: dict[int, int]) -> str:
    python, scope = function.fn, function.get_capture_scope()
    source = [python.__code__.co_filename, function.starting_line_number, "".join(function.raw_src), function.src]
    parts = [_describe([*source, python.__defaults__, python.__kwdefaults__], seen)]
    paths, assigned = _names_in(function.src)
    for first, *attributes in paths:
        if first not in scope or first in function.signature.parameters:
            continue
        value = scope[first]
        while attributes and isinstance(value, ModuleType):
            value = getattr(value, attributes.pop(0), None)
        try:
            parts.append(f"{first} = {_describe(value, seen)}")
        except _Opaque:
            if first not in assigned or isinstance(value, JITCallable):  # else a local variable hides the global
                raise
    return "\n".join(parts)


@functools.cache
def _names_in(source: str) -> tuple[list[tuple[str, ...]], set[str]]:
    """Returns the dotted names that a function reads, and the names that it assigns."""
    nodes = list(ast.walk(ast.parse(source)))
    inner = {id(node.value) for node in nodes if isinstance(node, ast.Attribute)}
    paths = {_dotted(node) for node in nodes if id(node) not in inner}
    assigned = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    return sorted(paths - {()}), assigned


def _dotted(node: ast.AST) -> tuple[str, ...]:
    if isinstance(node, ast.Attribute) and (owner := _dotted(node.value)):
        return *owner, node.attr
    return (node.id,) if isinstance(node, ast.Name) else ()
