"""Follows a value through the user's Python source, to tell whether it can change what a program runs.

The analysis goes by names, and so errs towards saying that it can.
"""

import ast
import functools
import re
from collections.abc import Iterable, Iterator, Sequence
from enum import Flag, auto

from lt_harness.virtual.host_names import Function, Namespace, tree_of
from lt_harness.virtual.host_work import is_large, is_report, works
from lt_harness.virtual.side_effects import COLLECTS, SideEffect, container_of, is_local, side_effects

_Position = tuple[int | None, int | None]  # a line and a column
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Module)
_FORGETS = {"isfinite", "isnan", "isinf", "len", "isinstance", "type"}  # made-up floats are finite
_EXTENTS = {"len", "shape", "size", "numel"}
_LAYOUT = {"dtype", "device", "ndim", "dim", "stride", "is_cuda", "is_contiguous", "grad_fn"}
_ROUNDS = {"int", "ceil", "floor", "trunc", "round"}
_COMPUTES = {"float", "bool", "abs", "min", "max", "sum", "any", "all", "list", "tuple", "zip", "enumerate", "sorted"}
_COMPUTES |= {"item", "tolist", "cpu", "numpy", "to", "detach", "mean", "sqrt", "exp", "allclose", "equal", "isclose"}


class Use(Flag):
    """What becomes of a value. One that is only printed or asserted has none of these."""

    NONE = 0
    PASSED_ON = auto()  # to a call or a slice
    ROUNDED_AND_PASSED_ON = auto()  # so that even a float may set a size
    SKIPS_WORK_IF_EMPTY = auto()  # as in `if mask.any():` or `if count == 0: continue`
    BRANCHES = auto()
    KEEPS = auto()  # it decides whether something else, which may be a tensor, is held or let go
    RETURNED = auto()


class SourceFlow:
    def __init__(self, tree: ast.Module, file: str) -> None:
        self._tree, self._file = tree, file
        self._parents = {child: node for node in ast.walk(tree) for child in ast.iter_child_nodes(node)}
        self._functions = {node.name: node for node in self._parents if isinstance(node, ast.FunctionDef)}
        self._by_end: dict[_Position, list[ast.expr | ast.stmt]] = {}
        for node in self._parents:
            if isinstance(node, ast.expr | ast.If | ast.While | ast.Assert):
                self._by_end.setdefault((node.end_lineno, node.end_col_offset), []).append(node)

    def use_at(self, start: _Position, end: _Position, is_test: bool, is_returned: bool) -> Use:
        """The use of what the instruction with this span reads, or of what the call with this span returns."""
        ending = self._by_end.get(end, [])
        exact = [node for node in ending if (node.lineno, node.col_offset) == start]
        # Python starts the span of a method call that takes several lines at the method's name.
        node = next(iter(exact or [each for each in reversed(ending) if isinstance(each, ast.Call)]), None)
        if node is None:
            return unknown_use(is_test)
        walk = _Walk(self, set())
        if is_test and (tests := _tests_of(node)):
            walk.follow_all(tests)
        elif isinstance(node, ast.Call) and not is_returned:
            walk.into_call(node, is_rounded=False)
        else:
            walk.use |= Use.PASSED_ON if isinstance(node, ast.Subscript) else Use.NONE
            walk.follow(node)
        return walk.use

    def __contains__(self, node: ast.AST) -> bool:
        return node in self._parents

    def added_to(self, container: ast.expr) -> list[ast.expr]:
        """Returns all that this file puts into a container of that name."""
        name = ast.unparse(container)
        effects = (each for each in side_effects(self._tree.body) if ast.unparse(container_of(each.target)) == name)
        return [added for each in effects for added in each.kept]

    def parent(self, node: ast.AST) -> ast.AST:
        return self._parents[node]

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        """Up to the function or module that the node is in, which comes last."""
        while node in self._parents:
            node = self._parents[node]
            yield node
            if isinstance(node, _SCOPES):
                return

    def function_named(self, name: str) -> ast.FunctionDef | None:
        return self._functions.get(name)

    def namespace(self, node: ast.AST) -> Namespace:
        *_, scope = self.ancestors(node)
        return Namespace(self._file, scope)

    def readers(self, target: ast.AST) -> Iterator[ast.AST]:
        """Yields the expressions that may read what is assigned to this target."""
        match target:
            case ast.Name(name) | ast.arg(name):
                *_, scope = self.ancestors(target)
                if scope is not self._tree and not is_local(name, scope):
                    scope, first_line = self._tree, 0
                else:
                    first_line = (self._outermost_loop(target) or target).lineno
                names = [node for node in ast.walk(scope) if isinstance(node, ast.Name) and node.id == name]
                yield from (node for node in names if isinstance(node.ctx, ast.Load) and node.lineno >= first_line)
            case ast.Attribute(attr=name):
                for node in self._parents:
                    if isinstance(node, ast.Attribute) and node.attr == name and isinstance(node.ctx, ast.Load):
                        yield node
            case ast.Subscript(value) | ast.Starred(value):
                yield from self.readers(value)
            case ast.Tuple(parts) | ast.List(parts):
                for part in parts:
                    yield from self.readers(part)

    def statements_after(self, statement: ast.stmt) -> list[ast.stmt]:
        """Returns those that a `return`, `continue` or `break` within the statement could skip."""
        *_, scope = self.ancestors(statement)
        loop = self._outermost_loop(statement)
        last_line = loop.lineno - 1 if loop else statement.end_lineno or 0
        return [node for node in ast.walk(scope) if isinstance(node, ast.stmt) and node.lineno > last_line]

    def _outermost_loop(self, node: ast.AST) -> ast.For | ast.While | None:
        loops = [each for each in self.ancestors(node) if isinstance(each, ast.For | ast.While)]
        return loops[-1] if loops else None


