import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

import lt_harness as lt

from ._images import LONGEST_SIDE, Sliding, expect_by_image
from ._layout import FLOATS, NUMBERS, divisor, pack, require_dtype, tiling
from ._ordering_reference import sort_keys

KERNELS = lt.Source(Path(__file__).with_suffix(".cu"))
WIDEST_TILE = 2048  # as in pooling.cu


def _geometry(image: lt.Shape, kernel: Sequence[int], stride: Sequence[int], pad: Sequence[int]) -> Sliding:
    sliding = Sliding(image, kernel, stride, pad)
    if any(padding >= side for padding, side in zip(pad, kernel, strict=True)) or not all(image[2:]):
        raise ValueError(f"with kernel {kernel} and pad {pad}, a window on {image[2:]} would hold nothing but padding")
    if math.prod(kernel) > LONGEST_SIDE:
        raise ValueError(f"a kernel of {kernel} has more than the limit of {LONGEST_SIDE:,} places")
    return sliding


def _first_maxima(images: lt.Array, sliding: Sliding) -> tuple[lt.Array, lt.Array]:
    """Each window's maximum, and the number of the tap that found it."""
    values, inside = sliding.with_padding(images), sliding.with_padding(np.ones((1, 1, *images.shape[2:]), bool))
    keys = sort_keys(values, False)
    shape = (*images.shape[:2], *sliding.out)
    best, best_key, winner = np.zeros(shape, images.dtype), np.zeros(shape, keys.dtype), np.full(shape, -1, np.int32)
    for tap, (_, _, part) in enumerate(sliding.taps()):
        better = inside[part] & ((winner < 0) | (keys[part] > best_key))
        best, best_key = np.where(better, values[part], best), np.where(better, keys[part], best_key)
        winner = np.where(better, tap, winner)
    return best, winner


def expect_max_pool2d(
    data: lt.LazyArray, *, kernel: Sequence[int], stride: Sequence[int], pad: Sequence[int]
) -> lt.Expected:
    sliding = _geometry(data.shape, kernel, stride, pad)
    shape = (*data.shape[:2], *sliding.out)
    return expect_by_image(shape, data.dtype, data.shape, lambda batch: _first_maxima(data[batch], sliding)[0])


@lt.operator(windowed=expect_max_pool2d, tolerance=0)
def max_pool2d(
    dev: lt.Device,
    data: lt.Tensor,
    *,
    kernel: Sequence[int],
    stride: Sequence[int] = (1, 1),
    pad: Sequence[int] = (0, 0),
) -> lt.Tensor:
    require_dtype(data, NUMBERS)
    sliding = _geometry(data.shape, kernel, stride, pad)
    out = dev.empty((*data.shape[:2], *sliding.out), data.dtype)
    _launch(dev, KERNELS.kernel("pool", data.dtype), out.shape, sliding, out, None, data)
    return out


def expect_max_pool2d_backward(
    grad: lt.LazyArray, data: lt.LazyArray, *, kernel: Sequence[int], stride: Sequence[int], pad: Sequence[int]
) -> lt.Expected:
    sliding = _geometry(data.shape, kernel, stride, pad)

    def compute(batch: slice) -> lt.Array:
        winner, grads = _first_maxima(data[batch], sliding)[1], grad[batch].astype(np.float64)
        images = np.zeros((*grads.shape[:2], *sliding.padded))
        for tap, (_, _, part) in enumerate(sliding.taps()):
            images[part] += np.where(winner == tap, grads, 0)
        return sliding.without_padding(images)

    return expect_by_image(data.shape, grad.dtype, grad.shape, compute)


@lt.operator(windowed=expect_max_pool2d_backward)
def max_pool2d_backward(
    dev: lt.Device,
    grad: lt.Tensor,
    data: lt.Tensor,
    *,
    kernel: Sequence[int],
    stride: Sequence[int] = (1, 1),
    pad: Sequence[int] = (0, 0),
) -> lt.Tensor:
    require_dtype(grad, FLOATS, "the gradient")
    sliding = _geometry(data.shape, kernel, stride, pad)
    if grad.shape != (expected := (*data.shape[:2], *sliding.out)):
        raise ValueError(f"the gradient has shape {grad.shape}, but max_pool2d's output has {expected}")
    out = dev.empty(data.shape, grad.dtype)
    winners = dev.empty(grad.shape, "int32", range=(0, math.prod(kernel) - 1))
    _launch(dev, KERNELS.kernel("pool", data.dtype), grad.shape, sliding, None, winners, data)
    _launch(dev, KERNELS.kernel("unpool", grad.dtype), out.shape, sliding, out, grad, winners)
    return out


def _launch(dev: lt.Device, kernel: lt.Kernel, shape: lt.Shape, sliding: Sliding, *tensors: lt.Tensor | None) -> None:
    """A thread for each element of `shape`."""
    if math.prod(shape):
        grid, block, tiles = tiling(dev, math.prod(shape[:3]), shape[3], WIDEST_TILE)
        divisors = (
            field for value in (sliding.image[2], sliding.out[0], *sliding.stride) for field in divisor(dev, value)
        )
        pooling = pack(dev, *divisors, sliding.image[3], sliding.out[1], *sliding.kernel, *sliding.pad)
        dev.launch(kernel, grid, block, *tensors, tiles, pooling, any_block_size=True)
