"""Descriptions of a case's inputs: plain data, from which any window can be made given a seed."""

import hashlib
import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import numpy.typing as npt

from lt_harness.model.dtypes import element_type, is_float, supported_dtype
from lt_harness.model.layouts import Index, Layout
from lt_harness.model.lazy import TABLE_SIZE, LazyArray, ViewedArray, mix
from lt_harness.model.tensors import Array, DType, Shape, as_shape, reshaped, strided_layout

BOUNDARY_SIZES = {
    "over-2p30": 2**30 + 7,
    "at-2p31-limit": 2**31 - 1,
    "over-2p31": 2**31 + 11,
    "over-2p32": 2**32 + 15,
    "5-billion": 5_000_000_003,
}
_MOST_ORDERED = 2**24  # elements of an input that is made whole


class Input(ABC):
    """Index, reshape or transpose an input to give the operator a view of it."""

    shape: Shape
    dtype: DType

    @abstractmethod
    def values(self, seed: int, position: int) -> LazyArray:
        """Returns the elements for this seed, as the case's input number `position`."""

    @property
    def base(self) -> "Input":
        """Returns the input that takes the memory."""
        return self

    @property
    def layout(self) -> Layout:
        return Layout.contiguous(self.shape)

    def __getitem__(self, index: Index) -> "View":
        return View(self.base, self.layout.indexed(index))

    def reshape(self, *shape: int) -> "View":
        return View(self.base, self.layout.reshaped(reshaped(self.layout.size, shape)))

    def transpose(self, *axes: int) -> "View":
        return View(self.base, self.layout.transposed(axes))

    def as_strided(self, shape: Sequence[int], strides: Sequence[int], offset: int = 0) -> "View":
        """Strides and the offset are in elements, and the offset counts from this input's first."""
        return View(self.base, strided_layout(shape, strides, self.layout.offset + offset, self.base.layout.size))


class View(Input):
    def __init__(self, base: Input, layout: Layout) -> None:
        self._base, self._layout = base, layout
        self.shape, self.dtype = layout.shape, base.dtype

    @property
    def base(self) -> Input:
        return self._base

    @property
    def layout(self) -> Layout:
        return self._layout

    def values(self, seed: int, position: int) -> LazyArray:
        return ViewedArray.of(self._base.values(seed, position), self._layout)


class Random(Input):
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


class Normal(Input):
    """Floats from a normal distribution, kept within the dtype's finite values."""

    def __init__(
        self, shape: int | Sequence[int], dtype: npt.DTypeLike = "float32", *, mean: float = 0, std: float = 1
    ) -> None:
        self.shape, self.dtype = as_shape(shape), supported_dtype(dtype)
        if not is_float(self.dtype) or not math.isfinite(mean) or not 0 <= std < math.inf:
            raise ValueError("normal values need a float dtype, a finite mean, and a finite std of 0 or more")
        self.mean, self.std = mean, std

    def values(self, seed: int, position: int) -> LazyArray:
        key, count = _key(seed, position), min(math.prod(self.shape), TABLE_SIZE)
        radius, turn = _from_0_to_1(mix(np.arange(2 * count), key)).reshape(count, 2).T
        normal = np.sqrt(-2 * np.log1p(-radius)) * np.cos(2 * np.pi * turn)  # the Box-Muller transform
        table = (self.mean + self.std * normal).clip(*element_type(self.dtype).limits)
        return LazyArray(self.shape, table.astype(self.dtype), key)


class _Ordered(Input):
    """Each element depends on the others, so all are made at once."""

    def __init__(self, shape: int | Sequence[int], dtype: npt.DTypeLike, bounds: tuple[float, float] | None) -> None:
        self.shape, self.dtype = as_shape(shape), supported_dtype(dtype)
        self._size = math.prod(self.shape)
        if self._size > _MOST_ORDERED:
            raise ValueError(f"lt.{type(self).__name__} makes up to {_MOST_ORDERED:,} elements; use lt.Random for more")
        default: tuple[float, float] = (-1, 1) if is_float(self.dtype) else (0, max(self._size - 1, 0))
        self.low, self.high = bounds or default
        if not self.low <= self.high:
            raise ValueError(f"range {bounds} is empty: give (low, high)")
        for value in (self.low, self.high):
            _check_holds(self.dtype, value)


