import itertools

import lt_harness as lt

from .._common import FLOATS, NUMBERS, with_specials

RETURNS = ("value", "indices", "both", "mask")


def topk(data: lt.Random | lt.Given, label: str = "", **params: object) -> lt.Case:
    return lt.Case("topk", [data], {"ret_typ": "both"} | params, label=label)


def backward(shape: tuple[int, ...], axis: int, k: int, dtype: str, index_dtype: str = "int64") -> lt.Case:
    taken = (*shape[:axis], k, *shape[axis + 1 :])
    # Random indices repeat, unlike topk's, so the gradients are whole numbers, which add up in any order.
    grad = lt.Random(taken, dtype, range=(-20, 20), whole=True)
    indices = lt.Random(taken, index_dtype, range=(0, max(0, shape[axis] - 1)))
    return lt.Case("topk_backward", [grad, indices], {"shape": shape, "axis": axis})


# A shape and k for each way through: a thread per row, one warp, several warps, a row in parts, one sorted tile,
# and merged tiles.
PATHS = [((70, 40), 3), ((5, 700), 5), ((3, 9001), 16), ((2, 70_001), 4), ((3, 300), 17), ((2, 6500), 100)]

CASES = [
    # The test that the review of MXNet's fix added, and then dropped.
    *(topk(lt.Random((1200, 500), "int64", range=(-(2**40), 2**40)), k=k) for k in (10, 3)),
    topk(lt.Random((500, 1200), "int64", range=(-(2**40), 2**40)), k=1),
    *(topk(lt.Random((1200, 500)), k=5, ret_typ=ret) for ret in RETURNS),
    *(
        topk(with_specials(shape, dtype), "specials", k=k, is_ascend=bool((row + column) % 2))
        for (row, (shape, k)), (column, dtype) in itertools.product(enumerate(PATHS), enumerate(NUMBERS))
    ),
    *(topk(lt.Random(shape), k=k, ret_typ=ret) for shape, k in PATHS for ret in ("value", "indices", "mask")),
    *(topk(lt.Random(shape, range=(0, 2), whole=True), "ties", k=k) for shape, k in PATHS),
    *(topk(lt.Given([range(3000)], "float32"), "rising", k=k) for k in (5, 40)),
    *(
        topk(lt.Random((6, 90, 7)), axis=axis, k=k, ret_typ=ret, is_ascend=k == 2)
        for axis, k in ((0, 2), (1, 2), (1, 30), (-1, 7), (None, 2), (None, 30))
        for ret in ("both", "mask")
    ),
    topk(lt.Random((70, 8200)), axis=0, k=2),
    topk(lt.Random((32, 65_537), "int8", plant={-1: 127}), k=3),
    topk(lt.Random((66_000, 2)), axis=0, k=3),
    topk(lt.Random((4500, 3)), axis=0, k=2500),
    topk(lt.Random((2, 9000)), k=0),
    # The lists hold index_t even where the output is narrower, and 8-byte entries crowd the shared memory.
    *(topk(lt.Random(shape), k=k, dtype="int32") for shape, k in PATHS),
    topk(lt.Random((5, 700)), k=5, dtype="float32"),
    topk(lt.Random((600, 20), "float64"), k=16),
    topk(lt.Random((0, 9)), k=2),
    topk(lt.Random((4, 0)), k=0),
    topk(lt.Random((4, 9, 0)), axis=1, k=2, ret_typ="mask"),
    topk(lt.Random((5, 1)), k=1),
    topk(lt.Random((1, 1, 1)), axis=None, k=1),
    *(backward((40, 130), 1, 5, dtype) for dtype in FLOATS),
    backward((6, 9, 7), 0, 2, "float32", "int32"),
    backward((6, 9, 7), 1, 9, "float32"),
    backward((1, 1), 1, 1, "float32"),
    backward((0, 9), 1, 2, "float32"),
    backward((3, 5), 1, 0, "float32"),
]
