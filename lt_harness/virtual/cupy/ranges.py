"""What is known of the result of one of CuPy's own kernels, when its values are not computed.

Integers keep their range, since they may be indices. Floats keep theirs, since indices are made from them.
"""

import itertools
import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from lt_harness.virtual.contents import Fill, FloatRange, Range, Sequence, as_range
from lt_harness.virtual.cupy.views import ArraySummary, ArrayView, as_integers

Operand = ArrayView | np.generic


class Interval(NamedTuple):
    low: Any
    high: Any
    attained: bool = True


def _same(value: Any) -> Any:
    return value


# Each of these is at its extremes where its operands are at theirs.
_MONOTONIC: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("copy", "fill", "positive", "mod1"), _same),
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "negative": operator.neg,
    "true_divide": operator.truediv,
    "floor_divide": operator.floordiv,
    "left_shift": lambda value, bits: value << min(bits, 64),
    "right_shift": operator.rshift,
    "minimum": min,
    "maximum": max,
    "clip": lambda value, low, high: min(max(value, low), high),
    "floor": math.floor,
    "ceil": math.ceil,
    "trunc": math.trunc,
    "rint": round,
    "sqrt": math.sqrt,
    "scale": lambda low, high, fraction: low + fraction * (high - low),
}
_LINEAR = ("copy", "positive", "add", "subtract", "multiply", "negative")
# The values of these come from their first array.
_SELECTING = ("take", "take_scalar", "getitem_mask", "min", "max", "nanmin", "nanmax")
_POSITIONS = ("argmin", "argmax", "nanargmin", "nanargmax")
# On made-up values these answer that all is well, so that a program goes on to its later launches.
_GUESSES = {"all": 1, "any": 0}
SCANS = ("bsum_shfl", "bsum_smem", "scan_naive", "scan_btree")


