from collections.abc import Sequence
from pathlib import Path

import lt_harness as lt

from ._layout import THREADS, cdiv

KERNELS = lt.Source(Path(__file__).with_name("fill.cu"))
WORDS_PER_BLOCK = 2048


def zeros(dev: lt.Device, shape: Sequence[int], dtype: lt.DType) -> lt.Tensor:
    out = dev.empty(shape, dtype)
    words, tail_bytes = divmod(out.nbytes, 16)
    grid = cdiv(out.nbytes, 16 * WORDS_PER_BLOCK)
    dev.launch(KERNELS.kernel("clear"), grid, THREADS, out, words, tail_bytes, WORDS_PER_BLOCK, any_block_size=True)
    return out
