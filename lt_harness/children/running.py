"""Runs a command in the foreground, and passes on to it the signals that this process gets."""

import ctypes
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from lt_harness.errors import UsageError

_SECONDS_TO_REPORT = 10
_STANDARD_ERROR = 2
_PR_SET_PDEATHSIG = 1
_prctl = ctypes.CDLL(None).prctl  # looked up here, since the loader's lock may be held across a fork


class NotStarted(UsageError):
    """The command's program is missing, or cannot be executed."""


def module_command(*arguments: str) -> list[str]:
    """-P keeps the current folder off the import path, so that the child uses this harness whatever lies there."""
    return [sys.executable, "-P", "-m", *arguments]


def run_child(
    command: Sequence[str],
    environment: Mapping[str, str],
    folder: Path | None = None,
    stdout: IO[Any] | int | None = None,
    stderr: int | None = None,
) -> "subprocess.Popen[bytes]":
    """Returns the child once it has ended. It stops even if this process is killed."""
    options = {"cwd": folder, "stdout": stdout, "stderr": stderr, "preexec_fn": lambda: die_with_parent(signal.SIGTERM)}
    with started(command, environment, (signal.SIGTERM,), **options) as child:
        try:
            child.wait()
        except KeyboardInterrupt:
            with suppress(subprocess.TimeoutExpired):
                child.wait(_SECONDS_TO_REPORT)  # a terminal has sent it Ctrl-C too
            child.terminate()
            child.wait()
            raise
    return child


@contextmanager
def started(
    command: Sequence[str], environment: Mapping[str, str], passed_on: Sequence[signal.Signals], **options: Any
) -> Iterator["subprocess.Popen[bytes]"]:
    """The child decides what the signals in `passed_on` mean, so that what it did until then can be reported."""
    try:
        child = subprocess.Popen(command, env=environment, **options)
    except OSError as error:
        raise NotStarted(f"cannot run {command[0]}: {error.strerror}") from None
    on_terminal = any(map(os.isatty, range(3)))

    def pass_on(number: int, _: object) -> None:
        # A terminal sends Ctrl-C to the child itself, and a second one often means "quit at once".
        if child.returncode is None and not (number == signal.SIGINT and on_terminal):
            os.kill(child.pid, number)

    gets_signals = threading.current_thread() is threading.main_thread()
    previous = {number: signal.signal(number, pass_on) for number in passed_on if gets_signals}
    try:
        yield child
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def run_prepare(command: str, environment: Mapping[str, str]) -> None:
    """Runs the shell command of --prepare, with its output on standard error. Raises UsageError if it fails."""
    if status := run_child(["sh", "-c", command], environment, stdout=_STANDARD_ERROR).returncode:
        raise UsageError(f"--prepare failed, so nothing was run: {describe_exit(status)}; see its output above")


def die_with_parent(number: signal.Signals = signal.SIGKILL) -> None:
    """Has the kernel send this process a signal when the thread that started it ends."""
    _prctl(_PR_SET_PDEATHSIG, number, 0, 0, 0)


def describe_exit(status: int) -> str:
    return f"it was killed by a signal ({signal.strsignal(-status)})" if status < 0 else f"it left with status {status}"
