"""The part of `profile` that runs inside the program. Each process leaves its figures in a folder as it ends."""

import atexit
import json
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import NoReturn

from lt_harness.children.booting import PROFILE_VARIABLE, REAL_GPU_VARIABLE, booting
from lt_harness.measure.modelled_card import CardSetup
from lt_harness.measure.tracker import Tracker
from lt_harness.measure.usage import Usage

_ROOT_VARIABLE = "LT_HARNESS_PROFILE_ROOT"
_LIMIT_VARIABLE = "LT_HARNESS_PROFILE_LIMIT"
RAISING_VARIABLE = "LT_HARNESS_PROFILE_RAISES"  # going past the limit raises an error
SNAPSHOT_VARIABLE = "LT_HARNESS_PROFILE_SNAPSHOT"  # each process leaves a snapshot of its allocator

# Read as the process starts, since a test may clear its environment.
FOLDER = os.environ.get(PROFILE_VARIABLE, "")
ON_REAL_GPU = bool(os.environ.get(REAL_GPU_VARIABLE))
LIMIT = int(os.environ[_LIMIT_VARIABLE]) if os.environ.get(_LIMIT_VARIABLE) else None
SNAPSHOT = bool(os.environ.get(SNAPSHOT_VARIABLE))
_RAISES = bool(os.environ.get(RAISING_VARIABLE))
_ROOT = Path(os.environ.get(_ROOT_VARIABLE, "."))

tracker: Tracker | None = None  # set once something follows this process's allocations
_owners = [""]


def environment(base: Mapping[str, str], folder: Path, on_real_gpu: bool, limit: int | None) -> dict[str, str]:
    """Return `base`, changed so that every Python process which inherits it reports to `folder`."""
    variables = {
        PROFILE_VARIABLE: str(folder),
        REAL_GPU_VARIABLE: "1" if on_real_gpu else "",
        _ROOT_VARIABLE: str(Path.cwd()),
        _LIMIT_VARIABLE: "" if limit is None else str(limit),
    }
    return booting({name: value for name, value in base.items() if name != "PYTEST_CURRENT_TEST"}, variables)


def start_tracker(
    device: str, finish: Callable[[Usage], None] = lambda usage: None, setup: CardSetup | None = None
) -> Tracker:
    """`finish` may add to the whole program's usage before it is written. `setup` is that of a card to model."""
    global tracker
    tracker = started = Tracker(device, _ROOT, setup, _RAISES)
    started.owner = _owners[-1]
    exit_at_once = os._exit

    def write_usage() -> None:
        file = _usage_file()
        if FOLDER and file.exists() and not file.stat().st_size:
            usage = started.close(started.program)
            finish(usage)
            file.write_text(json.dumps(asdict(usage)))

    def write_and_exit(status: int) -> NoReturn:
        try:
            write_usage()
        finally:
            exit_at_once(status)

    atexit.register(write_usage)
    os._exit = write_and_exit  # the way out of multiprocessing's forks
    return started


@contextmanager
def owned_by(owner: str) -> Iterator[None]:
    """Mark what is allocated meanwhile as shared by tests. The tracker may start only then, as PyTorch is imported."""
    _owners.append(owner)
    _change_owner()
    try:
        yield
    finally:
        _owners.pop()
        _change_owner()


def _change_owner() -> None:
    if tracker:
        tracker.catch_up()
        tracker.owner = _owners[-1]


def announce_use() -> None:
    """Leave an empty file, which tells that this process used the GPU even if it is killed before it reports."""
    if FOLDER:
        _usage_file().touch()


def _usage_file() -> Path:
    return Path(FOLDER, f"{os.getpid()}.usage")
