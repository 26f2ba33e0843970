"""The copy of a project in which --prepare and --setup build. It stays in the compile cache, for later runs."""

import fcntl
import filecmp
import hashlib
import itertools
import json
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from lt_harness.check.patching.texts import write_exactly
from lt_harness.errors import UsageError
from lt_harness.pipelines.revisions import Repository
from lt_harness.toolchain.cache import cache_folder
from lt_harness.units import MIB
from lt_harness.virtual.cuda.toolkit.compiled_files import take_stale_outputs

# Anything larger is data, which is linked once the build is done.
_LARGEST_COPIED, _LARGEST_IGNORED = 256 * MIB, 16 * MIB
_MOST_IGNORED_FILES = 5_000  # in one folder
_MOST_FILES = 200_000
_MOST_NEIGHBOURS = 200
_CACHES = (".git", "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis")
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")
_OUTPUT_MARKS = ("CMakeCache.txt", ".ninja_log", "audit.log.jsonl", "run.json")
_OUTPUT_FOLDER = re.compile(r"(cmake-|_)?build([-_.].*)?|dist|_skbuild")
_COMPILED = re.compile(r".*\.(o|a|so(\.\d+)*)")


def top_of(folder: Path) -> Path:
    """Returns the top of the repository that holds the folder, or else the folder itself."""
    with suppress(UsageError):
        repository = Repository(folder)
        if not any(map(folder.is_relative_to, _ignored_by_git(repository.top))):
            return repository.top
    return folder


