"""What a backward operator must return, worked out from the slope of its forward operator's reference."""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from lt_harness.errors import Fault
from lt_harness.model.dtypes import is_float
from lt_harness.model.lazy import LazyArray
from lt_harness.model.references import Expected
from lt_harness.model.tensors import Array

MOST_ELEMENTS = 4096  # of all the inputs; the forward reference runs twice for each
ACCURACY = 1e-5  # of a slope, relative to the size of the gradient
_STEP = 2**-17  # near the cube root of float64's precision, which suits a central difference
Forward = Callable[[Sequence[LazyArray]], Expected]


def is_small(inputs: Sequence[LazyArray]) -> bool:
    return sum(values.size for values in inputs) <= MOST_ELEMENTS


def expect_gradients(forward: Forward, gradient: LazyArray, inputs: Sequence[LazyArray], count: int) -> list[Expected]:
    """Returns the gradients of the first `count` float inputs, given that of the forward operator's first output."""
    arrays = [np.array(values[()], np.float64 if is_float(values.dtype) else None) for values in inputs]
    lazy = [LazyArray(array.shape, array.reshape(-1)) for array in arrays]  # these see each change to `arrays`
    weights = gradient[()].astype(np.float64).ravel()

    def output() -> Array:
        expected = forward(lazy)
        if tuple(expected.shape) != gradient.shape or not expected.values:
            raise Fault(
                f"with `backward_of`, input 0 is the gradient of the forward operator's first output, whose reference "
                f"must give values; their shapes are {gradient.shape} and {tuple(expected.shape)}"
            )
        values = np.array(expected.values(tuple(slice(0, extent) for extent in expected.view or expected.shape)))
        if values.dtype != np.float64:
            raise Fault(f"`backward_of` needs a forward reference that keeps float64, and this gives {values.dtype}")
        return values.ravel()

    floats = [array for array in arrays if is_float(array.dtype)]
    slopes = [_slopes(array, output, weights) for array in floats[:count]]
    return [Expected(each.shape, functools.partial(np.ndarray.__getitem__, each), scale=_size(each)) for each in slopes]


def _slopes(array: Array, output: Callable[[], Array], weights: Array) -> Array:
    flat, slopes, typical = array.reshape(-1), np.empty(array.size), _size(array) or 1
    for position, value in enumerate(flat.tolist()):
        step = _STEP * max(abs(value), typical / 16)
        flat[position] = value + step
        above = output()
        flat[position] = value - step
        slopes[position] = weights @ (above - output()) / (2 * step)
        flat[position] = value
    return slopes.reshape(array.shape)


def _size(array: Array) -> float:
    finite = np.abs(array[np.isfinite(array)])
    return float(finite.mean()) if finite.size else 0
