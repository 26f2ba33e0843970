"""`--jobs` and `--resume`, which need no cluster."""

import json
import signal
import threading

import psutil
import pytest
from gated import all_passed, copy_project, open_gates, outcomes, started, supervisor_at
from running import lt_harness, read_rows

from lt_harness.devices.physical import GpuIdentity
from lt_harness.run.scheduling.slots import local_slots, visible_gpus
from lt_harness.run.workers.protocol import Ready
from lt_harness.run.workers.room import Room
from lt_harness.run.workers.runner import hardware_lock

ON_CPU = sorted(
    [*(row for row in all_passed("cpu") if row[0] != "huge"), ("huge", "cpu", "skipped"), ("huge", "sim", "passed")]
)


@pytest.fixture
def project(tmp_path):
    return copy_project(tmp_path / "project")


def interrupt(project, stop):
    with started(project, "--device=cpu", closed=["middle"]) as client:
        supervisor_at(project, "middle")
        client.send_signal(stop)
        return client.communicate()[1]


def test_jobs_run_cases_on_sim_at_the_same_time(project):
    with started(project, "--device=sim", "--jobs=2", closed=["first", "last"]) as client:
        assert supervisor_at(project, "first") == supervisor_at(project, "last") == client.pid
        open_gates(project)
        client.communicate()
    assert outcomes(project / "run") == all_passed("sim")


def test_each_slot_has_a_gpu_of_its_own(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3, GPU-ab,3,-1,5")
    slots = local_slots("here", 3, visible_gpus(), Room(), in_parallel=True)
    assert [slot.devices for slot in slots] == [["sim", "cpu", "cuda"], ["sim", "cuda"], ["sim"]]
    for slot, gpu in zip(slots, ["3", "GPU-ab"], strict=False):
        pid = slot.call(lambda slot=slot: slot.runner.worker("sim")._process.pid).result()
        assert psutil.Process(pid).environ()["CUDA_VISIBLE_DEVICES"] == gpu
    for slot in slots:
        slot.close()


GPU_A, GPU_B = (Ready("GPU", GpuIdentity(bus, None, "sm_90"), True) for bus in ("0000:01:00.0", "0000:02:00.0"))
CPU, SIM = Ready("cpu", None, True), Ready("sim", None, False)


@pytest.mark.parametrize(
    ("first", "second", "together"),
    [(GPU_A, GPU_A, False), (CPU, CPU, False), (CPU, SIM, False), (GPU_A, GPU_B, True), (SIM, SIM, True)],
)
def test_measured_cases_never_share_their_device(first, second, together, tmp_path, monkeypatch):
    monkeypatch.setenv("LT_HARNESS_CACHE", str(tmp_path))
    has_run = threading.Event()

    def follow():
        with hardware_lock(second, in_parallel=True):
            has_run.set()

    with hardware_lock(first, in_parallel=True):
        threading.Thread(target=follow).start()
        assert has_run.wait(60 if together else 0.2) == together
    assert has_run.wait(60)


def test_a_killed_run_resumes_with_each_result_once(project):
    interrupt(project, signal.SIGKILL)
    before = read_rows(project / "run")
    with (project / "run/results.jsonl").open("a") as file:
        file.write('{"case":"midd')
    assert lt_harness("run", "--resume", "run", cwd=project).returncode == 0
    assert 0 < len(before) < len(ON_CPU) and read_rows(project / "run")[: len(before)] == before
    assert outcomes(project / "run") == ON_CPU
    assert json.loads((project / "run/run.json").read_text())["complete"]
    assert lt_harness("run", "unit", "--out=run", "--resume", cwd=project).returncode == 0
    assert outcomes(project / "run") == ON_CPU


def test_resume_refuses_other_code_or_other_options_and_loses_nothing(project):
    assert "to finish it: lt-harness run --resume run" in interrupt(project, signal.SIGINT)
    before = {file.name: file.read_bytes() for file in (project / "run").iterdir()}

    def refusal(*options):
        done = lt_harness("run", "--resume", "run", *options, cwd=project)
        assert done.returncode == 2
        return done.stderr

    assert "began with seed 0, not 7" in refusal("--seed=7")
    for name in ("ops/gated.py", "kernels/twice.cu", "suites/unit/cases.py"):
        text = (project / name).read_text()
        (project / name).write_text(text + "\n")
        assert f"{name} differs" in refusal()
        (project / name).write_text(text)
    (project / "suites/unit/more.py").write_text(text.replace("name=name", "name=name * 2"))
    assert "suites/unit/more.py is new" in refusal()
    assert {file.name: file.read_bytes() for file in (project / "run").iterdir()} == before


def test_the_same_command_resumes_a_run_that_was_killed_before_it_began(project):
    (project / "run").mkdir()
    (project / "run/results.jsonl").touch()
    assert lt_harness("run", "--resume", "run", cwd=project).returncode == 2
    options = "--case=first", "--build=int64", "--device=sim", "--out=run", "--resume"
    assert lt_harness("run", "unit", *options, cwd=project).returncode == 0
    assert outcomes(project / "run") == [("first", "sim", "passed")]
