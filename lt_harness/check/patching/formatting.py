"""Passes edited files through the project's own formatter, so that a longer line is wrapped as its check demands."""

import ast
import importlib.util
import shutil
import subprocess
import sys
from pathlib import Path

from lt_harness.check.patching.texts import ProjectTexts

_SECONDS = 60
# For each formatter: the files that may configure it, and its arguments for formatting standard input.
_PYTHON_FORMATTERS = {
    "ruff": (("ruff.toml", ".ruff.toml"), ("format", "--no-cache", "--stdin-filename", "{file}")),
    "black": ((), ("--quiet", "--stdin-filename", "{file}", "-")),
}
_CPP_FORMATTERS = {"clang-format": ((".clang-format", "_clang-format"), ("--assume-filename={file}",))}
_SHARED_SETTINGS = ("pyproject.toml", ".pre-commit-config.yaml")


class Formatters:
    def __init__(self, texts: ProjectTexts) -> None:
        self._texts = texts
        self._commands: dict[str, list[str]] = {}
        self.missing: set[str] = set()  # that the project names, but that are not installed

    def formatted(self, file: str, text: str) -> str:
        """Changes only the layout, and only of a file that the formatter left as it was before the edits."""
        if file not in self._commands:
            original = self._texts.read(file).text
            fitting = (each for each in self._configured(file) if self._run(each, original) == original)
            self._commands[file] = next(fitting, [])
        new = self._run(self._commands[file], text) if self._commands[file] else None
        return new if new and _meaning(file, new) == _meaning(file, text) else text

    def _configured(self, file: str) -> list[list[str]]:
        folders = list((self._texts.folder / file).parents)
        settings = [path for folder in folders for name in _SHARED_SETTINGS if (path := folder / name).is_file()]
        shared = "".join(path.read_text(errors="replace") for path in settings)
        commands = []
        for tool, (own_files, arguments) in (_PYTHON_FORMATTERS if file.endswith(".py") else _CPP_FORMATTERS).items():
            has_own_file = any((folder / name).is_file() for folder in folders for name in own_files)
            if has_own_file or f"[tool.{tool}" in shared or f"id: {tool}" in shared:
                if program := _program(tool):
                    commands.append([*program, *(each.format(file=file) for each in arguments)])
                else:
                    self.missing.add(tool)
        return commands

    def _run(self, command: list[str], text: str) -> str | None:
        data = text.encode(errors="surrogateescape")
        try:
            done = subprocess.run(command, input=data, capture_output=True, cwd=self._texts.folder, timeout=_SECONDS)
        except (OSError, subprocess.TimeoutExpired):
            return None
        return None if done.returncode else done.stdout.decode(errors="surrogateescape")


def _program(tool: str) -> list[str]:
    if path := shutil.which(tool, path=Path(sys.executable).parent) or shutil.which(tool):
        return [path]
    return [sys.executable, "-m", tool] if tool.isidentifier() and importlib.util.find_spec(tool) else []


def _meaning(file: str, text: str) -> str:
    return ast.dump(ast.parse(text.removeprefix("\ufeff"))) if file.endswith(".py") else "".join(text.split())
