"""Finds the test code behind a test, and gives its functions code that calls the hooks. No file is changed."""

import ast
import functools
import gc
import inspect
import linecache
import re
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

from lt_harness.check.audit.sizes import syntax, words
from lt_harness.check.audit.sizes.constants import module_constants
from lt_harness.check.audit.sizes.control import ControlMarker
from lt_harness.check.audit.sizes.literals import SizeMarker
from lt_harness.model.frames import is_test_code, is_test_file, is_users_file

_HELPER = re.compile(r"(\w*_)?(utils?|helpers?|common|fixtures|testing)")
_HAS_KERNELS = re.compile(r"^\s*@(\w+\.)*jit\b|cpp_extension|torch\.ops\.", re.MULTILINE)

_test_files: set[str] = set()
_rewritten: set[str] = set()
_cached_helpers: list[Any] = []
_functions: dict[str, list[FunctionType]] = {}
_is_test_code = functools.cache(is_test_code)


def is_tests_own(frame: FrameType) -> bool:
    """Whether this frame is of a test, of a helper of tests, or of a reference that the library ships."""
    code = frame.f_code
    return code.co_filename in _test_files or is_reference(frame) or _is_test_code(code)


def is_reference(frame: FrameType) -> bool:
    code = frame.f_code
    return _is_reference(code.co_filename, code.co_qualname)


@functools.cache
def _is_reference(file: str, qualified_name: str) -> bool:
    is_named = words.names_reference_file(file) or any(map(words.names_reference, qualified_name.split(".")))
    return is_named and is_users_file(file)


def rewrite_behind(module: ModuleType) -> None:
    """Rewrites a module of tests, every conftest.py, and the helpers and references that these name."""
    if module.__file__ in _rewritten:
        return
    conftests = [each for name, each in list(sys.modules.items()) if name.rpartition(".")[2] == "conftest"]
    folder = Path(_file_of(module)).parent
    left = [module, *conftests]
    while left:
        tests = left.pop()
        if (file := _file_of(tests)) and file not in _test_files:
            _test_files.add(file)
            _rewrite(tests, is_library=False)
            _cached_helpers.extend(each for each in vars(tests).values() if _is_cached_helper(each, tests))
            for name, other in _modules_named_by(tests):
                if _is_helper(_file_of(other), folder):
                    left.append(other)
                elif _is_reference(_file_of(other), name):
                    _rewrite(other, is_library=True)


def compile_script(file: str) -> CodeType:
    _test_files.add(file)
    return _compile(file, is_script=True, is_library=False, imported={})


def forget_cached_results() -> None:
    """A helper that keeps its tensors would give those of an earlier run."""
    for helper in _cached_helpers:
        helper.cache_clear()


def _is_cached_helper(value: object, module: ModuleType) -> bool:
    """One that builds an extension keeps it."""
    if not issubclass(type(value), functools._lru_cache_wrapper) or value.__module__ != module.__name__:
        return False
    code = getattr(inspect.unwrap(value), "__code__", None)  # type: ignore[arg-type]
    return code is not None and not {"load", "load_inline"} & {*code.co_names}


def _rewrite(module: ModuleType, is_library: bool) -> None:
    file = _file_of(module)
    if file in _rewritten or not linecache.getlines(file):
        return
    _rewritten.add(file)
    imported = {} if is_library else _imported_constants(module)
    try:
        codes = {_identity(code): code for code in _codes_in(_compile(file, False, is_library, imported))}
    except RecursionError:  # an expression of hundreds of terms; the file's tests keep the sizes of their parameters
        return
    for function in _functions_of(file):
        if code := codes.get(_identity(function.__code__)):
            function.__code__ = code


