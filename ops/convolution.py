"""conv2d, a cross-correlation with zero padding, and its gradients. Filters are (filters, channels, height, width)."""

import functools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

import lt_harness as lt

from ._fill import zeros
from ._images import Sliding, expect_by_image, images_at_once
from ._layout import FLOATS, THREADS, Around, axes_struct, cdiv, divisor, pack, require_dtype, row_major_strides
from .reduce import sum_into

KERNELS = lt.Source(Path(__file__).with_suffix(".cu"))
TILE_SIDE = 64  # as in convolution.cu
SHORTEST_PART = 512
ENOUGH_BLOCKS = 1024
LONGEST_PART = 4096
MOST_PARTIAL_SUMS = 2**25


def _geometry(image: Sequence[int], filters: Sequence[int], stride: Sequence[int], pad: Sequence[int]) -> Sliding:
    if len(filters) != 4 or tuple(filters[1:2]) != tuple(image[1:2]):
        raise ValueError(f"filters of shape {tuple(filters)} do not fit images of shape {tuple(image)}")
    return Sliding(image, filters[2:], stride, pad)


def _contract(subscripts: str, a: lt.Array, b: lt.Array) -> lt.Array:
    return np.asarray(np.einsum(subscripts, a, b, optimize=["einsum_path", (0, 1)]))


def expect_conv2d(
    data: lt.LazyArray, weight: lt.LazyArray, *, stride: Sequence[int], pad: Sequence[int]
) -> lt.Expected:
    sliding = _geometry(data.shape, weight.shape, stride, pad)

    def compute(batch: slice) -> lt.Array:
        images = sliding.with_padding(data[batch].astype(np.float64))
        patches = np.stack([images[part] for _, _, part in sliding.taps()], axis=2)
        filters = weight[:].astype(np.float64).reshape(weight.shape[0], math.prod(weight.shape[1:]))
        flat = filters @ patches.reshape(len(images), filters.shape[1], math.prod(sliding.out))
        return np.asarray(flat).reshape(len(images), len(filters), *sliding.out)

    patches = (0, *weight.shape[1:], *sliding.out)
    return expect_by_image((data.shape[0], weight.shape[0], *sliding.out), data.dtype, patches, compute)


def expect_backward_data(
    grad: lt.LazyArray, weight: lt.LazyArray, *, shape: Sequence[int], stride: Sequence[int], pad: Sequence[int]
) -> lt.Expected:
    sliding = _geometry(shape, weight.shape, stride, pad)

    def compute(batch: slice) -> lt.Array:
        grads, filters = grad[batch].astype(np.float64), weight[:].astype(np.float64)
        images = np.zeros((len(grads), shape[1], *sliding.padded))
        for y, x, part in sliding.taps():
            images[part] += _contract("bfhw,fc->bchw", grads, filters[:, :, y, x])
        return sliding.without_padding(images)

    return expect_by_image(tuple(shape), grad.dtype, grad.shape, compute)


def expect_backward_filter(
    grad: lt.LazyArray, data: lt.LazyArray, *, shape: Sequence[int], stride: Sequence[int], pad: Sequence[int]
) -> lt.Expected:
    sliding = _geometry(data.shape, shape, stride, pad)

    @functools.cache
    def whole() -> lt.Array:
        filters, step = np.zeros(shape), images_at_once(grad.shape, data.shape)
        for batch in (slice(first, first + step) for first in range(0, data.shape[0], step)):
            grads, images = grad[batch].astype(np.float64), sliding.with_padding(data[batch].astype(np.float64))
            for y, x, part in sliding.taps():
                filters[:, :, y, x] += _contract("bfhw,bchw->fc", grads, images[part])
        return filters

    return lt.Expected(tuple(shape), lambda window: whole()[window], dtype=grad.dtype)


class _Axis(NamedTuple):
    """One axis of n or of k, and what a step along it adds."""

    extent: int
    image: int = 0
    other: int = 0  # to the output's offset for n, and to the first operand's for k
    y: int = 0
    x: int = 0


@lt.operator(windowed=expect_conv2d)
def conv2d(
    dev: lt.Device, data: lt.Tensor, weight: lt.Tensor, *, stride: Sequence[int] = (1, 1), pad: Sequence[int] = (0, 0)
) -> lt.Tensor:
    sliding = _geometry(data.shape, weight.shape, stride, pad)
    shape = (data.shape[0], weight.shape[0], *sliding.out)
    out_steps, weight_steps = row_major_strides(shape), row_major_strides(weight.shape)
    n, k = _places(sliding, out_steps), _taps(sliding, weight_steps)
    m = shape[1], weight_steps[0], out_steps[1]
    return _product(dev, shape, weight, data, m, n, k, origin=[-side for side in pad])


