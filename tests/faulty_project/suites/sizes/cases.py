import lt_harness as lt

CASES = [
    lt.Case("twice", [lt.Random(2**23)], name="plain"),
    lt.Case("twice", [lt.Random(2**23)], {"scratch_mib": 256}, name="brief-scratch"),
    lt.Case("twice", [lt.Random(2**23)], name="plain-again"),
    lt.Case("twice", [lt.Random(2**37)], name="terabyte"),
    lt.Case("twice", [lt.Random(8)], {"scratch_mib": 2048}, name="workspace-past-int32"),
    lt.Case("twice", [lt.Random(8)], {"fault": "sleep"}, name="sleeps"),
    lt.Case("right_for_some_seeds", [lt.Random(8)], name="some-seeds"),
]
