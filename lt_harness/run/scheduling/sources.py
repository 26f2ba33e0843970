"""Hashes the code behind a run, so that a cluster's worker or a resumed run can prove that it has the same."""

import functools
import hashlib
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from lt_harness.model.frames import HARNESS_FOLDER, is_project_file
from lt_harness.model.kernels import Kernel
from lt_harness.run.discovery.entries import CaseEntry, Entry, LaunchFileEntry
from lt_harness.run.discovery.modules import package_of
from lt_harness.run.discovery.project import SHIPPED_ROOT, current_root
from lt_harness.toolchain.cache import with_headers

_HARNESS = HARNESS_FOLDER.resolve()
_CODE_SUFFIXES = (".py", ".cu", ".cuh", ".h", ".hh", ".hpp", ".inc", ".inl", ".c", ".cpp")


@dataclass(frozen=True)
class Anchors:
    """Names paths in a way that holds on a machine where the project and the package lie elsewhere."""

    project: Path

    @classmethod
    def here(cls) -> Self:
        return cls(current_root())

    def label(self, path: Path) -> str:
        inside = [(name, folder) for name, folder in self._folders.items() if path.is_relative_to(folder)]
        if not inside:
            return str(path)
        name, folder = max(inside, key=lambda anchor: len(anchor[1].parts))
        return str(name / path.relative_to(folder))

    def path(self, label: str) -> Path:
        name, _, rest = label.partition("/")
        return self._folders[name] / rest if name in self._folders else Path(label)

    @property
    def _folders(self) -> dict[str, Path]:
        return {"<project>": self.project, "<shipped>": SHIPPED_ROOT, "<lt_harness>": _HARNESS}

    def digests(self, labels: Iterable[str]) -> dict[str, str]:
        """Hash these files, and the code in these folders. What does not exist is left out."""
        return {self.label(file): _digest(file) for label in labels for file in _files(self.path(label))}

    def kernel_files(self, kernels: Iterable[Kernel]) -> list[str]:
        sources = {(kernel.source, kernel.include_dirs) for kernel in kernels if kernel.source.is_file()}
        return [self.label(file) for source in sources for file in with_headers(*source)]

    def operator_folders(self, entry: Entry) -> list[str]:
        return [self.label(root / "ops") for root in (entry.home.root, entry.home.replacement, SHIPPED_ROOT) if root]


@dataclass
class Sources:
    watched: list[str] = field(default_factory=list)  # labels of files and folders
    digests: dict[str, str] = field(default_factory=dict)
    under_test: list[str] = field(default_factory=list)  # labels of the operators' modules, kernels and launch files

    @classmethod
    def behind(cls, entries: Sequence[Entry], anchors: Anchors) -> Self:
        """Kernels outside ops/ are not known until they are launched; `add_kernels` takes them then."""
        sources, labels = cls(), [anchors.label(_HARNESS)]
        sources.under_test += map(anchors.label, _operator_modules(entries))
        for entry in {entry.file: entry for entry in entries}.values():
            labels += [anchors.label(entry.file), *anchors.operator_folders(entry)]
            if isinstance(entry, LaunchFileEntry):
                kernel_files = anchors.kernel_files([entry.kernel()])
                labels += kernel_files
                sources.under_test += [anchors.label(entry.file), *kernel_files]
        labels += map(anchors.label, _imported_from({entry.home.root for entry in entries}))
        sources.add(labels, anchors)
        return sources

    def add(self, labels: Iterable[str], anchors: Anchors) -> bool:
        """Returns whether any of them is new."""
        new = [label for label in dict.fromkeys(labels) if label not in self.digests]
        self.watched += new
        self.digests.update(anchors.digests(new))
        return bool(new)

    def add_kernels(self, kernels: Iterable[Kernel], anchors: Anchors) -> bool:
        """Returns whether any of their files is new."""
        labels = sorted(set(anchors.kernel_files(kernels)).difference(self.under_test))
        self.under_test += labels
        self.add(labels, anchors)
        return bool(labels)

    def differences(self, anchors: Anchors) -> list[str]:
        return differences(self.digests, anchors.digests(self.watched))


def differences(expected: Mapping[str, str], found: Mapping[str, str]) -> list[str]:
    changes = []
    for label in sorted(expected.keys() | found.keys()):
        if label not in found:
            changes.append(f"{label} is missing")
        elif label not in expected:
            changes.append(f"{label} is new")
        elif expected[label] != found[label]:
            changes.append(f"{label} differs")
    return changes


def summarise(changes: Sequence[str]) -> str:
    more = f", and {len(changes) - 3:,} more" if len(changes) > 3 else ""
    return ", ".join(change.removeprefix("<project>/") for change in changes[:3]) + more


def _imported_from(roots: set[Path | None]) -> Iterator[Path]:
    """Return the helpers that suites and operators have loaded from elsewhere in their projects."""
    for name, module in list(sys.modules.items()):
        file = vars(module).get("__file__") if hasattr(module, "__dict__") and name != "__main__" else None
        if (
            isinstance(file, str)
            and file.startswith(tuple(f"{root}/" for root in roots if root))
            and is_project_file(file)
        ):
            yield Path(file)


def _operator_modules(entries: Sequence[Entry]) -> list[Path]:
    """Return the Python files that operators may have used. An installed package is known by its first file alone."""
    homes = {entry.home for entry in entries if isinstance(entry, CaseEntry)}
    # With operators from another revision, this project gives only the cases.
    only_cases = {package_of(home.root) for home in homes if home.root and home.replacement}
    suites = [home.root / "suites" for home in homes if home.root]
    files = set()
    for name, module in list(sys.modules.items()) if homes else []:
        file = vars(module).get("__file__") if hasattr(module, "__dict__") else None
        package = name.partition(".")[0]
        if not isinstance(file, str) or package in {*only_cases, *sys.stdlib_module_names, "__main__", "lt_harness"}:
            continue
        if is_project_file(file) or name == package:
            files.add(Path(file).resolve())
    return sorted(file for file in files if not any(map(file.is_relative_to, suites)))


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path] if path.is_file() else []
    # A wheel has the shipped project inside the package and a checkout beside it, so it is watched by itself.
    skipped = _HARNESS / "shipped" if path == _HARNESS else None
    code = (file for file in path.rglob("*") if file.suffix in _CODE_SUFFIXES and not file.name.startswith("."))
    return [file for file in code if file.is_file() and not (skipped and file.is_relative_to(skipped))]


def _digest(file: Path) -> str:
    status = file.stat()
    return _hash(file, status.st_ctime_ns, status.st_size)


@functools.cache
def _hash(file: Path, changed_ns: int, size: int) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()[:32]
