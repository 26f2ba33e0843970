"""Keeps what was tuned on made-up times out of the caches that a real GPU would read.

Once a process has been given such a time, each file that it writes where libraries keep caches is first copied. When
the run ends, the copy goes back, and the run's version is set aside. Undoing, unlike redirecting, lets C code and
child processes see the files that the program wrote.
"""

import atexit
import fcntl
import functools
import os
import shutil
import sys
import tempfile
import urllib.parse
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from lt_harness.model.frames import PACKAGE_FOLDERS
from lt_harness.toolchain.cache import cache_folder
from lt_harness.units import MIB
from lt_harness.virtual import journal, patches

_LARGEST_BYTES = 64 * MIB  # more is a download or a checkpoint
_CODE_SUFFIXES = (".py", ".pyc", ".so")  # findings may quote generated code
_DATABASE_PARTS = ("", "-journal", "-wal", "-shm")  # SQLite writes these from C
_CACHE_VARIABLES = ("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME")
# The undo log has these two folders, each laid out like the file system. The second has an empty file for each new one.
_ORIGINALS, _CREATED = "originals", "created"


@functools.cache
def start() -> None:
    """From now on, this process's writes to caches are undone when the run ends."""
    import psutil

    guard = _CacheGuard()
    for file in psutil.Process().open_files():
        if file.flags & os.O_RDWR:  # a database is often opened on import
            guard.keep(file.path, _DATABASE_PARTS)
    sys.addaudithook(guard.hear)
    if "torch" in sys.modules:
        patches.wrap("torch.save", guard.save)
    if not journal.FOLDER:  # there may be no command to do it
        atexit.register(guard.end)


class _CacheGuard:
    def __init__(self) -> None:
        self._log = cache_folder() / "undo"
        self._log.mkdir(parents=True, exist_ok=True, mode=0o700)
        self._lock = os.open(self._log, os.O_RDONLY)
        fcntl.flock(self._lock, fcntl.LOCK_SH)  # nothing is undone while this process or a fork of it lives
        self._home = Path.home().resolve()
        self._caches = [Path(os.environ[name]).resolve() for name in _CACHE_VARIABLES if os.environ.get(name)]
        # The project or the temporary folder may itself lie in a hidden one.
        own = (folder.resolve() for folder in (Path.cwd(), Path(tempfile.gettempdir())))
        self._exempt = [cache_folder().resolve(), *filter(self._is_in_a_cache, own)]

    def hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            if arguments[2] & (os.O_WRONLY | os.O_RDWR):
                self.keep(arguments[0])
        elif event == "os.rename":
            self.keep(arguments[0])
            self.keep(arguments[1])
        elif event == "os.remove" and arguments[1] == -1:  # else the name is not relative to the working folder
            self.keep(arguments[0])
        elif event == "sqlite3.connect":
            name = os.fsdecode(arguments[0])
            is_address = name.startswith("file:")
            self.keep(urllib.parse.unquote(urllib.parse.urlsplit(name).path) if is_address else name, _DATABASE_PARTS)

    def save(self, save: Callable[..., None], *arguments: Any, **keywords: Any) -> None:
        """PyTorch opens its file from C++."""
        self.keep(arguments[1] if len(arguments) > 1 else keywords.get("f"))
        save(*arguments, **keywords)

    def keep(self, name: object, parts: Sequence[str] = ("",)) -> None:
        """Notes how a file is now, unless the log has an earlier state of it."""
        if not isinstance(name, str | bytes | os.PathLike):
            return
        file = Path(os.path.realpath(os.fsdecode(name)))
        is_exempt = file.suffix in _CODE_SUFFIXES or "__pycache__" in file.parts
        if is_exempt or not self._is_in_a_cache(file) or any(map(file.is_relative_to, self._exempt)):
            return
        for part in parts:
            with suppress(OSError):  # such as a file that the program cannot use either
                self._note(Path(f"{file}{part}"))

    def _note(self, file: Path) -> None:
        original, created = (_mirrored(file, self._log / folder) for folder in (_ORIGINALS, _CREATED))
        if original.exists() or created.exists():
            return
        if not file.exists():
            created.parent.mkdir(parents=True, exist_ok=True)
            created.touch()
        elif _is_small_file(file):
            original.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=self._log) as copy:
                shutil.copy2(file, copy.name)
                os.link(copy.name, original)  # of two processes, the first wins, and it has not yet written

    def _is_in_a_cache(self, path: Path) -> bool:
        is_hidden = path.is_relative_to(self._home) and str(path.relative_to(self._home)).startswith(".")
        is_installed = any(part in PACKAGE_FOLDERS for part in path.parts)
        return (is_hidden and path != self._home) or is_installed or any(map(path.is_relative_to, self._caches))

    def end(self) -> None:
        self._exempt.append(Path("/"))
        os.close(self._lock)
        undo()


def undo() -> None:
    """Puts the caches back, and says so. If a process of another run may still write to them, that run will."""
    log = cache_folder() / "undo"
    if not any((log / folder).is_dir() for folder in (_ORIGINALS, _CREATED)):
        return
    lock, aside, changed = os.open(log, os.O_RDONLY), cache_folder() / "set-aside", []
    try:
        with suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            for folder in (log / _ORIGINALS, log / _CREATED):
                for entry in sorted(filter(Path.is_file, folder.rglob("*"))):
                    file = "/" / entry.relative_to(folder)
                    if _put_back(file, entry if folder.name == _ORIGINALS else None, _mirrored(file, aside)):
                        changed.append(str(file))
                shutil.rmtree(folder, ignore_errors=True)
    finally:
        os.close(lock)
    if changed:
        more = f" and {len(changed) - 1} more" if len(changed) > 1 else ""
        print(
            f"lt-harness: put {changed[0]}{more} back as before the run, since what a program saves there may rest on "
            f"made-up times. What it wrote is under {aside}.",
            file=sys.stderr,
        )


def _put_back(file: Path, original: Path | None, aside: Path) -> bool:
    """Returns whether the run had changed the file."""
    if file.exists() and not _is_small_file(file):
        return False
    if (file.read_bytes() if file.exists() else b"") == (original.read_bytes() if original else b""):
        return False
    if file.exists():
        aside.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(file, aside)
    if original:
        file.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(original, file)
    return True


def _is_small_file(path: Path) -> bool:
    return path.is_file() and path.stat().st_size <= _LARGEST_BYTES


def _mirrored(file: Path, folder: Path) -> Path:
    return folder / file.relative_to("/")
