"""Lists a project's kernels from its source, so that an audit can name those that no test reaches."""

import ast
import functools
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from lt_harness.check.audit.languages import FIELD, Language, PythonSource
from lt_harness.model.cpp_text import COMMENT, STRING
from lt_harness.model.frames import TEST_FOLDERS
from lt_harness.model.places import shown
from lt_harness.verdicts.records import KernelId

_SOURCE_SUFFIXES = (".py", ".cpp", ".cu", ".cuh", ".h", ".hh", ".hpp", ".inl")
_BUILD_MARKS = ("pyproject.toml", "setup.py", "CMakeLists.txt")
_PROJECT_TABLE = re.compile(r"^\[(?:project|build-system|tool\.poetry)\]", re.MULTILINE)
_NOT_SOURCE = ("node_modules", "site-packages", "third_party", "__pycache__")
_BUILD_OUTPUT = ("build", "dist")  # at the top, or beside a file of _BUILD_MARKS; elsewhere these are ordinary names
_LARGEST_SOURCE = 8 * 2**20
_COMMENT_OR_STRING = re.compile(rf"{COMMENT}|{STRING}|^[ \t]*#(?:\\\n|[^\n])*", re.MULTILINE)
_PLACEHOLDER = re.compile(r"%(?:\(\w+\))?[sd]|\$\w+|\$?(?<!\{)\{\w*\}(?=[\w(])")
_GLOBAL = re.compile(r"\b__global__\b([^{};]*)\{")
_CALL_OR_BRACKET = re.compile(r"(\w+)\s*(?:<[^()]*>)?\s*\(|[()]")


class Inventory(NamedTuple):
    lines: dict[KernelId, int]
    unsupported: dict[KernelId, str]  # the language of each kernel that the virtual GPU cannot run


@dataclass
class _PythonKernels:
    """What one file has. Each table of integers gives the line of a name."""

    kernels: dict[str, int]
    named: dict[str, int]  # in a call of CuPy
    jitted: dict[str, int] = field(default_factory=dict)  # Triton's kernels and helpers
    unsupported: dict[str, str] = field(default_factory=dict)
    called: set[str] = field(default_factory=set)
    launched: set[str] = field(default_factory=set)


def project_root(path: Path) -> Path:
    """The nearest folder above the tests that is a repository or a Python project, or else the working folder."""
    path = path.resolve()
    nearest = path if path.is_dir() else path.parent
    roots = filter(_is_project_root, (nearest, *nearest.parents))
    return next(roots, Path.cwd() if path.is_relative_to(Path.cwd()) else nearest)


def _is_project_root(folder: Path) -> bool:
    """Tests may have settings, or even a package, of their own. Their kernels lie further up."""
    if (folder / ".git").exists():
        return True
    if folder.name in TEST_FOLDERS:
        return False
    settings = folder / "pyproject.toml"
    if (folder / "setup.py").exists() or (settings.exists() and Path.cwd().is_relative_to(folder)):
        return True
    return os.access(settings, os.R_OK) and bool(_PROJECT_TABLE.search(text_of(settings)))


def source_files(root: Path, suffixes: tuple[str, ...] = _SOURCE_SUFFIXES) -> Iterator[Path]:
    """Leaves out hidden folders, environments, builds, and other repositories within this one."""
    for folder, folders, names in os.walk(root):
        folders[:] = sorted(name for name in folders if _is_own_folder(Path(folder, name), root))
        files = (Path(folder, name) for name in sorted(names) if name.endswith(suffixes))
        yield from (file for file in files if file.is_file() and os.access(file, os.R_OK))


def _is_own_folder(folder: Path, root: Path) -> bool:
    def has(where: Path, *names: str) -> bool:
        return any(os.path.lexists(where / name) for name in names)

    is_at_top = folder.name in _BUILD_OUTPUT and (folder.parent == root or has(folder.parent, *_BUILD_MARKS))
    if is_at_top and not has(folder, "__init__.py"):
        return False
    is_foreign = has(folder, ".git", "pyvenv.cfg", "conda-meta")
    return not is_foreign and not folder.name.startswith(".") and folder.name not in _NOT_SOURCE


def kernels_in(files: Iterable[Path]) -> Inventory:
    """A Triton function that other ones call, or that returns a value, is no kernel."""
    inventory = Inventory({}, {})
    jitted: dict[KernelId, int] = {}
    named: dict[KernelId, int] = {}
    called, launched = set[str](), set[str]()
    for file in (file for file in files if file.stat().st_size <= _LARGEST_SOURCE):
        text, name = text_of(file), str(shown(file))
        if file.suffix != ".py":
            inventory.lines.update({KernelId(name, kernel): line for kernel, line in _cuda_kernels(text)})
            continue
        found = _in_python(text)
        launched |= found.launched
        called |= found.called
        for all_files, own in ((inventory.lines, found.kernels), (named, found.named), (jitted, found.jitted)):
            all_files.update({KernelId(name, kernel): line for kernel, line in own.items()})
        inventory.unsupported.update({KernelId(name, kernel): each for kernel, each in found.unsupported.items()})
    helpers = called - launched
    inventory.lines.update({kernel: line for kernel, line in jitted.items() if kernel.name not in helpers})
    defined = {kernel.name for kernel in inventory.lines}  # a raw kernel's source may lie in another file
    inventory.lines.update({kernel: line for kernel, line in named.items() if kernel.name not in defined})
    return inventory


@functools.cache  # two revisions share most of their files
def _in_python(text: str) -> _PythonKernels:
    source = PythonSource(text)
    found = _PythonKernels(dict(_kernels_in_strings(source)), dict(source.cupy_kernels()))
    found.launched.update(re.findall(r"\b(\w+)\[", text))
    for function, language in source.compiled_functions():
        if language not in (Language.TRITON, Language.CUPY):
            found.unsupported[function.name] = language
        if language not in (Language.TRITON, Language.GLUON):
            found.kernels[function.name] = function.lineno
            continue
        inner = [each for statement in function.body for each in ast.walk(statement)]
        found.called.update(each.id for each in inner if isinstance(each, ast.Name))
        found.called.update(each.attr for each in inner if isinstance(each, ast.Attribute))
        if not any(isinstance(each, ast.Return) and each.value for each in inner):
            found.jitted[function.name] = function.lineno
    return found


def _kernels_in_strings(source: PythonSource) -> Iterator[tuple[str, int]]:
    """CUDA code in a string is for PyTorch's load_inline or for CuPy. A name that is filled in later is not known."""
    for text, first_line in source.strings():
        for kernel, line in _cuda_kernels(_PLACEHOLDER.sub(FIELD, text)):
            if FIELD not in kernel:
                yield kernel, first_line + line - 1


def text_of(file: Path) -> str:
    return file.read_text(encoding="utf-8-sig", errors="replace")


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
