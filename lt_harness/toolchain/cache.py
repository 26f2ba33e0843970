"""The compile cache. An entry is named by all that went into it, and is rebuilt if it is damaged."""

import contextlib
import errno
import functools
import hashlib
import json
import os
import re
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from lt_harness.errors import CompileError, UsageError

if TYPE_CHECKING:  # every command imports this module, and that one brings NumPy
    from lt_harness.model.kernels import Kernel

_INCLUDE = re.compile(rb'(?:#\s*include\b|__has_include\s*\()\s*(?:["<]([^">\n]+)[">])?')
_DEFINE = re.compile(rb'#\s*define\s+\w+\s+["<]([^">\n]+)[">]')
_HEADER_SUFFIXES = (".h", ".hh", ".hpp", ".cuh", ".inc", ".inl")
_MANIFEST = ".manifest.json"  # the checksum of each file in the entry
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def cache_folder() -> Path:
    if chosen := os.environ.get("LT_HARNESS_CACHE"):
        return Path(chosen).resolve()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "lt-harness"


def cached(key_parts: Iterable[str], build: Callable[[Path], None]) -> Path:
    """Return the folder that `build` fills. Processes that race each build their own, and the first to finish wins."""
    entry = (
        cache_folder()
        / hashlib.sha256("\0".join([_MANIFEST, *key_parts]).encode(errors="surrogateescape")).hexdigest()[:32]
    )
    if _is_intact(entry):
        return entry
    try:
        entry.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        scratch = tempfile.TemporaryDirectory(prefix="building-", dir=entry.parent)
    except OSError as error:
        raise _cannot_write(error) from None
    with scratch:
        try:
            build(Path(scratch.name))
        except OSError as error:
            if error.errno in _NO_ROOM:
                raise _cannot_write(error) from None
            raise
        try:
            if not _is_intact(entry):
                _publish(Path(scratch.name), entry)
        except OSError as error:
            raise _cannot_write(error) from None
    return entry


def _is_intact(entry: Path) -> bool:
    try:
        checksums = json.loads((entry / _MANIFEST).read_bytes())
        return all(zlib.crc32((entry / name).read_bytes()) == checksum for name, checksum in checksums.items())
    except (OSError, ValueError):
        return False


def _publish(draft: Path, entry: Path) -> None:
    """Move the files one by one and the manifest last, so that no other process ever loses a file that it has seen."""
    files = (file for file in draft.rglob("*") if file.is_file())
    checksums = {str(file.relative_to(draft)): zlib.crc32(file.read_bytes()) for file in files}
    (draft / _MANIFEST).write_text(json.dumps(checksums))
    for name in (*checksums, _MANIFEST):
        (entry / name).parent.mkdir(parents=True, exist_ok=True)
        (draft / name).replace(entry / name)


def _cannot_write(error: OSError) -> UsageError:
    remedy = "Free some space there, or set" if error.errno in _NO_ROOM else "Set"
    return UsageError(
        f"cannot write the compile cache {cache_folder()}: {error.strerror}. "
        f"{remedy} LT_HARNESS_CACHE to another folder."
    )


def kernel_key(kernel: "Kernel") -> list[str]:
    """What a kernel's code depends on, the text of its headers included."""
    return [repr(kernel), source_digest(kernel.source, kernel.include_dirs)]


def source_digest(source: Path, include_dirs: tuple[Path, ...] = ()) -> str:
    """A hash of a file and of every header that it may include, whatever the macros say."""
    if not source.is_file():
        raise CompileError(f"the kernel source {source} does not exist")
    hashes = with_headers(source, include_dirs)
    digest = hashlib.sha256(b"".join(bytes(file) + content for file, content in hashes.items()))
    # A macro may also paste a name together, which could be that of any header. Those are not read: they may be many.
    if by_macro := [file.parent for file in hashes if "" in _scanned(file).included]:
        folders = {source.parent, *include_dirs, *by_macro}
        for folder in sorted(each for each in folders if folders.isdisjoint(each.parents)):
            digest.update(repr(sorted(_header_times(folder))).encode(errors="replace"))
    return digest.hexdigest()


def with_headers(source: Path, include_dirs: tuple[Path, ...]) -> dict[Path, bytes]:
    """Each of those files that a source names, with the hash of its text."""
    hashes = {}
    pending, seen = [source], {source}
    while pending:
        file = pending.pop()
        hashes[file], included, defined = _scanned(file)
        folders = dict.fromkeys((file.parent, source.parent, *include_dirs))
        for header in (folder / name for name in (*included, *defined) if name for folder in folders):
            if _is_file(header) and (header := header.resolve()) not in seen:
                seen.add(header)
                pending.append(header)
    return hashes


class _Scan(NamedTuple):
    digest: bytes
    included: list[str]  # an empty name stands for a macro
    defined: list[str]  # the names of headers that macros stand for


def _scanned(file: Path) -> _Scan:
    status = file.stat()
    return _scan(file, status.st_ctime_ns, status.st_size)


@functools.cache
def _scan(file: Path, changed_ns: int, size: int) -> _Scan:
    try:
        text = file.read_bytes()
    except OSError:  # the compiler says so, if it does come to include this file
        return _Scan(b"", [], [])
    included, defined = ([os.fsdecode(name) for name in pattern.findall(text)] for pattern in (_INCLUDE, _DEFINE))
    return _Scan(hashlib.sha256(text).digest(), included, [name for name in defined if name.endswith(_HEADER_SUFFIXES)])


def _header_times(top: Path) -> Iterator[tuple[str, str, int, int]]:
    """Leaves out hidden folders, environments and the compile cache."""
    for folder, inner, names in os.walk(top):
        is_foreign = folder != str(top) and ("pyvenv.cfg" in names or "conda-meta" in inner or _MANIFEST in names)
        inner[:] = [] if is_foreign else [name for name in inner if not name.startswith(".")]
        for name in names if not is_foreign else ():
            with contextlib.suppress(OSError):
                if name.endswith(_HEADER_SUFFIXES):
                    status = Path(folder, name).stat()
                    yield folder, name, status.st_size, status.st_mtime_ns


def _is_file(path: Path) -> bool:
    """Say no to a dangling link, and to a path that cannot be looked up, where `Path.is_file` would raise."""
    return os.path.isfile(path)  # noqa: PTH113