class _Walk:
    def __init__(self, flow: SourceFlow, seen: set[tuple[ast.AST, bool]], callee: Namespace | None = None) -> None:
        """`callee` is the function that the value has been passed to, if any."""
        self.use = Use.NONE
        self._flow, self._seen = flow, seen
        self._namespaces = {callee.node: callee} if callee else {}

    def follow_all(self, nodes: Iterable[ast.AST], is_rounded: bool = False) -> None:
        for node in nodes:
            self.follow(node, is_rounded)

    def follow(self, node: ast.AST, is_rounded: bool = False) -> None:
        """The node's value depends on the value that was read."""
        if (node, is_rounded) in self._seen:
            return
        self._seen.add((node, is_rounded))
        match parent := self._flow.parent(node):
            case ast.If() | ast.While():
                self._branch(parent)
            case ast.IfExp(test, body, orelse) if node is test and self._works([body, orelse]):
                self.use |= Use.BRANCHES
            case ast.IfExp(chooser) | ast.Subscript(slice=chooser) if node is chooser:
                self.follow(parent, is_rounded=True)  # it may choose an integer, or how many elements there are
            case ast.BoolOp(values=values) if node is not values[-1] and self._is_statement(parent):
                self.use |= Use.BRANCHES
            case ast.comprehension(ifs=tests) if node in tests:
                self.use |= Use.BRANCHES if self._works([self._flow.parent(parent)]) else Use.NONE
                self.follow(self._flow.parent(parent), is_rounded)
            case ast.For(iter=turns, body=body) if node is turns and is_rounded and self._works(body):
                self._pass_on(is_rounded)  # it may set how many turns there are
                self._assign([parent.target], is_rounded)
            case ast.Call(function) if node is function and isinstance(node, ast.Name) and is_rounded:
                self.use |= Use.BRANCHES  # it has chosen what is called
            case ast.Assert() if self._is_caught(parent):
                self.use |= Use.BRANCHES
            case ast.Assign(targets):
                self._assign(targets, is_rounded)
            case ast.AugAssign(target) | ast.AnnAssign(target) | ast.For(target) | ast.comprehension(target):
                self._assign([target], is_rounded)
            case ast.NamedExpr(target):
                self._assign([target], is_rounded)
                self.follow(parent, is_rounded)
            case ast.Return() | ast.Yield() | ast.Lambda():
                self.use |= Use.RETURNED
            case ast.Match():
                self.use |= Use.BRANCHES
            case ast.Call(function) if node is not function:
                self.into_call(parent, is_rounded, node)
            case ast.keyword() if isinstance(call := self._flow.parent(parent), ast.Call):
                self.into_call(call, is_rounded, parent)
            case ast.Slice():
                self._pass_on(is_rounded)
            case ast.Attribute(attr=name) if _forgets(name, is_rounded):
                pass
            case ast.Compare() if _holds_for_any_finite_value(parent):
                pass
            case ast.expr() if not isinstance(parent, ast.FormattedValue):
                self.follow(parent, is_rounded)

    def into_call(self, call: ast.Call, is_rounded: bool, argument: ast.AST | None = None) -> None:
        name = _called_name(call)
        if (name in _FORGETS and _forgets(name, is_rounded)) or is_report(call, self._names(call)):
            return
        if name in COLLECTS and isinstance(call.func, ast.Attribute):
            self._assign([call.func.value], is_rounded)
        callee = self._callee(call) if argument else None
        if argument and callee and isinstance(callee.node, Function) and (flow := flow_of(callee.file)):
            inner = _Walk(flow, self._seen, callee)
            inner._assign(_parameters_for(argument, call, callee.node), is_rounded)
            self.use |= inner.use & ~Use.RETURNED  # what it returns is followed from here
        elif name not in _COMPUTES | _ROUNDS | COLLECTS | _FORGETS | _EXTENTS:
            self._pass_on(is_rounded or name == "arange")
        self.follow(call, is_rounded or (name in _ROUNDS and len(call.args) == 1))

    def _names(self, node: ast.AST) -> Namespace:
        names = self._flow.namespace(node)
        return self._namespaces.setdefault(names.node, names)

    def _callee(self, call: ast.Call) -> Namespace | None:
        """If it is not known what is called, it may be a function of that name in this file."""
        names = self._names(call)
        namesake = self._flow.function_named(_called_name(call))
        return names.callee(call) or (Namespace(names.file, namesake) if namesake else None)

    def _works(self, nodes: Sequence[ast.AST]) -> bool:
        return bool(nodes) and works(nodes, self._names(nodes[0]))

    def _pass_on(self, is_rounded: bool) -> None:
        self.use |= Use.PASSED_ON | (Use.ROUNDED_AND_PASSED_ON if is_rounded else Use.NONE)

    def _assign(self, targets: Iterable[ast.AST], is_rounded: bool) -> None:
        for target in targets:
            self.follow_all(self._flow.readers(target), is_rounded)

    def _is_statement(self, node: ast.AST) -> bool:
        return isinstance(self._flow.parent(node), ast.Expr)

    def _may_choose_a_size(self, assignment: ast.AST) -> bool:
        """Says whether a branch that makes this assignment may turn a float into an integer."""
        match assignment:
            case ast.withitem():
                return False
            case ast.Call(args=[ast.Name(name)]) if self._has_followed(name):
                return False  # as in `losses.append(loss)`
            case ast.Assign(value=ast.Name(name)) if self._has_followed(name):
                return False  # as in `best = loss`
        return not _gives_a_float(assignment)

    def _has_followed(self, name: str) -> bool:
        return any(getattr(node, "id", "") == name for node, _ in self._seen)

    def _is_caught(self, node: ast.AST) -> bool:
        """Says whether an error there leads to other work, or past some, while the program goes on."""
        tries = (each for each in self._flow.ancestors(node) if isinstance(each, ast.Try))
        going_on = (each for each in tries if not all(_fails(handler.body) for handler in each.handlers))
        return any(self._works([each, *self._flow.statements_after(each)]) for each in going_on)

    def _follow_effects(self, effects: Iterable[SideEffect], in_test: set[str]) -> None:
        for effect in effects:
            self._assign([effect.target], is_rounded=self._may_choose_a_size(effect.cause))
            if _identifiers(effect.kept) - in_test or self._holds_or_frees(effect, in_test):
                self.use |= Use.KEEPS

    def _holds_or_frees(self, effect: SideEffect, in_test: set[str]) -> bool:
        """Says whether it may change how long a large array lives, as `best = output` and `kept.clear()` do."""
        target = container_of(effect.target) if effect.removes else effect.target
        if effect.removes and target in self._flow and _identifiers(self._flow.added_to(target)) - in_test:
            return True  # it may still be empty
        match effect.cause:
            case ast.Assign(value=value) | ast.AnnAssign(value=ast.expr() as value) | ast.NamedExpr(value=value):
                changed = [value] if isinstance(target, ast.Subscript) else [target, value]
            case _:
                changed = [target] if effect.removes or isinstance(effect.cause, ast.Delete) else []
        return any(each in self._flow and is_large(each, self._names(each)) for each in changed)

    def _follow_calls(self, statements: Sequence[ast.stmt], in_test: set[str]) -> list[SideEffect]:
        """Follows what the user's functions among them change. Returns what the code here may see of that."""
        seen_here: list[SideEffect] = []
        for call in (node for each in statements for node in ast.walk(each) if isinstance(node, ast.Call)):
            callee = self._names(call).callee(call)
            if not (callee and isinstance(function := callee.node, Function) and (flow := flow_of(callee.file))):
                continue
            if (function, False) in self._seen:
                continue
            self._seen.add((function, False))
            given = {each.arg: argument for argument in call.args for each in _parameters_for(argument, call, function)}
            given |= {each.arg: each.value for each in call.keywords if each.arg}
            inner, outliving = _Walk(flow, self._seen, callee), []
            tested = {name for name, argument in given.items() if _identifiers([argument]) & in_test}
            for effect in (*side_effects(function.body), *inner._follow_calls(function.body, tested)):
                if (kept := _identifiers(effect.kept)) and kept <= tested:
                    continue  # it keeps the value itself, which is followed there anyway
                match container_of(effect.target):
                    case ast.Name(name) if name in given and not effect.is_binding:
                        seen_here.append(effect._replace(target=given[name]))
                    case ast.Name(name) if not is_local(name, function):
                        outliving.append(effect)
                    case ast.Attribute():
                        outliving.append(effect)
                        seen_here.append(effect)
            inner._follow_effects(outliving, tested)
            self.use |= inner.use & ~Use.RETURNED
        return seen_here

    def _branch(self, branch: ast.If | ast.While) -> None:
        arms = [arm for arm in (branch.body, branch.orelse) if not _fails(arm)]
        if len(arms) < 2 and self._is_caught(branch):
            self.use |= Use.BRANCHES
        statements = [statement for arm in arms for statement in arm]
        skipped = self._flow.statements_after(branch) if _leaves(statements) else []
        if not self._works([*statements, *skipped]):
            in_test = _identifiers([branch.test])
            self._follow_effects([*side_effects(statements), *self._follow_calls(statements, in_test)], in_test)
            self.use |= Use.RETURNED if _leaves(statements) else Use.NONE
            self.use |= Use.BRANCHES if _yields(statements) else Use.NONE  # whoever loops over it gets another turn
            return
        is_true_if_any = _true_unless_empty(branch.test)
        full, empty = (branch.body, branch.orelse) if is_true_if_any else (branch.orelse, branch.body)
        only_skips = not _leaves(full) and not self._works([each for each in empty if not isinstance(each, ast.Return)])
        is_guard = isinstance(branch, ast.If) and is_true_if_any is not None and only_skips
        self.use |= Use.SKIPS_WORK_IF_EMPTY if is_guard else Use.BRANCHES


