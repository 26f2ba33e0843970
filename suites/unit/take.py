import math

import lt_harness as lt

from .._common import FLOATS, NUMBERS, with_specials

MODES = ("clip", "wrap")
INDEX_DTYPES = ("int32", "int64")
Shape = tuple[int, ...]


def picks(shape: Shape, length: int, dtype: str = "int64") -> lt.Random:
    """Repeats, both sides of the axis, and values that a narrower type would turn into good ones."""
    far = 2**32 + 1 if dtype == "int64" else 2**31 - 1
    plant = {-1: far, -2: -far} if math.prod(shape) > 4 else None
    return lt.Random(shape, dtype, range=(-length - 2, 2 * length), plant=plant)


def take(data: lt.Random, index_shape: Shape, axis: int, mode: str = "wrap", index_dtype: str = "int64") -> lt.Case:
    return lt.Case("take", [data, picks(index_shape, data.shape[axis], index_dtype)], {"axis": axis, "mode": mode})


def backward(
    shape: Shape, index_shape: Shape, axis: int, mode: str = "wrap", dtype: str = "float32", index_dtype: str = "int64"
) -> lt.Case:
    grad = lt.Random((*shape[:axis], *index_shape, *shape[axis + 1 :]), dtype)
    inputs = [grad, picks(index_shape, shape[axis], index_dtype)]
    return lt.Case("take_backward", inputs, {"shape": shape, "axis": axis, "mode": mode})


CASES = [
    *(
        take(lt.Random((9, 11, 13)), (4, 5), axis, mode, index_dtype)
        for axis in (0, 1, -1)
        for mode in MODES
        for index_dtype in INDEX_DTYPES
    ),
    *(take(with_specials((30, 21), dtype), (50,), axis) for dtype in NUMBERS for axis in (0, 1)),
    take(lt.Random((40, 768)), (100,), 0),
    take(lt.Random((3, 9001)), (5,), 0),
    take(lt.Random((50, 4)), (70,), 0),
    take(lt.Random((3, 500)), (5000,), 1),
    take(lt.Random((900, 6)), (3,), 1),
    take(lt.Random((5, 7)), (), 0),
    take(lt.Random((1, 1)), (6,), 0),
    take(lt.Random((5, 7)), (0,), 0),
    take(lt.Random((0, 7)), (3,), 1),
    take(lt.Random((0, 7)), (0,), 0),
    *(
        backward((9, 11, 13), (4, 5), axis, mode, index_dtype=index_dtype)
        for axis in (0, 1, 2)
        for mode in MODES
        for index_dtype in INDEX_DTYPES
    ),
    *(backward((30, 300), (90,), 0, dtype=dtype) for dtype in FLOATS),
    # Few indices into a long axis, on which MXNet's GPU sort uses too few bits.
    backward((2, 70_000, 3), (3,), 1),
    backward((7, 3), (9000,), 0, "clip"),
    # Runs of equal indices that are long enough for subtotals.
    *(backward((2, 3, 5), (1100,), 1, "clip", dtype) for dtype in FLOATS),
    backward((3, 5000), (2,), 0),
    backward((1, 1), (6,), 0),
    backward((5, 7), (), 0),
    backward((5, 7), (0,), 0),
    backward((0, 7), (3,), 1),
]
