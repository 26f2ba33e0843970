import lt_harness as lt

CASES = [
    lt.Case("row_maxima", [lt.Random((300, 1000))]),
    lt.Case("leaky_relu", [lt.Random((4096, 4096))], {"slope": 0.2}),
    lt.Case("leaky_relu", [lt.Normal((30, 100), "bfloat16")[:, ::2]]),
]
