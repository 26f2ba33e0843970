"""Rules out a clean verdict where a program could go on without the kernels that it has for Numba or Warp."""

from collections.abc import Callable
from typing import Any

from lt_harness.model.frames import is_project_file, users_frames
from lt_harness.virtual import patches
from lt_harness.virtual.gpu import the_gpu


def refuse_numba() -> None:
    """A program that is told that Numba has no card leaves its kernels out."""
    _refuse("numba.cuda.is_available", "Numba's CUDA kernels")


def refuse_warp() -> None:
    """With no card, Warp runs its kernels on the CPU."""
    for name in ("launch", "launch_tiled"):
        _refuse(f"warp.{name}", "Warp")


def _refuse(target: str, language: str) -> None:
    def call(original: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        frame = next(users_frames(), None)
        is_a_librarys_question = target.endswith("is_available") and not (
            frame and is_project_file(frame.f_code.co_filename)
        )
        if not is_a_librarys_question:
            the_gpu().unsupported(language)
        return original(*arguments, **options)

    if patches.exists(target):
        patches.wrap(target, call)
