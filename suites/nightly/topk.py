import lt_harness as lt

from .._common import OVER_2P32, rows_for

COLS = 4099


def topk(label: str, data: lt.Random, **params: object) -> lt.Case:
    return lt.Case("topk", [data], {"k": 5, "ret_typ": "both"} | params, name=f"topk-{label}")


def long_row(size: int) -> lt.Random:
    """Its largest values lie around 2^31, 2^32 and the end."""
    return lt.Random(size, "int8", plant=lt.peaks(size, 101))


def backward(label: str, rows: int, length: int) -> lt.Case:
    grad = lt.Random((rows, 16), "float16", range=(1, 20), whole=True)
    indices = lt.Random((rows, 16), "int64", range=(0, length - 1))
    return lt.Case("topk_backward", [grad, indices], {"shape": (rows, length)}, name=f"topk_backward-{label}")


CASES = [
    *(
        case
        for name, size in lt.BOUNDARY_SIZES.items()
        for case in (
            topk(f"total-{name}", lt.Random((rows_for(size, COLS), COLS), "int8", range=(-90, 127))),
            topk(f"axis-{name}", long_row(size), k=12),
            backward(f"total-{name}", rows_for(size, COLS), COLS),
            backward(f"axis-{name}", 1, size),
        )
    ),
    *(topk(f"sorted-axis-{name}", long_row(lt.BOUNDARY_SIZES[name]), k=100) for name in ("at-2p31-limit", "over-2p32")),
    topk("mask-axis-over-2p32", long_row(OVER_2P32), k=12, ret_typ="mask"),
    topk("columns-over-2p32", lt.Random((rows_for(OVER_2P32, 257 * 128), 257, 128), "int8"), axis=1, k=2),
    topk(
        "strided-axis-over-2p32", lt.Random((rows_for(OVER_2P32, 2), 2), "int8", plant=lt.peaks(OVER_2P32, 101)), axis=0
    ),
]
