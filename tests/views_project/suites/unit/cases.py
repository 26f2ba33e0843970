import lt_harness as lt

VIEW = lt.Random((6, 50))[1:, 5:45]


def backward(op, name, rows, wrong=False):
    x = lt.Normal((rows, 8), "float64")
    return lt.Case(op, [x, x, lt.Normal(8, "float64")], {"wrong": wrong}, name=name)


CASES = [
    lt.Case("triple", [VIEW], name="in-place"),
    lt.Case("triple", [VIEW], {"extra": 1}, name="writes-a-gap"),
    lt.Case("ignores_strides", [VIEW], name="ignores-strides"),
    lt.Case("into_padded_rows", [VIEW], name="view-as-output"),
    lt.Case("batched_product", [lt.Normal((3, 4, 5), "bfloat16"), lt.Normal((3, 5, 6), "bfloat16")], name="batched"),
    lt.Case("quantise", [lt.Normal(200)], {"scale": 1}, name="fp8"),
    lt.Case("quantise", [lt.Normal(200)], {"scale": 1.1}, name="fp8-off"),
    backward("gate_backward", "gradient", 5),
    backward("gate_backward", "gradient-summed", 140_000),
    backward("gate_backward", "gradient-wrong", 5, wrong=True),
    backward("bare_backward", "bare", 5),
    backward("bare_backward", "bare-large", 1000),
]
