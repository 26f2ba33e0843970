import lt_harness as lt

LARGE = lt.Random((2**22 + 1, 1024))
CASES = [
    *(lt.Case(op, [LARGE], name=op) for op in ("constant_softmax", "declared", "undeclared")),
    lt.Case("near_one", [LARGE], {"value": 1}, name="near_one"),
    lt.Case("twice", [LARGE], {"gain": 3.0}, name="changes-input"),
    *(
        lt.Case("in_place_steps", [LARGE], {"middle": step}, name=f"chain-{step}")
        for step in ("declared", "undeclared")
    ),
]
