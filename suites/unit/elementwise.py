import lt_harness as lt

from .._common import BINARY, DOMAINS, FLOATS, NUMBERS, SPECIALS, with_specials

HALVES = (0.5, -0.5, 1.5, -2.5, 0.49999997, 1, -1, 2, -3)
BROADCASTS = [
    ((37, 1), (1, 50)),
    ((6, 5, 64), (64,)),
    ((5, 1, 7, 1), (3, 1, 9)),
    ((2, 1, 2, 1, 2, 1, 2, 3), (3, 1, 3, 1, 3, 1, 1)),
    ((3, 9001), (3, 1)),
    ((), (4100,)),
    ((1, 1), ()),
    ((0, 3), (1, 3)),
]


def operand(name: str, dtype: str, edges: tuple[float, ...] = (*SPECIALS, *HALVES)) -> lt.Random:
    """Over the function's domain, with the values at which implementations tend to differ."""
    return lt.Random((3, 1447), dtype, range=DOMAINS[name], plant={5 + 19 * n: edge for n, edge in enumerate(edges)})


def edge_pairs(name: str, dtype: str) -> lt.Case:
    edges = (*SPECIALS[:5], -2, -1, 0.5, 1, 3)
    return lt.Case(name, [lt.Given([[edge] for edge in edges], dtype), lt.Given(edges, dtype)], label="edges")


CASES = [
    # float16 is computed in float32, so a few functions stand for all.
    *(
        lt.Case(name, [operand(name, dtype)])
        for name in DOMAINS
        if name not in BINARY
        for dtype in (FLOATS if name in ("exp", "relu", "round", "lgamma") else FLOATS[1:])
    ),
    *(lt.Case(name, [operand(name, dtype, ())] * 2) for name in BINARY for dtype in FLOATS[1:]),
    *(edge_pairs(name, dtype) for name in BINARY for dtype in FLOATS[1:]),
    *(lt.Case(name, [with_specials((300,), "int32")]) for name in ("abs", "square", "relu")),
    *(lt.Case("add", [with_specials((40, 33), dtype), lt.Random(33, dtype)]) for dtype in NUMBERS),
    lt.Case("mul", [with_specials((300,), "int64")] * 2),
    *(lt.Case(name, [lt.Random(x, range=(1, 2)), lt.Random(y)]) for name in ("sub", "pow") for x, y in BROADCASTS),
    *(lt.Case("exp", [lt.Random(shape)]) for shape in ((), (1,), (0, 4))),
]
