"""RMSNorm in bfloat16, and its backward."""

import numpy as np

import lt_harness as lt

KERNELS = lt.Source("rms_norm.cu")


def expect_forward(x, weight, eps):
    x, weight = x.astype(np.float64), weight.astype(np.float64)
    return x / np.sqrt((x * x).mean(axis=1, keepdims=True) + eps) * weight


def expect_backward(dy, x, weight, eps):
    dy, x, weight = (each.astype(np.float64) for each in (dy, x, weight))
    scale = 1 / np.sqrt((x * x).mean(axis=1, keepdims=True) + eps)
    normed, dnormed = x * scale, dy * weight
    dx = (dnormed - normed * (dnormed * normed).mean(axis=1, keepdims=True)) * scale
    return dx, (dy * normed).sum(axis=0)


# The reference gets input 0, x, a few rows at a time.
@lt.operator(reference=expect_forward, split=[0])
def rms_norm(dev, x, weight, *, eps=1e-6):
    rows, cols = x.shape
    y = dev.empty(x.shape, "bfloat16")
    dev.launch(KERNELS.kernel("forward"), rows, 32, y, x, weight, cols, eps)
    return y


# A row of dx comes from that row of inputs 0 and 1, and dweight is a sum over all their rows.
# Its terms are only floats, so the tolerance holds it to bfloat16's bound too.
@lt.operator(reference=expect_backward, split=[[0, 1], lt.Summed([0, 1])], backward_of=rms_norm, tolerance=1.6e-2)
def rms_norm_backward(dev, dy, x, weight, *, eps=1e-6):
    rows, cols = x.shape
    dx, dweight = dev.empty(x.shape, "bfloat16"), dev.zeros(cols, "float64")
    dev.launch(KERNELS.kernel("backward"), rows, 32, dx, dweight, dy, x, weight, cols, eps)
    return dx, dweight
