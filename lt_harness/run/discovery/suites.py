"""Turns the suites and paths that a user names into entries."""

import os
import pickle
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from lt_harness.check.launch_file import LaunchFile
from lt_harness.errors import UsageError
from lt_harness.model.cases import Case
from lt_harness.model.places import shown
from lt_harness.run.discovery.case_files import holds_cases
from lt_harness.run.discovery.entries import CaseEntry, Entry, LaunchFileEntry
from lt_harness.run.discovery.modules import is_helper, load_module
from lt_harness.run.discovery.project import SHIPPED_ROOT, OperatorHome, find_root
from lt_harness.run.discovery.recorded import load_recorded
from lt_harness.text import one_line

CASE_SUFFIXES = (".py", ".npz", ".toml")


def collect(targets: Sequence[str], *, shipped: bool = False, ops_from: Path | None = None) -> list[Entry]:
    entries: dict[str, Entry] = {}
    seen: set[Path] = set()
    here = find_root(Path.cwd())
    for target in targets:
        path = _locate(target, SHIPPED_ROOT if shipped else here)
        is_shipped = shipped and path.is_relative_to(SHIPPED_ROOT / "suites")
        home = OperatorHome(here if is_shipped else find_root(path) or here, ops_from)
        again = ("--shipped", target) if is_shipped else (target,)
        for file in _case_files(path):
            if file in seen:
                continue
            seen.add(file)
            for entry in entries_in(file, home, _suite_name(file, path), again):
                first = entries.setdefault(entry.name, entry)
                if first is not entry:
                    raise _duplicate(first, entry)
    found = list(entries.values())
    return list(_from_revision(found, here or Path.cwd(), ops_from)) if ops_from else found


def launch_files(targets: Sequence[str], root: Path) -> list[Path]:
    """Find them without importing any of the user's code."""
    files = (file for target in targets for file in _case_files(_locate(target, root)))
    return [file for file in files if file.suffix.lower() == ".toml"]


def suite_names(root: Path) -> list[str]:
    return sorted(folder.name for folder in root.glob("suites/*/") if not is_helper(Path(folder.name)))


def entries_in(file: Path, home: OperatorHome, suite: str, target: tuple[str, ...]) -> Sequence[Entry]:
    if file.suffix.lower() == ".toml":
        return [LaunchFileEntry.read(file, home, suite, target)]
    home.serve_imports()
    cases = [load_recorded(file)] if file.suffix.lower() == ".npz" else _declared_cases(file)
    entries = [CaseEntry(case, suite, file, home, target) for case in cases]
    for entry in entries:
        try:
            entry.operator()
        except UsageError as error:
            raise UsageError(f"{entry.declared_at}, case {entry.name}: {error}") from None
    return entries


def _suite_name(file: Path, target: Path) -> str:
    """A file under suites/NAME belongs to NAME, by whichever path it was reached."""
    root = find_root(file.parent)
    if root and file.parent.parent.is_relative_to(root / "suites"):
        return file.relative_to(root / "suites").parts[0]
    return target.name if target.is_dir() else target.parent.name


def _from_revision(entries: Sequence[Entry], root: Path, other_root: Path) -> Iterator[Entry]:
    """A launch file is its kernel's host code, so like an operator it is taken from the other revision."""
    for entry in entries:
        if isinstance(entry, CaseEntry) or other_root == root:
            yield entry
            continue
        other = (other_root / os.path.relpath(entry.file, root)).resolve()
        # An absolute path would lead both revisions to one kernel, and a new fault would pass for an old one.
        if other.is_file() and LaunchFile(other).kernel.source != entry.kernel().source:
            yield replace(entry, file=other)
        else:
            name = one_line(str(shown(entry.file)))
            print(f"left out {name}: this revision has no kernel of its own for it", file=sys.stderr)


def _locate(target: str, root: Path | None) -> Path:
    if root and target and Path(target).name == target != ".." and (root / "suites" / target).is_dir():
        return root / "suites" / target
    if target and Path(target).exists():
        return Path(target).resolve()
    if Path(target).name != target or Path(target).suffix:
        raise UsageError(f"{target} does not exist")
    if not root:
        raise UsageError(
            f"there is no suite {target!r}, because neither this folder nor one above it has suites/. "
            "Change to your project, or pass --shipped for the package's own suites."
        )
    names = suite_names(root)
    raise UsageError(f"there is no suite {target!r} in {root / 'suites'}; it has {', '.join(names) or 'none'}")


def _case_files(path: Path) -> Iterator[Path]:
    if path.is_dir():
        for file in sorted(path.rglob("*")):
            is_candidate = (
                file.suffix.lower() in CASE_SUFFIXES and file.is_file() and not is_helper(file.relative_to(path))
            )
            if is_candidate and (file.suffix.lower() != ".toml" or holds_cases(file)):
                yield file
    elif path.suffix.lower() in CASE_SUFFIXES:
        yield path
    else:
        raise UsageError(
            f"{shown(path)} holds no cases; give a folder, or a file that ends in {', '.join(CASE_SUFFIXES)}"
        )


def _declared_cases(file: Path) -> list[Case]:
    module = load_module(file, find_root(file.parent) or file.parent)
    cases = getattr(module, "CASES", None)
    if not isinstance(cases, list | tuple) or not all(isinstance(case, Case) for case in cases):
        raise UsageError(
            f"{shown(file)} must define CASES, a list of lt.Case. If it is only a helper, start its name with _."
        )
    try:
        pickle.dumps(cases)
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise UsageError(
            f"{shown(file)}: a case must be plain data, so that a worker can be sent it ({error})"
        ) from None
    return list(cases)


def _duplicate(first: Entry, second: Entry) -> UsageError:
    places = " and ".join(dict.fromkeys(entry.declared_at for entry in (first, second)))
    return UsageError(f"two cases at {places} are both named {first.name!r}; give one a `label` or a `name`")
