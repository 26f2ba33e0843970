"""Descriptions of a case's inputs: plain data, from which any window can be made given a seed."""

import hashlib
import math
from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np
import numpy.typing as npt

from lt_harness.model.dtypes import supported_dtype
from lt_harness.model.lazy import TABLE_SIZE, LazyArray, mix
from lt_harness.model.tensors import Array, DType, Shape, as_shape

BOUNDARY_SIZES = {
    "over-2p30": 2**30 + 7,
    "at-2p31-limit": 2**31 - 1,
    "over-2p31": 2**31 + 11,
    "over-2p32": 2**32 + 15,
    "5-billion": 5_000_000_003,
}
_DEFAULT_RANGES = {"f": (-1, 1), "b": (0, 1)}


class Input(Protocol):
    @property
    def shape(self) -> Shape: ...

    @property
    def dtype(self) -> DType: ...

    def values(self, seed: int, position: int) -> LazyArray:
        """The elements for this seed, as the case's input number `position`."""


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
        self.whole = whole or self.dtype.kind != "f"
        bounds: tuple[float, float] = range or _DEFAULT_RANGES.get(self.dtype.kind, (0, 99))
        self.low, self.high = bounds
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
        key = int.from_bytes(hashlib.blake2b(f"{seed}/{position}".encode(), digest_size=8).digest())
        bits = mix(np.arange(min(math.prod(self.shape), TABLE_SIZE)), key)
        table = self._whole_numbers(bits) if self.whole else self._fractions(bits)
        return LazyArray(self.shape, table, key, self.planted)

    def _fractions(self, bits: Array) -> Array:
        table: Array = (self.low + (bits >> np.uint64(11)) * 2.0**-53 * (self.high - self.low)).astype(self.dtype)
        if self.low < self.high:
            table[table >= self.high] = self.low  # rounding must not reach the open end
        return table

    def _whole_numbers(self, bits: Array) -> Array:
        low, high = int(self.low), int(self.high)
        offsets = bits % np.uint64(min(high - low + 1, 2**64 - 1))
        if bits.size > 1:
            # Among the first few, so that a prefix of a long input has them too.
            first = int(bits[0] % np.uint64(min(bits.size, 16) - 1))
            offsets[first : first + 2] = high - low, 0
        table: Array = (offsets + np.uint64(low % 2**64)).view(np.int64).astype(self.dtype)
        return table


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
    """Values to plant around 2^31, 2^32 and the end: `first`, then `step` further at each later position.

    Random data alone puts the maximum of a long row near its start, where narrow indices are still right.
    """
    spots = {edge + offset for edge in (2**31, 2**32, size - 2) for offset in (-2, -1, 0, 1)}
    return {spot: first + step * rank for rank, spot in enumerate(sorted(s for s in spots if 0 <= s < size))}


def _check_holds(dtype: DType, value: float) -> None:
    if dtype.kind in "iu" and not np.iinfo(dtype).min <= value <= np.iinfo(dtype).max:
        raise ValueError(f"{dtype} cannot hold {value:,}; use a wider dtype")
