"""PyTorch on the virtual GPU. Importing it takes seconds, so the device's own tests share one process."""

import os
import subprocess
import sys
from pathlib import Path

from running import lt_harness

from lt_harness.virtual import boot


def test_the_cuda_device(tmp_path):
    tests = Path(__file__).with_name("inside") / "pytorch_device.py"
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", tests]
    done = subprocess.run(command, env=boot.environment(os.environ, tmp_path), capture_output=True, text=True)
    assert done.returncode == 0 and "skipped" not in done.stdout, done.stdout + done.stderr


def test_large_tensors_load_neither_dynamo_nor_sympy():
    script = """
import sys, torch
x = torch.randn(10**6, 4096, device="cuda", requires_grad=True)
(x.cos() * 2).sum().backward()
print("loaded:", {"torch._dynamo", "sympy"} & set(sys.modules))
"""
    assert "loaded: set()" in lt_harness("check", "--", sys.executable, "-c", script).stdout


def test_a_missing_compiler_is_named_even_if_the_program_catches_everything(tmp_path):
    script = "try:\n import torch\nexcept BaseException:\n pass"
    environment = {"PATH": str(tmp_path), "LT_HARNESS_CACHE": str(tmp_path)}
    done = lt_harness("check", "--", sys.executable, "-c", script, env=environment)
    assert done.returncode == 2 and "needs g++" in done.stderr
