"""Triton on the virtual GPU. Importing it takes seconds, so most of its tests share one process."""

import os
import subprocess
import sys
from pathlib import Path

from running import lt_harness

from lt_harness.virtual import boot

HERE = Path(__file__).parent


def test_values_and_faults(tmp_path):
    tests = [*sorted(HERE.glob("inside/triton_*.py")), HERE / "inside/made_up_values.py"]
    command = [sys.executable, "-m", "pytest", "-q", "-rs", "-p", "no:cacheprovider", *tests]
    done = subprocess.run(command, env=boot.environment(os.environ, tmp_path), capture_output=True, text=True)
    assert done.returncode == 0 and "no verdict" not in done.stdout, done.stdout + done.stderr


def test_a_finding_as_its_user_reads_it():
    program = HERE.parent / "data/triton-cases/rotary-embed/bad/program.py"
    done = lt_harness("check", "--", sys.executable, "-B", program, env={"TRITON_INTERPRET": "1"})
    assert done.returncode == 1
    for part in ("op.py:8:", "599,999 * 4,096", "in program (19199999, 0, 0)", "op.py:27", "program.py:8", "tl.int64"):
        assert part in done.stdout
    assert "of 19,200,000 programs" in done.stdout and "block" not in done.stdout
