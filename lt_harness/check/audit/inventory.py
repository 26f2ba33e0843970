"""Lists a project's kernels from its source, so that an audit can name those that no test reaches."""

import ast
import os
import re
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path

from lt_harness.model.places import shown
from lt_harness.verdicts.records import KernelId

_SOURCE_SUFFIXES = (".py", ".cpp", ".cu", ".cuh", ".h", ".hh", ".hpp", ".inl")
_ROOT_MARKS = (".git", "pyproject.toml", "setup.py")
_NOT_SOURCE = {"build", "dist", "node_modules", "site-packages", "third_party", "__pycache__"}
_LARGEST_SOURCE = 8 * 2**20
_COMMENT_OR_STRING = re.compile(
    r'//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|^[ \t]*#(?:\\\n|[^\n])*', re.DOTALL | re.MULTILINE
)
_GLOBAL = re.compile(r"\b__global__\b([^{};]*)\{")
_CALL_OR_BRACKET = re.compile(r"(\w+)\s*(?:<[^()]*>)?\s*\(|[()]")


def project_root(path: Path) -> Path:
    """The nearest folder above the tests that is a repository or a Python project, or else the working folder."""
    path = path.resolve()
    marked = (folder for folder in (path, *path.parents) if any((folder / mark).exists() for mark in _ROOT_MARKS))
    nearest = path if path.is_dir() else path.parent
    return next(marked, Path.cwd() if path.is_relative_to(Path.cwd()) else nearest)


def source_files(root: Path, suffixes: tuple[str, ...] = _SOURCE_SUFFIXES) -> Iterator[Path]:
    """Leaves out hidden folders, environments, builds, and other repositories within this one."""
    for folder, folders, names in os.walk(root):
        folders[:] = sorted(name for name in folders if _is_own_folder(Path(folder, name)))
        files = (Path(folder, name) for name in sorted(names) if name.endswith(suffixes))
        yield from (file for file in files if file.is_file() and os.access(file, os.R_OK))


def _is_own_folder(folder: Path) -> bool:
    is_foreign = any(os.path.lexists(folder / mark) for mark in (".git", "pyvenv.cfg", "conda-meta"))
    return not is_foreign and not folder.name.startswith(".") and folder.name not in _NOT_SOURCE


def kernels_in(files: Iterable[Path]) -> dict[KernelId, int]:
    """Returns the line of each kernel. A Triton function that other ones call, or that returns a value, is none."""
    kernels: dict[KernelId, int] = {}
    jitted: dict[KernelId, int] = {}
    called, launched = set[str](), set[str]()
    for file in (file for file in files if file.stat().st_size <= _LARGEST_SOURCE):
        text, name = file.read_text(encoding="utf-8-sig", errors="replace"), str(shown(file))
        if file.suffix != ".py":
            kernels |= {KernelId(name, kernel): line for kernel, line in _cuda_kernels(text)}
            continue
        launched.update(re.findall(r"\b(\w+)\[", text))
        for node in _nodes(text) if "jit" in text or "__global__" in text else ():
            if isinstance(node, ast.Constant) and isinstance(node.value, str):  # as load_inline takes it
                kernels |= {
                    KernelId(name, kernel): node.lineno + line - 1 for kernel, line in _cuda_kernels(node.value)
                }
            elif isinstance(node, ast.FunctionDef) and _is_jitted(node, text):
                inner = [each for statement in node.body for each in ast.walk(statement)]
                called.update(each.id for each in inner if isinstance(each, ast.Name))
                called.update(each.attr for each in inner if isinstance(each, ast.Attribute))
                if not any(isinstance(each, ast.Return) and each.value for each in inner):
                    jitted[KernelId(name, node.name)] = node.lineno
    return kernels | {each: line for each, line in jitted.items() if each.name in launched or each.name not in called}


def _nodes(text: str) -> Iterable[ast.AST]:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.walk(ast.parse(text))
    except (SyntaxError, ValueError, RecursionError):
        return ()


def _is_jitted(function: ast.FunctionDef, text: str) -> bool:
    names = [ast.unparse(each.func if isinstance(each, ast.Call) else each) for each in function.decorator_list]
    return "triton.jit" in names or ("jit" in names and bool(re.search(r"from triton\S* import", text)))


def _cuda_kernels(text: str) -> Iterator[tuple[str, int]]:
    if "__global__" not in text:
        return
    code = _COMMENT_OR_STRING.sub(lambda match: "\n" * match[0].count("\n"), text)
    for definition in _GLOBAL.finditer(code):
        # The name is the last that is followed by brackets; before it may stand __launch_bounds__(...).
        last, depth = None, 0
        for token in _CALL_OR_BRACKET.finditer(code, *definition.span(1)):
            if token[1] and depth == 0:
                last = token
            depth += -1 if token[0] == ")" else 1
        if last:
            yield last[1], code.count("\n", 0, last.start()) + 1
