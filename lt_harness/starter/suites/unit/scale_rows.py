import lt_harness as lt

CASES = [
    lt.Case("scale_rows", [lt.Random((rows, cols), dtype), lt.Random(rows, dtype)])
    for rows, cols in ((1, 1), (7, 1000), (0, 5))
    for dtype in ("float32", "float64")
]
