"""Reads the pages that a block table names from an fp8 cache, as bfloat16."""

import numpy as np

import lt_harness as lt

KERNELS = lt.Source("paged_gather.cu")


# Any row of the cache may be needed, so it cannot be split. A windowed reference reads only the pages that it needs.
def expect(cache, table, scale):
    page_size = cache.shape[1]

    def values(window):
        rows, cols = window
        pages = cache.runs(table[rows].astype(np.int64) * page_size, page_size)
        return pages[:, cols].astype(np.float64) * scale

    return lt.Expected((table.size, page_size), values)


@lt.operator(windowed=expect)
def paged_gather(dev, cache, table, *, scale=0.5):
    page_size = cache.shape[1]
    out = dev.empty((table.size, page_size), "bfloat16")
    dev.launch(KERNELS.kernel("gather"), table.size, 128, out, cache, table, page_size, scale, any_block_size=True)
    return out
