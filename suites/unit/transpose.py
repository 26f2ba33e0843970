import itertools

import lt_harness as lt

from .._common import NUMBERS, with_specials


def transpose(shape: tuple[int, ...], axes: tuple[int, ...] | None = None, dtype: str = "float32") -> lt.Case:
    return lt.Case("transpose", [lt.Random(shape, dtype)], {"axes": axes})


CASES = [
    *(lt.Case("transpose", [with_specials((131, 70), dtype)]) for dtype in NUMBERS),
    *(transpose((7, 9, 11), (1, 0, 2), dtype) for dtype in NUMBERS),
    *(transpose((17, 18, 20), axes) for axes in itertools.permutations(range(3))),
    transpose((64, 128)),
    transpose((5000, 3)),
    transpose((2, 5000), dtype="float64"),
    transpose((300, 2, 3), (0, 2, 1)),
    transpose((40, 50, 4), (1, 0, 2)),
    transpose((2, 3, 9001), (1, 0, 2)),
    transpose((2, 3, 20, 21), (0, -2, -1, 1)),
    transpose((2, 3, 2, 3, 2, 3, 2, 3)),
    transpose((12, 2, 3, 2, 2, 3, 2, 13)),
    transpose((2, 3, 4, 1, 2, 3, 2, 5), (6, 2, 0, 5, 3, 1, 4, 7)),
    transpose((1, 77, 1)),
    transpose((1, 1)),
    transpose((9,)),
    transpose(()),
    transpose((4, 0, 3)),
]
