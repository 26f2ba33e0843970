"""A copy of the project in which edits are tried, and the import path by which tests get that copy."""

import os
import shutil
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

from lt_harness.check.patching.texts import ProjectTexts, write_exactly
from lt_harness.check.repository import repository_root
from lt_harness.errors import UsageError
from lt_harness.units import MIB

_LARGEST_COPIED = 16 * MIB  # data and weights are linked
_LEFT_OUT = ("__pycache__", ".git")
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")


class ProjectCopy:
    def __init__(self, texts: ProjectTexts, roots: Iterable[Path], scratch: Path) -> None:
        """`roots` are copied, as far as they lie in the working folder. What lies around them is only linked."""
        self._texts, self._scratch = texts, scratch
        self._roots = {root if root.is_relative_to(texts.folder) else texts.folder for root in roots}
        self._top = repository_root(texts.folder / "any") or texts.folder
        self._copy = scratch / (self._top.name or "project")
        self.folder = self._copy / texts.folder.relative_to(self._top)
        self._written: set[str] = set()
        try:
            self._mirror(self._top, self._copy)
        except OSError as error:
            raise UsageError(f"cannot copy the project to try the edits: {error}; TMPDIR says where it goes") from None

    def _mirror(self, original: Path, copy: Path) -> None:
        copy.mkdir()
        is_copied = any(map(original.is_relative_to, self._roots))
        for entry in original.iterdir() if os.access(original, os.R_OK | os.X_OK) else ():
            twin = copy / entry.name
            if entry.name in _LEFT_OUT or entry == self._scratch:
                continue
            if entry.is_symlink():
                twin.symlink_to(self._moved(entry.resolve()))
            elif any(root.is_relative_to(entry) for root in self._roots) or (is_copied and _is_plain_folder(entry)):
                self._mirror(entry, twin)
            elif (
                is_copied and entry.is_file() and os.access(entry, os.R_OK) and entry.stat().st_size <= _LARGEST_COPIED
            ):
                shutil.copy2(entry, twin)
            else:
                twin.symlink_to(entry)

    def _moved(self, path: Path) -> Path:
        return self._copy / path.relative_to(self._top) if path.is_relative_to(self._top) else path

    def write(self, edited: Mapping[str, str]) -> None:
        """Gives these files their new text, and the ones that an earlier call changed their old one."""
        for file in self._written | edited.keys():
            path = self.folder / file
            if not path.parent.resolve().is_relative_to(self._copy.resolve()):
                raise UsageError(f"{file} lies outside what was copied of the project, so it cannot be patched")
            path.unlink()
            write_exactly(path, edited.get(file, self._texts.read(file).text))
            # Python takes a cached module of the same size and second for the same.
            shutil.rmtree(path.parent / "__pycache__", ignore_errors=True)
        self._written = set(edited)

    def import_path(self) -> str:
        """Returns a PYTHONPATH that has the copy's packages ahead of the originals, however those are installed."""
        given = [
            Path(self._texts.folder, each).resolve()
            for each in os.environ.get("PYTHONPATH", "").split(os.pathsep)
            if each
        ]
        # An editable install may add its folder to the path, and otherwise adds a finder that comes after the path.
        added = [Path(each) for each in sys.path[1:] if any(map(Path(each).is_relative_to, self._roots))]
        added = [each for each in added if not each.is_relative_to(sys.prefix)]
        packages = [_folder_of_package(self._texts.folder / file) for file in sorted(self._written)]
        return os.pathsep.join(dict.fromkeys(str(self._moved(each)) for each in (*given, *added, *packages) if each))


def _is_plain_folder(path: Path) -> bool:
    return path.is_dir() and not any(os.path.lexists(path / mark) for mark in _ENVIRONMENT_MARKS)


def _folder_of_package(file: Path) -> Path | None:
    """Returns the folder from which the file's outermost package is imported, or None if it is in no package."""
    packages = [folder for folder in file.parents if (folder / "__init__.py").is_file()]
    return packages[-1].parent if packages else None
