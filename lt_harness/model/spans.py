"""Finds the whole expression at fault, from the place of its operation, in Python and in C++."""

import ast
import functools
from dataclasses import replace

from lt_harness.model.cpp_expressions import cpp_span
from lt_harness.model.places import Place, Span

_OPERATORS: dict[str, tuple[type[ast.AST], ...]] = {
    "+": (ast.Add,),
    "-": (ast.Sub, ast.USub),
    "*": (ast.Mult,),
    "<<": (ast.LShift,),
}
_CASTS = ("cast", "float")


def with_span(place: Place | None, operation: str, depth: int = 0) -> Place | None:
    """`operation` and `depth` are a site's operation and number. A place whose source is not at hand stays as it is."""
    if place is None or not place.column or not operation:
        return place
    source = "\n".join(place.file_lines)
    if place.file.endswith(".py"):
        return replace(place, span=_python_span(source, place.line, place.column, operation, depth))
    return replace(place, span=cpp_span(source, place.line, place.column, is_cast=operation in _CASTS))


@functools.lru_cache(maxsize=1024)
def _python_span(source: str, line: int, column: int, operation: str, depth: int) -> Span | None:
    """Triton gives the start of an expression, which `a * b` shares with `a * b * c`."""
    nodes = [node for node in _expressions(source) if node.lineno <= line <= (node.end_lineno or 0)]
    starting = [node for node in nodes if (node.lineno, node.col_offset + 1) == (line, column)]
    calls = [node for node in starting if isinstance(node, ast.Call)]
    if operation in _CASTS:
        candidates = [call for call in calls if "int64" not in ast.unparse(call).rpartition("(")[2]]
        return _span(candidates[min(depth, len(candidates) - 1)]) if candidates else None

    def has_operator(node: ast.AST) -> bool:
        return isinstance(getattr(node, "op", None), _OPERATORS.get(operation, ()))

    arithmetic = list(filter(has_operator, starting))
    if depth < len(arithmetic):
        return _span(arithmetic[depth])
    if calls or arithmetic:  # a call such as `tl.sum(x)` does arithmetic of its own
        return _span(calls[-1] if calls else arithmetic[-1])
    return None


@functools.lru_cache(maxsize=8)
def _expressions(source: str) -> list[ast.expr | ast.stmt]:
    """Each comes before those within it."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):
        return []
    return [node for node in ast.walk(tree) if isinstance(node, ast.BinOp | ast.UnaryOp | ast.AugAssign | ast.Call)]


def _span(node: ast.expr | ast.stmt) -> Span:
    return Span(node.lineno, node.col_offset + 1, node.end_lineno or node.lineno, (node.end_col_offset or 0) + 1)
