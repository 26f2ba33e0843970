"""PyTorch on the virtual GPU. Importing it takes seconds, so the device's own tests share one process."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from running import lt_harness

from lt_harness.errors import UsageError
from lt_harness.virtual import boot
from lt_harness.virtual.pytorch.shim import check_version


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


@pytest.mark.parametrize(
    ("version", "works"), [("2.10.1", False), ("2.11.0+cu130", True), ("2.14.1", True), ("2.15.0a0", False)]
)
def test_versions_outside_the_range_are_refused(version, works):
    if works:
        check_version(version)
    else:
        with pytest.raises(UsageError, match=r"works with PyTorch 2\.11 to 2\.14"):
            check_version(version)


def test_a_missing_compiler_is_named_even_if_the_program_catches_everything(tmp_path):
    script = "try:\n import torch\nexcept BaseException:\n pass"
    environment = {"PATH": str(tmp_path), "LT_HARNESS_CACHE": str(tmp_path)}
    done = lt_harness("check", "--", sys.executable, "-c", script, env=environment)
    assert done.returncode == 2 and "needs g++" in done.stderr
