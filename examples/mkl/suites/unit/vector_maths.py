import lt_harness as lt

CASES = [
    lt.Case(op, [lt.Random(size, dtype, range=(0.1, 5))], {"threads": threads})
    for op in ("mkl_exp", "mkl_ln", "mkl_sqrt", "mkl_sin", "mkl_tanh")
    for size, dtype, threads in ((1001, "float64", 1), (300_007, "float32", 2))
]
