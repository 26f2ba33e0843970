import numpy as np

import lt_harness as lt

SMALL = lt.Random(300)
TERMS = np.random.default_rng(0).uniform(-1, 1, (40, 50)).astype(np.float32)
CANCELLING = np.hstack([TERMS, -TERMS])


def case(name, op, data=SMALL, options=None, **params):
    return lt.Case(op, [data], params, name=name, **(options or {}))


CASES = [
    case("zero-softmax", "constant_softmax", lt.Random((4, 128_256))),
    case("zero-softmax-half", "constant_softmax", lt.Random((4, 2048), "float16")),
    case("uniform-softmax", "constant_softmax", lt.Random((4, 2048), "float16"), value=1 / 2048),
    case("zero-gradient", "constant_gradient", lt.Random(300, "float16")),
    case("zero-gradient-loose", "constant_gradient", options={"tolerance": lt.Tolerance(absolute=1e-3)}),
    case("constant-within-tolerance", "near_one", value=1),
    case("rightly-constant", "constant_softmax", lt.Random((4, 300), range=(3, 3)), value=1 / 300),
    case("cancels", "row_sums", lt.Given(CANCELLING)),
    case("cancels-alone", "row_sums", lt.Given(CANCELLING[:1])),
    case("cancels-recorded", "row_sums", lt.Given(CANCELLING), {"outputs": [lt.Given(np.zeros(40, np.float32))]}),
    case("rewrites-the-same", "twice", gain=1.0),
    case("changes-input", "twice", gain=3.0),
    case("past-input", "twice", reach=1, gain=3.0),
    case("before-input", "twice", reach=-300, gain=3.0),
    *(case(op, op) for op in ("copy_one_more", "declared", "undeclared", "miscounted", "idle")),
    *(case(op, op) for op in ("launches_itself", "complex_output")),
    *(case(f"chain-{middle}", "in_place_steps", middle=middle) for middle in ("declared", "undeclared", "idle")),
]
