"""Small questions about Python's syntax tree, and the one way in which rewritten code calls its hooks."""

import ast
import re
from collections.abc import Container, Iterator
from typing import Any

from lt_harness.model.python_names import last_name

HOOKS = "@lt_harness"  # a built-in name that no variable of a test can have
Function = ast.FunctionDef | ast.AsyncFunctionDef

_COMPILERS = re.compile(r"jit|script|compile|autotune|heuristics|kernel|constexpr_function")


def hook(name: str, at: ast.AST, *arguments: Any) -> ast.Call:
    """Returns a call of the hook with this name. An argument that is no syntax is passed as a constant."""
    function = ast.Attribute(ast.Name(HOOKS, ast.Load()), name, ast.Load())
    values = [each if isinstance(each, ast.expr) else ast.Constant(each) for each in arguments]
    return ast.copy_location(ast.Call(function, values, []), at)


def first_name(node: ast.AST) -> str:
    """Returns `a` for `a.b[0].c`."""
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return node.id if isinstance(node, ast.Name) else ""


def is_compiled(function: Function) -> bool:
    """Whether a compiler reads this function, as Triton does a kernel."""
    return any(_COMPILERS.fullmatch(last_name(each)) for each in function.decorator_list)


def is_integer(node: ast.AST) -> bool:
    """Whether this is an integer literal, or arithmetic on nothing else, such as `4 * 2**10`."""
    if isinstance(node, ast.BinOp):
        return not isinstance(node.op, ast.Div) and is_integer(node.left) and is_integer(node.right)
    return isinstance(node, ast.Constant) and type(node.value) is int


def are_integers(node: ast.AST) -> bool:
    """Whether this is a list or tuple of integer literals, or of such lists."""
    if not isinstance(node, ast.List | ast.Tuple):
        return False
    return bool(node.elts) and all(is_integer(each) or are_integers(each) for each in node.elts)


def is_plain_data(node: ast.AST, constants: Container[str] = ()) -> bool:
    """Whether this is made of literals and these names, so that working it out again changes nothing."""
    match node:
        case ast.Constant() | ast.Attribute(value=ast.Name("torch" | "np" | "numpy")):
            return True
        case ast.Name(name):
            return name in constants
        case ast.List(parts) | ast.Tuple(parts) | ast.Dict(values=parts):
            return all(is_plain_data(part, constants) for part in parts)
        case ast.BinOp(left, _, right):
            return is_plain_data(left, constants) and is_plain_data(right, constants)
        case ast.UnaryOp(operand=operand):
            return is_plain_data(operand, constants)
        case ast.Call(ast.Name("dict"), [], keywords):
            return all(is_plain_data(each.value, constants) for each in keywords)
    return False


def assignments(statements: list[ast.stmt]) -> Iterator[tuple[str, ast.expr]]:
    """Yields each plain name that these statements assign, with its value."""
    for statement in statements:
        if isinstance(statement, ast.Assign | ast.AnnAssign) and statement.value:
            for target in statement.targets if isinstance(statement, ast.Assign) else [statement.target]:
                for part, value in unpacked(target, statement.value):
                    if isinstance(part, ast.Name):
                        yield part.id, value


def unpacked(target: ast.expr, value: ast.expr) -> list[tuple[ast.expr, ast.expr]]:
    """Pairs `a` with `1` and `b` with `2` in `a, b = 1, 2`."""
    if isinstance(target, ast.Tuple | ast.List) and isinstance(value, ast.Tuple | ast.List):
        has_star = any(isinstance(each, ast.Starred) for each in (*target.elts, *value.elts))
        if len(target.elts) == len(value.elts) and not has_star:
            return list(zip(target.elts, value.elts, strict=True))
    return [(target, value)]


def parameters(function: Function | ast.Lambda) -> list[str]:
    return [each.arg for each in (*function.args.posonlyargs, *function.args.args, *function.args.kwonlyargs)]


def defaults(function: Function) -> dict[str, ast.expr]:
    positional = [*function.args.posonlyargs, *function.args.args]
    pairs = [
        *zip(reversed(positional), reversed(function.args.defaults), strict=False),
        *zip(function.args.kwonlyargs, function.args.kw_defaults, strict=True),
    ]
    return {argument.arg: value for argument, value in pairs if value}


def bound_names(node: ast.AST) -> list[str]:
    """Returns a name once for each place within the node that gives it a value."""
    names = [each.id for each in ast.walk(node) if isinstance(each, ast.Name) and not isinstance(each.ctx, ast.Load)]
    return names + [each.arg for each in ast.walk(node) if isinstance(each, ast.arg)]


def reads(node: ast.AST, name: str) -> list[ast.Name]:
    names = (each for each in ast.walk(node) if isinstance(each, ast.Name))
    return [each for each in names if each.id == name and isinstance(each.ctx, ast.Load)]
