import subprocess
import sys

import pytest
from running import lt_harness, read_rows

from lt_harness.devices.catalogue import has_nvidia_gpu

TESTS = """
import numpy as np, pytest

@pytest.mark.parametrize("mib", [40, 80])
def test_limit(lt_build, lt_measure, mib):
    with lt_measure(device="cpu", max_mib=60) as result:
        np.ones(mib * 2**20, np.int8)
    assert result.max_mib > 39

def test_fails_later(lt_measure):
    with lt_measure("step", device="cpu"):
        kept = np.ones(76 * 2**20, np.int8)
    assert False
"""


def run_pytest(folder, *arguments):
    command = [sys.executable, "-m", "pytest", "-q", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


@pytest.mark.parametrize("workers", ["0", "2"])
def test_blocks_land_in_one_run_and_limits_hold(tmp_path, workers):
    (tmp_path / "test_it.py").write_text(TESTS)
    done = run_pytest(tmp_path, "-n", workers, "--lt-out=run")
    assert "3 failed, 2 passed" in done.stdout
    assert "and the limit is 60 MiB" in done.stdout
    rows = {(row["case"].split("::")[1], row["build"]): row for row in read_rows(tmp_path / "run")}
    assert {key: row["status"] for key, row in rows.items()} == {
        **{("test_limit[40]", build): "passed" for build in ("int32", "int64")},
        **{("test_limit[80]", build): "failed" for build in ("int32", "int64")},
        ("test_fails_later step", "default"): "failed",
    }
    assert rows["test_limit[40]", "int64"]["max_mib"] == pytest.approx(40, abs=3)
    assert rows["test_limit[40]", "int64"]["held_bytes"] < 3 * 2**20
    assert rows["test_fails_later step", "default"]["held_bytes"] / 2**20 == pytest.approx(76, abs=3)
    assert lt_harness("compare", "run", "run", "--out", "same", cwd=tmp_path).returncode == 0
    assert "never overwritten" in run_pytest(tmp_path, "--lt-out=run").stderr


def test_an_expected_failure_is_a_known_one(tmp_path):
    (tmp_path / "test_it.py").write_text(
        "import pytest\n@pytest.mark.xfail(reason='wraps')\n"
        "def test_it(lt_measure):\n    with lt_measure(device='cpu'): assert False"
    )
    assert "1 xfailed" in run_pytest(tmp_path, "--lt-out=run").stdout
    assert [(row["status"], row["detail"]) for row in read_rows(tmp_path / "run")] == [("known-failure", "wraps")]


def test_a_limit_that_cannot_be_exceeded_is_refused(lt_measure):
    with pytest.raises(ValueError, match="not nan"), lt_measure(device="cpu", max_mib=float("nan")):
        pass


@pytest.mark.skipif(has_nvidia_gpu(), reason="needs a machine with no GPU")
def test_a_gpu_that_is_not_there_is_an_error(lt_measure):
    with pytest.raises(ValueError, match="no NVIDIA GPU"), lt_measure(device="cuda"):
        pass


def test_a_start_that_does_not_use_the_plugin_loads_and_writes_nothing(tmp_path):
    (tmp_path / "test_it.py").write_text("import sys\ndef test_it():\n    assert 'numpy' not in sys.modules")
    assert run_pytest(tmp_path, "test_it.py").returncode == 0
    assert not (tmp_path / "reports").exists()
