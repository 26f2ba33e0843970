"""What `profile --virtual` takes for two training steps of a large model.

Targets: 10 s and 1 GiB for 7 billion parameters that are built on the CPU, and 30 s for 70 billion over 64 ranks.
Time is CPU time, of all processes. A first run, which may compile, does not count.
Usage: python benchmarks/profile_speed.py
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from lt_harness.results.store import load_run
from lt_harness.units import format_bytes

EXAMPLES = Path(__file__).resolve().parents[1] / "examples/training"


def profile(*arguments: str) -> str:
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "lt_harness", "profile", "--virtual", "--out", out, "--", sys.executable]
        child = subprocess.Popen([*command, *arguments], cwd=EXAMPLES, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(child.pid, 0)
        if status:
            sys.exit(f"the profile of {' '.join(arguments)} failed")
        (result,) = load_run(Path(out)).results
    cost = f"{usage.ru_utime + usage.ru_stime:.1f} s, and {usage.ru_maxrss / 1024:.0f} MiB in its largest process"
    return f"{' '.join(arguments)}: a peak of {format_bytes(result.peak_bytes)}, in {cost}"


if __name__ == "__main__":
    profile("gated_mlp.py")
    print(profile("transformer.py", "--7b"))
    print(profile("-m", "torch.distributed.run", "--nnodes=8", "--nproc-per-node=8", "sharded.py", "--70b"))
    print(profile("gated_mlp.py"))
