import lt_harness as lt

from .._common import FLOATS


def matmul(m: int, k: int, n: int, dtype: str = "float32") -> lt.Case:
    return lt.Case("matmul", [lt.Random((m, k), dtype), lt.Random((k, n), dtype)])


CASES = [
    *(matmul(70, 129, 33, dtype) for dtype in FLOATS),
    *(
        matmul(*sides)
        for sides in ((1, 500, 1), (40, 1, 50), (1, 30, 90), (90, 30, 1), (0, 4, 5), (4, 0, 5), (4, 5, 0))
    ),
]
