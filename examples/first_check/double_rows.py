"""A Triton kernel that is right on small tensors, and wrong past 2^31 elements."""

import torch
import triton
import triton.language as tl


@triton.jit
def double_rows_kernel(x, out, stride, WIDTH: tl.constexpr):
    offsets = tl.program_id(0) * stride + tl.arange(0, WIDTH)
    tl.store(out + offsets, 2 * tl.load(x + offsets))


def double_rows(x):
    out = torch.empty_like(x)
    double_rows_kernel[(len(x),)](x, out, x.stride(0), WIDTH=x.shape[1])
    return out
