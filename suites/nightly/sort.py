import lt_harness as lt

from .._common import EDGES, OVER_2P31, OVER_2P32, rows_for


def rows(size: int, cols: int) -> lt.Random:
    return lt.Random((rows_for(size, cols), cols), "int8", range=(-90, 127))


CASES = [
    *(lt.Case("sort", [rows(size, 2039)], name=f"sort-total-{name}") for name, size in EDGES.items()),
    lt.Case("sort", [rows(OVER_2P31, 4093)], name="sort-merged-over-2p31"),
    lt.Case("argsort", [rows(OVER_2P32, 2039)], {"dtype": "int16"}, name="argsort-total-over-2p32"),
    # Twenty rounds of merging, with the kernels that the cases above take past the limits on cpu.
    *(
        lt.Case("sort", [lt.Random(size, "int8")], name=f"sort-axis-{name}", devices=["cuda"])
        for name, size in EDGES.items()
    ),
    lt.Case("argsort", [lt.Random(OVER_2P31, "int8")], name="argsort-axis-over-2p31", devices=["cuda"]),
]