def _compile(file: str, is_script: bool, is_library: bool, imported: dict[str, ast.expr]) -> CodeType:
    with warnings.catch_warnings(action="ignore"):  # Python has given them once
        tree = _parse(file)
        if not is_library:
            ast.fix_missing_locations(SizeMarker(tree, file, is_script, imported).visit(tree))
        ControlMarker(tree, file, is_library, words.names_reference_file(file)).visit(tree)
        return compile(ast.fix_missing_locations(tree), file, "exec", dont_inherit=True)


def _parse(file: str) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):
        return ast.parse("".join(linecache.getlines(file)), file)


def _imported_constants(module: ModuleType) -> dict[str, ast.expr]:
    """Returns the constants that the module takes from helpers of tests by `from helper import NAME`."""
    constants = {}
    for name, helper in _imports_of(module):
        if _is_helper(_file_of(helper), Path(_file_of(module)).parent):
            own = module_constants(_parse(_file_of(helper)))
            if name in own and vars(module).get(name) is vars(helper)[name]:
                constants[name] = _written_out(own[name], own)
    return constants


def _written_out(value: ast.expr, constants: dict[str, ast.expr]) -> ast.expr:
    """The importing module may lack the constants that this one is made from."""

    class Substitution(ast.NodeTransformer):
        def visit_Name(self, name: ast.Name) -> ast.AST:
            if name.id not in constants:
                return name
            return syntax.hook("size", name, name.id, _written_out(constants[name.id], constants))

    written: ast.expr = Substitution().visit(ast.parse(ast.unparse(value), mode="eval").body)
    return written


def _imports_of(module: ModuleType) -> Iterator[tuple[str, ModuleType]]:
    for statement in _parse(_file_of(module)).body:
        if isinstance(statement, ast.ImportFrom):
            package = (module.__package__ or "").rsplit(".", statement.level - 1)[0] if statement.level else ""
            if source := sys.modules.get(".".join(filter(None, [package, statement.module]))):
                yield from ((each.name, source) for each in statement.names if not each.asname)


def _modules_named_by(module: ModuleType) -> Iterator[tuple[str, ModuleType]]:
    for name, value in list(vars(module).items()):
        if issubclass(type(value), ModuleType):
            others = [value]
        elif issubclass(type(value), type):
            others = [sys.modules.get(base.__module__) for base in value.__mro__]
        else:
            is_function = type(value) is FunctionType or type(value).__name__ == "FixtureFunctionDefinition"
            others = [sys.modules.get(value.__module__)] if is_function else []
        yield from ((name, each) for each in others if (file := _file_of(each)) and is_users_file(file))


@functools.cache
def _is_helper(file: str, test_folder: Path) -> bool:
    """A file that defines or loads kernels is the library's, even among the tests."""
    path = Path(file)
    folders = path.parent.relative_to(Path.cwd()).parts if path.is_relative_to(Path.cwd()) else ()
    is_among_tests = is_test_file(file) or bool({"test", "tests"} & {*folders})
    is_neighbour = path.parent == test_folder and bool(_HELPER.fullmatch(path.stem))
    if not file or not is_users_file(file) or not (is_among_tests or is_neighbour):
        return False
    return is_test_file(path.name) or not _HAS_KERNELS.search("".join(linecache.getlines(file)))


def _file_of(module: object) -> str:
    file = vars(module).get("__file__") if issubclass(type(module), ModuleType) else None
    return file if isinstance(file, str) and file.endswith(".py") else ""


def _functions_of(file: str) -> list[FunctionType]:
    """A decorator may keep a function anywhere, so this asks the collector, once for all files."""
    if file not in _functions:
        _functions.clear()
        for each in gc.get_objects():
            if type(each) is FunctionType:
                _functions.setdefault(each.__code__.co_filename, []).append(each)
    return _functions.setdefault(file, [])


def _identity(code: CodeType) -> tuple[object, ...]:
    return code.co_qualname, code.co_firstlineno, code.co_freevars


def _codes_in(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType) and not constant.co_name.startswith("<"):
            yield constant
            yield from _codes_in(constant)