@functools.cache
def flow_of(file: str) -> SourceFlow | None:
    """Returns None if the source is not to be had."""
    return SourceFlow(tree, file) if (tree := tree_of(file)) else None


def unknown_use(is_test: bool) -> Use:
    return Use.BRANCHES if is_test else Use.PASSED_ON


def _tests_of(node: ast.AST) -> list[ast.expr]:
    """Python 3.11 gives a jump the span of the whole construct."""
    if isinstance(node, ast.If | ast.While | ast.IfExp | ast.Assert):
        return [node.test]
    if isinstance(node, ast.BoolOp):
        return node.values[:1]
    return [test for generator in getattr(node, "generators", ()) for test in generator.ifs]


def _forgets(name: str, is_rounded: bool) -> bool:
    """The extents of what a value has selected do depend on it."""
    return not is_rounded if name in _EXTENTS else name in _FORGETS | _LAYOUT


def _identifiers(nodes: Iterable[ast.AST]) -> set[str]:
    return {each.id for node in nodes for each in ast.walk(node) if isinstance(each, ast.Name)}


def _yields(statements: Iterable[ast.stmt]) -> bool:
    return any(isinstance(node, ast.Yield | ast.YieldFrom) for each in statements for node in ast.walk(each))


def _called_name(call: ast.Call) -> str:
    return getattr(call.func, "attr", None) or getattr(call.func, "id", "")


