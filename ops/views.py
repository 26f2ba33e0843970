"""reshape and flatten, which move nothing and allocate nothing."""

import math
from collections.abc import Sequence

import lt_harness as lt

from .reduce import argmax
from .take import take


def _target(data: lt.Tensor | lt.LazyArray, shape: Sequence[int]) -> list[int]:
    """As in MXNet, 0 keeps the extent of that axis and -1 takes what is left."""
    return [data.shape[axis] if extent == 0 and axis < data.ndim else extent for axis, extent in enumerate(shape)]


def _rows(data: lt.Tensor | lt.LazyArray) -> tuple[int, int]:
    return math.prod(data.shape[:1]), math.prod(data.shape[1:])


def _same_elements(view: lt.LazyArray) -> lt.Expected:
    return lt.Expected(view.shape, view.__getitem__, dtype=view.dtype)


@lt.operator(windowed=lambda data, shape: _same_elements(data.reshape(*_target(data, shape))), tolerance=0)
def reshape(dev: lt.Device, data: lt.Tensor, *, shape: Sequence[int]) -> lt.Tensor:
    return data.reshape(*_target(data, shape))


@lt.operator(windowed=lambda data: _same_elements(data.reshape(*_rows(data))), tolerance=0)
def flatten(dev: lt.Device, data: lt.Tensor) -> lt.Tensor:
    """Keeps the first axis and joins the others."""
    return data.reshape(*_rows(data))


@lt.chain
def reshape_and_search(dev: lt.Device, data: lt.Tensor, indices: lt.Tensor) -> tuple[lt.Tensor, lt.Tensor]:
    """Makes one axis of a whole tensor and then uses it, which is where a cut length shows."""
    vector = reshape(dev, data, shape=(-1,))
    return take(dev, vector, indices), argmax(dev, vector, axis=0)
