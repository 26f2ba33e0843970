import lt_harness as lt

INPUTS = [lt.Normal((5, 128), "bfloat16")[:, :100], lt.Normal(100, "bfloat16")]
CASES = [lt.Case(op, INPUTS) for op in ("rms_norm", "rms_norm_in_pytorch")]