def _parameters_for(argument: ast.AST, call: ast.Call, callee: Function) -> list[ast.arg]:
    parameters = [*callee.args.posonlyargs, *callee.args.args, *callee.args.kwonlyargs]
    parameters = [each for each in parameters if each.arg not in ("self", "cls")]
    if isinstance(argument, ast.keyword):
        chosen = [each for each in parameters if each.arg == argument.arg]
    else:
        chosen = [each for each, given in zip(parameters, call.args, strict=False) if given is argument]
    return chosen or [*parameters, *filter(None, (callee.args.vararg, callee.args.kwarg))]


def _gives_a_float(node: ast.AST) -> bool:
    """Says whether an assignment surely does, as `rate /= 4` does."""
    match node:
        case ast.AugAssign(op=ast.Div()) | ast.BinOp(op=ast.Div()) | ast.Constant(float()):
            return True
        case ast.Assign(value=value) | ast.AugAssign(value=value):
            return _gives_a_float(value)
        case ast.BinOp(left, _, right):
            return _gives_a_float(left) or _gives_a_float(right)
    return False


def _leaves(statements: Iterable[ast.stmt]) -> bool:
    return any(
        isinstance(node, ast.Return | ast.Continue | ast.Break) for each in statements for node in ast.walk(each)
    )


