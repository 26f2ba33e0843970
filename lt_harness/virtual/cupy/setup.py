"""The hooks that boot.py calls as CuPy's modules are imported."""

import importlib.util
import sys
from collections.abc import Callable, Sequence
from typing import Any

from lt_harness.verdicts.records import Foreign
from lt_harness.virtual import patches
from lt_harness.virtual.cupy import bindings
from lt_harness.virtual.cupy.runtime import the_runtime
from lt_harness.virtual.gpu import the_gpu
from lt_harness.virtual.releases import TRIED, installed_release, installed_version


def divert_calls() -> None:
    if importlib.util.find_spec("cuda") and importlib.util.find_spec("cuda.bindings"):
        bindings.divert(_answer)


def _answer(name: str, words: Sequence[int]) -> int:
    return the_runtime().answer(name, words)


def is_served() -> bool:
    """An older CuPy has its own CUDA runtime. It finds no card, which harms no program that only imports it."""
    driver = sys.modules["cupy_backends.cuda.api.driver"]
    return "cupy" in sys.modules and installed_release("cupy") >= TRIED["cupy"].oldest and driver._is_cuda_python()


def why_not_served() -> str:
    """Says nothing unless CuPy has been imported."""
    if "cupy" not in sys.modules or is_served():
        return ""
    oldest = ".".join(map(str, TRIED["cupy"].oldest))
    return f"the virtual GPU needs CuPy {oldest} or later, and this is {installed_version('cupy')}"


def install_pools() -> None:
    if is_served():
        from lt_harness.virtual.cupy import pools

        pools.install()


def install() -> None:
    if not is_served():
        the_gpu().record(Foreign("this release of CuPy", why_not_served()))
        return
    from lt_harness.virtual.cupy import generators, libraries, modules

    for error in ("runtime.CUDARuntimeError", "driver.CUDADriverError"):
        patches.wrap(f"cupy_backends.cuda.api.{error}.__init__", _begin_error)
    modules.install()
    generators.follow_fusion()
    libraries.install()


def install_part() -> None:
    """Serves each part that CuPy imports only when it is needed."""
    if libraries := sys.modules.get(f"{__package__}.libraries"):  # otherwise `install` is yet to come
        libraries.install_parts()


def _begin_error(original: Callable[..., None], *arguments: Any) -> None:
    the_runtime().raise_waiting_error()
    original(*arguments)