@lt.operator(windowed=expect_backward_data)
def conv2d_backward_data(
    dev: lt.Device,
    grad: lt.Tensor,
    weight: lt.Tensor,
    *,
    shape: Sequence[int],
    stride: Sequence[int] = (1, 1),
    pad: Sequence[int] = (0, 0),
) -> lt.Tensor:
    """The gradient for conv2d's data, which has this `shape`."""
    _check_gradient(grad, _geometry(shape, weight.shape, stride, pad), weight.shape)
    out_steps, grad_steps, weight_steps = map(row_major_strides, (shape, grad.shape, weight.shape))
    n = [_Axis(shape[0], grad_steps[0], out_steps[0]), _Axis(shape[2], 0, shape[3], y=1), _Axis(shape[3], 0, 1, x=1)]
    filters, _, height, width = weight.shape
    k = [_Axis(filters, grad_steps[1], weight_steps[0]), _Axis(height, 0, width, y=-1), _Axis(width, 0, 1, x=-1)]
    return _product(dev, shape, weight, grad, (shape[1], weight_steps[1], out_steps[1]), n, k, origin=pad, step=stride)


@lt.operator(windowed=expect_backward_filter)
def conv2d_backward_filter(
    dev: lt.Device,
    grad: lt.Tensor,
    data: lt.Tensor,
    *,
    shape: Sequence[int],
    stride: Sequence[int] = (1, 1),
    pad: Sequence[int] = (0, 0),
) -> lt.Tensor:
    """The gradient for conv2d's filters, which have this `shape`."""
    sliding = _geometry(data.shape, shape, stride, pad)
    _check_gradient(grad, sliding, shape)
    out_steps, grad_steps = row_major_strides(shape), row_major_strides(grad.shape)
    n, k = _taps(sliding, out_steps), _places(sliding, grad_steps)
    return _product(
        dev, shape, grad, data, (shape[0], grad_steps[1], out_steps[0]), n, k, origin=[-side for side in pad]
    )


def _check_gradient(grad: lt.Tensor, sliding: Sliding, filters: Sequence[int]) -> None:
    if grad.shape != (expected := (sliding.image[0], filters[0], *sliding.out)):
        raise ValueError(f"the gradient has shape {grad.shape}, but conv2d's output has {expected}")


def _places(sliding: Sliding, steps: Sequence[int]) -> list[_Axis]:
    """Image, row and column of the convolution's output, in a tensor with these strides."""
    (height, width), (down, across) = sliding.out, sliding.stride
    batch = _Axis(sliding.image[0], math.prod(sliding.image[1:]), steps[0])
    return [batch, _Axis(height, 0, steps[2], y=down), _Axis(width, 0, 1, x=across)]


def _taps(sliding: Sliding, steps: Sequence[int]) -> list[_Axis]:
    """Channel, row and column of a filter, in a tensor with these strides."""
    channels = _Axis(sliding.image[1], math.prod(sliding.image[2:]), steps[1])
    return [channels, _Axis(sliding.kernel[0], 0, steps[2], y=1), _Axis(sliding.kernel[1], 0, 1, x=1)]


def _product(
    dev: lt.Device,
    shape: Sequence[int],
    a: lt.Tensor,
    image: lt.Tensor,
    m: tuple[int, int, int],
    n: list[_Axis],
    k: list[_Axis],
    *,
    origin: Sequence[int],
    step: Sequence[int] = (1, 1),
) -> lt.Tensor:
    """`m` is an extent, its stride in `a` and its stride in the output."""
    require_dtype(a, FLOATS)
    require_dtype(image, [a.dtype.name], "the other input")
    if not a.size or not image.size or not math.prod(shape):
        return zeros(dev, shape, a.dtype)
    out = dev.empty(shape, a.dtype)
    n_size, k_size = (math.prod(axis.extent for axis in axes) for axes in (n, k))
    m_tiles, n_tiles = cdiv(m[0], TILE_SIDE), cdiv(n_size, TILE_SIDE)
    # A long sum is cut up, to fill the device and to keep float32's rounding small.
    wanted = max(ENOUGH_BLOCKS // (m_tiles * n_tiles), cdiv(k_size, LONGEST_PART))
    per_part = cdiv(k_size, max(1, min(wanted, k_size // SHORTEST_PART, MOST_PARTIAL_SUMS // out.size)))
    parts = cdiv(k_size, per_part)
    sums = out if parts == 1 else dev.empty((parts, out.size), np.promote_types(a.dtype, np.float32))
    divisors = (field for value in (*step, n_tiles, m_tiles) for field in divisor(dev, value))
    product = pack(dev, m[0], n_size, k_size, per_part, *m[1:], out.size, *image.shape[2:], *origin, *divisors)
    n_axes, k_axes = (axes_struct(dev, *zip(*axes, strict=True)) for axes in (n, k))
    variant = a.dtype, sums.dtype, max(step) > 1
    dev.launch(
        KERNELS.kernel("convolve", *variant),
        parts * m_tiles * n_tiles,
        THREADS,
        *(sums, a, image, product, n_axes, k_axes),
        host_kernel=KERNELS.kernel("convolve_on_host", *variant),
    )
    if parts > 1:
        sum_into(dev, out, sums, Around(1, parts, out.size))
    return out
