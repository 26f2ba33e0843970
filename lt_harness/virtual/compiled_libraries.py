"""Notices a library that the program loads through ctypes, and that was compiled for a real card."""

import ctypes
import mmap
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from lt_harness.model.frames import is_users_file
from lt_harness.verdicts.doubts import DoubtKind
from lt_harness.virtual import patches
from lt_harness.virtual.gpu import the_gpu

_NEEDS_CUDA = re.compile(rb"libcuda(?:rt)?\.so")


def follow_loads() -> None:
    patches.wrap("ctypes.CDLL.__init__", _load)


def _load(load: Callable[..., None], library: ctypes.CDLL, name: Any, *args: Any, **options: Any) -> None:
    file = Path(name) if isinstance(name, str | Path) else None
    if file and file.is_file() and file.stat().st_size and _is_the_programs(file) and _needs_cuda(file):
        the_gpu().doubt(DoubtKind.COMPILED_LIBRARY, file.name)
    load(library, name, *args, **options)


def _is_the_programs(file: Path) -> bool:
    """PyTorch loads its own, and NVIDIA's, in any case."""
    return is_users_file(str(file.resolve())) and "nvidia" not in file.parts


def _needs_cuda(file: Path) -> bool:
    with file.open("rb") as opened, mmap.mmap(opened.fileno(), 0, prot=mmap.PROT_READ) as content:
        return bool(_NEEDS_CUDA.search(content))
