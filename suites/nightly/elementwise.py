"""The functions share one kernel, so a few take it past the limits on cpu and the rest leave that to sim."""

import lt_harness as lt

from .._common import BINARY, DOMAINS, INT32_LIMIT, OVER_2P31, OVER_2P32, rows_for

COLS = 4099


def large(name: str) -> lt.Case:
    inputs = [lt.Random(OVER_2P32, "float16", range=DOMAINS[name])] * (2 if name in BINARY else 1)
    return lt.Case(name, inputs, name=f"{name}-over-2p32", devices=["cuda"])


def outer_sum(label: str, size: int) -> lt.Case:
    inputs = [lt.Random((rows_for(size, COLS), 1), "int8"), lt.Random(COLS, "int8", range=(-99, 0))]
    return lt.Case("add", inputs, name=f"add-broadcast-{label}")


CASES = [
    *map(large, DOMAINS),
    *(
        lt.Case("abs", [lt.Random(size, "int8", range=(-99, 99))], name=f"abs-int8-{name}")
        for name, size in lt.BOUNDARY_SIZES.items()
    ),
    lt.Case("exp", [lt.Random(OVER_2P31, "float16")], name="exp-over-2p31"),
    lt.Case("sub", [lt.Random(OVER_2P32, "int8")] * 2, name="sub-int8-over-2p32"),
    outer_sum("at-2p31-limit", INT32_LIMIT),
    outer_sum("over-2p32", OVER_2P32),
]
