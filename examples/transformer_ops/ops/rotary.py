"""The rotary embedding, in place, on queries that are a view of a packed QKV tensor."""

import numpy as np

import lt_harness as lt

KERNELS = lt.Source("rotary.cu")


def expect(q, angles):
    a, b = np.split(q.astype(np.float64), 2, axis=2)
    cos, sin = np.cos(angles[:, None]), np.sin(angles[:, None])
    return np.concatenate([a * cos - b * sin, b * cos + a * sin], axis=2)


# It may change input 0. The keys and values between its rows must stay as they are.
@lt.operator(reference=expect, split=[0, 1], writes=[0])
def rotary(dev, q, angles):
    tokens, heads, width = q.shape
    token_stride, head_stride, element_stride = q.strides
    if element_stride != 1:
        raise ValueError("the elements of a head must be neighbours in memory")
    kernel = KERNELS.kernel("rotate")
    dev.launch(kernel, tokens, 128, q, angles, token_stride, head_stride, heads, width // 2, any_block_size=True)
    return q
