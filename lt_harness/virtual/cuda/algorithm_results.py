"""What is known of an algorithm's output from its input alone, for when only a sample of its loop has run."""

import ctypes
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from lt_harness.model.tensors import DType
from lt_harness.virtual.contents import Contents, Fill, FloatRange, Range, Sequence, Unknown
from lt_harness.virtual.cuda.arrays import HostArray, TypedMemory


class ResultRule(IntEnum):
    """As in include/lt_algorithms.h."""

    UNKNOWN = 0
    SAME_VALUES = 1  # some of the input's, in any order
    SUM = 2
    INCLUSIVE_SUMS = 3
    EXCLUSIVE_SUMS = 4
    COUNT = 5  # of the input's elements
    POSITION = 6  # within the input
    EVEN_STEPS = 7
    NOT_SORTED = 8  # names no output: all that the launch wrote is made up, even if it ran whole
    KEPT = 9  # a count of outputs. A second thread, if there is one, writes the last output that there could be.
    PART_SUMS = 10  # of each run of equal keys, or of each segment
    CHOSEN = 11  # from the input and the initial value: the largest if the step is 1, the least if -1, and else any


SUMS = (ResultRule.SUM, ResultRule.INCLUSIVE_SUMS, ResultRule.EXCLUSIVE_SUMS)


class HostResult(ctypes.Structure):
    """A `Result` of include/lt_algorithms.h."""

    _fields_ = (
        ("rule", ctypes.c_int64),
        *((name, HostArray) for name in ("output", "input", "accumulator")),
        *((name, ctypes.c_int64) for name in ("initial", "step")),
        *((name, HostArray) for name in ("keys", "ends")),
    )


class ExpectedOutput(NamedTuple):
    contents: Contents
    is_exact: bool = False
    total: int | None = None  # the last sum, if the program could really have had it


def forecast(result: HostResult, source: TypedMemory | None) -> ExpectedOutput:
    """`source` is the input, if it lies behind a pointer. It must not have been overwritten yet."""
    rule, count = ResultRule(result.rule), result.input.count
    if rule is ResultRule.SAME_VALUES and source:
        return ExpectedOutput(_same_values(source, result.output))
    if not result.output.has_integers:
        return ExpectedOutput(Unknown())
    dtype = result.output.dtype
    if rule in (ResultRule.COUNT, ResultRule.KEPT, ResultRule.POSITION):
        return ExpectedOutput(_within(dtype, 0, max(count - (rule is ResultRule.POSITION), 0)))
    if rule is ResultRule.EVEN_STEPS:
        return _line(dtype, result.initial, result.step, result.output.count, is_exact=True)
    if rule is ResultRule.CHOSEN and source and (known := source.range()):
        low = (max if result.step > 0 else min)(known.low, result.initial)
        high = (min if result.step < 0 else max)(known.high, result.initial)
        return ExpectedOutput(_within(dtype, low, high))
    if rule in SUMS and source:
        return _sums(rule, source, dtype, result.initial)
    return ExpectedOutput(Unknown())


def _same_values(source: TypedMemory, output: HostArray) -> Contents:
    contents, known = source.contents(), source.range()
    if known and output.has_integers:
        return _within(output.dtype, known.low, known.high)  # which of them are kept is not known
    return contents if isinstance(contents, Fill | FloatRange) and output.dtype == source.dtype else Unknown()


def _sums(rule: ResultRule, source: TypedMemory, dtype: DType, initial: int) -> ExpectedOutput:
    known, contents = source.range(), source.contents()
    if known is None:
        return ExpectedOutput(Unknown())
    terms = source.length - (rule is ResultRule.EXCLUSIVE_SUMS)
    is_real = not source.allocation.made_up
    is_exact = is_real and known.low == known.high
    # Values of the mean size are ones that the program could have had, and their sums rise as offsets must.
    mean = -(-(known.low + known.high) // 2)
    total = initial + terms * mean if known.attained and (known.low >= 0 or is_exact) else None
    if source.allocation.contents is None and is_real:
        total, is_exact = initial + int(source.values()[:terms].sum(dtype=object)), is_exact or rule is ResultRule.SUM
    elif isinstance(contents, Sequence):
        total = initial + terms * contents.start + contents.step * terms * (terms - 1) // 2
        is_exact = is_exact or (is_real and rule is ResultRule.SUM)

    if rule is ResultRule.SUM and is_exact and total is not None:
        return _line(dtype, total, 0, 1, is_exact)._replace(total=total)
    if rule is not ResultRule.SUM and total is not None and (is_exact or known.low >= 0):
        step = mean if is_exact else (total - initial) // max(terms, 1)
        if step or is_exact:
            start = initial + step * (rule is ResultRule.INCLUSIVE_SUMS)
            return _line(dtype, start, step, source.length, is_exact)._replace(total=total)
    low, high = initial + min(known.low * terms, 0), initial + max(known.high * terms, 0)
    return ExpectedOutput(_within(dtype, low, high), total=total)


def _line(dtype: DType, start: int, step: int, count: int, is_exact: bool) -> ExpectedOutput:
    if not (fits(start, dtype) and fits(start + step * (count - 1), dtype)):
        return ExpectedOutput(Unknown())
    return ExpectedOutput(Sequence(dtype, start, step) if step else Fill(np.array(start, dtype).tobytes()), is_exact)


def _within(dtype: DType, low: int, high: int) -> Range:
    limits = np.iinfo(dtype)
    return Range(dtype, min(max(low, limits.min), limits.max), max(min(high, limits.max), limits.min), attained=False)


def fits(value: int, dtype: DType) -> bool:
    return np.iinfo(dtype).min <= value <= np.iinfo(dtype).max
