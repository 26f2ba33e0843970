import lt_harness as lt

from .._common import OVER_2P31, OVER_2P32, rows_for

COLS = 4099
PICKS = 100_003


def picks(count: int, length: int, dtype: str = "int64") -> lt.Random:
    """Spread over the axis, with its last elements and those around 2^31 and 2^32 among them."""
    landmarks = {-1 - n: spot for n, spot in enumerate(lt.peaks(length, 0))}
    return lt.Random(count, dtype, range=(0, length - 1), plant=landmarks)


def take(label: str, shape: tuple[int, ...], indices: lt.Random, axis: int = 0) -> lt.Case:
    return lt.Case("take", [lt.Random(shape, "int8"), indices], {"axis": axis}, name=f"take-{label}")


def backward(label: str, shape: tuple[int, ...], indices: lt.Random) -> lt.Case:
    grad = lt.Random((*indices.shape, *shape[1:]), "float16", range=(-3, 3), whole=True)
    return lt.Case("take_backward", [grad, indices], {"shape": shape}, name=f"take_backward-{label}")


CASES = [
    *(
        case
        for name, size in lt.BOUNDARY_SIZES.items()
        for rows in [rows_for(size, COLS)]
        for case in (
            take(f"total-{name}", (rows, COLS), picks(rows, rows, "int32")),
            take(f"axis-{name}", (size,), picks(PICKS, size)),
            backward(f"total-{name}", (rows, COLS), picks(10_007, rows, "int32")),
            backward(f"axis-{name}", (size,), picks(PICKS, size)),
        )
    ),
    take("columns-over-2p32", (rows_for(OVER_2P32, COLS), 50), picks(COLS, 50), axis=1),
    take("indices-over-2p32", (PICKS,), picks(OVER_2P32, PICKS, "int32")),
    backward("gradient-over-2p32", (5003, COLS), picks(rows_for(OVER_2P32, COLS), 5003)),
    backward("one-run-over-2p31", (1, COLS), picks(rows_for(OVER_2P31, COLS), 1)),
]
