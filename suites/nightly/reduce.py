import lt_harness as lt

from .._common import EDGES, OVER_2P32, rows_for

COLS = 4099


def data(op: str, shape: tuple[int, ...], size: int) -> lt.Random:
    if op == "sum":
        return lt.Random(shape, "int8")
    # Few enough ties that the place of a maximum depends on every offset.
    return lt.Random(shape, "int8", range=(-90, 100), plant=lt.peaks(size, 101) if len(shape) == 1 else None)


CASES = [
    *(
        lt.Case(op, [data(op, shape, size)], {"axis": axis}, name=f"{op}-{layout}-{name}")
        for op in ("sum", "max", "argmax")
        for name, size in EDGES.items()
        for layout, shape, axis in (
            ("axis", (size,), 0),
            ("total", (rows_for(size, 257), 257), 1),
            ("columns", (rows_for(size, 131 * COLS), 131, COLS), 1),
        )
    ),
    # Whole numbers that mostly cancel, so the sum is exact and fits float32.
    lt.Case("sum", [lt.Random(OVER_2P32, range=(-1, 1), whole=True)], name="sum-float32-over-2p32", tolerance=0),
]
