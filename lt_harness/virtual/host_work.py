"""Tells whether code of the user's that has not run could launch or allocate anything.

A call goes by what it really calls. The user's own function is judged by its body, and what is not known is work.
"""

import ast
import re
from collections import deque
from collections.abc import Iterable
from pathlib import PurePath

from lt_harness.units import MIB
from lt_harness.virtual.host_names import UNKNOWN, Namespace, qualified_name

# These only show, store or assert what they are given.
_REPORTS = re.compile(
    r"(builtins\.(print|repr|format|open|str(\.\w+)?)|(torch\.serialization|(numpy|safetensors)[\w.]*)\.save\w*"
    r"|(logging|_?warnings|_?io|pprint|json|_?csv|shutil|pathlib|posixpath|genericpath|_?datetime|time)\..*"
    r"|_?pickle\.dumps?|os\.makedirs|posix\.(mkdir|remove|rename|replace|unlink)|(torch|numpy|cupy)\.testing\..*"
    r"|unittest\.case\.TestCase\.(assert|fail)\w*|_pytest\..*\.(fail|approx)"
    r"|(tqdm|rich|loguru|wandb|mlflow|tensorboardX|torch\.utils\.tensorboard)\..*"
    r"|(accelerate|lightning|pytorch_lightning)\..*\.(log|log_dict|print))"
)
# These stay on the host, and their results depend on what they are given.
_ON_THE_HOST = re.compile(
    r"builtins\.(bool|int|float|round|abs|min|max|len|isinstance|type|dict|(list|dict|set)\.\w+)|math\.\w+"
    r"|collections\.deque\.\w+|torch\.(nn|optim|amp)\..*\.(state_dict|get_last_lr)"
)
# Methods that mean the same on whatever has them.
_CHEAP_METHODS = {"item", "append", "extend", "insert"}
_SUMMARIES = {"sum", "mean", "min", "max", "abs", "norm", "std", "exp", "sqrt", "size", "detach", "cpu", "tolist"}
_VIEWS = {"T", "mT", "data", "grad", "real", "imag"}
_CALLBACKS = {"key", "default"}
_PLAIN_TYPES = (bool, int, float, str, PurePath)
_DEEPEST = 4  # calls


def is_report(call: ast.Call, names: Namespace) -> bool:
    return _reports(call.func, names, _DEEPEST)


def _reports(called: ast.expr, names: Namespace, depth: int) -> bool:
    """So does a method of what such a call returns, as in `with open(path) as file: file.write(text)`."""
    if (value := names.value(called)) is not UNKNOWN:
        return bool(_REPORTS.fullmatch(qualified_name(value)))
    if not isinstance(called, ast.Attribute) or not depth:
        return False
    sources = list(names.sources_of(called.value.id)) if isinstance(called.value, ast.Name) else [called.value]
    return bool(sources) and all(
        isinstance(each, ast.Call) and _reports(each.func, names, depth - 1) for each in sources
    )


def works(nodes: Iterable[ast.AST], names: Namespace, depth: int = _DEEPEST, is_shown: bool = False) -> bool:
    """Says whether running these may launch or allocate anything, or end the program as if all were well.

    `is_shown` says that they are arguments of a report.
    """
    for node in nodes:
        if isinstance(node, ast.Raise | ast.Assert):
            continue
        reports = isinstance(node, ast.Call) and is_report(node, names)
        if isinstance(node, ast.Call) and not reports and _call_works(node, names, depth, is_shown):
            return True
        if isinstance(node, ast.BinOp) and (_has_large_array(node, names) if is_shown else not _is_plain(node, names)):
            return True
        if _makes_a_temporary(node, names) or _calls_unseen_work(node, names, depth):
            return True
        if works(ast.iter_child_nodes(node), names, depth, is_shown or reports or isinstance(node, ast.JoinedStr)):
            return True
    return False


def _call_works(call: ast.Call, names: Namespace, depth: int, is_shown: bool) -> bool:
    if callee := names.callee(call):
        return not depth or works(getattr(callee.node, "body", ()), callee, depth - 1)
    if _ON_THE_HOST.fullmatch(qualified_name(names.value(call.func))):
        return False
    name = getattr(call.func, "attr", None) or getattr(call.func, "id", "")
    if is_shown and name in _SUMMARIES:
        return _has_large_array(call, names)
    return not (isinstance(call.func, ast.Attribute) and name in _CHEAP_METHODS)


def _calls_unseen_work(node: ast.AST, names: Namespace, depth: int) -> bool:
    """A property and a callback run with no call in the source. A lambda's body is there to be seen."""
    match node:
        case ast.Attribute(ctx=ast.Load()) if getter := names.getter(node):
            return not depth or works(getattr(getter.node, "body", ()), getter, depth - 1)
        case ast.keyword(name, given) if name in _CALLBACKS and callable(names.value(given)):
            call = ast.Call(given, [], [])
            return not is_report(call, names) and _call_works(call, names, depth, is_shown=False)
    return False


def _makes_a_temporary(node: ast.AST, names: Namespace) -> bool:
    match node:
        case ast.UnaryOp(ast.USub() | ast.Invert(), operand):
            return is_large(operand, names)
        case ast.Compare(left, [operator, *_], others) if not isinstance(operator, ast.Is | ast.IsNot):
            return not isinstance(operator, ast.In | ast.NotIn) and any(
                is_large(each, names) for each in (left, *others)
            )
        case ast.Subscript(_, index, ast.Load()):  # numbers and slices give a view
            parts = index.elts if isinstance(index, ast.Tuple) else [index]
            gathers = any(isinstance(each, ast.List) or _is_array(names.value(each)) for each in parts)
            return gathers and any(is_large(each, names) for each in (node, *parts))
    return False


def is_large(node: ast.AST, names: Namespace) -> bool:
    """Says whether it is known to be a large array, a view of one, or a collection that holds one."""
    if (value := names.value(node)) is not UNKNOWN:
        return _holds_large_array(value, _DEEPEST)
    match node:
        case ast.Subscript(whole) | ast.Starred(whole):
            return is_large(whole, names)
        case ast.Attribute(whole, name):
            return name in _VIEWS and is_large(whole, names)
        case ast.Tuple(parts) | ast.List(parts) | ast.Dict(values=parts):
            return any(is_large(each, names) for each in parts)
        case ast.Call(function, arguments, keywords) if names.value(function) is dict:
            return any(is_large(each, names) for each in (*arguments, *(each.value for each in keywords)))
        case ast.IfExp(_, first, second):
            return is_large(first, names) or is_large(second, names)
    return False


def _holds_large_array(value: object, depth: int) -> bool:
    if depth and isinstance(value, dict | list | tuple | set | deque):
        parts = dict.values(value) if isinstance(value, dict) else value
        return any(_holds_large_array(each, depth - 1) for each in parts)
    return _is_array(value) and getattr(value, "nbytes", 0) > MIB


def _is_array(value: object) -> bool:
    return hasattr(type(value), "__dlpack__")


def _is_plain(node: ast.AST, names: Namespace) -> bool:
    """Says whether it is known to be a number or a text, and so no tensor."""
    if isinstance(node, ast.BinOp):
        return _is_plain(node.left, names) and _is_plain(node.right, names)
    if isinstance(node, ast.Call):
        return is_report(node, names) or names.value(node.func) in (int, float, len)
    return issubclass(type(names.value(node)), _PLAIN_TYPES)


def _has_large_array(node: ast.AST, names: Namespace) -> bool:
    return any(_holds_large_array(names.value(each), depth=0) for each in ast.walk(node))
