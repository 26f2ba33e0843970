"""Did the two sides of `ab` really run their own revisions, and did those differ in anything that ran?"""

import filecmp
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from lt_harness.model.frames import is_installed
from lt_harness.model.places import shown
from lt_harness.results.provenance import COMMIT_FILE
from lt_harness.run.discovery.project import SHIPPED_ROOT
from lt_harness.run.scheduling.resuming import load_sources
from lt_harness.run.scheduling.sources import Anchors


def files_under_test(run: Path, project: Path) -> list[Path]:
    """Return them with links resolved. `project` is the one that the run took its cases from."""
    return [Anchors(project).path(label) for label in load_sources(run).under_test]


@dataclass(frozen=True)
class Trees:
    """These are the top folders of the user's checkout and of each side. Head's may be the checkout."""

    checkout: Path
    base: Path
    head: Path

    def changed_files(self, head_files: Iterable[Path] | None) -> set[Path]:
        """Return the files that differ, before anything is built. `head_files` lists head if it is the checkout."""
        names = {*_files_in(self.base), *(_files_in(self.head) if head_files is None else head_files)}
        return {name for name in names if name.name != COMMIT_FILE and self.differs(name)}

    def differs(self, name: Path) -> bool:
        return self._is_changed(name) or ((self.head / name).is_file() and not (self.base / name).is_file())

    def ran_a_change(self, base_files: list[Path], head_files: list[Path]) -> bool:
        """Return whether base ran a file that head has changed, or head ran one that base does not have."""
        own_to_base = (file.relative_to(self.base) for file in base_files if file.is_relative_to(self.base))
        own_to_head = (file.relative_to(self.head) for file in head_files if self._is_heads(file))
        return any(map(self._is_changed, own_to_base)) or any(not (self.base / name).exists() for name in own_to_head)

    def bypassed_change(self, base_files: list[Path]) -> str:
        """Says which changed file base took from somewhere other than its own revision, if any."""
        foreign = [file for file in base_files if not file.is_relative_to(self.base)]
        names = {file.name for file in foreign}
        namesakes = [file.relative_to(self.base) for file in self.base.rglob("*") if file.name in names]
        for file in foreign:
            if self._is_heads(file) or (file.is_relative_to(self.checkout) and not is_installed(file)):
                name = file.relative_to(self.head if self._is_heads(file) else self.checkout)
                if self._is_changed(name):
                    return f"base used {shown(file)} and not its own version, through a link or an absolute path"
            elif not file.is_relative_to(SHIPPED_ROOT):
                for name in namesakes:
                    if changed := self._changed_original(file, name):
                        return f"{changed} has changed, but is imported from {file.parent}; install it with pip -e"
        return ""

    def _changed_original(self, installed: Path, name: Path) -> Path | None:
        """Return the changed file of the repository that `installed`, or the package which it begins, is a copy of."""
        if installed.name != name.name:
            return None
        if name.name != "__init__.py":
            # Two modules of a name are one only if both lie at the top of the import path, or in like folders.
            alike = name.parent.name in ("", "src", installed.parent.name)
            return name if alike and self._is_changed(name) else None
        if installed.parent.name != name.parent.name:
            return None
        members = (file.relative_to(self.base) for file in sorted((self.base / name.parent).rglob("*")))
        copied = (member for member in members if (installed.parent / member.relative_to(name.parent)).exists())
        return next(filter(self._is_changed, copied), None)

    def _is_heads(self, file: Path) -> bool:
        return file.is_relative_to(self.head) and not file.is_relative_to(self.base) and not is_installed(file)

    def _is_changed(self, name: Path) -> bool:
        before, after = self.base / name, self.head / name
        if not before.is_file() or "__pycache__" in name.parts:
            return False
        return not after.is_file() or not filecmp.cmp(before, after, shallow=False)


def _files_in(top: Path) -> list[Path]:
    return [file.relative_to(top) for file in top.rglob("*") if file.is_file()]
