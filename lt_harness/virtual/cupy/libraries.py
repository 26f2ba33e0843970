"""Stands in for CuPy's precompiled parts and NVIDIA's libraries, or refuses them.

None may be left as it is. Some have a CUDA runtime of their own, whose calls fail unseen and leave wrong values.
"""

import functools
import importlib
import sys
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any

import cupy
import numpy as np

from lt_harness.verdicts.doubts import DoubtKind
from lt_harness.virtual import patches
from lt_harness.virtual.cupy import blas, fft, generators, random, sorting
from lt_harness.virtual.cupy.runtime import refusal
from lt_harness.virtual.cupy.views import ArrayView
from lt_harness.virtual.gpu import the_gpu

_LIBRARIES = "cupy_backends.cuda.libs"
_CLOSED = ("cublas", "curand", "cusolver", "cusparse")
_ONLY_ASK = ("check_status", "get_build_version", "_get_cuda_build_version", "is_cusparselt_available")
# NumPy's functions of these names take the same arguments, and give the same results.
_SOLVERS = ("cholesky", "det", "eigh", "eigvalsh", "inv", "qr", "slogdet", "solve", "svd")
_ASSERTIONS = ("allclose", "array_almost_equal", "array_equal", "array_less", "array_almost_equal_nulp")


def install() -> None:
    for kind in ("elementwise", "reduction", "routine"):
        patches.find(f"cupy._core.set_{kind}_accelerators")([])
        for owner in ("cupy._core", "cupy._core._accelerator"):
            patches.replace({f"{owner}.set_{kind}_accelerators": lambda accelerators: None})
    _serve(cupy.cuda.cub, "CUB", {})
    _serve(cupy.cuda.thrust, "Thrust", sorting.FUNCTIONS)
    sys.modules["cupy.cuda.cufft"] = cupy.cuda.cufft = fft
    patches.wrap(f"{_LIBRARIES}.__getattr__", _import_library)
    random.install()
    for name in _SOLVERS:
        original = patches.find(f"cupy.linalg.{name}")
        solver = functools.wraps(original)(functools.partial(_solve_on_host, name))
        patches.replace({f"cupy.linalg.{name}": solver, f"{original.__module__}.{name}": solver})
    install_parts()


def _import_library(original: Callable[[str], ModuleType], name: str) -> ModuleType:
    """CuPy would first load NVIDIA's library, which need not be installed."""
    return importlib.import_module(f"{_LIBRARIES}.{name}") if name in _CLOSED else original(name)


def _follow_assertions(module: ModuleType) -> None:
    for name in _ASSERTIONS:
        patches.wrap(f"{module.__name__}.assert_{name}", _assert)


_PARTS: dict[str, Callable[[ModuleType], None]] = {
    f"{_LIBRARIES}.cublas": lambda module: _serve(module, "cuBLAS", blas.FUNCTIONS),
    f"{_LIBRARIES}.curand": lambda module: _serve(module, "cuRAND", random.CURAND),
    f"{_LIBRARIES}.cusolver": lambda module: _serve(module, "cuSOLVER", {}),
    f"{_LIBRARIES}.cusparse": lambda module: _serve(module, "cuSPARSE", {}),
    "cupy.testing._array": _follow_assertions,
    "cupyx.jit._compile": lambda module: generators.follow_jit(),
}


def install_parts() -> None:
    """Serves those of the parts that have been imported since the last call."""
    for name in [name for name in _PARTS if name in sys.modules]:
        _PARTS.pop(name)(sys.modules[name])


def _serve(module: ModuleType, library: str, functions: Mapping[str, Callable[..., Any]]) -> None:
    def refuse(name: str, *arguments: Any, **options: Any) -> None:
        raise refusal(f"{library} ({name})")

    for name, value in list(vars(module).items()):
        is_own_function = getattr(value, "__module__", "") == module.__name__ and not isinstance(value, type)
        if is_own_function and callable(value) and name not in _ONLY_ASK:
            setattr(module, name, functions.get(name) or functools.partial(refuse, name))


def _solve_on_host(name: str, *arguments: Any, **options: Any) -> Any:
    """A singular matrix raises NumPy's error, where CuPy's default is to return NaNs."""
    arrays = [ArrayView.of(each) for each in arguments if isinstance(each, cupy.ndarray)]
    if not all(each.can_be_read for each in arrays):
        raise refusal(f"cuSOLVER ({name}) on arrays that are large or made up")
    the_gpu().not_checked("cuSOLVER", name)
    result = getattr(np.linalg, name)(
        *(each.get() if isinstance(each, cupy.ndarray) else each for each in arguments), **options
    )
    return type(result)(*map(cupy.asarray, result)) if isinstance(result, tuple) else cupy.asarray(result)


def _assert(original: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """On made-up values this answers that all is well, so that a test goes on to its later launches."""
    if all(
        ArrayView.of(each).can_be_read for each in (*arguments, *options.values()) if isinstance(each, cupy.ndarray)
    ):
        return original(*arguments, **options)
    the_gpu().made_up("an assertion of cupy.testing", DoubtKind.MADE_UP_READ)
    return None
