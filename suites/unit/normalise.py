import math

import lt_harness as lt

from .._common import FLOATS, with_specials

# A team within a warp, several warps, rows that are not aligned, rows in parts, and the corners.
SHAPES = [(70, 12), (3, 4, 768), (5, 1001), (2, 16_384), (2, 40_000), (1, 16_387), (4, 1), (0, 8)]


def layer_norm(data: lt.Random, label: str = "", **params: float) -> lt.Case:
    weights = lt.Random(data.shape[-1], data.dtype)
    return lt.Case("layer_norm", [data, weights, weights], params, label=label)


CASES = [
    *(lt.Case("softmax", [lt.Random(shape, range=(-5, 5))]) for shape in SHAPES),
    *(lt.Case("softmax", [lt.Random((9, 200), dtype, range=(-5, 5))]) for dtype in FLOATS),
    *(lt.Case("softmax", [lt.Random((6, 50, 7))], {"axis": axis}) for axis in (0, 1)),
    # Off the last axis: the widest block, columns in parts, and a few long columns.
    *(lt.Case("softmax", [lt.Random((2, 300, 37), dtype, range=(-5, 5))], {"axis": 1}) for dtype in FLOATS),
    *(lt.Case("softmax", [lt.Random(shape, range=(-5, 5))], {"axis": 1}) for shape in ((2, 530, 33), (1, 9000, 3))),
    lt.Case("softmax", [with_specials((20, 40), "float32")], {"axis": 0}, label="specials"),
    lt.Case("softmax", [lt.Random((4, 300), range=(9000, 9010))], label="large"),
    lt.Case("softmax", [with_specials((40, 20), "float32")], label="specials"),
    lt.Case("softmax", [lt.Given([-math.inf] * 20_000 + [0.5] * 20_000, "float32")], label="masked-part"),
    *(layer_norm(lt.Random(shape)) for shape in SHAPES),
    *(layer_norm(lt.Random((9, 200), dtype), eps=1e-3) for dtype in FLOATS),
    *(layer_norm(lt.Random(shape, range=(99_999, 100_001)), "large-mean") for shape in ((5, 1000), (1, 40_000))),
    layer_norm(lt.Random((3, 64), range=(7, 7)), "constant"),
    layer_norm(with_specials((40, 20), "float32"), "specials"),
]
