"""Takes a Triton kernel to another process, with all that it names, where it is rebuilt from edited source.

That process then needs neither the user's modules nor PyTorch, whose import takes longer than compiling.
"""

import ast
import importlib
import io
import linecache
import math
import pickle
import textwrap
from collections.abc import Collection, Iterable, Mapping
from types import ModuleType
from typing import Any

import triton
from triton.compiler import ASTSource
from triton.runtime.jit import JITCallable, JITFunction

from lt_harness.virtual.recipes import portable_name


def size_of(source: Any) -> int:
    """Smaller constants compile sooner, and an instance with 32-bit arguments is the one that most calls use."""
    constants = [abs(value) + 1 for value in source.constants.values() if isinstance(value, int)]
    return 1000 * list(source.signature.values()).count("i64") + math.prod(constants).bit_length()


def packed_kernel(source: Any, options: dict[str, Any]) -> bytes:
    """Empty if the kernel names something that cannot be taken along."""
    data = io.BytesIO()
    try:
        _Packer(data).dump((source.fn, source.signature, source.constants, source.attrs, options))
    except (pickle.PicklingError, TypeError, AttributeError, RecursionError):
        return b""
    return data.getvalue()


def unpacked_kernel(data: bytes, texts: Mapping[str, str], wide_tensors: Collection[str]) -> tuple[Any, dict[str, Any]]:
    """Returns the compiler's source and options. `texts` has the files whose functions replace the packed ones."""
    function, packed, constants, attributes, options = _Unpacker(io.BytesIO(data), texts).load()
    signature = {each.name: packed.get(each.name, "i32") for each in function.params}
    for each in function.params:
        if each.name in wide_tensors:
            signature[each.name] = "*i64"
        elif each.annotation_type in ("i32", "i64") and signature[each.name] != "constexpr":
            signature[each.name] = each.annotation_type
    constants, attributes = (
        {path: each[path] for path in each if path[0] < len(signature)} for each in (constants, attributes)
    )
    return ASTSource(function, signature, constants, attributes), options


def _is_tritons(name: str) -> bool:
    return name.partition(".")[0] in ("triton", "math")


class _Packer(pickle.Pickler):
    def persistent_id(self, value: Any) -> tuple[Any, ...] | None:
        if isinstance(value, ModuleType):
            return "module", value.__name__
        if not isinstance(value, JITCallable):
            return None
        function = value.fn
        if _is_tritons(function.__module__):
            return "library", function.__module__, function.__name__
        nodes = list(ast.walk(ast.parse(value.src)))
        names = {node.id for node in nodes if isinstance(node, ast.Name)} - set(function.__code__.co_varnames)
        attributes = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
        scope = value.get_capture_scope()
        libraries = [
            name for name, each in scope.items() if isinstance(each, ModuleType) and _is_tritons(each.__name__)
        ]
        named = _part_of(scope, [*sorted(names), *libraries], attributes)
        file = portable_name(function.__code__.co_filename)
        return "function", file, function.__code__.co_firstlineno, value.src, named, isinstance(value, JITFunction)


class _UsersModule(dict[str, Any]):
    """The part of one of the user's modules that a kernel names."""


def _part_of(scope: Mapping[str, Any], names: Iterable[str], attributes: set[str]) -> dict[str, Any]:
    part = {name: scope[name] for name in names if name in scope}
    for name, value in part.items():
        if isinstance(value, ModuleType) and not _is_tritons(value.__name__):
            part[name] = _UsersModule(_part_of(vars(value), sorted(attributes), set()))
    return part


class _Unpacker(pickle.Unpickler):
    def __init__(self, data: io.BytesIO, texts: Mapping[str, str]) -> None:
        super().__init__(data)
        self._texts = texts

    def persistent_load(self, key: Any) -> Any:
        if key[0] == "module":
            return importlib.import_module(key[1])
        if key[0] == "library":
            return getattr(importlib.import_module(key[1]), key[2])
        _, file, line, source, named, is_jitted = key
        name = source.removeprefix("def ").partition("(")[0].strip()
        if file in self._texts:
            source = _definition(self._texts[file], name, line) or source
        scope = {name: _as_module(name, value) for name, value in named.items()} | {"__name__": "rebuilt"}
        path = f"<{file} {name}>"
        linecache.cache[path] = len(source), None, source.splitlines(keepends=True), path  # Triton reads it back
        exec(compile(source, path, "exec"), scope)
        return (triton.jit if is_jitted else triton.constexpr_function)(scope[name])


def _as_module(name: str, value: Any) -> Any:
    if not isinstance(value, _UsersModule):
        return value
    module = ModuleType(name)
    vars(module).update(value)
    return module


def _definition(text: str, name: str, line: int) -> str:
    """Returns the function of this name that is nearest to the line, without its decorators."""
    text = text.removeprefix("\ufeff").replace("\r\n", "\n")
    namesakes = [node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.FunctionDef) and node.name == name]
    if not namesakes:
        return ""
    node = min(
        namesakes, key=lambda node: abs(min([node.lineno, *(each.lineno for each in node.decorator_list)]) - line)
    )
    return textwrap.dedent("\n".join(text.split("\n")[node.lineno - 1 : node.end_lineno])) + "\n"
