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


def test_pytest_has_no_warning_for_a_harness_that_it_finds_imported(tmp_path):
    """pytest rewrites the packages of installed plugins, which it knows by their RECORD. An editable one lists none."""
    installed = tmp_path / "installed/as_a_wheel-1.dist-info"
    installed.mkdir(parents=True)
    (installed / "METADATA").write_text("Name: as-a-wheel\nVersion: 1\n")
    (installed / "entry_points.txt").write_text("[pytest11]\nlt_harness.pytest_plugin = lt_harness.pytest_plugin\n")
    (installed / "RECORD").write_text("lt_harness/__init__.py,,\n")
    (installed.parent / "lt_harness").symlink_to(Path(boot.__file__).parents[1])
    (tmp_path / "pytest.ini").write_text("[pytest]\nfilterwarnings = error\n")
    (tmp_path / "test_it.py").write_text("def test_it():\n    assert True\n")
    environment = boot.environment({**os.environ, "PYTHONPATH": str(installed.parent)}, tmp_path)
    command = [sys.executable, "-m", "pytest", "test_it.py"]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True)
    assert done.returncode == 0, done.stdout + done.stderr
