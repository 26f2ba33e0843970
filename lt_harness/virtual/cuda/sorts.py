"""The sorts of plain numbers, which no code of the user's takes part in."""

import ctypes
from typing import NamedTuple

import numpy as np

from lt_harness.model.tensors import Array
from lt_harness.verdicts.kinds import FindingKind
from lt_harness.virtual.contents import Contents, Fill, Range, Sequence
from lt_harness.virtual.cuda.arrays import HostArray, TypedMemory
from lt_harness.virtual.cuda.calls import InvalidCall


class HostSort(ctypes.Structure):
    """A `RadixSort` of include/lt_sorts.h."""

    _fields_ = (
        *((name, HostArray) for name in ("keys_in", "keys_out", "values_in", "values_out", "begins", "ends")),
        *((name, ctypes.c_int64) for name in ("is_descending", "begin_bit", "end_bit", "is_in_place")),
    )


class Moved(NamedTuple):
    source: TypedMemory
    target: TypedMemory


class SegmentBounds(NamedTuple):
    begins: TypedMemory
    ends: TypedMemory


def sort(function: str, request: HostSort, moved: list[Moved], segments: SegmentBounds | None) -> bool:
    """The first of `moved` has the keys. Returns whether the values were really sorted."""
    keys = moved[0].source
    deciding = [keys, *(segments or ())]
    is_guess = any(array.allocation.made_up for array in deciding)
    if not request.is_in_place and any(source.overlaps(target) for source, target in moved):
        raise InvalidCall(FindingKind.INVALID_CALL, f"{function} is given an output that overlaps its input")
    has_segments = segments is not None and _has_valid_segments(function, keys.length, segments)
    if all(array.allocation.is_small for array in (*deciding, *(array for pair in moved for array in pair))):
        positions, numbers = _in_segments(keys.length, segments if has_segments else None)
        order = positions[np.lexsort((_radix(keys.values(), request)[positions], numbers))]
        for source, target in moved:
            values = target.values()
            values[positions] = source.values()[order]
            target.store(values, is_guess or source.allocation.made_up)
        return True

    is_by_value = not segments and request.end_bit - request.begin_bit == 8 * keys.dtype.itemsize
    for number, (source, target) in enumerate(moved):
        contents, known = source.contents(), source.range()
        is_exact = isinstance(contents, Fill)
        if known and not is_exact and number:
            contents = known
        elif known and not is_exact:
            is_exact = is_by_value and isinstance(contents, Sequence)
            contents = _in_order(known, keys.length, bool(request.is_descending), is_by_value)
        target.describe(contents, source.allocation.made_up or not is_exact)
    return False


def _in_order(known: Range, count: int, is_descending: bool, is_by_value: bool) -> Contents:
    """Keys that must repeat cannot be described in order, so they are not values that the program could have had."""
    step = (known.high - known.low) // max(count - 1, 1)
    if not (step and is_by_value and known.attained):
        return Range(known.dtype, known.low, known.high, attained=False)
    if is_descending:
        return Sequence(known.dtype, known.high, -step)
    return Sequence(known.dtype, known.high - step * (count - 1), step)


def _has_valid_segments(function: str, count: int, segments: SegmentBounds) -> bool:
    """Raises InvalidCall for real offsets that are wrong. Says no to made-up ones that are, and to those not stored."""
    if not all(array.allocation.is_small for array in segments):
        return False
    begins, ends = (array.values().astype(np.int64) for array in segments)
    lengths = np.maximum(ends - begins, 0)
    is_outside = (lengths > 0) & ((begins < 0) | (ends > count))
    if not is_outside.any() and lengths.sum() <= count:
        return True
    if any(array.allocation.made_up for array in segments):
        return False
    if not is_outside.any():
        raise InvalidCall(FindingKind.INVALID_CALL, f"{function} is given segments that overlap")
    first = int(is_outside.argmax())
    raise InvalidCall(
        FindingKind.OUT_OF_BOUNDS,
        f"out of bounds: {function} is given a segment from {begins[first]:,} to {ends[first]:,}, "
        f"among {count:,} items",
    )


def _in_segments(count: int, segments: SegmentBounds | None) -> tuple[Array, Array]:
    """Returns the positions that lie in a segment, and the number of each one's segment."""
    if segments is None:
        return np.arange(count), np.zeros(count, np.int8)
    begins, ends = (array.values().astype(np.int64) for array in segments)
    lengths = np.maximum(ends - begins, 0)
    numbers = np.arange(lengths.size).repeat(lengths)
    return np.arange(numbers.size) + (begins - (lengths.cumsum() - lengths))[numbers], numbers


def _radix(keys: Array, request: HostSort) -> Array:
    """Returns unsigned integers whose order is that of the sort."""
    bits = 8 * keys.dtype.itemsize
    words, sign = keys.view(f"u{keys.dtype.itemsize}").astype(np.uint64), np.uint64(1 << bits - 1)
    if keys.dtype.kind == "f":
        words[words == sign] = 0  # the two zeros are equal
        words = np.where(words & sign, ~words, words | sign)
    elif keys.dtype.kind == "i":
        words ^= sign
    digits = words >> np.uint64(request.begin_bit) & np.uint64(2 ** (request.end_bit - request.begin_bit) - 1)
    return ~digits if request.is_descending else digits
