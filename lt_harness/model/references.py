"""What a reference says about an output, and how far the output may be from that.

A reference answers by window, so that no output is ever needed whole. A plain NumPy function is adapted to do so.
"""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from lt_harness.errors import Fault
from lt_harness.model.dtypes import is_float
from lt_harness.model.lazy import LazyArray
from lt_harness.model.tensors import Array, DType, Shape, Window
from lt_harness.units import MIB, format_bytes

Reader = Callable[[Window], Array]
WHOLE_LIMIT = 128 * MIB
_ELEMENTS_AT_ONCE = 2**20


@dataclass(frozen=True, kw_only=True)
class Tolerance:
    """An error may be `absolute` plus `relative` times the size of the right answer."""

    relative: float | None = None  # None takes the default of the output's dtype
    absolute: float = 0

    def __post_init__(self) -> None:
        for bound in (self.relative, self.absolute):
            if bound is not None and not 0 <= bound < math.inf:
                raise ValueError(f"a tolerance is a finite number, 0 or more, not {bound}")


EXACT = Tolerance(relative=0)  # demands the very bits


def as_tolerance(given: float | Tolerance | None) -> Tolerance:
    """A plain number is a relative bound."""
    return given if isinstance(given, Tolerance) else Tolerance(relative=given)


@dataclass(frozen=True)
class Expected:
    shape: Shape
    values: Reader | None = None  # the right elements of a window
    _: KW_ONLY
    # In place of `values`, where checking is cheaper than computing: given a window and a reader of the actual
    # output, it raises `Mismatch`.
    verifier: Callable[[Window, Reader], None] | None = None
    dtype: DType | None = None  # None accepts any, and compares by value
    view: Shape | None = None  # the shape in which windows are given, if not `shape`
    tile: Shape | None = None  # the windows' shape, if runs of consecutive elements would be costly
    scale: float | None = None  # errors are relative to max(scale, |expected|); by default it comes from the answer

    def __post_init__(self) -> None:
        if (self.values is None) == (self.verifier is None):
            raise TypeError("Expected takes either `values` or `verifier`")


class Mismatch(Exception):
    """A wrong element, at `position` in the output's view."""

    def __init__(self, position: Shape, expected: object, actual: object) -> None:
        super().__init__(position, expected, actual)
        self.position, self.expected, self.actual = position, expected, actual


WindowedReference = Callable[..., Expected | Sequence[Expected]]


@dataclass(frozen=True)
class Summed:
    """In `split`, an output that is a sum over the rows of these inputs, such as the gradient of a weight."""

    inputs: Sequence[int]


Split = Sequence[int] | Sequence[Sequence[int] | Summed]
Compute = Callable[[slice], list[Array]]  # the reference's outputs, for these rows of the inputs that are split


def choose_reference(
    reference: Callable[..., Any] | None, windowed: WindowedReference | None, split: Split
) -> WindowedReference:
    if windowed and not reference and not split:
        return windowed
    if not reference or windowed:
        raise TypeError("an operator takes either `reference`, with `split` if it has one, or `windowed`")
    plain, parts = reference, list[Any](split)
    is_shared = all(isinstance(part, int) for part in parts)
    for part in [parts] if is_shared else parts:
        numbers = part.inputs if isinstance(part, Summed) else part
        if not isinstance(numbers, Sequence) or not all(type(number) is int and number >= 0 for number in numbers):
            raise ValueError(
                "`split` lists the numbers of the inputs to cut into rows, as in [0, 1], or has such a list "
                f"for each output, as in [[0, 1], lt.Summed([0, 1])]; it is not {split!r}"
            )

    def adapted(*inputs: LazyArray, **params: Any) -> list[Expected]:
        if is_shared:
            return _expect(plain, inputs, params, parts)
        outputs = []
        for number, part in enumerate(parts):
            outputs += _expect(plain, inputs, params, part, (number, len(parts)))
        return outputs

    return adapted


