"""The compile cache. An entry is named by all that went into it, and appears whole or not at all."""

import functools
import hashlib
import os
import re
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

from lt_harness.errors import CompileError, UsageError
from lt_harness.model.kernels import Kernel

_INCLUDE = re.compile(rb'(?:#\s*include\b|__has_include\s*\()\s*(?:["<]([^">\n]+)[">])?')
_HEADER_SUFFIXES = (".h", ".hh", ".hpp", ".cuh", ".inc", ".inl")


def cache_folder() -> Path:
    if chosen := os.environ.get("LT_HARNESS_CACHE"):
        return Path(chosen).resolve()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "lt-harness"


def cached(ingredients: Iterable[str], build: Callable[[Path], None]) -> Path:
    """The folder that `build` fills. Processes that race each build their own, and the first to finish wins."""
    entry = cache_folder() / hashlib.sha256("\0".join(ingredients).encode()).hexdigest()[:32]
    if entry.is_dir():
        return entry
    try:
        entry.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        scratch = tempfile.TemporaryDirectory(prefix="building-", dir=entry.parent)
    except OSError as error:
        raise UsageError(
            f"cannot write the compile cache {entry.parent}: {error.strerror}. Set LT_HARNESS_CACHE to another folder."
        ) from None
    with scratch:
        draft = Path(scratch.name, "entry")
        draft.mkdir()
        build(draft)
        try:
            draft.rename(entry)
        except OSError:
            if not entry.is_dir():
                raise
    return entry


def kernel_ingredients(kernel: Kernel) -> list[str]:
    """What a kernel's code depends on, the text of its headers included."""
    return [repr(kernel), source_digest(kernel.source, kernel.include_dirs)]


def source_digest(source: Path, include_dirs: tuple[Path, ...] = ()) -> str:
    """A hash of a file and of every header that it may include, whatever the macros say."""
    if not source.is_file():
        raise CompileError(f"the kernel source {source} does not exist")
    hashes = with_headers(source, include_dirs)
    return hashlib.sha256(b"".join(bytes(file) + content for file, content in hashes.items())).hexdigest()


def with_headers(source: Path, include_dirs: tuple[Path, ...]) -> dict[Path, bytes]:
    """Each of those files, with the hash of its text."""
    hashes = {}
    pending, seen = [source], {source}
    while pending:
        file = pending.pop()
        status = file.stat()
        hashes[file], included = _scan(file, status.st_ctime_ns, status.st_size)
        for name in included:
            for header in _candidates(name, (file.parent, source.parent, *include_dirs)):
                if header not in seen:
                    seen.add(header)
                    pending.append(header)
    return hashes


@functools.cache
def _scan(file: Path, changed_ns: int, size: int) -> tuple[bytes, list[str]]:
    text = file.read_bytes()
    return hashlib.sha256(text).digest(), [os.fsdecode(name) for name in _INCLUDE.findall(text)]


def _candidates(name: str, folders: Iterable[Path]) -> list[Path]:
    if name:
        return [(folder / name).resolve() for folder in folders if (folder / name).is_file()]
    # A macro names the header, so it could be any of them.
    return sorted(file for folder in folders for suffix in _HEADER_SUFFIXES for file in folder.rglob(f"*{suffix}"))
