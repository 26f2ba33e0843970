import numpy as np

import lt_harness as lt

KERNELS = lt.Source("rows.cu")


def add_twice(dev, y, x, extra=0):
    dev.launch(KERNELS.kernel("add_twice"), x.shape[0], 32, y, x, y.strides[0], x.strides[0], x.shape[1] + extra)
    return y


@lt.operator(reference=lambda x, extra: 3 * x, split=[0], writes=[0])
def triple(dev, x, *, extra=0):
    return add_twice(dev, x, x, extra)


@lt.operator(reference=lambda x: 2 * x, split=[0])
def ignores_strides(dev, x):
    return add_twice(dev, dev.zeros(x.shape, x.dtype), x.as_strided(x.shape, (x.shape[1], 1)))


@lt.operator(reference=lambda x: 2 * x.T)
def into_padded_rows(dev, x):
    return add_twice(dev, dev.zeros((x.shape[0] + 1, 64), x.dtype)[1:, 3 : 3 + x.shape[1]], x).transpose()


@lt.operator(reference=lambda a, b: a.astype("f8") @ b.astype("f8"))
def batched_product(dev, a, b):
    out = dev.empty((*a.shape[:2], b.shape[2]), a.dtype)
    for n in range(a.shape[0]):
        dev.gemm(out[n], a[n], b[n])
    return out


@lt.operator(reference=lambda x, scale: x)
def quantise(dev, x, *, scale):
    y = dev.empty(x.shape, "float8_e5m2")
    dev.launch(KERNELS.kernel("quantise"), 1, x.size, y, x, scale)
    return y


@lt.array_operator("numpy", reference=lambda x, w: np.tanh(x * w), split=[0])
def gate(x, w):
    return np.tanh(x * w)


def gate_gradients(dy, x, w, wrong):
    inner = dy * (1 - np.tanh(x * w) ** (1 if wrong else 2))
    return inner * w, (inner * x).sum(axis=0)


# The reference shares the operator's mistake, so only the forward operator can show it.
gate_backward = lt.array_operator(
    "numpy", reference=gate_gradients, split=[[0, 1], lt.Summed([0, 1])], backward_of=gate, name="gate_backward"
)(gate_gradients)
bare_backward = lt.array_operator("numpy", backward_of=gate, name="bare_backward")(gate_gradients)
