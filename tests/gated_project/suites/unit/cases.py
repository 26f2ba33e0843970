import lt_harness as lt

SCRATCH_MIB = {"first": 0, "large": 64, "huge": 2**20, "middle": 0, "last": 0}
CASES = [
    lt.Case("gated", [lt.Random(8)], {"name": name, "scratch_mib": mib}, name=name) for name, mib in SCRATCH_MIB.items()
]
