"""Finds the GPU code in a Python file, and its language, under whatever names the file imports things."""

import ast
import re
import warnings
from collections.abc import Iterator
from enum import StrEnum


class Language(StrEnum):
    TRITON = "Triton"
    GLUON = "Gluon"
    NUMBA = "Numba"
    CUPY = "CuPy"
    CUTE = "CuTe DSL"
    CUTILE = "cuTile"
    HELION = "Helion"
    TAICHI = "Taichi"
    TILELANG = "TileLang"
    WARP = "Warp"


# The end of the full name of each decorator that makes a kernel. A project may import it through a module of its own.
_DECORATORS = {
    Language.GLUON: r"gluon(\.\w+)*\.jit",
    Language.TRITON: r"triton(\.\w+)*\.jit",
    Language.NUMBA: r"numba\.cuda\.jit",
    Language.CUPY: r"cupyx\.jit\.rawkernel",
    Language.CUTE: r"cute\.kernel",
    Language.CUTILE: r"cuda\.tile\.kernel",
    Language.HELION: r"helion\.kernel",
    Language.TAICHI: r"taichi\.kernel",
    Language.TILELANG: r"tilelang(\.\w+)*\.(jit|prim_func)",
    Language.WARP: r"warp\.kernel",
}
_MAY_HAVE_KERNELS = re.compile(r"jit|\bkernel\b|rawkernel|prim_func|program_id|__global__|Kernel\(")
_NAME_POSITIONS = {"RawKernel": 1, "ElementwiseKernel": 3, "ReductionKernel": 6}  # among the arguments of CuPy's
FIELD = "lt_field"  # stands for each field of an f-string
_PROGRAM_IDS = ("triton.language.program_id", "tl.program_id")


class PythonSource:
    def __init__(self, text: str) -> None:
        self._tree = _parsed(text if _MAY_HAVE_KERNELS.search(text) else "")
        self._nodes = list(ast.walk(self._tree))
        self._calls = [node for node in self._nodes if isinstance(node, ast.Call)]
        self._full_names: dict[str, str] = {}
        for node in self._nodes:
            if isinstance(node, ast.Import):
                self._full_names |= {each.asname: each.name for each in node.names if each.asname}
            elif isinstance(node, ast.ImportFrom):
                self._full_names |= {each.asname or each.name: f"{node.module}.{each.name}" for each in node.names}

    def compiled_functions(self) -> Iterator[tuple[ast.FunctionDef, Language]]:
        """Yields the functions that a GPU's compiler is given, by a decorator or by a call such as `jit(function)`."""
        wrappers = {
            call.args[0].id: call.func for call in self._calls if call.args and isinstance(call.args[0], ast.Name)
        }
        pending: list[ast.AST] = [self._tree]
        while pending:
            node = pending.pop()
            if isinstance(node, ast.FunctionDef) and (language := self._language_of(node, wrappers.get(node.name))):
                yield node, language
            else:
                pending += reversed(list(ast.iter_child_nodes(node)))

    def strings(self) -> Iterator[tuple[str, int]]:
        """Yields each string with its first line."""
        for node in self._nodes:
            if isinstance(node, ast.JoinedStr):
                parts = (str(part.value) if isinstance(part, ast.Constant) else FIELD for part in node.values)
                yield "".join(parts), node.lineno
            elif isinstance(node, ast.Constant) and isinstance(node.value, str):
                yield node.value, node.lineno

    def cupy_kernels(self) -> Iterator[tuple[str, int]]:
        """Yields the name that each of CuPy's kernels is given, with the line."""
        for call in self._calls:
            package, _, function = self._full_name(call).rpartition(".")
            if package.endswith("cupy") and (at := _NAME_POSITIONS.get(function)):
                names = [*call.args[at : at + 1], *(each.value for each in call.keywords if each.arg == "name")]
                yield from ((str(name.value), name.lineno) for name in names if isinstance(name, ast.Constant))

    def _language_of(self, function: ast.FunctionDef, wrapper: ast.expr | None) -> Language | None:
        for decorator in filter(None, [*function.decorator_list, wrapper]):
            keywords = map(ast.unparse, decorator.keywords if isinstance(decorator, ast.Call) else ())
            if "device=True" in keywords:  # Numba's mark of a helper
                return None
            for language, pattern in _DECORATORS.items():
                if re.search(rf"(^|\.){pattern}$", self._full_name(decorator)):
                    return language
        # A library's own decorator may stand for Triton's.
        statements = (each for each in function.body if function.decorator_list and isinstance(each, ast.Assign))
        calls = (node for statement in statements for node in ast.walk(statement) if isinstance(node, ast.Call))
        return Language.TRITON if any(self._full_name(call).endswith(_PROGRAM_IDS) for call in calls) else None

    def _full_name(self, node: ast.expr) -> str:
        """For a call, that of its function."""
        if isinstance(node, ast.Call):
            return self._full_name(node.func)
        if isinstance(node, ast.Attribute):
            return f"{self._full_name(node.value)}.{node.attr}"
        return self._full_names.get(node.id, node.id) if isinstance(node, ast.Name) else ""


def _parsed(text: str) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text)
    except (SyntaxError, ValueError, RecursionError):
        return ast.parse("")
