"""Keeps, for `audit --patch`, what another process needs to compile a launched kernel with the real compiler."""

import os
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import msgspec

from lt_harness.model.gpu_options import chosen_card
from lt_harness.model.kernels import Kernel
from lt_harness.model.places import shown
from lt_harness.verdicts.records import KernelId, Launched

FOLDER_VARIABLE = "LT_HARNESS_RECIPES"
_FOLDER = os.environ.get(FOLDER_VARIABLE, "")


class CudaRecipe(NamedTuple):
    source: str  # paths are relative to the working folder if they lie in it
    include_dirs: tuple[str, ...]
    defines: tuple[tuple[str, str], ...]
    instance: str  # the kernel's name, with any template arguments
    threads: int
    shared_bytes: int  # dynamic

    @classmethod
    def of(cls, kernel: Kernel, threads: int, shared_bytes: int) -> "CudaRecipe":
        folders = tuple(map(portable_name, kernel.include_dirs))
        return cls(portable_name(kernel.source), folders, kernel.defines, kernel.name, threads, shared_bytes)


class Recipe(NamedTuple):
    rank: tuple[bool, int]  # the lowest is priced: a launch that had a finding, and then the smallest instance
    kernel: KernelId
    arch: str  # a test may have run on another card than the audit's
    content: CudaRecipe | bytes  # the bytes are those of triton/portable.py


_best_ranks: dict[KernelId, tuple[bool, int]] = {}


def portable_name(file: Path | str) -> str:
    return str(shown(Path(file).resolve()))


def keep(launched: Launched, content: Callable[[], CudaRecipe | bytes], size: Callable[[], int] = int) -> None:
    """Does nothing unless recipes were asked for. `size` orders the instances of one kernel."""
    if not _FOLDER:
        return
    kernel, rank = launched.kernel_id, (not launched.findings, size())
    if kernel not in _best_ranks or rank < _best_ranks[kernel]:
        _best_ranks[kernel] = rank
        draft = Path(_FOLDER, uuid.uuid4().hex)
        draft.write_bytes(
            msgspec.msgpack.encode(
                Recipe(rank, KernelId(portable_name(kernel.file), kernel.name), chosen_card().arch, content())
            )
        )
        draft.rename(draft.with_suffix(".recipe"))


def best_recipes(folder: Path) -> dict[KernelId, Recipe]:
    recipes = [msgspec.msgpack.decode(file.read_bytes(), type=Recipe) for file in folder.glob("*.recipe")]
    return {each.kernel: each for each in sorted(recipes, key=lambda each: (each.rank, repr(each)), reverse=True)}