class Distinct(_Ordered):
    """Values spread over `range`, in random order, of which no two are equal.

    By default integers are a shuffle of 0 to size - 1, and floats lie from -1 to 1.
    """

    def __init__(
        self, shape: int | Sequence[int], dtype: npt.DTypeLike = "float32", *, range: tuple[float, float] | None = None
    ) -> None:
        super().__init__(shape, dtype, range)
        if (count := self._count()) < self._size:
            raise ValueError(
                f"{self.dtype} has only {count:,} distinct values to give from {self.low} to {self.high}, "
                f"and the input has {self._size:,} elements; widen the range or the dtype"
            )

    def values(self, seed: int, position: int) -> LazyArray:
        steps = max(self._size - 1, 1)
        quotient, remainder = divmod(max(self._count() - 1, 0), steps)
        numbers = np.arange(self._size, dtype=np.uint64)
        ranks = numbers * np.uint64(quotient) + numbers * np.uint64(remainder) // np.uint64(steps)
        if not is_float(self.dtype):
            table = _above(int(self.low), ranks, self.dtype)
        elif self.dtype.itemsize <= 2:
            table = self._narrow_floats()[ranks]
        else:
            table = np.linspace(self.low, self.high, self._size).astype(self.dtype)
        return LazyArray(self.shape, table[np.argsort(mix(numbers, _key(seed, position)))])

    def _count(self) -> int:
        if not is_float(self.dtype):
            return int(self.high) - int(self.low) + 1
        if self.dtype.itemsize <= 2:
            return self._narrow_floats().size
        widest_step = float(np.spacing(np.array(max(abs(self.low), abs(self.high)), self.dtype)))
        return int((self.high - self.low) / widest_step) + 1

    def _narrow_floats(self) -> Array:
        """Returns every value in the range, in order. Evenly spaced ones would soon round to the same."""
        size = self.dtype.itemsize
        with np.errstate(invalid="ignore"):
            every = np.arange(256**size).astype(f"u{size}").view(self.dtype).astype(np.float32)
        is_normal = (every == 0) | (np.abs(every) >= np.finfo(np.float32).smallest_normal)  # fast maths flushes others
        values: Array = np.unique(every[is_normal & (every >= self.low) & (every <= self.high)]).astype(self.dtype)
        return values


class Rising(_Ordered):
    """Values that go from one end of `range` to the other in random steps, of which some may be 0."""

    def __init__(self, shape: int | Sequence[int], dtype: npt.DTypeLike, *, range: tuple[float, float]) -> None:
        super().__init__(shape, dtype, range)

    def values(self, seed: int, position: int) -> LazyArray:
        bits = mix(np.arange(self._size), _key(seed, position))
        if is_float(self.dtype):
            table = (self.low + np.sort(_from_0_to_1(bits)) * (self.high - self.low)).astype(self.dtype)
        else:
            table = np.sort(_whole_numbers(bits, self.dtype, int(self.low), int(self.high)))
        table[-1:], table[:1] = self.high, self.low
        return LazyArray(self.shape, table)


class Given(Input):
    """These very elements, for small cases that spell out their data."""

    def __init__(self, elements: npt.ArrayLike, dtype: npt.DTypeLike | None = None) -> None:
        given = np.asarray(elements, None if dtype is None else supported_dtype(dtype))
        self.shape = given.shape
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
    key = _key(seed, position)
    bits = mix(np.arange(min(math.prod(shape), TABLE_SIZE)), key)
    low, high = bounds
    table = _whole_numbers(bits, dtype, int(low), int(high)) if whole else _fractions(bits, dtype, low, high)
    return LazyArray(shape, table, key)


def _key(seed: int, position: int) -> int:
    return int.from_bytes(hashlib.blake2b(f"{seed}/{position}".encode(), digest_size=8).digest())


def _from_0_to_1(bits: Array) -> Array:
    return (bits >> np.uint64(11)) * 2.0**-53


def _fractions(bits: Array, dtype: DType, low: float, high: float) -> Array:
    table: Array = (low + _from_0_to_1(bits) * (high - low)).astype(dtype)
    if low < high:
        table[table >= high] = low  # rounding must not reach the open end
    return table


def _whole_numbers(bits: Array, dtype: DType, low: int, high: int) -> Array:
    offsets = bits % np.uint64(min(high - low + 1, 2**64 - 1))
    if bits.size > 1:
        # Both ends are put among the first few, so that a prefix of a long input has them too.
        first = int(bits[0] % np.uint64(min(bits.size, 16) - 1))
        offsets[first : first + 2] = high - low, 0
    return _above(low, offsets, dtype)


def _above(low: int, offsets: Array, dtype: DType) -> Array:
    table: Array = (offsets + np.uint64(low % 2**64)).view(np.int64).astype(dtype)
    return table


def _check_holds(dtype: DType, value: float) -> None:
    lowest, highest = element_type(dtype).limits
    is_8_bit_float = is_float(dtype) and dtype.itemsize == 1  # e4m3 has no infinity, and would make it a NaN
    if (dtype.kind in "iu" or (is_8_bit_float and math.isfinite(value))) and not lowest <= value <= highest:
        raise ValueError(f"{dtype} cannot hold {value:,}; use a wider dtype")
