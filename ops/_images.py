"""Windows that slide over a batch of images, laid out as (batch, channels, height, width)."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

import lt_harness as lt

LONGEST_SIDE = 2**30  # coordinates within an image are ints in every build
REFERENCE_ELEMENTS = 2**19


@dataclass(frozen=True)
class Sliding:
    image: Sequence[int]
    kernel: Sequence[int]
    stride: Sequence[int]
    pad: Sequence[int]

    def __post_init__(self) -> None:
        if len(self.image) != 4:
            raise ValueError(f"images have shape (batch, channels, height, width), not {tuple(self.image)}")
        for name, pair, least in (("kernel", self.kernel, 1), ("stride", self.stride, 1), ("pad", self.pad, 0)):
            if len(pair) != 2 or not least <= min(pair) <= max(pair) <= LONGEST_SIDE:
                raise ValueError(f"{name} must be two whole numbers from {least} to {LONGEST_SIDE:,}, not {pair}")
        if max(self.padded) > LONGEST_SIDE:
            raise ValueError(f"a padded image of {self.padded} has a side over the limit of {LONGEST_SIDE:,}")
        if min(self.out) < 1:
            raise ValueError(f"a kernel of {tuple(self.kernel)} does not fit in a padded image of {self.padded}")

    @property
    def padded(self) -> lt.Shape:
        return tuple(side + 2 * pad for side, pad in zip(self.image[2:], self.pad, strict=True))

    @property
    def out(self) -> lt.Shape:
        return tuple((n - k) // s + 1 for n, k, s in zip(self.padded, self.kernel, self.stride, strict=True))

    def taps(self) -> Iterator[tuple[int, int, lt.Window]]:
        """Each place in the kernel, with the part of padded images that it meets."""
        for y, x in itertools.product(*map(range, self.kernel)):
            parts = (slice(at, at + n * s, s) for at, n, s in zip((y, x), self.out, self.stride, strict=True))
            yield y, x, (slice(None), slice(None), *parts)

    def with_padding(self, images: lt.Array, value: float = 0) -> lt.Array:
        return np.pad(images, [(0, 0), (0, 0), *((pad, pad) for pad in self.pad)], constant_values=value)

    def without_padding(self, images: lt.Array) -> lt.Array:
        (top, left), (height, width) = self.pad, self.image[2:]
        return images[:, :, top : top + height, left : left + width]


def images_at_once(*shapes: Sequence[int]) -> int:
    return max(1, REFERENCE_ELEMENTS // max(1, *(math.prod(shape[1:]) for shape in shapes)))


def expect_by_image(
    shape: lt.Shape, dtype: lt.DType, source: Sequence[int], compute: Callable[[slice], lt.Array]
) -> lt.Expected:
    """For an output whose images depend on no others. `compute` makes some of them, whole."""
    tile = images_at_once(shape, source), *shape[1:]
    return lt.Expected(shape, lambda window: compute(window[0])[:, *window[1:]], dtype=dtype, tile=tile)