def _fails(arm: list[ast.stmt]) -> bool:
    """An arm that ends the program with an error hides nothing: were it taken, there would be no verdict."""
    match arm[-1:]:
        case [ast.Raise(exc=error)]:
            return error is None or not re.fullmatch(r"SystemExit(\(0?\))?", ast.unparse(error))
        case [ast.Expr(ast.Call(args=[ast.Constant(status)]) as call)]:
            return _called_name(call) == "exit" and bool(status)
    return False


def _holds_for_any_finite_value(test: ast.Compare) -> bool:
    left, right = ast.unparse(test.left), ast.unparse(test.comparators[0])
    is_about_infinity = any(re.fullmatch(r"-?(\w+\.(inf|nan)|float\('-?(inf|nan)'\))", each) for each in (left, right))
    return len(test.ops) == 1 and (left == right or is_about_infinity or isinstance(test.ops[0], ast.Is | ast.IsNot))


def _true_unless_empty(test: ast.expr) -> bool | None:
    """Returns None unless the test asks whether there is anything at all."""
    match test:
        case ast.UnaryOp(ast.Not(), operand):
            inner = _true_unless_empty(operand)
            return None if inner is None else not inner
        case ast.Compare(_, [ast.Gt() | ast.NotEq() | ast.Eq() as op], [ast.Constant(0)]):
            return not isinstance(op, ast.Eq)
        case ast.Call(ast.Attribute(inner, "item")):
            return _true_unless_empty(inner)
        case ast.Name() | ast.Call(ast.Attribute(attr="any")):
            return True
    return None
