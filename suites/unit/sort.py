import lt_harness as lt

from .._common import NUMBERS, with_specials

SORTS = ("sort", "argsort")
LAYOUTS = [((50, 9), 1), ((6, 70, 5), 1), ((6, 7, 50), None), ((2, 9000), -1), ((2049, 2), 0), ((1,), 0), ((3, 0), 1)]

CASES = [
    *(
        lt.Case(op, [lt.Random(shape)], {"axis": axis, "is_ascend": ascending})
        for op in SORTS
        for shape, axis in LAYOUTS
        for ascending in (True, False)
    ),
    *(lt.Case(op, [with_specials((2, 2500), dtype)], label="specials") for op in SORTS for dtype in NUMBERS),
    lt.Case("argsort", [lt.Random(7000, range=(0, 3), whole=True)], label="ties"),
    lt.Case("argsort", [lt.Random((3, 200))], {"dtype": "int32"}),
]
