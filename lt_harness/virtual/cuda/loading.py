"""Runs as code that was built for the virtual GPU is loaded. tracing/start.cpp calls it."""

import ctypes
import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from lt_harness.virtual import journal


def on_load() -> None:
    """Raises RuntimeError in a process that is meant to have a real GPU, where such a build may have been left."""
    if not journal.FOLDER and "lt_harness.virtual.gpu" not in sys.modules:
        raise RuntimeError("the virtual GPU has not been started")
    from lt_harness.virtual.cuda import ctypes_calls, runtime

    runtime.connect()
    ctypes_calls.install()


def run_program(library: str, arguments: Sequence[str]) -> NoReturn:
    for number in (signal.SIGINT, signal.SIGPIPE):  # Python's handlers would not run until main returns
        signal.signal(number, signal.SIG_DFL)
    argv = (ctypes.c_char_p * (len(arguments) + 1))(*map(os.fsencode, arguments))
    status = ctypes.CDLL(library).main(len(arguments), argv, ctypes.c_void_p.in_dll(ctypes.CDLL(None), "environ"))
    # C's exit runs the program's destructors while Python can still answer their calls.
    ctypes.CDLL(None).exit(status)
    raise AssertionError("exit returned")


if __name__ == "__main__":
    run_program(sys.argv[1], sys.argv[2:])
