import lt_harness as lt

CASES = [
    lt.Case("mkl_exp", [lt.Random(lt.BOUNDARY_SIZES[size])], {"threads": 2}, name=f"mkl_exp-{size}")
    for size in ("at-2p31-limit", "over-2p31")
]
