"""Each operator's inputs, for any size."""

import lt_harness as lt


def rms_norm(rows, cols):
    x, weight = lt.Normal((rows, cols), "bfloat16"), lt.Normal(cols, "bfloat16", mean=1, std=0.1)
    # The same description gives other values as another input, so x serves for dy too.
    return [lt.Case("rms_norm", [x, weight]), lt.Case("rms_norm_backward", [x, x, weight])]


def rotary(tokens, heads, width):
    qkv = lt.Normal((tokens, 3, heads, width), "bfloat16")
    return lt.Case("rotary", [qkv[:, 0], lt.Random((tokens, width // 2), range=(-3, 3))])


def paged_gather(pages, page_size, wanted):
    cache = lt.Normal((pages, page_size), "float8_e4m3fn")
    return lt.Case("paged_gather", [cache, lt.Distinct(wanted, "int32", range=(0, pages - 1))])
