"""Profiles the programs of examples/training on a real GPU, against their virtual peaks: compare_peaks.py OUT_DIR"""

import json
import os
import subprocess
import sys
from pathlib import Path

from lt_harness.results.record import Result, Status
from lt_harness.results.store import load_run

EXAMPLES = Path(__file__).resolve().parents[1] / "examples/training"
TOLERANCE = 0.02
# cuDNN takes its scratch from PyTorch's allocator, and may take gigabytes. The virtual figure leaves scratch out.
SMALL_SCRATCH = {"CUDNN_CONV_WSCAP_DBG": "128"}  # MiB


def judge(name: str, virtual: int, result: Result | None) -> tuple[bool, str]:
    if result is None or result.status is not Status.PASSED or result.peak_bytes is None:
        return False, f"{name}: no peak on a GPU; it needs PyTorch, Triton and a card of 32 GiB that has bfloat16"
    if not any(share.file for share in result.allocations):
        return False, f"{name}: the peak has no lines. {result.detail}"
    error = virtual / result.peak_bytes - 1
    return abs(error) <= TOLERANCE, f"{name}: virtual {virtual:,}, requested {result.peak_bytes:,}, {error:+.2%}"


def main(out: Path) -> int:
    peaks = json.loads((EXAMPLES / "virtual_peaks.json").read_text())
    for name in peaks:
        command = [sys.executable, "-m", "lt_harness", "profile", "--case", name, "--out", str(out)]
        subprocess.run([*command, "--", sys.executable, *name.split()], cwd=EXAMPLES, env=os.environ | SMALL_SCRATCH)
    on_gpu = {result.case: result for result in load_run(out).results if result.device == "cuda"}
    verdicts = [judge(name, virtual, on_gpu.get(name)) for name, virtual in peaks.items()]
    for agrees, text in verdicts:
        print("agrees" if agrees else "FAILS ", text)
    return 0 if all(agrees for agrees, _ in verdicts) else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve()))
