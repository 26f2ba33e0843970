from .._common import OVER_2P31, OVER_2P32, rows_for
from .._networks import SEQUENCE, WIDEST_PER_IMAGE, WORDS, lenet, lenet_backward, vocabulary


def sequences(size: int) -> tuple[int, int]:
    return rows_for(size, SEQUENCE * WORDS), SEQUENCE


CASES = [
    # Its convolutions are far more work than their bytes suggest, so past 2^31 it is for a GPU alone.
    lenet("batch-1024", 1024, "float16", timeout=600),
    lenet("over-2p31", rows_for(OVER_2P31, WIDEST_PER_IMAGE), "float16", devices=["cuda"]),
    lenet("over-2p32", rows_for(OVER_2P32, WIDEST_PER_IMAGE), "float16", devices=["cuda"]),
    lenet_backward("over-2p32", rows_for(OVER_2P32, WIDEST_PER_IMAGE), "float16", devices=["cuda"]),
    vocabulary("batch-8", (8, SEQUENCE), "float16"),
    vocabulary("over-2p31", sequences(OVER_2P31), "float16", devices=["cuda"]),
    vocabulary("over-2p32", sequences(OVER_2P32), "float16", devices=["cuda"]),
]
