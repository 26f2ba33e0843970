"""Rewrites test code so that each integer which may be a size goes through a hook, under a name that a user knows."""

import ast
import copy
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

from lt_harness.check.audit.sizes import calls, syntax, words
from lt_harness.check.audit.sizes.constants import class_constants, module_constants
from lt_harness.check.audit.sizes.extents import Extents
from lt_harness.check.audit.sizes.syntax import hook
from lt_harness.model.python_names import last_name

_COMBINATIONS = ("product", "zip", "enumerate", "list", "tuple", "sorted", "reversed")
_PARSERS = ("parse_args", "parse_known_args")


class SizeMarker(ast.NodeTransformer):
    """A script runs as a whole. Of a module that is imported already, only the functions will run again."""

    def __init__(self, module: ast.Module, file: str, is_script: bool, imported: Mapping[str, ast.expr]) -> None:
        self._file, self._is_script = PurePath(file).name, is_script
        self._constants = {} if is_script else copy.deepcopy({**imported, **module_constants(module)})
        self._attributes = set() if is_script else class_constants(module)
        self._functions = {each.name: each for each in ast.walk(module) if isinstance(each, syntax.Function)}
        self._scopes: list[ast.AST] = []
        self._extents: list[Extents] = []
        self._locals: set[str] = set()
        self._counters: set[str] = set()
        self._choices: set[str] = set()  # variables that only list the values of a loop
        self._target = ""  # the variable that the expression at hand goes into

    def visit_Module(self, module: ast.Module) -> ast.AST:
        if self._is_script:
            return self._visit_scope(module)
        module.body = [self._visit_definition(each) for each in module.body]
        return module

    def _visit_definition(self, node: Any) -> Any:
        if isinstance(node, syntax.Function):
            return self.visit(node)
        for field in ("body", "orelse") if isinstance(node, ast.stmt) else ():
            if statements := getattr(node, field, None):
                setattr(node, field, [self._visit_definition(each) for each in statements])
        return node

    def visit_FunctionDef(self, function: syntax.Function) -> ast.AST:
        if syntax.is_compiled(function):
            return function
        is_command = any(last_name(each) == "command" for each in function.decorator_list)
        is_entry = is_command or function.name.startswith("test")
        defaults = syntax.defaults(function)
        prologue: list[ast.stmt] = []
        for name in syntax.parameters(function):
            given, default, label = ast.Name(name, ast.Load()), defaults.get(name), name
            if isinstance(default, ast.Name) and default.id in self._constants:
                label = default.id
                default = self._constants[label]
            if is_entry and name not in ("self", "cls"):
                value = hook("argument", function, function.name, name, given)
            elif default and syntax.is_plain_data(default) and _has_integer(default):
                value = hook("default", function, label, given, copy.deepcopy(default))
            else:
                continue
            prologue.append(ast.copy_location(ast.Assign([ast.Name(name, ast.Store())], value), function))
        self._visit_scope(function)
        start = int(ast.get_docstring(function) is not None)
        function.body[start:start] = prologue
        return function

    def visit_AsyncFunctionDef(self, node: ast.AsyncFunctionDef) -> ast.AST:
        return self.visit_FunctionDef(node)

    def _visit_scope(self, scope: ast.Module | syntax.Function) -> ast.AST:
        outer = self._locals, self._counters, self._choices, self._target
        nodes = list(ast.walk(scope))
        bound = syntax.bound_names(scope)
        self._locals = self._locals | set(bound)
        self._counters = set(map(_counter_in, nodes))
        loops = [each.iter for each in nodes if isinstance(each, ast.For | ast.comprehension)]
        looped = [each for loop in loops for each in _combined(loop) if isinstance(each, ast.Name)]
        data = dict(syntax.assignments([each for each in nodes if isinstance(each, ast.stmt)]))
        data = {name: value for name, value in data.items() if bound.count(name) == 1}
        data |= {name: value for name, value in self._constants.items() if name not in self._locals}
        self._choices = (self._choices - set(bound)) | {
            name
            for name in {each.id for each in looped} & data.keys()
            if syntax.is_plain_data(data[name]) and all(read in looped for read in syntax.reads(scope, name))
        }
        self._target = ""
        self._scopes.append(scope)
        self._extents.append(Extents())
        scope.body = [self.visit(statement) for statement in scope.body]
        self._extents.pop().join()
        self._scopes.pop()
        self._locals, self._counters, self._choices, self._target = outer
        return scope

    def visit_Assign(self, statement: ast.Assign | ast.AnnAssign) -> ast.AST:
        target = statement.targets[0] if isinstance(statement, ast.Assign) else statement.target
        if statement.value:
            pairs = syntax.unpacked(target, statement.value)
            values = [self._assigned(*pair) for pair in pairs]
            if pairs[0][1] is statement.value:
                statement.value = values[0]
            else:
                statement.value.elts = values  # type: ignore[attr-defined]
        return statement

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        return self.visit_Assign(node)

    def _assigned(self, target: ast.expr, value: ast.expr) -> ast.expr:
        name = last_name(target)
        if name in self._choices:
            return value
        if not name or name in self._counters:
            return self._within(value, "")
        return self._extents[-1].add(self._marked(value, name), calls.SHAPE)

    def visit_Return(self, statement: ast.Return | ast.Yield) -> ast.AST:
        if statement.value and isinstance(function := self._scopes[-1], syntax.Function):
            is_fixture = any(last_name(each) == "fixture" for each in function.decorator_list)
            is_data = is_fixture or isinstance(statement.value, ast.Dict) or syntax.is_plain_data(statement.value)
            statement.value = (self._marked if is_data else self._within)(statement.value, function.name)
        return statement

    def visit_Yield(self, node: ast.Yield) -> ast.AST:
        return self.visit_Return(node)

    def visit_For(self, loop: ast.For | ast.comprehension) -> ast.AST:
        values, loop.iter = loop.iter, ast.Constant(None)
        is_repeat = isinstance(loop, ast.For) and not any(
            syntax.reads(loop, name) for name in syntax.bound_names(loop.target)
        )
        self.generic_visit(loop)
        if all(syntax.is_plain_data(each, self._choices) for each in _combined(values)):
            loop.iter = hook("choices", values, _names_of(loop.target), values)
        elif isinstance(values, ast.Call) and last_name(values) == "range" and not is_repeat:
            end = min(1, len(values.args) - 1)
            values.args = [
                self._marked(each, self._position(each), is_likely=False) if number == end else self.visit(each)
                for number, each in enumerate(values.args)
            ]
            loop.iter = values
        else:
            loop.iter = self.visit(values)
        return loop

    def visit_comprehension(self, node: ast.comprehension) -> ast.AST:
        return self.visit_For(node)

    def visit_Name(self, name: ast.Name) -> ast.AST:
        if name.id in self._constants and name.id not in self._locals and name.id not in self._choices:
            value = copy.deepcopy(self._constants[name.id])
            if not _has_integer(value) and syntax.is_plain_data(value):
                return name
            for node in ast.walk(value):
                ast.copy_location(node, name)
            if not any(isinstance(each, ast.Name) and each.id in self._locals for each in ast.walk(value)):
                return self._marked(value, name.id)
        return name

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        is_constant = node.attr in self._attributes and syntax.first_name(node) in ("self", "cls")
        if is_constant and isinstance(node.value, ast.Name):
            return hook("size", node, node.attr, node)
        return self.generic_visit(node)

    def visit_Match(self, statement: ast.Match) -> ast.AST:
        for case in statement.cases:  # a pattern cannot hold a call
            case.body = [self.visit(each) for each in case.body]
        return statement

    def visit_Call(self, call: ast.Call) -> ast.AST:
        if last_name(call) in _PARSERS:
            return hook("options", call, call)
        if not calls.takes_sizes(call):
            return self.generic_visit(call)
        roles = calls.roles(call, self._functions)
        call.args = [self._argument(call, value, role) for value, role in zip(call.args, roles, strict=True)]
        for keyword in call.keywords:
            role = calls.SHAPE if calls.makes_tensor(call) and keyword.arg == "size" else keyword.arg
            keyword.value = self._argument(call, keyword.value, role or "")
        if isinstance(call.func, ast.Subscript) and isinstance(call.func.slice, ast.Tuple):
            call.func.slice = self._marked(call.func.slice, "grid", is_likely=False)
        else:
            call.func = self.visit(call.func)
        return call

    def _argument(self, call: ast.Call, value: ast.expr, role: str | None) -> ast.expr:
        target, is_reshape = self._target, last_name(call) in calls.RESHAPES
        if role == "" or (is_reshape and isinstance(value, ast.Constant) and value.value == 1):
            return self._within(value, target)
        if role == calls.DATA:
            is_size = syntax.are_integers(value) and (_starts_at_zero(value) or _lists_extents(target))
            return self._marked(value, target or self._position(value)) if is_size else self._within(value, target)
        if isinstance(call.func, ast.Subscript):  # a launch, whose integers mostly repeat the extents of its tensors
            marked = self._marked(value, role or self._position(value), is_likely=False)
            is_extent = syntax.is_integer(value) and not words.names_tile(role or "")
            return self._extents[-1].add(marked, calls.COUNT) if is_extent else marked
        if role is None or is_reshape:
            return self._marked(value, self._position(value), is_likely=not is_reshape, within=target)
        if not calls.makes_tensor(call):
            return self._marked(value, role)
        marked = self._marked(value, f"{target}.{role}" if target else self._position(value), True, True, within="")
        is_length = words.names_lengths(target) or syntax.first_name(call.func) == "random"
        is_named = isinstance(value, ast.Name | ast.Attribute)
        return marked if is_length or is_named else self._extents[-1].add(marked, role)

    def _marked(
        self, node: ast.expr, name: str, is_likely: bool = True, has_factors: bool = False, within: str | None = None
    ) -> ast.expr:
        """Returns the expression, whose value has this name, with its literals marked."""

        def part(value: ast.expr, label: str) -> ast.expr:
            return self._marked(value, label, is_likely, has_factors, within)

        if syntax.is_integer(node) or syntax.are_integers(node) or _comes_from_outside(node):
            return hook("size", node, name, node, is_likely)
        if isinstance(node, ast.List | ast.Tuple) and not _starts_at_zero(node):
            node.elts = [part(each, f"{name}[{number}]") for number, each in enumerate(node.elts)]
        elif isinstance(node, ast.Dict):
            keys = [str(key.value) if isinstance(key, ast.Constant) else name for key in node.keys]
            node.values = [part(*pair) for pair in zip(node.values, keys, strict=True)]
        elif isinstance(node, ast.IfExp):
            node.test, node.body, node.orelse = self.visit(node.test), part(node.body, name), part(node.orelse, name)
        elif isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult) and isinstance(node.left, ast.List):
            node.left, node.right = part(node.left, name), part(node.right, f"len({name})")
        elif isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult) and has_factors:
            node.left, node.right = (
                self._marked(each, self._position(each), False) for each in (node.left, node.right)
            )
        else:
            return self._within(node, name if within is None else within)
        return node

    def _within(self, node: ast.expr, target: str) -> ast.expr:
        outer, self._target = self._target, target
        visited: ast.expr = self.visit(node)
        self._target = outer
        return visited

    def _position(self, node: ast.expr) -> str:
        return f"{self._file}:{node.lineno}:{node.col_offset + 1}"


