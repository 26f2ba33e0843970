import lt_harness as lt

CASES = [
    lt.Case("row_maxima", [lt.Random((size // 1000 + 1, 1000), "int8")], name=f"row_maxima-{name}")
    for name, size in lt.BOUNDARY_SIZES.items()
]
