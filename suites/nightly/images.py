import lt_harness as lt

from .._common import INT32_LIMIT, OVER_2P31, OVER_2P32, convolutions, named, poolings, rows_for

IMAGE = (4, 61, 67)


def images(size: int, dtype: str) -> lt.Random:
    shape = (rows_for(size, 4 * 61 * 67), *IMAGE)
    # Small whole numbers keep the filters' gradient, a sum over the whole batch, exact and within float16.
    return lt.Random(shape, dtype, range=(-1, 1) if dtype == "float16" else (-90, 127), whole=True)


CASES = [
    *named(convolutions(images(INT32_LIMIT, "float16"), (4, 4, 1, 3), pad=(0, 1), devices=["cuda"]), "at-2p31-limit"),
    *named(convolutions(images(OVER_2P31, "float16"), (2, 4, 2, 2), stride=(2, 2)), "over-2p31"),
    *named(convolutions(images(OVER_2P32, "float16"), (4, 4, 1, 3), pad=(0, 1), devices=["cuda"]), "over-2p32"),
    *named(poolings(images(INT32_LIMIT, "int8"), (2, 2), (2, 2), devices=["cuda"]), "at-2p31-limit"),
    *named(poolings(images(OVER_2P31, "int8"), (2, 2), (2, 2)), "over-2p31"),
    *named(poolings(images(OVER_2P32, "int8"), (2, 2), pad=(1, 1), devices=["cuda"]), "over-2p32"),
]
