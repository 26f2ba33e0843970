"""The scratch of a reduction whose blocks must combine their sums, after `setReduceConfig` in PyTorch's Reduce.cuh."""

import math
from collections.abc import Collection
from typing import NamedTuple

import torch

from lt_harness.model.cards import WARP_SIZE, Card

_BLOCK_THREADS = 512
_FEWEST_VALUES, _MOST_VALUES = 16, 256  # for each thread
_VECTOR = 4
_LARGEST_OFFSET = 2**31 - 1


class _Axis(NamedTuple):
    size: int
    stride: int  # of the input, in elements


def reduction_scratch(
    tensor: torch.Tensor, dims: Collection[int], itemsize: int, sum_bytes: int, card: Card
) -> list[int]:
    """Returns the sizes of the buffer and its semaphores, or nothing. One partial sum takes `sum_bytes`."""
    axes = {
        dim: _Axis(*pair) for dim, pair in enumerate(zip(tensor.shape, tensor.stride(), strict=True)) if pair[0] > 1
    }
    reduced = _merged(sorted((axis for dim, axis in axes.items() if dim in dims), key=lambda axis: axis.stride))
    kept = _merged([axis for dim, axis in reversed(axes.items()) if dim not in dims])
    if not tensor.numel() or _count(reduced) < _MOST_VALUES:
        return []
    _halve_until_offsets_fit(reduced, kept, itemsize)
    outputs, inputs = _count(kept), _count(reduced)
    is_along_rows = not kept or reduced[0].stride < kept[0].stride
    across, down, vector = (inputs, outputs, 1) if is_along_rows else (outputs, inputs, 1)
    if is_along_rows and reduced[0].stride == 1 and inputs >= 128 and len(reduced) == 1:
        across //= _VECTOR
    elif not is_along_rows and kept[0].stride == 1:
        vector = math.gcd(_VECTOR, tensor.storage_offset(), kept[0].size, *(each.stride for each in reduced + kept[1:]))
        across //= vector
    width, height = _block_shape(across, down, _BLOCK_THREADS // vector)
    input_step, output_step = (width, 1) if is_along_rows else (1, width)
    if _divided_up(inputs, input_step) < min(height * _FEWEST_VALUES, _MOST_VALUES):
        return []
    values = _divided_up(inputs, input_step * height)
    grid = _divided_up(outputs // vector, output_step)
    target = card.multiprocessors * (card.threads_per_multiprocessor // (width * height))
    if values < _MOST_VALUES or grid > target:
        return []
    blocks = max(min(_divided_up(target, grid), _divided_up(values, _FEWEST_VALUES)), _divided_up(values, _MOST_VALUES))
    return [sum_bytes * outputs * blocks * (1 if is_along_rows else width * vector), 4 * grid] if blocks > 1 else []


def _merged(axes: list[_Axis]) -> list[_Axis]:
    merged = axes[:1]
    for axis in axes[1:]:
        if axis.stride == merged[-1].size * merged[-1].stride:
            merged[-1] = _Axis(merged[-1].size * axis.size, merged[-1].stride)
        else:
            merged.append(axis)
    return merged


def _halve_until_offsets_fit(reduced: list[_Axis], kept: list[_Axis], itemsize: int) -> None:
    """The kernel has 32-bit offsets, so PyTorch gives it a large tensor piece by piece."""
    while True:
        spans = [
            ((axis.size - 1) * axis.stride, axis.size, axes, at)
            for axes in (reduced, kept)
            for at, axis in enumerate(axes)
        ]
        if max(_count(reduced + kept), itemsize * sum(span[0] for span in spans)) <= _LARGEST_OFFSET:
            return
        _, size, axes, at = max(spans, key=lambda span: span[:2])
        axes[at] = axes[at]._replace(size=size - size // 2)


def _block_shape(across: int, down: int, threads: int) -> tuple[int, int]:
    widest, tallest = (min(threads, 1 << max(1, count).bit_length() - 1) for count in (across, down))
    height = min(tallest, threads // min(widest, WARP_SIZE))
    return min(widest, threads // height), height


def _count(axes: list[_Axis]) -> int:
    return math.prod(axis.size for axis in axes)


def _divided_up(count: int, step: int) -> int:
    return -(-count // step)