def summary_of(operation: str, inputs: list[Operand], output: ArrayView) -> ArraySummary | None:
    """Returns None where nothing is known. `operation` is the kernel's name, less `cupy_` and the types."""
    if operation == "arange" and all(isinstance(each, np.integer) for each in inputs):
        return _sequence(int(inputs[0]), int(inputs[1]), output)  # type: ignore[arg-type]
    if operation in _LINEAR and (linear := _linear(operation, inputs, output)):
        return linear
    if operation.startswith("scan_") and (step := _constant(inputs[-1])) is not None:
        return _sequence(step, step, output)
    if operation.startswith("sum") and (term := _constant(inputs[0])) is not None and isinstance(inputs[0], ArrayView):
        return _sequence(term * (inputs[0].size // output.size), 0, output)
    if operation in _GUESSES:
        return _truth(operation, inputs[0])
    interval = _interval_of_result(operation, inputs, output)
    return _as_summary(interval, output)


def _truth(operation: str, operand: Operand) -> ArraySummary:
    if (constant := _constant(operand)) is not None:
        return ArraySummary(Fill(bytes([bool(constant)])), made_up=False)
    return ArraySummary(Range(np.dtype(np.uint8), _GUESSES[operation], _GUESSES[operation]))


def _interval_of_result(operation: str, inputs: list[Operand], output: ArrayView) -> Interval | None:
    intervals = [_interval(each) for each in inputs]
    largest = max((each.size for each in inputs if isinstance(each, ArrayView)), default=1)
    match operation, intervals:
        case "arange" | "linspace", [Interval(start), Interval(step)]:
            return _hull([start, start + step * (output.size - 1)])
        case "min" | "nanmin", [Interval(low, _, attained)] if output.size == 1:
            return Interval(low, low, attained)
        case "max" | "nanmax", [Interval(_, high, attained)] if output.size == 1:
            return Interval(high, high, attained)
        case _ if operation in _SELECTING:
            return intervals[0]
        case _ if operation in _POSITIONS:
            return Interval(0, largest // output.size - 1)
        case "nonzero_kernel" | "nonzero_kernel_incomplete_scan", _ if isinstance(inputs[0], ArrayView):
            return Interval(0, max(inputs[0].shape, default=1) - 1, len(inputs[0].shape) == 1)
        case "sum" | "sum_with_dtype" | "bsum_shfl" | "bsum_smem", [Interval(low, high)]:
            terms = -(-largest // output.size)
            return Interval(low * terms, high * terms, False)
        case "scan_naive" | "scan_btree", [_, Interval(low, high)]:
            return _hull([low, high, low * output.size, high * output.size], False)
        case "remainder", [dividend, Interval(low, high)] if low > 0:
            if dividend and 0 <= dividend.low <= dividend.high < low:
                return dividend
            return Interval(0, high - (as_integers(output.dtype) is not None), dividend is None or dividend.attained)
        case "bitwise_and", [_, Interval(low, high)] if low >= 0:
            return Interval(0, high, low == high)
        case "absolute", [Interval(low, high, attained)]:
            return Interval(max(0, low, -high), max(-low, high), attained)
        case "where", [_, Interval() as first, Interval() as second]:
            return _hull([*first[:2], *second[:2]], first.attained and second.attained)
        case "clip", [None, Interval(low), Interval(_, high)]:
            return Interval(low, high)
        case "true_divide" | "floor_divide", [_, Interval(low, high)] if low <= 0 <= high:
            return None
    known = [each for each in intervals if each]
    if operation not in _MONOTONIC or len(known) < len(intervals):
        return None
    try:
        corners = [_MONOTONIC[operation](*each) for each in itertools.product(*(each[:2] for each in known))]
    except (ValueError, OverflowError):
        return None
    # Two arrays may depend on each other, as in `ends - starts`.
    varying = [each for each in known if each.low != each.high]
    return _hull(corners, all(each.attained for each in known) and (len(varying) <= 1 or operation == "add"))


def _hull(values: list[Any], attained: bool = True) -> Interval:
    return Interval(min(values), max(values), attained)


def _interval(operand: Operand) -> Interval | None:
    if not isinstance(operand, ArrayView):
        is_number = operand.dtype.kind in "biuf" and np.isfinite(operand)
        return Interval(operand.item(), operand.item()) if is_number else None
    (contents, made_up), integers = operand.summary(), as_integers(operand.dtype)
    if integers is not None and (reach := as_range(contents, integers, operand.nbytes)):
        return Interval(reach.low, reach.high, reach.attained)
    if isinstance(contents, Fill) and not made_up:
        return _interval(np.frombuffer(contents.element, operand.dtype)[0])
    if isinstance(contents, FloatRange):
        return Interval(contents.low, contents.high, contents.attained)
    return Interval(0, 1) if operand.dtype.kind == "b" else None


def _as_summary(interval: Interval | None, output: ArrayView) -> ArraySummary | None:
    if output.dtype.kind == "b":
        return ArraySummary(Range(np.dtype(np.uint8), 0, 1))
    if interval is None or not math.isfinite(interval.high - interval.low):
        return None
    if output.dtype.kind == "f":
        return ArraySummary(FloatRange(float(interval.low), float(interval.high), interval.attained))
    low, high = int(interval.low), int(interval.high)
    return ArraySummary(Range(output.dtype, low, high, interval.attained)) if _fits(output, low, high) else None


def _fits(output: ArrayView, *values: int) -> bool:
    limits = np.iinfo(output.dtype) if output.dtype.kind in "iu" else None
    return limits is not None and all(limits.min <= value <= limits.max for value in values)


def _sequence(start: int, step: int, output: ArrayView) -> ArraySummary | None:
    last = start + step * (output.size - 1)
    if not _fits(output, start, last):
        return _as_summary(_hull([start, last]), output)
    element = output.dtype.type(start).tobytes()
    return ArraySummary(Sequence(output.dtype, start, step) if step else Fill(element), made_up=False)


def _progression(operand: Operand) -> tuple[int, int] | None:
    """Returns the start and the step of real integers that are evenly spaced."""
    integers = as_integers(operand.dtype)
    if integers is None:
        return None
    if not isinstance(operand, ArrayView):
        return int(operand), 0
    match operand.summary():
        case ArraySummary(Fill(element), False):
            return int(np.frombuffer(element, integers)[0]), 0
        case ArraySummary(Sequence(_, start, step), False):
            return start, step
    return None


def _constant(operand: Operand) -> int | None:
    progression = _progression(operand)
    return progression[0] if progression and not progression[1] else None


def _linear(operation: str, inputs: list[Operand], output: ArrayView) -> ArraySummary | None:
    known = [progression for each in inputs if (progression := _progression(each))]
    if len(known) < len(inputs) or (operation == "multiply" and all(step for _, step in known)):
        return None
    first, second = (_MONOTONIC[operation](*(start + n * step for start, step in known)) for n in (0, 1))
    return _sequence(first, second - first, output)
