"""Starts the processes of `ab` and `nightly`. Each stops when the command that started it does."""

import os
import signal
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from lt_harness.children.running import module_command, run_child
from lt_harness.errors import INTERRUPTED
from lt_harness.model.gpu_options import GpuOptions


def profile_command(program: Sequence[str], virtual: bool, gpu: GpuOptions, out: Path, case: str = "") -> list[str]:
    options = [f"--out={out}", *(["--virtual"] if virtual else []), *([f"--case={case}"] if case else [])]
    return module_command("lt_harness", "profile", *options, *gpu.words(), "--", *program)


def importing_from(folders: Sequence[Path]) -> dict[str, str]:
    """Return this environment, with these folders first on the import path."""
    inherited = [Path(entry).resolve() for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]
    return os.environ | {"PYTHONPATH": os.pathsep.join(map(str, [*folders, *inherited]))}


@contextmanager
def variable(name: str, value: str) -> Iterator[None]:
    """Within this, the processes that are started get this environment variable."""
    earlier = os.environ.get(name)
    os.environ[name] = value
    try:
        yield
    finally:
        del os.environ[name]
        os.environ.update({} if earlier is None else {name: earlier})


def run_process(
    command: Sequence[str],
    folder: Path,
    environment: Mapping[str, str],
    stdout: IO[bytes] | int | None = None,
    stderr: int | None = None,
) -> int:
    """Raises KeyboardInterrupt if it was stopped from outside, so that the next step does not begin."""
    status = run_child(command, environment, folder, stdout, stderr).returncode
    if status in (INTERRUPTED, -signal.SIGTERM):
        raise KeyboardInterrupt
    return status
