"""A Python file as a syntax tree whose nodes can be found by place, quoted and replaced."""

import ast
import functools
import warnings
from collections.abc import Iterator
from typing import TypeVar

from lt_harness.check.patching.edits import Edit, NoSafeEdit
from lt_harness.check.patching.texts import SourceText
from lt_harness.model.places import Place
from lt_harness.model.python_names import last_name

Positioned = ast.expr | ast.stmt | ast.arg | ast.keyword
_Node = TypeVar("_Node", bound=ast.AST)
_ATOMS = (ast.Name, ast.Call, ast.Subscript, ast.Attribute, ast.Constant)


class PythonFile:
    def __init__(self, source: SourceText) -> None:
        self.source, self.name = source, source.file
        try:
            with warnings.catch_warnings(action="ignore"):
                self.tree = ast.parse(source.text.removeprefix("\ufeff"))
        except (SyntaxError, ValueError) as error:
            raise NoSafeEdit(f"{source.file} cannot be parsed: {error}") from None
        self._parents = {child: node for node in ast.walk(self.tree) for child in ast.iter_child_nodes(node)}

    def parent(self, node: ast.AST) -> ast.AST | None:
        return self._parents.get(node)

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self._parents:
            node = self._parents[node]
            yield node

    def scope_of(self, node: ast.AST) -> ast.FunctionDef | ast.Module:
        return next((each for each in self.ancestors(node) if isinstance(each, ast.FunctionDef)), self.tree)

    @functools.cached_property
    def functions(self) -> list[ast.FunctionDef]:
        return nodes_of(self.tree, ast.FunctionDef)

    def function_at(self, line: int) -> ast.FunctionDef | None:
        """Returns the innermost one."""
        around = [each for each in self.functions if each.lineno <= line <= (each.end_lineno or 0)]
        return max(around, key=lambda each: each.lineno, default=None)

    def start(self, node: Positioned) -> int:
        return self.source.offset(node.lineno, node.col_offset)

    def end(self, node: Positioned) -> int:
        return self.source.offset(node.end_lineno or 0, node.end_col_offset or 0)

    def place(self, node: Positioned) -> Place:
        return Place(self.name, node.lineno, node.col_offset + 1)

    def quote(self, node: Positioned) -> str:
        return self.source.text[self.start(node) : self.end(node)]

    def as_factor(self, node: ast.expr) -> str:
        is_product = isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult)
        is_plain = isinstance(node, _ATOMS) or (
            is_product and "/" not in self.quote(node) and "%" not in self.quote(node)
        )
        return self.quote(node) if is_plain else f"({self.quote(node)})"

    def is_bracketed(self, node: ast.expr) -> bool:
        """Whether it has brackets of its own, unlike a call's only argument."""
        before, after = self.source.text[: self.start(node)], self.source.text[self.end(node) :]
        parent = self.parent(node)
        is_argument = isinstance(parent, ast.Call) and node in parent.args
        return before.endswith("(") and after.startswith(")") and not is_argument

    def replace(self, node: Positioned, text: str) -> Edit:
        return Edit(self.name, self.start(node), self.end(node), text)

    def insert(self, offset: int, text: str) -> Edit:
        return Edit(self.name, offset, offset, text)

    def append_argument(self, call: ast.Call, text: str) -> Edit:
        items: list[Positioned] = [*call.args, *call.keywords]
        last = max(items, key=self.end)
        return self._append(self.start(last), self.end(last), text)

    def append_parameter(self, function: ast.FunctionDef, text: str) -> Edit:
        last, defaults = function.args.args[-1], function.args.defaults
        return self._append(self.start(last), self.end(defaults[-1] if defaults else last), text)

    def _append(self, start: int, end: int, text: str) -> Edit:
        """Adds an item after the one that stands there, on a line of its own if that one has."""
        whole = self.source.text
        indent = whole[whole.rfind("\n", 0, start) + 1 : start]
        line_end = whole.find("\n", end)
        rest = whole[end:line_end]
        if indent.isspace() and rest.partition("#")[0].strip() == ",":
            return self.insert(line_end + 1, f"{indent}{text}," + ("\r\n" if rest.endswith("\r") else "\n"))
        return self.insert(end, f", {text}")

    def alias(self, module: str) -> str | None:
        """Returns the name under which the file has this module."""
        for node in ast.walk(self.tree):
            for each in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
                whole = f"{node.module}.{each.name}" if isinstance(node, ast.ImportFrom) else each.name
                if whole == module:
                    return each.asname or each.name
        return None

    @functools.cached_property
    def language(self) -> str:
        return self.alias("triton.language") or "triton.language"


@functools.lru_cache(maxsize=256)
def parsed(source: SourceText) -> PythonFile:
    return PythonFile(source)


def nodes_of(root: ast.AST, kind: type[_Node]) -> list[_Node]:
    """In the order of the text, and of two that start together the inner one first."""
    found = [node for node in ast.walk(root) if isinstance(node, kind)]
    keys = ("lineno", "col_offset", "end_lineno", "end_col_offset")
    return sorted(found, key=lambda node: [getattr(node, key, 0) for key in keys])


def argument(call: ast.Call, position: int, name: str) -> ast.expr | None:
    if position < len(call.args) and not any(isinstance(each, ast.Starred) for each in call.args[: position + 1]):
        return call.args[position]
    return next((each.value for each in call.keywords if each.arg == name), None)


def names_in(node: ast.AST) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}


def is_jitted(function: ast.FunctionDef) -> bool:
    return any(last_name(each) == "jit" for each in function.decorator_list)
