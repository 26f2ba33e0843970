import lt_harness as lt

INPUTS = [lt.Normal((2**20 + 1, 4096), "bfloat16"), lt.Normal(4096, "bfloat16")]
CASES = [lt.Case(op, INPUTS) for op in ("rms_norm", "rms_norm_in_pytorch")]