def _has_integer(node: ast.AST) -> bool:
    return any(map(syntax.is_integer, ast.walk(node)))


def _counter_in(node: ast.AST) -> str:
    if isinstance(node, ast.AugAssign) and isinstance(node.op, ast.Add | ast.Sub):
        return last_name(node.target)
    return ""


def _starts_at_zero(node: ast.expr) -> bool:
    first = node.elts[0] if isinstance(node, ast.List | ast.Tuple) and node.elts else None
    return isinstance(first, ast.Constant) and type(first.value) is int and first.value == 0


def _lists_extents(name: str) -> bool:
    return words.names_lengths(name) or words.names_offsets(name) or words.names_positions(name)


def _comes_from_outside(node: ast.expr) -> bool:
    """Whether this is drawn by Hypothesis, or is an integer from the command line or the environment."""
    if not isinstance(node, ast.Call):
        return False
    sources = {last_name(each) for each in ast.walk(node)} & {"argv", "environ", "getenv"}
    return last_name(node) == "draw" or (last_name(node) == "int" and bool(sources))


def _combined(values: ast.expr) -> list[ast.expr]:
    """Returns the lists from which a loop takes its values."""
    if isinstance(values, ast.Call) and last_name(values) in _COMBINATIONS and values.args:
        return [each for argument in values.args for each in _combined(argument)]
    return [values]


def _names_of(target: ast.expr) -> Any:
    if isinstance(target, ast.Tuple | ast.List):
        return tuple(map(_names_of, target.elts))
    return last_name(target)
