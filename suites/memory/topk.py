"""The table from the review of MXNet's fix, on tensors large enough for NVML's 2 MiB steps."""

import lt_harness as lt

SHAPES = {5: (262_144, 128), 1000: (4096, 8192)}  # by k; 128 MiB of float32 each

CASES = [
    lt.Case("topk", [lt.Random(shape)], {"k": k, "ret_typ": ret}, name=f"topk-{ret}-k{k}")
    for k, shape in SHAPES.items()
    for ret in ("both", "indices", "value")
]
