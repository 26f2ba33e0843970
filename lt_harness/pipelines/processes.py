"""Starts the processes of `ab` and `nightly`. Each stops when the command that started it does."""

import ctypes
import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

from lt_harness.errors import INTERRUPTED

_SECONDS_TO_REPORT = 10
_PR_SET_PDEATHSIG = 1


def module_command(*arguments: str) -> list[str]:
    """-P keeps the current folder off the import path: every side uses this harness, whatever its revision holds."""
    return [sys.executable, "-P", "-m", *arguments]


def profile_command(program: Sequence[str], virtual: bool, out: Path, case: str = "") -> list[str]:
    options = [f"--out={out}", *(["--virtual"] if virtual else []), *([f"--case={case}"] if case else [])]
    return module_command("lt_harness", "profile", *options, "--", *program)


def importing_from(folders: Sequence[Path]) -> dict[str, str]:
    """Return this environment, with these folders first on the import path."""
    inherited = [Path(entry).resolve() for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]
    return os.environ | {"PYTHONPATH": os.pathsep.join(map(str, [*folders, *inherited]))}


def run_process(
    command: Sequence[str],
    folder: Path,
    environment: Mapping[str, str],
    stdout: IO[bytes] | int | None = None,
    stderr: int | None = None,
) -> int:
    prctl = ctypes.CDLL(None).prctl
    with subprocess.Popen(
        command,
        cwd=folder,
        env=environment,
        stdout=stdout,
        stderr=stderr,
        preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGTERM),  # it stops even if this process is killed
    ) as run:
        previous = signal.signal(signal.SIGTERM, lambda *_: run.terminate())
        try:
            status = run.wait()
        except KeyboardInterrupt:
            with suppress(subprocess.TimeoutExpired):
                run.wait(_SECONDS_TO_REPORT)  # a terminal has sent it Ctrl-C too
            run.terminate()
            run.wait()
            raise
        finally:
            signal.signal(signal.SIGTERM, previous)
    if status in (INTERRUPTED, -signal.SIGTERM):
        raise KeyboardInterrupt
    return status
