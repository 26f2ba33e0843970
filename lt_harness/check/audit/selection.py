"""Which of a project's tests an audit was asked for."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from lt_harness.check.audit.inventory import source_files


@dataclass(frozen=True)
class Selection:
    paths: tuple[str, ...] = (".",)
    expression: str = ""

    @property
    def has_all_rows(self) -> bool:
        """Whether every test in the files that it names was asked for."""
        return not self.expression and not any("::" in path for path in self.paths)

    @property
    def is_part(self) -> bool:
        """Whether it asks about some tests only, and not about the project."""
        return any(not Path(path).is_dir() for path in self.paths) or not self.covers(self.neighbours())

    def relative_paths(self) -> list[str]:
        return [os.path.relpath(path.partition("::")[0]) for path in self.paths]

    def covers(self, others: Iterable[str | Path]) -> bool:
        """Whether it has all the tests under those paths. One that is gone has none."""
        own = [Path(path).resolve() for path in self.paths]
        left = (Path(other).resolve() for other in others if Path(other).exists())
        return self.has_all_rows and all(any(map(path.is_relative_to, own)) for path in left)

    def neighbours(self) -> list[Path]:
        """Returns the files of tests that share a top folder with its own: for tests/ops, all those under tests."""
        files = (file for top in set(map(_top_folder, self.relative_paths())) for file in source_files(top, (".py",)))
        return [file for file in files if file.match("test_*.py") or file.match("*_test.py")]


def _top_folder(relative_path: str) -> Path:
    folder = Path(relative_path) if Path(relative_path).is_dir() else Path(relative_path).parent
    return folder if os.pardir in folder.parts else Path(*folder.parts[:1])
