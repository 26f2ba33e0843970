"""Tells from the files that a command read on each side of `ab` whether it really ran each revision's own code."""

import json
import os
import sysconfig
from collections.abc import Collection, Iterable
from importlib import metadata
from pathlib import Path
from urllib.parse import unquote, urlparse

from lt_harness.compare.comparison import RevisionFacts
from lt_harness.model.frames import PACKAGE_FOLDERS, is_installed
from lt_harness.pipelines.same_code import Trees
from lt_harness.toolchain.cache import with_headers

_COMPILED_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".cu", ".h", ".hh", ".hpp", ".cuh", ".inl", ".pyx", ".rs")
_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib")).resolve()
# For each file, its size and time of change. They tell whether --prepare wrote it anew between the sides.
FilesRead = dict[Path, tuple[int, int]]


def files_read(listing: Path, named: Iterable[Path]) -> FilesRead:
    """`listing` is what children/startup/sitecustomize.py wrote. The command's words, `named`, may be scripts."""
    listed = (Path(os.fsdecode(name)) for name in set(listing.read_bytes().split(b"\0")))
    # os.path.isfile takes a name that is too long, where Path.is_file raises.
    files = {file.resolve() for file in (*listed, *named) if file.suffix != ".pyc" and os.path.isfile(file)}  # noqa: PTH113
    files = {file for file in files if is_installed(file) or not file.is_relative_to(_STANDARD_LIBRARY)}
    for source in [file for file in files if file.suffix in _COMPILED_SUFFIXES and not is_installed(file)]:
        files.update(header.resolve() for header in with_headers(source, ()))  # of an extension built as it loads
    return {file: (status.st_size, status.st_ctime_ns) for file in files for status in [file.stat()]}


def check_code(
    trees: Trees, changed: Collection[Path], base: FilesRead, head: FilesRead, is_prepared: bool
) -> RevisionFacts:
    """`changed` names the files that differ between the revisions, from the top of the repository."""
    if not changed:
        return RevisionFacts(same_code="no file differs between the revisions")
    shared = [file for file in base if head.get(file, base[file]) == base[file] and not file.is_relative_to(trees.base)]
    if bypassed := trees.bypassed_change([file for file in shared if _may_be_the_projects(file, trees.checkout)]):
        return RevisionFacts(no_verdict=f"both sides ran the same code: {bypassed}")

    read = {
        file.relative_to(top)
        for files, top in ((base, trees.base), (head, trees.head))
        for file in files
        if file.is_relative_to(top) and not is_installed(file)
    }
    doubts = []
    if unread := sorted(name for name in changed if name.suffix in _COMPILED_SUFFIXES and name not in read):
        if binary := _own_binary(shared, trees.checkout):
            return RevisionFacts(
                no_verdict=f"both sides ran the same code: {unread[0]} has changed, but base loaded {binary}, which "
                "was not built from its revision; build each side with --prepare"
            )
        if not is_prepared:
            doubts = [f"{unread[0]} has changed, and neither side read it. If it must be compiled, use --prepare."]
    if not any(file.suffix == ".py" for file in (*base, *head)):
        return RevisionFacts(doubts=["The command ran no Python, so ab cannot tell whether it ran what has changed."])
    is_reinstalled = any(head.get(file, base[file]) != base[file] for file in base)
    is_rebuilt = is_prepared and (unread or is_reinstalled or any(map(trees.differs, read)))
    if is_rebuilt or not read.isdisjoint(changed):
        return RevisionFacts(doubts=doubts)
    return RevisionFacts(same_code="no file that the command read differs between the revisions", doubts=doubts)


def _may_be_the_projects(file: Path, checkout: Path) -> bool:
    """Outside the checkout, only a module at the top of the import path, or the first file of a package, counts."""
    if file.is_relative_to(checkout) and not is_installed(file):
        return True
    module = file.parent if file.name == "__init__.py" else file
    if is_installed(file):
        return file.suffix == ".py" and module.parent.name in PACKAGE_FOLDERS
    return file.suffix == ".py" and not (module.parent / "__init__.py").exists()


def _own_binary(files: Iterable[Path], checkout: Path) -> Path | None:
    """Return a compiled library that lies in the checkout, or that pip installed from it."""
    binaries = sorted(file for file in files if ".so" in file.suffixes)
    installed: set[Path] = set()
    for package in metadata.distributions():
        origin = urlparse(json.loads(package.read_text("direct_url.json") or "{}").get("url", ""))
        if origin.scheme == "file" and Path(unquote(origin.path)).resolve().is_relative_to(checkout):
            installed.update(Path(file.locate()).resolve() for file in package.files or ())
    own = (file for file in binaries if file in installed or (file.is_relative_to(checkout) and not is_installed(file)))
    return next(own, None)
