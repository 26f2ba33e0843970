"""A library with 64-bit offsets throughout, so that whatever goes wrong is the test's doing."""

import torch
import triton
import triton.language as tl


@triton.jit
def _double(x, out, n):
    at = tl.program_id(0).to(tl.int64) * 4096 + tl.arange(0, 4096)
    tl.store(out + at, 2 * tl.load(x + at, at < n), at < n)


def double(x, most=2**62):
    if x.numel() > most:
        raise ValueError("too many elements")
    out = torch.empty_like(x)
    _double[(triton.cdiv(x.numel(), 4096),)](x, out, x.numel())
    return out


def double_ref(x):
    assert len(x) < 10**7, "too slow"
    rows = []
    for row in range(len(x)):
        rows.append(2 * x[row])
    return torch.stack(rows)
