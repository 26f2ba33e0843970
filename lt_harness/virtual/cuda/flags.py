"""Reads the flags that a user gives nvcc or g++, and keeps those that change what the code means."""

import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

_SPELLINGS = {
    "-D": ("--define-macro", "-D"),
    "-U": ("--undefine-macro", "-U"),
    "-I": ("--include-path", "--system-include", "-isystem", "-iquote", "-I"),
    "-include": ("--pre-include", "-include"),
    "-std": ("--std", "-std"),
    "-maxrregcount": ("--maxrregcount", "-maxrregcount"),
    "-Xcompiler": ("--compiler-options", "-Xcompiler"),
}
_OF_A_TOOLKIT = ("cuda_runtime_api.h", "cub/cub.cuh", "torch/extension.h", "torch/all.h", "Python.h")


@dataclass(frozen=True)
class Flags:
    include_dirs: tuple[Path, ...] = ()
    macros: tuple[str, ...] = ()  # each starts with -D or -U
    included: tuple[str, ...] = ()  # before the source
    standard: str = ""
    most_registers: int | None = None  # of a thread

    @classmethod
    def read(cls, words: Iterable[str]) -> "Flags":
        """Optimisation, warnings and architectures are dropped, as are folders that the build brings itself."""
        options = list(_options(iter(words)))
        folders = (Path(value).resolve() for name, value in options if name == "-I")
        return cls(
            tuple(folder for folder in folders if not any((folder / file).is_file() for file in _OF_A_TOOLKIT)),
            tuple(name + value for name, value in options if name in ("-D", "-U")),
            tuple(value for name, value in options if name == "-include"),
            next((value for name, value in reversed(options) if name == "-std"), ""),
            next((int(value) for name, value in options if name == "-maxrregcount" and value.isdigit()), None),
        )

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
        return [*(f"-I{folder}" for folder in self.include_dirs), *self.macros, *included]

    def forced_includes(self) -> list[Path]:
        """The user's own files among those that are included before the source."""
        candidates = (folder / name for name in self.included for folder in (Path.cwd(), *self.include_dirs))
        return [file for file in candidates if file.is_file()]


def shell_words(flags: Iterable[str] | None) -> list[str]:
    """PyTorch pastes flags into a shell command, so one of them may hold quotes or several words."""
    return [word for flag in flags or () for word in shlex.split(flag)]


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
