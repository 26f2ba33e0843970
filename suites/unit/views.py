import lt_harness as lt

CASES = [
    *(
        lt.Case("reshape", [lt.Random((4, 6, 5))], {"shape": shape})
        for shape in ((120,), (0, -1), (2, 0, 2, 5), (-1, 1))
    ),
    lt.Case("reshape", [lt.Random((0, 3), "int8")], {"shape": (-1, 6)}),
    *(lt.Case("flatten", [lt.Random(shape, "float16")]) for shape in ((4, 6, 5), (7,), (3, 0, 2))),
    lt.Case("reshape_and_search", [lt.Random((4, 6, 5)), lt.Random(30, "int64", range=(0, 119))]),
]
