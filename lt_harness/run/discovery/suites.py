"""Turns the suites and paths that a user names into cases."""

import os
import pickle
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from lt_harness.check.launch_file import LaunchFile
from lt_harness.errors import UsageError
from lt_harness.model.cases import Case
from lt_harness.model.places import shown
from lt_harness.run.discovery.modules import is_helper, load_module
from lt_harness.run.discovery.project import SHIPPED_ROOT, OperatorHome, find_root
from lt_harness.run.discovery.recorded import load_recorded
from lt_harness.run.discovery.sniffing import holds_cases
from lt_harness.text import one_line

CASE_SUFFIXES = (".py", ".npz", ".toml")


@dataclass(frozen=True)
class Entry:
    """A case, with where it came from."""

    case: Case
    suite: str
    file: Path
    home: OperatorHome
    target: tuple[str, ...]  # the arguments of `run` that find it again

    @property
    def is_launch_file(self) -> bool:
        """Then the case holds only a name, and its operator is the kernel's."""
        return self.file.suffix.lower() == ".toml"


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
                first = entries.setdefault(entry.case.name, entry)
                if first is not entry:
                    raise _duplicate(first, entry)
    found = list(entries.values())
    return list(_from_revision(found, here or Path.cwd(), ops_from)) if ops_from else found


def launch_files(targets: Sequence[str], root: Path) -> list[Path]:
    """Found without importing any of the user's code."""
    files = (file for target in targets for file in _case_files(_locate(target, root)))
    return [file for file in files if file.suffix.lower() == ".toml"]


def suite_names(root: Path) -> list[str]:
    return sorted(folder.name for folder in root.glob("suites/*/") if not is_helper(Path(folder.name)))


def entries_in(file: Path, home: OperatorHome, suite: str, target: tuple[str, ...]) -> list[Entry]:
    if file.suffix.lower() == ".toml":
        base = next(
            (folder for folder in (home.root, Path.cwd()) if folder and file.is_relative_to(folder)), file.anchor
        )
        name = file.relative_to(base).with_suffix("").as_posix()
        return [Entry(Case(LaunchFile(file).kernel.name, [], name=name), suite, file, home, target)]
    cases = [load_recorded(file)] if file.suffix.lower() == ".npz" else _declared_cases(file)
    for case in cases:
        try:
            home.find(case.op)
        except UsageError as error:
            raise UsageError(f"{_place(case, file)}, case {case.name}: {error}") from None
    return [Entry(case, suite, file, home, target) for case in cases]


def _suite_name(file: Path, target: Path) -> str:
    """A file under suites/NAME belongs to NAME, by whichever path it was reached."""
    root = find_root(file.parent)
    if root and file.parent.parent.is_relative_to(root / "suites"):
        return file.relative_to(root / "suites").parts[0]
    return target.name if target.is_dir() else target.parent.name


def _from_revision(entries: Sequence[Entry], root: Path, other_root: Path) -> Iterator[Entry]:
    """A launch file is its kernel's host code, so like an operator it is taken from the other revision."""
    for entry in entries:
        if not entry.is_launch_file or other_root == root:
            yield entry
            continue
        other = (other_root / os.path.relpath(entry.file, root)).resolve()
        # An absolute path would lead both revisions to one kernel, and a new fault would pass for an old one.
        if other.is_file() and LaunchFile(other).kernel.source != LaunchFile(entry.file).kernel.source:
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


def _place(case: Case, file: Path) -> str:
    return str(case.declared_at if file.suffix == ".py" else shown(file))


def _duplicate(first: Entry, second: Entry) -> UsageError:
    places = " and ".join(dict.fromkeys(_place(entry.case, entry.file) for entry in (first, second)))
    return UsageError(f"two cases at {places} are both named {first.case.name!r}; give one a `label` or a `name`")
