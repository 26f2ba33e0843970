"""A quick sample of the mutation benchmark."""

import subprocess
import sys

from running import DEVICE, REPO

SAMPLE = "softmax-float16 or exp-float16 or matmul-float32-70x129 or take_backward-float16 or argmax-ties"


def test_every_mutant_in_a_sample_is_caught():
    command = [sys.executable, REPO / "benchmarks/mutants.py", "--device", DEVICE, "-k", SAMPLE]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "of 5 operators" in done.stdout
    assert done.stdout.count("caught, 0 survived") == 4
    assert ": 0 caught" not in done.stdout
