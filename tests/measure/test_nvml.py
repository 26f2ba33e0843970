import json
import os
import subprocess
import sys

import pytest
from running import REPO, lt_harness

STAND_INS = REPO / "tests/stand_ins"
NOT_SUPPORTED, NO_PERMISSION, DRIVER_NOT_LOADED, GPU_IS_LOST = 3, 4, 9, 15


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    folders = {driver: tmp_path_factory.mktemp("nvml") for driver in ("NEW_DRIVER", "OLD_DRIVER")}
    for driver, folder in folders.items():
        zig = [sys.executable, "-m", "ziglang"]
        for source, library in (("nvml.c", "libnvidia-ml.so.1"), ("cuda.c", "libcuda.so.1")):
            flags = ["-c", "-fPIC", f"-D{driver}"]
            subprocess.run([*zig, "clang", *flags, STAND_INS / source, "-o", folder / "n.o"], check=True)
            subprocess.run([*zig, "ld.lld", "-shared", folder / "n.o", "-o", folder / library], check=True)
    return folders


@pytest.fixture
def sample(folders):
    def play(driver="NEW_DRIVER", **scene):
        command = [sys.executable, STAND_INS / "nvml_scene.py", json.dumps(scene)]
        return json.loads(subprocess.check_output(command, env=os.environ | {"LD_LIBRARY_PATH": str(folders[driver])}))

    return play


@pytest.mark.parametrize(
    ("scene", "source", "baseline"),
    [
        pytest.param({}, "nvml-process", 500, id="own-pid"),
        pytest.param({"pid": 91234}, "nvml-process", 500, id="container-lists-host-pids"),
        pytest.param({"pid": 91234, "neighbour_pid": 4242}, "nvml-process", 500, id="a-stranger-has-our-pid"),
        pytest.param({"switches": {"listed_under_mps": 1}}, "nvml-process", 500, id="mps"),
        pytest.param({"bus": "0000:00:00.0", "switches": {"mig_card": 1}}, "nvml-process", 500, id="mig"),
        pytest.param({"switches": {"memory_error": NOT_SUPPORTED}}, "nvml-process", 500, id="integrated-gpu"),
        pytest.param({"driver": "OLD_DRIVER"}, "nvml-process", 500, id="symbol-missing"),
        pytest.param({"listed": 0}, "nvml-device", 1500, id="empty-list"),
        pytest.param({"hides_usage": True}, "nvml-device", 1500, id="wsl"),
        pytest.param({"switches": {"list_error": NO_PERMISSION}}, "nvml-device", 1500, id="list-forbidden"),
    ],
)
def test_the_workers_memory_is_found(sample, scene, source, baseline):
    result = sample(**scene)
    assert (result["memory_source"], result["baseline_mib"], result["max_mib"]) == (source, baseline, 300)
    assert 100 < result["avg_mib"] < 300
    assert result["has_gpu"]


@pytest.mark.parametrize(
    ("scene", "reason"),
    [
        ({"switches": {"init_error": DRIVER_NOT_LOADED}}, "Driver Not Loaded"),
        ({"bus": "0000:07:00.0"}, "does not find the GPU at 0000:07:00.0"),
        ({"bus": "0000:00:00.0"}, "did not see a test allocation"),
        ({"switches": {"list_error": NO_PERMISSION, "memory_error": NO_PERMISSION}}, "did not see a test allocation"),
    ],
)
def test_what_cannot_be_measured_says_why(sample, scene, reason):
    assert reason in sample(**scene)["unavailable"]


def test_a_missed_peak_leaves_the_figures_empty(sample):
    result = sample(later={"list_error": GPU_IS_LOST})
    assert result["max_mib"] is result["avg_mib"] is result["memory_source"] is None


@pytest.mark.parametrize(("gpu", "where"), [("1", "sim: local has 10.0 GiB"), ("0", "local: it fits")])
def test_plan_reads_the_free_memory_of_the_gpu_that_cuda_gives_that_number(folders, gpu, where):
    env = {"LD_LIBRARY_PATH": str(folders["NEW_DRIVER"]), "CUDA_VISIBLE_DEVICES": gpu}
    assert where in lt_harness("plan", "nightly", "--case=lenet-over-2p32", "--device=cuda", env=env).stdout
