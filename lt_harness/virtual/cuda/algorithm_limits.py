"""Whether the data could take an algorithm past the end of its output, or past the limit of a count or a sum."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lt_harness.model.tensors import DType
from lt_harness.verdicts.findings import Finding
from lt_harness.verdicts.kinds import FindingKind
from lt_harness.virtual.contents import Blank, Fill, Sequence
from lt_harness.virtual.cuda.algorithm_results import SUMS, HostResult, ResultRule, fits
from lt_harness.virtual.cuda.arrays import HostArray, TypedMemory

WIDEN = "give it 64-bit values, and a 64-bit output"


class Risk(NamedTuple):
    finding: Finding
    is_certain: bool
    question: str  # that is left open, if it is not certain


class OutputLimits:
    """Make it before the launch, which may overwrite the input, and ask it once a sample has run."""

    def __init__(self, function: str, result: HostResult, locate: Callable[[HostArray], TypedMemory | None]) -> None:
        self._function, self._result, self._output = function, result, locate(result.output)
        source = locate(result.input)
        is_judged = result.rule in (ResultRule.COUNT, ResultRule.KEPT, ResultRule.PART_SUMS)
        self._is_uniform = is_judged and _is_uniform(source)
        self._was_clear = bool(self._is_uniform and self._output and _is_clear(self._output, result))
        self._sums: list[int] = []
        if result.rule == ResultRule.PART_SUMS and source and (known := source.range()):
            terms, is_exact = _longest_part(locate(result.keys), locate(result.ends), source.length)
            self._sums = [result.initial + terms * each for each in (known.high, known.low)]
            self._is_uniform &= is_exact
        elif result.rule in SUMS and source and not _has_exact_sum(source) and (known := source.range()):
            terms = source.length - (result.rule == ResultRule.EXCLUSIVE_SUMS)
            self._sums = [result.initial + terms * each for each in (known.high, known.low)]

    def may_keep_more(self) -> bool:
        """Says whether the whole input may give more outputs than the sample has."""
        return self._result.rule == ResultRule.KEPT and self._counts_all() is not False

    def of_length(self, if_all_are_kept: Finding) -> Risk:
        question = f"{self._function} passes the end of its output, which is short of {self._result.input.count:,}"
        return Risk(if_all_are_kept, bool(self._counts_all()), question)

    def of_type(self) -> Risk | None:
        result = self._result
        is_count = result.rule in (ResultRule.COUNT, ResultRule.KEPT) and result.output.has_integers
        if is_count and not fits(result.input.count, result.output.dtype) and self._counts_all() is not False:
            return self._overflow("counts", result.input.count, result.output.dtype, bool(self._counts_all()))
        dtypes = [each.dtype for each in (result.accumulator, result.output) if each.has_integers]
        for total in self._sums if result.accumulator.has_integers else ():
            for dtype in dtypes:
                if dtype.kind == "i" and not fits(total, dtype):  # an unsigned sum may be a checksum
                    return self._overflow("adds", total, dtype, self._is_uniform)
        return None

    def _counts_all(self) -> bool | None:
        """Equal values all count, or else at most one does, and a sample shows which. None if it is not known."""
        output = self._output
        if not (self._is_uniform and output and output.allocation.is_small and (known := output.range())):
            return None
        is_the_samples = self._was_clear or output.allocation.contents is None
        return known.high > 1 if is_the_samples or known.high <= 1 else None

    def _overflow(self, verb: str, total: int, dtype: DType, is_certain: bool) -> Risk:
        kind = FindingKind.SIGNED_OVERFLOW if dtype.kind == "i" else FindingKind.UNSIGNED_WRAP
        what = f"{self._function} {verb} up to {total:,}, which does not fit {dtype}"
        return Risk(Finding(kind, None, f"{kind.replace('-', ' ')}: {what}", (), WIDEN), is_certain, what)


def _is_clear(output: TypedMemory, result: HostResult) -> bool:
    """A sample may leave only the range of a whole allocation, which must then hold nothing else."""
    is_alone = result.rule == ResultRule.COUNT or output.nbytes == output.allocation.nbytes
    contents = output.allocation.contents
    return is_alone and (isinstance(contents, Blank) or (isinstance(contents, Fill) and not any(contents.element)))


def _has_exact_sum(array: TypedMemory) -> bool:
    is_stored = array.allocation.contents is None and not array.allocation.made_up
    return is_stored or isinstance(array.contents(), Sequence)


def _is_uniform(array: TypedMemory | None) -> bool:
    if array is None or array.allocation.made_up:
        return False
    return known.low == known.high if (known := array.range()) else isinstance(array.contents(), Fill)


def _longest_part(keys: TypedMemory | None, ends: TypedMemory | None, count: int) -> tuple[int, bool]:
    """Returns a bound on its length, and whether a part is that long. With `ends`, the keys are the beginnings."""
    if keys is None or any(each.allocation.made_up for each in (keys, ends) if each):
        return count, False
    has_values = all(each.allocation.contents is None for each in (keys, ends) if each)
    if has_values and ends:
        return int((ends.values().astype(np.int64) - keys.values()).max()), True
    if has_values:
        values = keys.values()
        return min(count, int(np.diff(np.flatnonzero(np.r_[True, values[1:] != values[:-1], True])).max())), True
    match keys.contents(), ends and ends.contents():
        case Sequence(_, first, step), Sequence(_, end, end_step) if step == end_step:
            return end - first, True
        case Sequence(step=step), None if step:
            return 1, True
    return count, ends is None and _is_uniform(keys)
