import math

import lt_harness as lt

from .._common import NUMBERS, with_specials

REDUCTIONS = ("sum", "max", "argmax")
# Short rows, long ones, rows in parts, columns, columns in parts, and the corners.
LAYOUTS = [
    ((300, 5), 1),
    ((9, 1111), -1),
    ((2, 20_001), 1),
    ((7, 9, 11), None),
    ((5, 40, 1100), 1),
    ((20_001, 3), 0),
    ((1, 1), 0),
    ((0, 4), 1),
]

CASES = [
    *(lt.Case(op, [lt.Random(shape)], {"axis": axis}) for op in REDUCTIONS for shape, axis in LAYOUTS),
    *(
        lt.Case(op, [with_specials((30, 300), dtype)], {"axis": 1}, label="specials")
        for op in REDUCTIONS[1:]
        for dtype in NUMBERS
    ),
    *(lt.Case("sum", [lt.Random((30, 300), dtype)], {"axis": 1}) for dtype in NUMBERS),
    *(lt.Case(op, [with_specials((300, 30), "float32")], {"axis": 0}, label="specials") for op in REDUCTIONS),
    *(
        lt.Case("argmax", [lt.Random(shape, range=(0, 1), whole=True)], {"axis": axis}, label="ties")
        for shape, axis in LAYOUTS[1:6]
    ),
    lt.Case("argmax", [lt.Given([[-math.inf] * 70], "float32")], {"axis": 1}, label="all-lowest"),
    lt.Case("sum", [lt.Random((3, 0))], {"axis": 1}),
]
