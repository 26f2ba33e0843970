import lt_harness as lt

# 2^32 + 16 elements, of which MXNet 2.0.0b1's reshape keeps 16.
MODEST = (16, 15_790_321, 17)
DATA = lt.Random(MODEST, "int8", plant=lt.peaks(2**32 + 16, 101))
INDICES = lt.Random(1000, "int64", range=(2**32 - 100, 2**32 + 15))

CASES = [
    lt.Case("reshape", [DATA], {"shape": (-1,)}, name="reshape-over-2p32"),
    lt.Case("flatten", [lt.Random((1, *MODEST), "int8")], name="flatten-over-2p32"),
    lt.Case("reshape_and_search", [DATA, INDICES], name="reshape_and_search-over-2p32"),
]
