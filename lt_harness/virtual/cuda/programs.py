"""Builds a CUDA program that has a `main`, and runs it inside a Python process, where the virtual GPU lives."""

import ctypes
import os
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from lt_harness.errors import CompileError, UsageError
from lt_harness.virtual.cuda.compiling import TranslationUnit, build_library
from lt_harness.virtual.cuda.flags import Flags

_SUFFIXES = (".cu", ".cpp", ".cc", ".cxx", ".c")


def command_for(sources: Sequence[Path], include_dirs: Sequence[Path], defines: Sequence[str]) -> list[str]:
    """Build the program, and return the command that runs it. Its own arguments go at the end.

    Raises CompileError if it does not build.
    """
    for source in sources:
        if source.suffix not in _SUFFIXES:
            raise UsageError(f"{source} is not a source file; --run takes files that end in {', '.join(_SUFFIXES)}")
    flags = Flags.read([*(f"-I{folder}" for folder in include_dirs), *(f"-D{macro}" for macro in defines)])
    files = [TranslationUnit(path, flags) for path in dict.fromkeys(source.resolve() for source in sources)]
    try:
        library = build_library(files, ["-Wl,--no-undefined", "-Wl,--require-defined=main", "-pthread"])
    except CompileError as error:
        if "required symbol `main'" not in str(error):
            raise
        raise UsageError(
            f"{', '.join(map(str, sources))} has no main(). Write a short one that allocates the arrays and calls "
            "the launcher, and give that file to --run as well"
        ) from None
    return [sys.executable, "-P", "-m", __name__, str(library), sources[0].stem]


def run(library: str, arguments: Sequence[str]) -> NoReturn:
    from lt_harness.virtual.cuda.runtime import connect

    connect()
    for number in (signal.SIGINT, signal.SIGPIPE):  # Python's handlers would not run until main returns
        signal.signal(number, signal.SIG_DFL)
    argv = (ctypes.c_char_p * (len(arguments) + 1))(*map(os.fsencode, arguments))
    status = ctypes.CDLL(library).main(len(arguments), argv, ctypes.c_void_p.in_dll(ctypes.CDLL(None), "environ"))
    # C's exit runs the program's destructors while Python can still answer their calls.
    ctypes.CDLL(None).exit(status)
    raise AssertionError("exit returned")


if __name__ == "__main__":
    run(sys.argv[1], sys.argv[2:])
