import lt_harness as lt

from .._common import FLOATS, convolutions, poolings

CASES = [
    *(case for dtype in FLOATS for case in convolutions(lt.Random((2, 3, 9, 11), dtype), (5, 3, 3, 2), pad=(1, 1))),
    *convolutions(lt.Random((3, 2, 14, 11)), (3, 2, 5, 3), stride=(2, 3), pad=(2, 0)),
    *convolutions(lt.Random((1, 2, 9, 9)), (3, 2, 2, 2), stride=(4, 3), pad=(3, 3)),
    *convolutions(lt.Random((1, 66, 3, 4)), (67, 66, 1, 1)),
    # Sums long enough to be cut into parts.
    *convolutions(lt.Random((2, 1, 30, 30), range=(-2, 2), whole=True), (2, 1, 3, 3)),
    *convolutions(lt.Random((1, 50, 5, 5), range=(-2, 2), whole=True), (2, 50, 5, 5)),
    *convolutions(lt.Random((1, 1, 1, 1)), (1, 1, 1, 1)),
    *convolutions(lt.Random((0, 2, 5, 5)), (3, 2, 3, 3)),
    *(case for dtype in FLOATS for case in poolings(lt.Random((2, 3, 12, 14), dtype), (2, 2), stride=(2, 2))),
    *poolings(lt.Random((2, 2, 11, 70), range=(-9, -1)), (3, 3), stride=(2, 1), pad=(1, 2)),
    *poolings(lt.Random((1, 3, 9, 10), range=(0, 1), whole=True), (2, 3)),
    *poolings(lt.Random((1, 2, 9, 10), plant={3: float("nan"), 4: float("inf")}), (2, 2), stride=(3, 4)),
    *poolings(lt.Random((1, 1, 3, 4300)), (2, 5), stride=(1, 2), pad=(0, 3)),
    *poolings(lt.Random((1, 1, 1, 1)), (1, 1)),
    *poolings(lt.Random((0, 2, 4, 4)), (2, 2)),
    lt.Case("max_pool2d", [lt.Random((2, 2, 8, 9), "int8", range=(-128, -100))], {"kernel": (3, 3), "pad": (1, 1)}),
]
