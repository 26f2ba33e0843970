"""Reads the flags that a user gives nvcc or g++, and keeps those that change what the code means."""

import os
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from lt_harness.toolchain.clang import INCLUDE_VARIABLES

SOURCE_SUFFIXES = (".cu", ".cpp", ".cc", ".cxx", ".c")
_SPELLINGS = {
    "-D": ("--define-macro", "-D"),
    "-U": ("--undefine-macro", "-U"),
    "-I": ("--include-path", "--system-include", "-isystem", "-iquote", "-I"),
    "-include": ("--pre-include", "-include"),
    "-std": ("--std", "-std"),
    "-maxrregcount": ("--maxrregcount", "-maxrregcount"),
    "-Xcompiler": ("--compiler-options", "-Xcompiler"),
}
_OF_A_TOOLKIT = ("cuda_runtime_api.h", "cub/cub.cuh", "torch/extension.h", "torch/all.h")
_OF_A_BINDING = ("Python.h", "pybind11/pybind11.h", "nanobind/nanobind.h", "numpy/arrayobject.h")


@dataclass(frozen=True)
class Flags:
    include_dirs: tuple[Path, ...] = ()
    macros: tuple[str, ...] = ()  # each starts with -D or -U
    included: tuple[str, ...] = ()  # before the source
    standard: str = ""
    most_registers: int | None = None  # of a thread
    library_dirs: tuple[Path, ...] = ()  # of headers that bind code to Python, and are not the user's

    @classmethod
    def read(cls, words: Iterable[str]) -> "Flags":
        """Optimisation, warnings and architectures are dropped, as are folders that the build brings itself."""
        options = list(_options(iter(words)))
        folders = [folder for folder in _folders(options) if not _has_any(folder, _OF_A_TOOLKIT)]
        return cls(
            tuple(folder for folder in folders if not _is_a_bindings(folder)),
            tuple(name + value for name, value in options if name in ("-D", "-U")),
            tuple(_absolute_if_here(value) for name, value in options if name == "-include"),
            next((value for name, value in reversed(options) if name == "-std"), ""),
            next((int(value) for name, value in options if name == "-maxrregcount" and value.isdigit()), None),
            tuple(folder for folder in folders if _is_a_bindings(folder)),
        )

    @property
    def vendored_dirs(self) -> tuple[Path, ...]:
        """The copies of pybind11 and its like that lie among the user's own headers."""
        files = (folder / name for folder in self.include_dirs for name in _OF_A_BINDING)
        return tuple(file.parent for file in files if file.is_file())

    @property
    def defines(self) -> tuple[tuple[str, str], ...]:
        values: dict[str, str] = {}
        for macro in self.macros:
            name, equals, value = macro[2:].partition("=")
            values.pop(name, None)
            if macro.startswith("-D"):
                values[name] = value if equals else "1"
        return tuple(values.items())

    def arguments(self) -> list[str]:
        included = (word for name in self.included for word in ("-include", name))
        libraries = (f"-isystem{folder}" for folder in self.library_dirs)
        vendored = (f"--system-header-prefix={folder.name}/" for folder in self.vendored_dirs)
        return [*(f"-I{folder}" for folder in self.include_dirs), *libraries, *vendored, *self.macros, *included]

    def forced_includes(self) -> list[Path]:
        """The user's own files among those that are included before the source."""
        candidates = (folder / name for name in self.included for folder in (Path.cwd(), *self.include_dirs))
        return [file for file in candidates if file.is_file()]


def with_environments(words: Iterable[str], is_nvcc: bool) -> list[str]:
    """Adds the flags that a compiler takes from its environment."""
    before, after = (os.environ.get(f"NVCC_{end}_FLAGS", "") if is_nvcc else "" for end in ("PREPEND", "APPEND"))
    folders = (folder for name in INCLUDE_VARIABLES for folder in os.environ.get(name, "").split(os.pathsep))
    return [*shlex.split(before), *words, *shlex.split(after), *(f"-I{folder}" for folder in folders if folder)]


def shell_words(flags: Iterable[str] | None) -> list[str]:
    """PyTorch pastes flags into a shell command, so one of them may hold quotes or several words."""
    return [word for flag in flags or () for word in shlex.split(flag)]


def include_folders(words: Iterable[str]) -> list[Path]:
    return _folders(_options(iter(words)))


def _folders(options: Iterable[tuple[str, str]]) -> list[Path]:
    return list(dict.fromkeys(Path(value).resolve() for name, value in options if name == "-I"))


def _is_a_bindings(folder: Path) -> bool:
    """Says whether it holds such a library and nothing else."""
    return _has_any(folder, ["Python.h"]) or (_has_any(folder, _OF_A_BINDING) and len(list(folder.iterdir())) == 1)


def _has_any(folder: Path, files: Iterable[str]) -> bool:
    return any((folder / file).is_file() for file in files)


def _absolute_if_here(name: str) -> str:
    """Device code is compiled later, from another folder."""
    return str(Path(name).resolve()) if Path(name).is_file() else name


def _options(words: Iterator[str]) -> Iterator[tuple[str, str]]:
    for word in words:
        for name, spellings in _SPELLINGS.items():
            if spelling := next((spelling for spelling in spellings if word.startswith(spelling)), None):
                value = word.removeprefix(spelling).removeprefix("=") or next(words, "")
                if name == "-Xcompiler":
                    yield from _options(iter(value.replace(",", " ").split()))
                else:
                    yield name, value
                break
