"""Asks NVRTC how many registers a kernel takes, also one that stands among host code, which NVRTC refuses."""

import contextlib
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from lt_harness.errors import CompileError
from lt_harness.model.builds import IndexType
from lt_harness.model.kernels import Kernel
from lt_harness.toolchain import clang
from lt_harness.toolchain.cache import cached, kernel_key, with_headers
from lt_harness.toolchain.extraction.preprocessing import HOST_ONLY, Preprocessed, blanked, library_paths
from lt_harness.toolchain.extraction.selection import DeclarationSelection
from lt_harness.toolchain.nvrtc import Cubin, compile_cubin, toolkit

_PYTORCH = Path(__file__).with_name("nvrtc_pytorch.cuh")
_INCLUDED = re.compile(r'#\s*include\s*[<"](\w[\w./]*)[>"]')
_OF_THE_HOST = re.compile(r"cuda(_runtime\w*|_profiler_api)?\.h|cu(blas|sparse|solver|dnn|fft).*|curand\.h|nv.*")

# The prelude's macros have been expanded, so this takes them back to what NVRTC knows.
_UNDONE_MACROS = """#include <cassert>
#include <cmath>
#define lt_barrier(vote) __syncthreads()
#define lt_trap(message) assert(!message)
#define __builtin_inff() INFINITY
#define __builtin_inf() double(INFINITY)
#define __builtin_nanf(tag) NAN
"""


def count_registers(kernel: Kernel, index_type: IndexType, clang_flags: Sequence[str]) -> int | None:
    """Returns None if NVRTC cannot compile it. Either answer is cached. `clang_flags` preprocess it for the device."""

    def build(folder: Path) -> None:
        registers = None
        with contextlib.suppress(CompileError):
            registers = cubin_of(kernel, index_type, clang_flags).use.registers
        (folder / "registers").write_text(str(registers or ""))

    entry = cached(["registers", toolkit()[0], *clang.toolchain_key(), *kernel_key(kernel), index_type], build)
    return int((entry / "registers").read_text() or 0) or None


def cubin_of(kernel: Kernel, index_type: IndexType, clang_flags: Sequence[str]) -> Cubin:
    """Raises CompileError if NVRTC cannot compile the kernel even without the host code around it."""
    try:
        return compile_cubin(kernel, index_type, arch=kernel.arch)
    except CompileError:
        return compile_cubin(_alone(kernel, clang_flags), index_type, arch=kernel.arch)


def _alone(kernel: Kernel, clang_flags: Sequence[str]) -> Kernel:
    """Returns the kernel in a file that has only what it reaches, and the library's headers that the user included."""
    source = Preprocessed(kernel, clang_flags, "")
    selection = DeclarationSelection(source)
    code = list(source.code)
    for start, hint in source.loop_hints.items():  # unrolling takes registers
        if not source.place(start).file.startswith(tuple(map(str, library_paths()))):
            code[start : start + len(hint)] = hint
    for each in (*(each for each in selection.all if each not in selection.kept), *selection.dropped_members):
        code[each.start : each.end] = blanked(source.text[each.start : each.end])
    files = with_headers(kernel.source, kernel.include_dirs)
    names = dict.fromkeys(name for file in files for name in _INCLUDED.findall(file.read_text(errors="replace")))
    wanted = (name for name in names if name not in HOST_ONLY and not _OF_THE_HOST.fullmatch(name))
    includes = "".join(f"#if __has_include(<{name}>)\n#include <{name}>\n#endif\n" for name in wanted)
    if any(name.startswith(("torch/", "ATen/", "c10/")) for name in names):
        includes += _PYTORCH.read_text()
    text = includes + _UNDONE_MACROS + "\n".join(filter(str.strip, "".join(code).split("\n")))

    def write(folder: Path) -> None:
        (folder / "kernel.cu").write_text(text, errors="replace")

    return replace(kernel, source=cached([text], write) / "kernel.cu", include_dirs=(), defines=())
