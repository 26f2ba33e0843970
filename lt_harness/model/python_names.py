"""Reads the names in Python's syntax."""

import ast

DottedName = tuple[str, ...]  # such as a.b.c; the first is "" after a call or an index


def dotted(node: ast.AST | None) -> DottedName:
    if isinstance(node, ast.Attribute):
        return (*dotted(node.value), node.attr)
    return (node.id if isinstance(node, ast.Name) else "",)


def last_name(node: ast.AST | None) -> str:
    """Returns `c` for `a.b.c`, and for a call of it."""
    while isinstance(node, ast.Call):
        node = node.func
    return dotted(node)[-1]