def _expect(
    plain: Callable[..., Any],
    inputs: Sequence[LazyArray],
    params: dict[str, Any],
    split: Sequence[int] | Summed,
    only: tuple[int, int] | None = None,
) -> list[Expected]:
    """`only` has the number of the one output that is wanted, and how many there should be."""
    numbers = split.inputs if isinstance(split, Summed) else split
    if max(numbers, default=-1) >= len(inputs):
        raise Fault(f"`split` lists input {max(numbers)}, but there are {len(inputs)}; it counts inputs from 0")
    whole = _read_whole({number: values for number, values in enumerate(inputs) if number not in numbers})

    def compute(rows: slice) -> list[Array]:
        arrays = [whole[number] if number in whole else values[rows] for number, values in enumerate(inputs)]
        answer = plain(*arrays, **params)
        outputs = answer if isinstance(answer, tuple | list) else [answer]
        if only and len(outputs) != only[1]:
            raise Fault(f"`split` describes {only[1]} outputs, but the reference returns {len(outputs)}")
        return [np.asarray(output) for output in ([outputs[only[0]]] if only else outputs)]

    if not numbers:
        return [Expected(array.shape, array.__getitem__) for array in compute(slice(None))]
    return (_summed if isinstance(split, Summed) else _by_rows)(compute, [inputs[number] for number in numbers])


def _read_whole(inputs: dict[int, LazyArray]) -> dict[int, Array]:
    nbytes = sum(values.size * values.dtype.itemsize for values in inputs.values())
    if nbytes > WHOLE_LIMIT:
        raise Fault(
            f"the reference would be given {format_bytes(nbytes)} at once, and the limit is "
            f"{format_bytes(WHOLE_LIMIT)}; declare the operator with `split=` or `windowed=`"
        )
    return {number: values[()] for number, values in inputs.items()}


def _count_rows(inputs: Sequence[LazyArray]) -> int:
    lengths = {values.shape[:1] for values in inputs}
    if len(lengths) > 1 or () in lengths:
        raise Fault(f"the inputs in `split` must have the same first axis, not shapes {[x.shape for x in inputs]}")
    rows = inputs[0].shape[0]
    row_bytes = sum(values.size * values.dtype.itemsize for values in inputs) // max(1, rows)
    if row_bytes > WHOLE_LIMIT:
        raise Fault(f"a row takes {format_bytes(row_bytes)}, too much for `split=`; declare a `windowed=` reference")
    return rows


def _summed(compute: Compute, inputs: Sequence[LazyArray]) -> list[Expected]:
    rows = _count_rows(inputs)
    (first,) = compute(slice(0, 1))
    step = max(1, _ELEMENTS_AT_ONCE * rows // max(1, *(values.size for values in inputs)))

    @functools.cache
    def total() -> Array:
        sums = np.zeros(first.shape, np.float64 if is_float(first.dtype) else np.int64)
        for start in range(0, rows, step):
            (part,) = compute(slice(start, start + step))
            if part.shape != first.shape:
                raise Fault("the shape of an output that is `Summed` must not depend on the number of rows")
            sums += part.astype(sums.dtype)
        return sums

    return [Expected(first.shape, lambda window: total()[window])]


def _by_rows(compute: Compute, inputs: Sequence[LazyArray]) -> list[Expected]:
    rows = _count_rows(inputs)
    first_rows = compute(slice(0, 1))
    if any(array.shape[:1] != (min(1, rows),) for array in first_rows):
        raise Fault(
            "with `split`, the reference must return one row of each output for each row that it is given; "
            "mark an output that adds up the rows with lt.Summed"
        )
    widest = max(1, *(array.size for array in first_rows), *(values.size // max(1, rows) for values in inputs))

    def output(number: int, row_shape: tuple[int, ...]) -> Expected:
        def values(window: Window) -> Array:
            return compute(window[0])[number][:, *window[1:]]

        return Expected((rows, *row_shape), values, tile=(max(1, _ELEMENTS_AT_ONCE // widest), *row_shape))

    return [output(number, array.shape[1:]) for number, array in enumerate(first_rows)]
