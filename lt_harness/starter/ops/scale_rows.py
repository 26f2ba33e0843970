from pathlib import Path

import lt_harness as lt

KERNELS = lt.Source(Path(__file__).with_suffix(".cu"))


def expected(x: lt.Array, gain: lt.Array) -> lt.Array:
    return x * gain[:, None]


# split: an output row depends only on that row of inputs 0 and 1, so any size is checked a few rows at a time.
@lt.operator(reference=expected, split=[0, 1])
def scale_rows(dev: lt.Device, x: lt.Tensor, gain: lt.Tensor) -> lt.Tensor:
    rows, cols = x.shape
    y = dev.empty(x.shape, x.dtype)
    dev.launch(KERNELS.kernel("scale_rows", x.dtype), rows, 256, y, x, gain, cols, any_block_size=True)
    return y
