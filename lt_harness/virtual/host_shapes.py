"""Tells from a call of NumPy's whether the array that it makes would be too large for the host."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from lt_harness.units import MIB

LARGEST_ON_HOST = 4 * MIB

# For each of NumPy's random functions, the place of `size` among its arguments.
_SIZE_AT = {
    "random": 0,
    "random_sample": 0,
    "standard_normal": 0,
    "normal": 2,
    "uniform": 2,
    "randint": 2,
    "integers": 2,
}


def is_numpys(function: Callable[..., Any]) -> bool:
    owner = getattr(function, "__module__", None) or type(getattr(function, "__self__", None)).__module__
    return str(owner).startswith("numpy")


def large_shape(name: str, args: Sequence[Any], options: Mapping[str, Any]) -> tuple[int, ...] | None:
    """Returns None unless the array is large."""

    def given(place: int, keyword: str) -> Any:
        return args[place] if len(args) > place else options.get(keyword)

    if name in ("rand", "randn"):
        shape: Any = args
    elif name in _SIZE_AT:
        shape = given(_SIZE_AT[name], "size")
    elif name == "arange" and args and all(isinstance(each, int) for each in args):
        shape = len(range(*args))
    elif name in ("empty", "zeros", "ones", "full", "permutation"):
        shape = given(0, "shape")
    else:
        shape = given(2, "num") if name == "linspace" else None
    shape = (shape,) if isinstance(shape, int | np.integer) else shape
    if not isinstance(shape, list | tuple) or not all(isinstance(each, int | np.integer) for each in shape):
        return None
    extents = tuple(map(int, shape))
    return extents if 8 * math.prod(extents) > LARGEST_ON_HOST else None
