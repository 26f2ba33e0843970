"""Descriptions of a case's inputs: plain data, from which any window can be made given a seed."""

import hashlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np
import numpy.typing as npt

from lt_harness.model.dtypes import element_type, is_float, supported_dtype
from lt_harness.model.lazy import TABLE_SIZE, LazyArray, mix
from lt_harness.model.tensors import Array, DType, Shape, as_shape

BOUNDARY_SIZES = {
    "over-2p30": 2**30 + 7,
    "at-2p31-limit": 2**31 - 1,
    "over-2p31": 2**31 + 11,
    "over-2p32": 2**32 + 15,
    "5-billion": 5_000_000_003,
}


class Input(Protocol):
    @property
    def shape(self) -> Shape: ...

    @property
    def dtype(self) -> DType: ...

    def values(self, seed: int, position: int) -> LazyArray:
        """Returns the elements for this seed, as the case's input number `position`."""


class Random:
    """Pseudo-random elements: floats in [-1, 1) and integers in [0, 99], or within `range`.

    Whole numbers include both ends of their range. `whole` gives floats such values, whose sums are exact
    in any order. `plant` puts chosen values at flat positions; negative positions count from the end.
    """

    def __init__(
        self,
        shape: int | Sequence[int],
        dtype: npt.DTypeLike = "float32",
        *,
        range: tuple[float, float] | None = None,
        whole: bool = False,
        plant: Mapping[int, float] | None = None,
    ) -> None:
        self.shape = as_shape(shape)
        self.dtype = supported_dtype(dtype)
        self.whole = whole or not is_float(self.dtype)
        self.low, self.high = range or default_range(self.dtype)
        if not self.low <= self.high:
            raise ValueError(f"range {range} is empty: give (low, high)")
        size = math.prod(self.shape)
        for position in plant or {}:
            if not -size <= position < size:
                raise ValueError(f"cannot plant a value at position {position:,} of {size:,} elements")
        self.planted = {position % size: value for position, value in (plant or {}).items()}
        for value in (self.low, self.high, *self.planted.values()):
            _check_holds(self.dtype, value)

    def values(self, seed: int, position: int) -> LazyArray:
        values = random_values(self.shape, self.dtype, (self.low, self.high), self.whole, seed, position)
        return replace(values, planted=self.planted)


class Given:
    """These very elements, for small cases that spell out their data."""

    def __init__(self, elements: npt.ArrayLike, dtype: npt.DTypeLike | None = None) -> None:
        given = np.asarray(elements, dtype)
        self.shape: Shape = given.shape
        self.dtype = supported_dtype(given.dtype)
        self._array = given.astype(self.dtype, order="C")  # in this machine's byte order

    def values(self, seed: int, position: int) -> LazyArray:
        return LazyArray(self.shape, self._array.ravel())


def peaks(size: int, first: float, step: float = 1) -> dict[int, float]:
    """Returns values to plant around 2^31, 2^32 and the end: `first`, then `step` further at each later position.

    Random data alone puts the maximum of a long row near its start, where narrow indices are still right.
    """
    around_edges = {edge + offset for edge in (2**31, 2**32, size - 2) for offset in (-2, -1, 0, 1)}
    positions = sorted(position for position in around_edges if 0 <= position < size)
    return {position: first + step * rank for rank, position in enumerate(positions)}


def default_range(dtype: DType) -> tuple[float, float]:
    if is_float(dtype):
        return -1, 1
    return (0, 1) if dtype.kind == "b" else (0, 99)


def random_values(
    shape: Shape, dtype: DType, bounds: tuple[float, float], whole: bool, seed: int, position: int
) -> LazyArray:
    """Returns the elements of input number `position`. Whole numbers include the upper bound, and others do not."""
    key = int.from_bytes(hashlib.blake2b(f"{seed}/{position}".encode(), digest_size=8).digest())
    bits = mix(np.arange(min(math.prod(shape), TABLE_SIZE)), key)
    low, high = bounds
    table = _whole_numbers(bits, dtype, int(low), int(high)) if whole else _fractions(bits, dtype, low, high)
    return LazyArray(shape, table, key)


def _fractions(bits: Array, dtype: DType, low: float, high: float) -> Array:
    from_0_to_1 = (bits >> np.uint64(11)) * 2.0**-53
    table: Array = (low + from_0_to_1 * (high - low)).astype(dtype)
    if low < high:
        table[table >= high] = low  # rounding must not reach the open end
    return table


def _whole_numbers(bits: Array, dtype: DType, low: int, high: int) -> Array:
    offsets = bits % np.uint64(min(high - low + 1, 2**64 - 1))
    if bits.size > 1:
        # Both ends are put among the first few, so that a prefix of a long input has them too.
        first = int(bits[0] % np.uint64(min(bits.size, 16) - 1))
        offsets[first : first + 2] = high - low, 0
    table: Array = (offsets + np.uint64(low % 2**64)).view(np.int64).astype(dtype)
    return table


def _check_holds(dtype: DType, value: float) -> None:
    lowest, highest = element_type(dtype).limits
    if dtype.kind in "iu" and not lowest <= value <= highest:
        raise ValueError(f"{dtype} cannot hold {value:,}; use a wider dtype")
