"""bfloat16 shares float16's code, so a few cases stand for all: one for each way in which the dtype matters."""

import lt_harness as lt

from .._common import with_specials

DATA = lt.Normal((30, 300), "bfloat16")

CASES = [
    lt.Case("topk", [with_specials((30, 300), "bfloat16")], {"k": 5, "ret_typ": "both"}, label="specials"),
    lt.Case("sum", [DATA], {"axis": 1}),
    lt.Case("add", [DATA, DATA]),
    lt.Case("matmul", [DATA, lt.Normal((300, 7), "bfloat16")]),
]
