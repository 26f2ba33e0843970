"""CuPy on the virtual GPU. Most of its tests share one process."""

import csv
import json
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
    (tmp_path / "numba/cuda.py").write_text("def to_device(x): raise SystemExit('no driver')")
    (tmp_path / "program.py").write_text("from numba import cuda\ncuda.to_device(1)")
    done = lt_harness("check", "--", sys.executable, "program.py", cwd=tmp_path)
    assert done.returncode == 3 and "does not support Numba's CUDA kernels" in done.stdout.splitlines()[1]


def results(folder):
    with (folder / "results.csv").open() as file:
        return list(csv.DictReader(file))


def test_a_profile_counts_arrays_by_line_and_what_the_pool_reserves(tmp_path):
    (tmp_path / "program.py").write_text(
        "import cupy\n"
        "cupy.ones(3 * 2**30, cupy.uint8)\n"  # its block stays in the pool, and is too small for the next
        "kept = cupy.ones(4 * 2**30, cupy.uint8)\n"
    )
    figures = {}
    for memory in ("80GiB", "5GiB", "3.5GiB"):
        options = ["--virtual", "--context", "0B", "--memory", memory, "--out", memory]
        done = lt_harness("profile", *options, "--", sys.executable, "program.py", cwd=tmp_path)
        (row,) = results(tmp_path / memory)
        figures[memory] = done.returncode, *(int(float(row[name])) >> 30 for name in ("peak_bytes", "reserved_bytes"))
        assert "program.py:3" in done.stderr
    assert figures == {"80GiB": (0, 4, 7), "5GiB": (0, 4, 4), "3.5GiB": (1, 4, 4)}


def test_the_cuda_device_runs_on_the_virtual_gpu_and_gives_a_models_figures(tmp_path):
    assert lt_harness("init", tmp_path).returncode == 0
    (tmp_path / "cases.py").write_text(
        "import lt_harness as lt\n"
        "CASES = [lt.Case('scale_rows', [lt.Random((rows, 1024)), lt.Random(rows)]) for rows in (7, 2**18)]\n"
    )
    options = ["run", "cases.py", "--device", "cuda", "--virtual", "--card", "h100", "--build", "int64"]
    done = lt_harness(*options, "--out", "good", cwd=tmp_path)
    small, large = sorted(results(tmp_path / "good"), key=lambda row: float(row["max_mib"]))
    assert done.returncode == 0 and "by a model" in done.stdout and "H100" in done.stdout, done.stdout + done.stderr
    assert (small["device"], small["coverage"], small["time_ms"]) == ("virtual", "full", "")
    assert (large["memory_source"], large["coverage"], float(large["max_mib"])) == ("nvml-model", "sampled", 2049)
    assert 1025 < float(large["avg_mib"]) <= 2049

    host_code = tmp_path / "ops/scale_rows.py"
    host_code.write_text(host_code.read_text().replace("gain, cols,", "gain, cols + 1,"))
    done = lt_harness(*options, "-k", "7x1024", "--out", "bad", cwd=tmp_path)
    assert done.returncode == 1 and "--device cuda --virtual --card h100" in " ".join(done.stdout.split())


def test_virtual_is_only_for_the_cuda_device():
    done = lt_harness("run", "--device", "cpu", "--virtual")
    assert done.returncode == 2 and "--device cuda" in done.stderr


def test_an_audit_grows_a_test_whose_data_comes_from_numpy(tmp_path):
    (tmp_path / "op.py").write_text(
        "import cupy\nmirror = cupy.ElementwiseKernel('raw T x', 'T y', 'int at = i; y = x[x.size() - 1 - at]', 'k')\n"
    )
    (tmp_path / "test_op.py").write_text(
        "import cupy, numpy, op\n"
        "def test_mirror():\n"
        "    x = numpy.random.rand(100).astype('f4')\n"
        "    y = op.mirror(cupy.asarray(x), cupy.empty(x.shape, x.dtype))\n"
        "    numpy.testing.assert_array_equal(y.get(), x[::-1])\n"
    )
    done = lt_harness("audit", "test_op.py", "--out", "out", cwd=tmp_path)
    audit = json.loads((tmp_path / "out/audit.json").read_text())
    assert [(each["file"], each["line"]) for each in audit["findings"]] == [("op.py", 2)], done.stdout
    assert [each["state"] for each in audit["kernels"]] == ["fault"]
