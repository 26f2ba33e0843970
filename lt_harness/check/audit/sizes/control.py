"""Rewrites test code so that a run can step over its assertions, cut its loops, and stop between its statements."""

import ast
import re

from lt_harness.check.audit.sizes import loops, syntax, words
from lt_harness.check.audit.sizes.syntax import hook
from lt_harness.model.python_names import last_name

_COMPARISON = re.compile(r"assert_close|assert_equal|assert\w*_allclose|assert_array_\w*equal|assertEqual")
_AGREEMENTS = ("allclose", "equal", "array_equal")  # comparisons, where they are what is asserted
# These may be NumPy's, or may be given a stand-in for one of its arrays.
_ARRAY_CALL = re.compile(
    r"empty|zeros|ones|full|arange|linspace|rand|randn|random|random_sample|standard_normal|normal|uniform|randint"
    r"|integers|permutation|from_numpy|array|asarray|ascontiguousarray"
)


class ControlMarker(ast.NodeTransformer):
    """In a library, it changes only the references, and leaves their assertions as they are."""

    def __init__(self, module: ast.Module, file: str, is_library: bool, is_reference: bool) -> None:
        self._file, self._is_library, self._is_reference = file, is_library, is_reference
        self._scope: ast.AST = module
        self._may_stop = True

    def visit_ClassDef(self, definition: ast.ClassDef) -> ast.AST:
        outer = self._is_reference
        self._is_reference |= words.names_reference(definition.name)
        definition.body = [self.visit(statement) for statement in definition.body]
        self._is_reference = outer
        return definition

    def visit_FunctionDef(self, function: syntax.Function) -> ast.AST:
        is_reference = self._is_reference or words.names_reference(function.name)
        if syntax.is_compiled(function) or (self._is_library and not is_reference):
            return function
        outer = self._scope, self._is_reference, self._may_stop
        cleans_up = function.name.lower().startswith("teardown") or any(
            isinstance(each, ast.Yield) for each in ast.walk(function)
        )
        self._scope, self._is_reference, self._may_stop = function, is_reference, not cleans_up
        start = int(ast.get_docstring(function) is not None)
        function.body[start:] = self._with_steps(function.body[start:])
        self._scope, self._is_reference, self._may_stop = outer
        return function

    def visit_AsyncFunctionDef(self, node: ast.AsyncFunctionDef) -> ast.AST:
        return self.visit_FunctionDef(node)

    def generic_visit(self, node: ast.AST) -> ast.AST:
        blocks = {field: getattr(node, field, None) for field in ("body", "orelse", "finalbody")}
        blocks = {field: block for field, block in blocks.items() if isinstance(block, list)}
        for field in blocks:
            setattr(node, field, [])
        super().generic_visit(node)
        for field, block in blocks.items():
            setattr(node, field, block if field == "finalbody" else self._with_steps(block or []))
        return node

    def _with_steps(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        marked: list[ast.stmt] = []
        for statement in statements:
            is_preamble = isinstance(statement, ast.ImportFrom) or _is_text(statement)
            if self._may_stop and not is_preamble:
                step = hook("step", statement, (self._file, statement.lineno, statement.col_offset))
                marked.append(ast.copy_location(ast.Expr(step), statement))
            marked.append(self.visit(statement))
        return marked

    def visit_For(self, loop: ast.For) -> ast.AST:
        facts = loops.facts_of_loop(loop, self._scope)
        self.generic_visit(loop)
        loop.iter = hook("turns", loop.iter, loop.iter, tuple(facts), self._is_reference)
        return loop

    def visit_ListComp(self, node: loops.Comprehension) -> ast.AST:
        first, *others = node.generators
        is_joined = not (others or first.ifs or first.is_async) and loops.is_only_joined(node, self._scope)
        self.generic_visit(node)
        if is_joined:
            node.elt = hook("piece", node.elt, node.elt)
        for each in node.generators:
            if not each.is_async:
                each.iter = hook("pieces", each.iter, each.iter, is_joined)
        return node

    visit_GeneratorExp = visit_ListComp

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.op, ast.Mult) and isinstance(node.left, ast.List):
            node.right = hook("copies", node.right, node.right)
        return node

    def visit_Call(self, call: ast.Call) -> ast.AST:
        self.generic_visit(call)
        if _ARRAY_CALL.fullmatch(last_name(call)):
            call.func = hook("array_function", call.func, call.func)
        return call

    def visit_Assert(self, statement: ast.Assert) -> ast.AST:
        _mark_agreement(statement.test)
        return self._guarded(statement)

    def _guarded(self, statement: ast.stmt) -> ast.AST:
        self.generic_visit(statement)
        if self._is_library:
            return statement
        return ast.copy_location(ast.With([ast.withitem(hook("guard", statement))], [statement]), statement)

    def visit_Expr(self, statement: ast.Expr) -> ast.AST:
        call = statement.value
        if not isinstance(call, ast.Call):
            return self.generic_visit(statement)
        if _COMPARISON.fullmatch(last_name(call)):
            call.func = hook("comparison", call.func, call.func)
        elif last_name(call) == "assertTrue" and call.args:
            _mark_agreement(call.args[0])
        return self._guarded(statement)


def _mark_agreement(asserted: ast.expr) -> None:
    if isinstance(asserted, ast.Call) and last_name(asserted) in _AGREEMENTS:
        asserted.func = hook("comparison", asserted.func, asserted.func)


def _is_text(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
