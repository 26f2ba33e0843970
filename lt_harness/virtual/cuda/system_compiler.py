"""The system's own g++, which links what clang compiles, and whose C++ library that code uses."""

import functools
import os
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from lt_harness.errors import CompileError, UsageError
from lt_harness.toolchain import clang

TOOLKIT_MARK = ".lt-harness-toolkit"  # a file beside the stand-in compilers


def path_without_toolkit() -> str:
    return os.pathsep.join(folder for folder in os.get_exec_path() if not Path(folder, TOOLKIT_MARK).exists())


def system_compiler(name: str = "g++") -> Path:
    found = shutil.which(name, path=path_without_toolkit())
    if found is None:
        raise UsageError(
            f"host code is built with the system's C++ library, so it needs {name}, which was not found. "
            "Install it, for example with: apt install g++"
        )
    return Path(found)


def run_gxx(arguments: Sequence[str | Path]) -> str:
    """Return what it wrote to standard error."""
    command = [system_compiler(), *arguments]
    done = subprocess.run(
        command, capture_output=True, errors="replace", env={**clang.compilers_environment(), "LC_ALL": "C"}
    )
    if done.returncode:
        raise CompileError(done.stderr.strip())
    return done.stderr


@functools.cache
def system_folders() -> tuple[Path, ...]:
    """libstdc++'s headers, then clang's own, then the C library's."""
    listing = run_gxx(["-xc++", "-E", "-v", os.devnull]).partition("<...> search starts here:")[2]
    folders = [Path(line.strip()).resolve() for line in listing.partition("End of search list")[0].strip().splitlines()]
    of_cpp = [folder for folder in folders if "c++" in folder.parts]
    of_gcc = [folder for folder in folders if "gcc" in folder.parts and folder not in of_cpp]
    of_c = [folder for folder in folders if folder not in (*of_cpp, *of_gcc)]
    return *of_cpp, clang.zig_folder() / "lib/include", *of_c
