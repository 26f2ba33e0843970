"""CuPy on the virtual GPU. Most of its tests share one process."""

import os
import subprocess
import sys
from pathlib import Path

from running import lt_harness

from lt_harness.virtual import boot

HERE = Path(__file__).parent


def test_values_and_faults_with_no_gxx_and_nothing_in_cupys_cache(tmp_path):
    command = [sys.executable, "-m", "pytest", "-q", "-rs", "-p", "no:cacheprovider", *HERE.glob("inside/cupy_*.py")]
    environment = boot.environment(os.environ, tmp_path) | {"PATH": "", "CUPY_CACHE_DIR": str(tmp_path / "cupy")}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0 and "no verdict" not in done.stdout, done.stdout + done.stderr
    assert "Exception ignored" not in done.stderr and not list(tmp_path.glob("cupy/*"))


def test_a_program_that_needs_another_language_is_told_so_first(tmp_path):
    (tmp_path / "numba").mkdir()
    (tmp_path / "numba/__init__.py").write_text("")
    (tmp_path / "numba/cuda.py").write_text("def to_device(x): raise RuntimeError('no driver')")
    (tmp_path / "program.py").write_text("from numba import cuda\ncuda.to_device(1)")
    done = lt_harness("check", "--", sys.executable, "program.py", cwd=tmp_path)
    assert done.returncode == 3 and "does not support Numba's CUDA kernels" in done.stdout.splitlines()[1]
