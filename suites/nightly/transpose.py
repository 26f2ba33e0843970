import lt_harness as lt

from .._common import INT32_LIMIT, OVER_2P32, rows_for

COLS = 46_349


def transpose(label: str, shape: tuple[int, ...], axes: tuple[int, ...] | None = None) -> lt.Case:
    return lt.Case("transpose", [lt.Random(shape, "int8")], {"axes": axes}, name=f"transpose-{label}")


CASES = [
    *(transpose(f"total-{name}", (rows_for(size, COLS), COLS)) for name, size in lt.BOUNDARY_SIZES.items()),
    # With a second row, an axis at int32's limit would put the tensor past it.
    *(transpose(f"axis-{name}", (1 if size == INT32_LIMIT else 2, size)) for name, size in lt.BOUNDARY_SIZES.items()),
    *(
        transpose(f"rows-{name}", (rows_for(size, 1031 * 1021), 1031, 1021), (1, 0, 2))
        for name, size in (("at-2p31-limit", INT32_LIMIT), ("over-2p32", OVER_2P32))
    ),
    transpose("rank-8-over-2p32", (67, 5, 7, 11, 13, 17, 3, 257), (7, 2, 5, 0, 3, 6, 1, 4)),
]
