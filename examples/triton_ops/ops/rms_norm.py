"""One Triton kernel as an operator, in both ways. They run on sim and cuda."""

import numpy as np
import torch
import triton
import triton.language as tl

import lt_harness as lt


@triton.jit
def rms_norm_kernel(y, x, weight, row_stride, cols, eps, block: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    col = tl.arange(0, block)
    values = tl.load(x + row * row_stride + col, col < cols, other=0).to(tl.float32)
    scale = tl.rsqrt(tl.sum(values * values) / cols + eps)
    tl.store(y + row * cols + col, values * scale * tl.load(weight + col, col < cols).to(tl.float32), col < cols)


def expect(x, weight, eps):
    x, weight = x.astype(np.float64), weight.astype(np.float64)
    return x / np.sqrt((x * x).mean(axis=1, keepdims=True) + eps) * weight


@lt.operator(reference=expect, split=[0])
def rms_norm(dev, x, weight, *, eps=1e-6):
    rows, cols = x.shape
    y = dev.empty(x.shape, x.dtype)
    dev.launch_triton(rms_norm_kernel, rows, y, x, weight, x.strides[0], cols, eps, block=triton.next_power_of_2(cols))
    return y


# A library's own PyTorch function needs no change.
@lt.array_operator("triton", reference=expect, split=[0], memory_factor=1)
def rms_norm_in_pytorch(x, weight, *, eps=1e-6):
    rows, cols = x.shape
    y = torch.empty(x.shape, dtype=x.dtype, device=x.device)
    rms_norm_kernel[(rows,)](y, x, weight, x.stride(0), cols, eps, block=triton.next_power_of_2(cols))
    return y
