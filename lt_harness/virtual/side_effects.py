"""Finds what statements change besides launching: the names that they bind, and the containers that they alter."""

import ast
from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeGuard

COLLECTS = {"append", "appendleft", "extend", "add", "update", "insert", "setdefault"}
_REMOVES = {"pop", "popleft", "popitem", "remove", "discard", "clear"}


class SideEffect(NamedTuple):
    target: ast.expr
    cause: ast.AST  # the statement or the call
    is_binding: bool = False  # of a plain name
    kept: tuple[ast.expr, ...] = ()  # what it adds to a container
    removes: bool = False  # from a container


def side_effects(statements: Iterable[ast.stmt]) -> Iterator[SideEffect]:
    for node in (each for statement in statements for each in ast.walk(statement)):
        match node:
            case ast.Call(ast.Attribute(owner, name), arguments) if name in COLLECTS | _REMOVES:
                yield SideEffect(
                    owner, node, kept=tuple(arguments) if name in COLLECTS else (), removes=name in _REMOVES
                )
            case ast.Delete(deleted):
                yield from (
                    SideEffect(each, node, isinstance(each, ast.Name), removes=isinstance(each, ast.Subscript))
                    for each in deleted
                )
            case ast.AugAssign(target, ast.Add(), ast.List() | ast.Tuple() as added):
                yield SideEffect(target, node, kept=(added,))
            case ast.Assign([ast.Subscript(slice=key) as target], value) if not isinstance(key, ast.Constant):
                yield SideEffect(target, node, kept=(value,))
            case _:
                targets = (each for each in ast.iter_child_nodes(node) if _is_target(each))
                yield from (SideEffect(each, node, isinstance(each, ast.Name)) for each in targets)


def container_of(target: ast.expr) -> ast.expr:
    """Returns `table` for `table[row][column]`."""
    return container_of(target.value) if isinstance(target, ast.Subscript) else target


def is_local(name: str, function: ast.AST) -> bool:
    """Says whether the function binds it for itself. A parameter counts."""
    nodes = list(ast.walk(function))
    if any(isinstance(each, ast.Global | ast.Nonlocal) and name in each.names for each in nodes):
        return False
    return any(
        (isinstance(each, ast.arg) and each.arg == name) or (_is_target(each) and getattr(each, "id", "") == name)
        for each in nodes
    )


def _is_target(node: ast.AST) -> TypeGuard[ast.expr]:
    return isinstance(getattr(node, "ctx", None), ast.Store)
