import lt_harness as lt

from .._common import INT32_LIMIT, OVER_2P31, OVER_2P32, rows_for


def both(label: str, shape: tuple[int, ...], devices: list[str] | None = None) -> list[lt.Case]:
    data, weights = lt.Random(shape, "float16", range=(-4, 4)), lt.Random(shape[-1], "float16")
    return [
        lt.Case("softmax", [data], name=f"softmax-{label}", devices=devices),
        lt.Case("layer_norm", [data, weights, weights], name=f"layer_norm-{label}", devices=devices),
    ]


def columns(label: str, shape: tuple[int, int, int]) -> lt.Case:
    data = lt.Random(shape, "float16", range=(-4, 4))
    return lt.Case("softmax", [data], {"axis": 1}, name=f"softmax-columns-{label}", devices=["cuda"])


CASES = [
    *both("total-at-2p31-limit", (rows_for(INT32_LIMIT, 1001), 1001), ["cuda"]),
    *both("total-over-2p31", (rows_for(OVER_2P31, 768), 768)),
    *both("parts-over-2p31", (rows_for(OVER_2P31, 30_522), 30_522)),
    *both("total-over-2p32", (rows_for(OVER_2P32, 768), 768), ["cuda"]),
    *both("axis-over-2p32", (OVER_2P32,), ["cuda"]),
    columns("at-2p31-limit", (rows_for(INT32_LIMIT, 300 * 77), 300, 77)),
    columns("over-2p32", (rows_for(OVER_2P32, 300 * 77), 300, 77)),
    columns("in-parts-over-2p32", (1, 30_522, rows_for(OVER_2P32, 30_522))),
]
