"""Builds the CUDA program of `check --run`, which has a `main`."""

from collections.abc import Sequence
from pathlib import Path

from lt_harness.children.running import module_command
from lt_harness.errors import CompileError, UsageError
from lt_harness.virtual.cuda.compiling import TranslationUnit
from lt_harness.virtual.cuda.flags import SOURCE_SUFFIXES, Flags, with_environments
from lt_harness.virtual.cuda.linking import build_library


def command_for(sources: Sequence[Path], include_dirs: Sequence[Path], defines: Sequence[str]) -> list[str]:
    """Build the program, and return the command that runs it. Its own arguments go at the end.

    Raises CompileError if it does not build.
    """
    for source in sources:
        if source.suffix not in SOURCE_SUFFIXES:
            endings = ", ".join(SOURCE_SUFFIXES)
            raise UsageError(f"{source} is not a source file; --run takes files that end in {endings}")
    words = [*(f"-I{folder}" for folder in include_dirs), *(f"-D{macro}" for macro in defines)]
    flags = Flags.read(with_environments(words, is_nvcc=True))
    files = [TranslationUnit(path, flags) for path in dict.fromkeys(source.resolve() for source in sources)]
    try:
        library = build_library(files, [], is_program=True)
    except CompileError as error:
        if "undefined reference to `main'" not in str(error):
            raise
        raise UsageError(
            f"{', '.join(map(str, sources))} has no main(). Write a short one that allocates the arrays and calls "
            "the launcher, and give that file to --run as well"
        ) from None
    return module_command("lt_harness.virtual.cuda.loading", str(library), sources[0].stem)
