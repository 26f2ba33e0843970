import numpy as np

import lt_harness as lt

KERNELS = lt.Source("values.cu")
HOARD = []


def launch(dev, kernel, count, *arguments):
    dev.launch(kernel, -(-count // 256), 256, *arguments)


def constant(dev, x, *, value=0):
    y = dev.empty(x.shape, x.dtype)
    launch(dev, KERNELS.kernel("fill", x.dtype), y.size, y, y.size, float(value))
    return y


def softmax(x, **params):
    powers = np.exp(x.astype(np.float64))
    return powers / powers.sum(axis=1, keepdims=True)


OPERATORS = [
    lt.operator(reference=softmax, split=[0], name="constant_softmax")(constant),
    lt.operator(reference=lambda x, value: x / 2000, split=[0], name="constant_gradient")(constant),
    lt.operator(reference=lambda x, value: 1 + x.astype(np.float64) * 1e-5, split=[0], name="near_one")(constant),
]


@lt.operator(reference=lambda x: x.sum(axis=1, dtype=np.float64), split=[0])
def row_sums(dev, x):
    y = dev.empty(x.shape[0], x.dtype)
    launch(dev, KERNELS.kernel("row_sums"), y.size, y, x, *x.shape)
    return y


@lt.operator(reference=lambda x, **params: 2 * x, split=[0])
def twice(dev, x, *, reach=0, gain=0.0):
    y = dev.empty(x.shape, x.dtype)
    launch(dev, KERNELS.kernel("twice"), y.size, y, x, y.size, reach, gain)
    return y


@lt.operator(reference=lambda x: x)
def copy_one_more(dev, x):
    y = dev.empty(x.shape, x.dtype)
    launch(dev, KERNELS.kernel("copy"), y.size + 1, y, x, y.size + 1)
    return y


def double_in_place(dev, x):
    launch(dev, KERNELS.kernel("twice"), x.size, x, x, x.size, 0, 0.0)
    return x


declared = lt.operator(reference=lambda x: 2 * x, split=[0], writes=[0], name="declared")(double_in_place)
undeclared = lt.operator(reference=lambda x: 2 * x, split=[0], name="undeclared")(double_in_place)
miscounted = lt.operator(reference=lambda x: 2 * x, writes=[1], name="miscounted")(double_in_place)
idle = lt.operator(reference=lambda x: 2 * x, writes=[0], name="idle")(lambda dev, x: x)


@lt.chain
def in_place_steps(dev, x, *, middle="declared"):
    y = twice(dev, declared(dev, x))
    return twice(dev, {"declared": declared, "undeclared": undeclared, "idle": idle}[middle](dev, y))


@lt.chain
def launches_itself(dev, x):
    return double_in_place(dev, twice(dev, x))


@lt.operator(reference=lambda x: x)
def complex_output(dev, x):
    return dev.empty(x.shape, "complex64")


def negate_in_place(x):
    assert (x > 0).all(), "a repeat was given what the call before it left"
    return np.negative(x, out=x)


OPERATORS += [
    lt.array_operator("numpy", reference=np.negative, writes=[0], name="array_declared")(negate_in_place),
    lt.array_operator("numpy", reference=np.negative, name="array_undeclared")(negate_in_place),
]


def centred_sums(x):
    return (x - x.mean(axis=1, keepdims=True)).sum(axis=1)


OPERATORS += [
    lt.array_operator("numpy", reference=lambda x: centred_sums(x.astype(np.float64)))(centred_sums),
    lt.array_operator("numpy", reference=lambda x: x.sum(axis=1) * 1e-16, name="tiny_sums")(lambda x: x[:, 0] * 1e-20),
]


@lt.array_operator("numpy", reference=lambda x, **params: x + 1)
def hoards(x, *, kib, keep=None, make="ones"):
    HOARD.append(getattr(np, make)(kib * 1024, np.int8))
    if keep:
        del HOARD[:-keep]
    return x + 1
