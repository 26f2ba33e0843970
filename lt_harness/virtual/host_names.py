"""Tells what a name in the user's source stands for in the running program, without running any of it."""

import ast
import builtins
import functools
import inspect
import linecache
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from types import FrameType, FunctionType, MethodType, ModuleType

from lt_harness.model.frames import is_users_file

UNKNOWN = object()
Function = ast.FunctionDef | ast.AsyncFunctionDef


@functools.cache
def tree_of(file: str) -> ast.Module | None:
    """Returns None if the source is not to be had."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source) if (source := "".join(linecache.getlines(file))) else None
    except (SyntaxError, ValueError, RecursionError):
        return None


class Namespace:
    """The names of one function, or of a module. It holds the program's objects, so it must not be kept."""

    def __init__(self, file: str, node: ast.AST, given: Mapping[str, object] | None = None) -> None:
        """`given` has what is known of a function that is not running. By default, a running one is looked for."""
        self.file, self.node, self._given = file, node, given

    def value(self, node: ast.AST) -> object:
        """Returns UNKNOWN for whatever takes running code to find out."""
        match node:
            case ast.Constant(constant):
                return constant
            case ast.JoinedStr():
                return ""
            case ast.Name(name) if name in self._locals or name in self._assigned:
                return self._locals.get(name, UNKNOWN)
            case ast.Name(name):
                return self._globals.get(name, vars(builtins).get(name, UNKNOWN))
            case ast.Attribute(owner, name):
                return _attribute(self.value(owner), name)
            case ast.Subscript(owner, ast.Constant(key)) if isinstance(table := self.value(owner), dict):
                return dict.get(table, key, UNKNOWN)
        return UNKNOWN

    def sources_of(self, name: str) -> Iterator[ast.expr]:
        """Yields what is assigned to a plain name here, by `=` or by `with`."""
        for node in ast.walk(self.node):
            match node:
                case ast.Assign([ast.Name(target)], source) | ast.withitem(source, ast.Name(target)) if target == name:
                    yield source

    def callee(self, call: ast.Call) -> "Namespace | None":
        """Returns that of the user's function which is called, with its arguments."""
        called = self.value(call.func)
        arguments = [called.__self__] if isinstance(called, MethodType) else []
        function = called.__func__ if isinstance(called, MethodType) else called
        if not isinstance(function, FunctionType):
            return None
        if not any(isinstance(each, ast.Starred) for each in call.args):
            arguments += map(self.value, call.args)
        return _entered(function, arguments, {each.arg: self.value(each.value) for each in call.keywords if each.arg})

    def getter(self, read: ast.Attribute) -> "Namespace | None":
        """Returns that of the user's property which is read."""
        owner = self.value(read.value)
        found = inspect.getattr_static(owner, read.attr, None)
        if type(found) is functools.cached_property:
            return _entered(found.func, [owner], {})
        return _entered(found.fget, [owner], {}) if type(found) is property and found.fget else None

    @functools.cached_property
    def _assigned(self) -> set[str]:
        if not isinstance(self.node, Function):
            return set()
        nodes = list(ast.walk(self.node))
        stored = {each.id for each in nodes if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)}
        stored |= {each.arg for each in nodes if isinstance(each, ast.arg)}
        return stored.difference(*(each.names for each in nodes if isinstance(each, ast.Global)))

    @functools.cached_property
    def _locals(self) -> Mapping[str, object]:
        if self._given is not None or not isinstance(self.node, Function):
            return self._given or {}
        start = _start_of(self.node)
        frames = (each for each in _frames_in(self.file) if (each.f_code.co_name, each.f_code.co_firstlineno) == start)
        return next(map(_locals_of, frames), {})

    @functools.cached_property
    def _globals(self) -> Mapping[str, object]:
        if frame := next(_frames_in(self.file), None):
            return frame.f_globals
        modules = (vars(each) for each in list(sys.modules.values()) if type(each) is ModuleType)
        return next((each for each in modules if each.get("__file__") == self.file), {})


def qualified_name(called: object) -> str:
    """Returns one such as `logging.Logger.info`, or nothing if it is no function or class."""
    if not inspect.isroutine(called) and not isinstance(called, type):
        return ""
    owner = getattr(called, "__objclass__", called)  # a method that is written in C has only its class's module
    return f"{getattr(owner, '__module__', '')}.{getattr(called, '__qualname__', '')}"


def _entered(function: Callable[..., object], arguments: list[object], named: dict[str, object]) -> Namespace | None:
    code = getattr(inspect.unwrap(function), "__code__", None)
    if not code or not is_users_file(code.co_filename):
        return None
    if (node := _functions_in(code.co_filename).get((code.co_name, code.co_firstlineno))) is None:
        return None
    given = dict(zip(code.co_varnames[: code.co_argcount], arguments, strict=False)) | named
    return Namespace(code.co_filename, node, dict.fromkeys(code.co_freevars, UNKNOWN) | given)


def _attribute(owner: object, name: str) -> object:
    if owner is UNKNOWN:
        return UNKNOWN
    found = inspect.getattr_static(owner, name, UNKNOWN)
    if found is UNKNOWN:
        children = getattr(owner, "__dict__", {}).get("_modules")  # where PyTorch keeps a module's parts
        return children.get(name, UNKNOWN) if isinstance(children, dict) else UNKNOWN
    if isinstance(found, staticmethod):
        return found.__func__
    is_method = not isinstance(owner, type | ModuleType) and name not in getattr(owner, "__dict__", ())
    if is_method and isinstance(found, FunctionType):
        return MethodType(found, owner)
    return UNKNOWN if inspect.isdatadescriptor(found) else found


def _frames_in(file: str) -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe()
    while frame:
        if frame.f_code.co_filename == file:
            yield frame
        frame = frame.f_back


def _locals_of(frame: FrameType) -> dict[str, object]:
    """Before Python 3.13, reading them leaves a copy on the frame, which would keep the program's tensors alive."""
    names = frame.f_locals
    copy = dict(names)
    is_only_the_frames = sys.getrefcount(names) <= len(("frame", "names", "argument"))  # the program may hold it too
    if type(names) is dict and is_only_the_frames:
        for name in (*frame.f_code.co_varnames, *frame.f_code.co_cellvars, *frame.f_code.co_freevars):
            names.pop(name, None)
    return copy


def _start_of(function: Function) -> tuple[str, int]:
    return function.name, min(each.lineno for each in (function, *function.decorator_list))


@functools.cache
def _functions_in(file: str) -> dict[tuple[str, int], Function]:
    nodes = ast.walk(tree) if (tree := tree_of(file)) else ()
    return {_start_of(node): node for node in nodes if isinstance(node, Function)}