@contextmanager
def held_copy(original: Path, home: Path) -> Iterator["BuildCopy"]:
    """Gives the copy that is kept for the project at `home`, or another while some run holds that one."""
    copies = cache_folder() / "projects"
    try:
        copies.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"cannot write {copies}: {error.strerror}. Set LT_HARNESS_CACHE to another folder.") from None
    for note in copies.glob("*/home"):
        with suppress(OSError):
            if not Path(note.read_text(errors="surrogateescape")).exists():
                shutil.rmtree(note.parent)
    for number in itertools.count():
        slot = copies / f"{hashlib.sha256(bytes(home)).hexdigest()[:12]}-{number}"
        slot.mkdir(exist_ok=True)
        with (slot / "lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                continue
            except OSError:
                pass  # a network file system may have no locks
            (slot / "home.new").write_text(str(home), errors="surrogateescape")
            (slot / "home.new").replace(slot / "home")
            yield BuildCopy(original, slot.resolve(), home.name or "project")
            return


class BuildCopy:
    def __init__(self, original: Path, slot: Path, name: str) -> None:
        self.original, self._slot = original, slot
        self.top = slot / "in" / name
        self.compilers_log = slot / "compiled.jsonl"
        self.has_earlier_build = False
        self._ignored = _ignored_by_git(original)
        self._files: list[Path] = []  # relative to the top, as are these two:
        self._environments: list[Path] = []
        self._data: list[Path] = []

    def update(self, recipe: str, environment: str, edited: Mapping[Path, str]) -> None:
        """Makes the sources the original's, but for those that are `edited`.

        What an earlier build made stays if nothing has changed. Otherwise only CMake's folders do, since other builds
        may miss a change of a header or a flag, and the compile cache makes up for the rest. Nothing stays after a
        change of the `recipe`, nor of the environment or CMake's files, whose old values CMake would remember.
        """
        state_file = self._slot / "state.json"
        state = json.loads(state_file.read_text()) if state_file.exists() else {}
        state_file.unlink(missing_ok=True)  # an update that is cut short leaves nothing to trust
        if state.get("recipe") != recipe:
            shutil.rmtree(self.top.parent, ignore_errors=True)
            self.compilers_log.unlink(missing_ok=True)
        self.has_earlier_build = self.top.exists()
        self.top.mkdir(parents=True, exist_ok=True)
        self._files, self._environments, self._data = [], [], []
        try:
            self._list(self.original, is_ignored=False)
            for link in (self.top / name for name in state.get("data", ())):
                if link.is_symlink():
                    link.unlink()
            names = [str(file) for file in self._files]
            differing = [file for file in self._files if self._differs(file, edited)]
            sources = {*self._files, *(each for file in self._files for each in file.parents)}
            is_configured = environment == state.get("environment") and not any(map(_is_cmakes, differing))
            if differing or names != state.get("files") or not is_configured:
                self._remove_products(self.top, sources, keeps_cmakes=is_configured)
            for file in differing:
                self._bring(file, edited)
            self._link_surroundings()
            if stale := take_stale_outputs(self.compilers_log):  # as by a header outside the project
                for output in (each for each in stale if each.is_relative_to(self.top)):
                    output.unlink(missing_ok=True)
                self._remove_products(self.top, sources, keeps_cmakes=True)
                self._link_surroundings()
        except OSError as error:
            raise UsageError(
                f"cannot copy the project to build it: {error}; LT_HARNESS_CACHE says where it goes"
            ) from None
        self._share_history()
        data = [str(name) for name in self._data]
        state_file.write_text(json.dumps({"recipe": recipe, "environment": environment, "files": names, "data": data}))

    def forget_earlier_build(self) -> None:
        (self._slot / "state.json").unlink(missing_ok=True)

    def link_data(self) -> None:
        """Comes after the build, which could write through these links."""
        for name in self._data:
            if (self.top / name).parent.is_dir() and not os.path.lexists(self.top / name):
                (self.top / name).symlink_to(self.original / name)

    def moved(self, path: Path) -> Path:
        """An environment within the project is the same for the copy."""
        if not path.is_relative_to(self.original):
            return path
        name = path.relative_to(self.original)
        return path if any(map(name.is_relative_to, self._environments)) else self.top / name

    def _list(self, folder: Path, is_ignored: bool) -> None:
        for entry in sorted(folder.iterdir()) if os.access(folder, os.R_OK | os.X_OK) else ():
            name = entry.relative_to(self.original)
            is_untracked = is_ignored or entry in self._ignored
            if entry.name == ".git" and folder != self.original:  # it marks a submodule, whose kernels are another's
                (self.top / name).mkdir(parents=True, exist_ok=True)
                self._files.append(name)
            elif entry.name in _CACHES or entry == cache_folder():
                continue
            elif entry.is_symlink() or entry.is_file():
                if not _is_compiled(entry) or self._is_tracked(name, is_untracked):
                    (self._data if _is_data(entry, is_untracked) else self._files).append(name)
            elif _has(entry, _ENVIRONMENT_MARKS):
                self._environments.append(name)
            elif not entry.is_dir() or _is_output(entry, is_untracked):
                continue
            elif entry in self._ignored and _is_large(entry):
                self._data.append(name)
            else:
                self._list(entry, is_untracked)
        if len(self._files) > _MOST_FILES:
            raise UsageError(
                f"{self.original} has too many files to copy for a build; run this in the project's folder"
            )

    def _is_tracked(self, name: Path, is_ignored: bool) -> bool:
        """A compiled file is an earlier build's, for a real GPU, unless the project has committed it."""
        if is_ignored or not (self.original / ".git").exists():
            return False
        return bool(Repository(self.original).git("--literal-pathspecs", "ls-files", "--", str(name)))

    def _link_target(self, file: Path) -> Path | None:
        source = self.original / file
        return self.moved(source.readlink()) if source.is_symlink() else None

    def _differs(self, file: Path, edited: Mapping[Path, str]) -> bool:
        source, copy = self.original / file, self.top / file
        if file.name == ".git":
            return False
        if target := self._link_target(file):
            return not copy.is_symlink() or copy.readlink() != target
        if source in edited or copy.is_symlink() or not copy.is_file():
            return True
        filecmp.clear_cache()
        return os.access(source, os.X_OK) != os.access(copy, os.X_OK) or not filecmp.cmp(source, copy, shallow=False)

    def _bring(self, file: Path, edited: Mapping[Path, str]) -> None:
        source, copy = self.original / file, self.top / file
        for folder in reversed(file.parents):
            if (self.top / folder).is_symlink() or (self.top / folder).is_file():
                (self.top / folder).unlink()
        copy.parent.mkdir(parents=True, exist_ok=True)
        _remove(copy)
        if source in edited:
            write_exactly(copy, edited[source])
        elif target := self._link_target(file):
            copy.symlink_to(target)
        else:  # a changed file must be newer than what was made from it
            (shutil.copy if self.has_earlier_build else shutil.copy2)(source, copy)

    def _remove_products(self, folder: Path, sources: set[Path], keeps_cmakes: bool) -> None:
        for entry in folder.iterdir():
            is_folder, is_source = entry.is_dir() and not entry.is_symlink(), entry.relative_to(self.top) in sources
            is_cmakes = is_folder and not is_source and (entry / "CMakeCache.txt").exists()
            if entry.name == ".git" or (is_cmakes and keeps_cmakes):
                continue
            if is_folder and (is_source or (keeps_cmakes and any(entry.glob("*/CMakeCache.txt")))):
                self._remove_products(entry, sources, keeps_cmakes)
            elif not is_source:
                _remove(entry)

    def _link_surroundings(self) -> None:
        """A path such as ../data leads where it did."""
        parent = self.original.parent
        beside = list(itertools.islice(parent.iterdir(), _MOST_NEIGHBOURS + 1)) if os.access(parent, os.R_OK) else []
        links = {self.top / name: self.original / name for name in self._environments}
        if len(beside) <= _MOST_NEIGHBOURS:
            links |= {self.top.parent / entry.name: entry for entry in beside if entry.name not in _CACHES}
        for link, target in links.items():
            if not os.path.lexists(link):
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(target)

    def _share_history(self) -> None:
        """A build may ask git for its version, or for its submodules, which are there already."""
        if not (self.original / ".git").exists():
            return
        with suppress(UsageError):  # as in a repository with no commit
            commit = Repository(self.original).commit("HEAD")
            if not (self.top / ".git").exists() or Repository(self.top).commit("HEAD") != commit:
                self._clone()
            Repository(self.top).git("update-index", "-q", "--refresh")  # or else every file would look modified

    def _clone(self) -> None:
        shutil.rmtree(clone := self._slot / "clone", ignore_errors=True)
        Repository(self.original).git("clone", "--quiet", "--shared", "--no-checkout", ".", str(clone))
        _remove(self.top / ".git")
        (clone / ".git").rename(self.top / ".git")
        copy = Repository(self.top)
        copy.git("read-tree", "HEAD")
        with suppress(UsageError):  # it has no submodules
            for key in copy.git("config", "--file=.gitmodules", "--name-only", "--get-regexp", r"\.path$").split("\n"):
                copy.git("config", f"{key.removesuffix('.path')}.update", "none")


def _ignored_by_git(top: Path) -> set[Path]:
    if not (top / ".git").exists():
        return set()
    with suppress(UsageError):
        names = Repository(top).git("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
        return {top / name for name in names.split("\0") if name}
    return set()


def _has(folder: Path, names: tuple[str, ...]) -> bool:
    return any(os.path.lexists(folder / name) for name in names)


def _is_cmakes(file: Path) -> bool:
    return file.name.startswith("CMake") or file.suffix == ".cmake"


def _is_output(folder: Path, is_ignored: bool) -> bool:
    is_marked = _has(folder, _OUTPUT_MARKS) and not _has(folder, ("CMakeLists.txt", "__init__.py"))
    return is_marked or (is_ignored and bool(_OUTPUT_FOLDER.fullmatch(folder.name)))


def _is_compiled(file: Path) -> bool:
    if file.is_symlink() or not os.access(file, os.X_OK | os.R_OK) or _COMPILED.fullmatch(file.name):
        return bool(_COMPILED.fullmatch(file.name))
    with file.open("rb") as opened:
        return opened.read(4) == b"\x7fELF"


def _is_data(file: Path, is_ignored: bool) -> bool:
    is_large = file.lstat().st_size > (_LARGEST_IGNORED if is_ignored else _LARGEST_COPIED)
    return is_large or not (file.is_symlink() or os.access(file, os.R_OK))


def _is_large(folder: Path) -> bool:
    counts = itertools.accumulate(len(names) for _, _, names in os.walk(folder))
    return any(count > _MOST_IGNORED_FILES for count in counts)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
