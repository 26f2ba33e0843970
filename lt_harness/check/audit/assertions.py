"""Lets a test go on past its assertions. One that compares the forward pass stands before the backward pass."""

import ast
import functools
import gc
import inspect
import linecache
import re
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import CodeType, FunctionType, ModuleType, TracebackType

from lt_harness.model.frames import is_test_code

_GUARD = "@lt_harness_guard"  # no variable of a test can have this name
_COMPARISON = re.compile(r"assert_close|assert_equal|assert\w*_allclose")


class _Guard:
    """Swallows the failure of an assertion about results. One before the first launch is about the sizes."""

    def __init__(self, test_file: str, has_launched: Callable[[], bool]) -> None:
        self._test_file, self._has_launched = test_file, has_launched

    def in_place_of(self, comparison: Callable[..., object]) -> Callable[..., object]:
        """Its arguments are still worked out. The comparison itself would take a third of the time."""
        return (lambda *arguments, **options: None) if self._has_launched() else comparison

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> bool:
        if not isinstance(error, AssertionError) or not self._has_launched():
            return False
        *_, (innermost, _) = traceback.walk_tb(trace)
        is_comparison = str(innermost.f_globals.get("__name__")).startswith(("torch.testing", "numpy.testing"))
        return is_comparison or is_test_code(innermost.f_code, self._test_file)


class _Guarding(ast.NodeTransformer):
    def visit_Assert(self, statement: ast.stmt) -> ast.stmt:
        guard = ast.withitem(ast.Name(_GUARD, ast.Load()))
        return ast.copy_location(ast.With([guard], [statement]), statement)

    def visit_Expr(self, statement: ast.Expr) -> ast.stmt:
        call = statement.value
        if not isinstance(call, ast.Call):
            return statement
        if _COMPARISON.fullmatch(ast.unparse(call.func).rpartition(".")[2]):
            in_place_of = ast.Attribute(ast.Name(_GUARD, ast.Load()), "in_place_of", ast.Load())
            call.func = ast.Call(in_place_of, [call.func], [])
        return self.visit_Assert(statement)


@contextmanager
def standing_aside(module: ModuleType, has_launched: Callable[[], bool]) -> Iterator[None]:
    """Within this, the module's functions go on after a failed `assert`, or a call such as `assert_close`."""
    file = inspect.getfile(module)
    with ExitStack() as stack:
        vars(module)[_GUARD] = _Guard(file, has_launched)
        for function, code in _guarded_functions(module):
            stack.callback(setattr, function, "__code__", function.__code__)
            function.__code__ = code
        yield


@functools.cache
def _guarded_functions(module: ModuleType) -> list[tuple[FunctionType, CodeType]]:
    file = inspect.getfile(module)
    tree = ast.fix_missing_locations(_Guarding().visit(ast.parse("".join(linecache.getlines(file)))))
    codes = {_identity(code): code for code in _codes_in(compile(tree, file, "exec", dont_inherit=True))}
    # A decorator may keep the function anywhere, but the function itself refers to the module's globals.
    functions = [each for each in gc.get_referrers(vars(module)) if isinstance(each, FunctionType)]
    return [(each, codes[_identity(each.__code__)]) for each in functions if _identity(each.__code__) in codes]


def _identity(code: CodeType) -> tuple[object, ...]:
    return code.co_qualname, code.co_firstlineno, code.co_freevars


def _codes_in(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType) and constant.co_name != "<lambda>":
            yield constant
            yield from _codes_in(constant)
