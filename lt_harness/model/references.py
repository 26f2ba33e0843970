"""Makes a plain NumPy function answer by window."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lt_harness.errors import Fault
from lt_harness.model.expected import Expected
from lt_harness.model.lazy import LazyArray
from lt_harness.model.tensors import Array, Window
from lt_harness.units import MIB, format_bytes

WindowedReference = Callable[..., Expected | Sequence[Expected]]
WHOLE_LIMIT = 128 * MIB
_ELEMENTS_AT_ONCE = 2**20


def choose_reference(
    reference: Callable[..., Any] | None, windowed: WindowedReference | None, split: Sequence[int]
) -> WindowedReference:
    if windowed and not reference and not split:
        return windowed
    if not reference or windowed:
        raise TypeError("an operator takes either `reference`, with `split` if it has one, or `windowed`")
    plain = reference

    def adapted(*inputs: LazyArray, **params: Any) -> list[Expected]:
        whole = _read_whole({number: values for number, values in enumerate(inputs) if number not in split})

        def compute(rows: slice) -> list[Array]:
            answer = plain(*(whole[n] if n in whole else values[rows] for n, values in enumerate(inputs)), **params)
            return [np.asarray(array) for array in (answer if isinstance(answer, tuple | list) else [answer])]

        if split:
            return _by_rows(compute, [inputs[number] for number in split])
        return [Expected(array.shape, array.__getitem__) for array in compute(slice(None))]

    return adapted


def _read_whole(inputs: dict[int, LazyArray]) -> dict[int, Array]:
    if (nbytes := sum(values.size * values.dtype.itemsize for values in inputs.values())) > WHOLE_LIMIT:
        raise Fault(
            f"the reference would be given {format_bytes(nbytes)} at once, and the limit is "
            f"{format_bytes(WHOLE_LIMIT)}; declare the operator with `split=` or `windowed=`"
        )
    return {number: values[()] for number, values in inputs.items()}


def _by_rows(compute: Callable[[slice], list[Array]], inputs: Sequence[LazyArray]) -> list[Expected]:
    lengths = {values.shape[:1] for values in inputs}
    if len(lengths) > 1 or () in lengths:
        raise Fault(f"the inputs in `split` must have the same first axis, not shapes {[x.shape for x in inputs]}")
    rows = inputs[0].shape[0]
    if (row_bytes := sum(x.size * x.dtype.itemsize for x in inputs) // max(1, rows)) > WHOLE_LIMIT:
        raise Fault(f"a row takes {format_bytes(row_bytes)}, too much for `split=`; declare a `windowed=` reference")
    first_rows = compute(slice(0, 1))
    if any(array.shape[:1] != (min(1, rows),) for array in first_rows):
        raise Fault("with `split`, the reference must return one row of each output for each row that it is given")
    widest = max(1, *(array.size for array in first_rows), *(values.size // max(1, rows) for values in inputs))

    def output(number: int, row_shape: tuple[int, ...]) -> Expected:
        def values(window: Window) -> Array:
            return compute(window[0])[number][:, *window[1:]]

        return Expected((rows, *row_shape), values, tile=(max(1, _ELEMENTS_AT_ONCE // widest), *row_shape))

    return [output(number, array.shape[1:]) for number, array in enumerate(first_rows)]
