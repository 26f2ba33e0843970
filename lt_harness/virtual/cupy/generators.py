"""Follows `cupyx.jit` and `cupy.fuse` as they turn Python into CUDA, so that findings name the Python."""

import ast
import inspect
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from lt_harness.model.frames import caller
from lt_harness.model.places import Place
from lt_harness.virtual import patches
from lt_harness.virtual.cupy.source_lines import mark

fused_at: ContextVar[Place | None] = ContextVar("fused_at", default=None)  # the fused function that is being called


def follow_jit() -> None:
    patches.wrap("cupyx.jit._compile._parse_function_object", _parse)
    patches.wrap("cupyx.jit._compile._transpile_function", _transpile_function)
    patches.wrap("cupyx.jit._compile._transpile_stmt", _transpile_statement)


def follow_fusion() -> None:
    patches.wrap("cupy._core.fusion.Fusion.__call__", _call_fused)
    patches.wrap("cupy._core.fusion._FusionOp.__init__", _begin_operation)
    patches.wrap("cupy._core.fusion._FusionOp.code", _operation_code)


def _parse(original: Callable[[Any], tuple[ast.FunctionDef, str]], function: Any) -> tuple[ast.FunctionDef, str]:
    tree, source = original(function)
    file, first_line = inspect.getfile(function), inspect.getsourcelines(function)[1]
    is_lambda = function.__name__ == "<lambda>"
    for node in ast.walk(tree):
        if isinstance(node, ast.stmt):
            vars(node)["origin"] = Place(file, first_line if is_lambda else first_line + node.lineno - 1)
    return tree, source


def _transpile_function(original: Callable[..., tuple[str, Any]], tree: ast.AST, *args: Any, **options: Any) -> Any:
    code, environment = original(tree, *args, **options)
    return "\n".join([mark(vars(tree).get("origin")), code, mark(None)]), environment


def _transpile_statement(original: Callable[..., list[Any]], statement: ast.AST, *args: Any) -> list[Any]:
    return [mark(vars(statement).get("origin")), *original(statement, *args)]


def _begin_operation(original: Callable[..., None], operation: Any, *args: Any) -> None:
    original(operation, *args)
    operation.origin = caller()


def _operation_code(original: Callable[..., str], operation: Any, *args: Any) -> str:
    return "\n".join(["", mark(operation.origin), original(operation, *args), mark(None), ""])


def _call_fused(original: Callable[..., Any], fusion: Any, *args: Any) -> Any:
    code = getattr(fusion.func, "__code__", None)
    token = fused_at.set(code and Place(code.co_filename, code.co_firstlineno))
    try:
        return original(fusion, *args)
    finally:
        fused_at.reset(token)
