"""What an allocation holds, said in a few words so that it takes no memory."""

from dataclasses import dataclass
from typing import Any

import numpy as np

POISON = 0xFF  # a NaN in every float type, so that a result which depends on unwritten memory shows it


@dataclass(frozen=True)
class Blank:
    """Nothing has been written."""


@dataclass(frozen=True)
class Fill:
    """The bytes of one element, over and over."""

    element: bytes


@dataclass(frozen=True)
class Sequence:
    """Integers, of which number i is `start + i * step`."""

    dtype: np.dtype[Any]
    start: int
    step: int


@dataclass(frozen=True)
class Range:
    """Integers from `low` to `high`, both included. Which element has which value is made up."""

    dtype: np.dtype[Any]
    low: int
    high: int
    attained: bool = True  # False if these are only bounds, which the real values may not come near


@dataclass(frozen=True)
class Unknown:
    """Values that were not worked out."""


@dataclass(frozen=True)
class FloatRange(Unknown):
    """Floats from `low` to `high`. Nothing else is known of them."""

    low: float
    high: float
    attained: bool = True


@dataclass(frozen=True)
class Varied(Unknown):
    """Noise, which one trial of a launch takes for real values."""

    known: FloatRange | None


Contents = Blank | Fill | Sequence | Range | Unknown


def write_out(contents: Contents, memory: np.ndarray[Any, np.dtype[np.uint8]], offset: int = 0) -> None:
    """Put into `memory` the bytes that `contents` has from byte `offset` on. Unknown values become zeros."""
    match contents:
        case Blank():
            memory[:] = POISON
        case Unknown():
            memory[:] = 0
        case Fill(element):
            _copy_elements(
                np.frombuffer(element * (memory.size // len(element) + 2), np.uint8), offset % len(element), memory
            )
        case Sequence(dtype, start, step):
            first, skipped = divmod(offset, dtype.itemsize)
            numbers = np.arange(first, first + memory.size // dtype.itemsize + 2, dtype=np.int64)
            _copy_elements((start + numbers * step).astype(dtype), skipped, memory)
        case Range(dtype, low, high):
            first, skipped = divmod(offset, dtype.itemsize)
            values = np.random.default_rng(first).integers(low, high, memory.size // dtype.itemsize + 2, dtype, True)
            values[0] = high  # offsets go wrong at the top of the range
            _copy_elements(values, skipped, memory)


def _copy_elements(elements: np.ndarray[Any, Any], skipped: int, memory: np.ndarray[Any, Any]) -> None:
    memory[:] = elements.view(np.uint8)[skipped : skipped + memory.size]


def as_range(contents: Contents, dtype: np.dtype[Any], nbytes: int) -> Range | None:
    """The least and greatest value of an allocation of `nbytes` that is read as integers of `dtype`, if known."""
    match contents:
        case Fill(element) if dtype.itemsize % len(element) == 0:
            value = int(np.frombuffer(element * (dtype.itemsize // len(element)), dtype)[0])
            return Range(dtype, value, value)
        case Sequence(start=start, step=step) if contents.dtype == dtype:
            last = start + (nbytes // dtype.itemsize - 1) * step
            return Range(dtype, min(start, last), max(start, last))
        case Range() if contents.dtype == dtype:
            return contents
    return None


def mixed(kept: Contents, kept_nbytes: int, written: Contents, written_nbytes: int) -> Contents:
    """The contents of an allocation of which only a part has been overwritten."""
    if isinstance(written, Fill) and written == kept:
        return kept
    typed = [each.dtype for each in (written, kept) if isinstance(each, Range | Sequence)]
    new = as_range(written, typed[0], written_nbytes) if typed else None
    if new is None or isinstance(kept, Blank):
        return new or Unknown()
    old = as_range(kept, new.dtype, kept_nbytes)
    if old is None:
        return Unknown()
    bounds = [(old.low, old.high), (new.low, new.high)]
    may_be_columns = len({(low, high) for low, high in bounds if low < high}) > 1  # each with a meaning of its own
    return Range(new.dtype, *joined_bounds(bounds), old.attained and new.attained and not may_be_columns)


def joined_bounds(parts: list[tuple[int, int]]) -> tuple[int, int]:
    """The bounds within which to make up the values of several parts together.

    A lone negative number among indices is a marker, such as the label -100 for "ignore". It is left out, since the
    program never had the numbers between it and 0.
    """
    indices = [(low, high) for low, high in parts if not low == high < -1]
    if any(low < high for low, high in indices) and min(low for low, _ in indices) >= 0:
        parts = indices
    return min(low for low, _ in parts), max(high for _, high in parts)
