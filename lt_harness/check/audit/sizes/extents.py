"""Joins the bound of some indices to the extent that they index, as the two 100s of `randint(100)` and `zeros(100)`."""

import ast
from collections.abc import Iterator

from lt_harness.check.audit.sizes import calls, syntax
from lt_harness.model.python_names import last_name

_VALUES = ("high", "fill_value", "step")  # grown alone, these only make indices that point nowhere
_COUNTS = (calls.COUNT, "end")  # these also set the length of their own tensor


class Extents:
    """The marked literals of one function."""

    def __init__(self) -> None:
        self._names: dict[str, set[str]] = {}  # of the extents, by their source text
        self._bounds: list[tuple[ast.Call, str]] = []

    def add(self, marked: ast.expr, role: str) -> ast.expr:
        for call in _hooks_in(marked):
            if role in _VALUES or role in _COUNTS:
                self._bounds.append((call, role))
            elif role.startswith(calls.SHAPE):
                for name, value in _parts(ast.literal_eval(call.args[0]), call.args[1]):
                    self._names.setdefault(ast.unparse(value), set()).add(name)
        return marked

    def join(self) -> None:
        """A bound takes the name of the one extent that equals it. With none or several, a mere value stays fixed."""
        for call, role in self._bounds:
            names = self._names.get(ast.unparse(call.args[1]), set())
            if len(names) == 1 and role != "step" and ast.unparse(call.args[1]) != "1":
                call.args[0] = ast.Constant(*names)
            elif role in _VALUES:
                call.args[0] = ast.Constant("")


def _hooks_in(node: ast.expr) -> Iterator[ast.Call]:
    if isinstance(node, ast.Call) and syntax.first_name(node.func) == syntax.HOOKS:
        if last_name(node) == "size":
            yield node
    elif isinstance(node, ast.Tuple | ast.List | ast.BinOp):
        for part in (node.left, node.right) if isinstance(node, ast.BinOp) else node.elts:
            yield from _hooks_in(part)


def _parts(name: str, value: ast.expr) -> list[tuple[str, ast.expr]]:
    if isinstance(value, ast.Tuple | ast.List):
        return [(f"{name}[{number}]", part) for number, part in enumerate(value.elts)]
    return [(name, value)]
