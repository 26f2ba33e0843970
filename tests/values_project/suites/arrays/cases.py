import lt_harness as lt

ONE_MIB = lt.Random(2**18, range=(1, 2))
CASES = [
    *(lt.Case(op, [ONE_MIB], name=op) for op in ("array_declared", "array_undeclared")),
    *(lt.Case(op, [lt.Random((64, 100))], name=op) for op in ("centred_sums", "tiny_sums")),
    lt.Case("hoards", [ONE_MIB], {"kib": 2048}, name="leaks-2-mib"),
    lt.Case("hoards", [ONE_MIB], {"kib": 256}, name="leaks-256-kib"),
    lt.Case("hoards", [ONE_MIB], {"kib": 256, "make": "empty"}, name="leaks-untouched"),
    lt.Case("hoards", [ONE_MIB], {"kib": 256, "keep": 4}, name="caches"),
]
