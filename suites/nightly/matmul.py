import lt_harness as lt

from .._common import OVER_2P31, OVER_2P32, rows_for


def matmul(label: str, m: int, k: int, n: int, dtype: str = "float16", devices: list[str] | None = None) -> lt.Case:
    """Whole numbers, so that any order of addition gives the same sum. Over a long k most of them cancel."""
    bound = 1 if k > 1000 else 5
    inputs = [lt.Random(shape, dtype, range=(-bound, bound), whole=True) for shape in ((m, k), (k, n))]
    return lt.Case("matmul", inputs, name=f"matmul-{label}", devices=devices)


CASES = [
    matmul("inner-float16-over-2p31", 1, OVER_2P31, 1),
    matmul("inner-float32-over-2p31", 1, OVER_2P31, 1, "float32"),
    matmul("inner-over-2p32", 2, OVER_2P32, 1, "float32", ["cuda"]),
    matmul("output-over-2p32", rows_for(OVER_2P32, 65_537), 8, 65_537),
    matmul("input-over-2p32", rows_for(OVER_2P32, 512), 512, 3, devices=["cuda"]),
    matmul("rows-over-2p31", OVER_2P31, 2, 1, devices=["cuda"]),
    matmul("columns-over-2p31", 1, 2, OVER_2P31, devices=["cuda"]),
    # Every side fits in 32 bits, but one matrix spans more than 2^31 elements.
    matmul("span-of-a-over-2p31", rows_for(OVER_2P31, 512), 512, 3, devices=["cuda"]),
    matmul("span-of-b-over-2p31", 3, rows_for(OVER_2P31, 65_537), 65_537, "float32", ["cuda"]),
    matmul("span-of-output-over-2p31", rows_for(OVER_2P31, 65_537), 8, 65_537, devices=["cuda"]),
]
