"""Has CuPy make the arrays of a grown test that would be too large for the host. They take NumPy's calls too."""

from collections.abc import Callable
from typing import Any

import cupy

from lt_harness.virtual.host_shapes import is_numpys, large_shape

_CONVERSIONS = ("array", "asarray", "ascontiguousarray")


def off_the_host(function: Callable[..., Any]) -> Callable[..., Any]:
    """Returns a function like this one of NumPy's, which gives a CuPy array where its own would be large."""
    name = getattr(function, "__name__", "")
    if not is_numpys(function):
        return function

    def call(*args: Any, **options: Any) -> Any:
        is_converted = name in _CONVERSIONS and args and isinstance(args[0], cupy.ndarray)
        if not is_converted and large_shape(name, args, options) is None:
            return function(*args, **options)
        owner = cupy.random.default_rng(0) if name == "integers" else cupy if hasattr(cupy, name) else cupy.random
        return getattr(cupy.random if name == "random" else owner, name)(*args, **options)

    return call
