"""Each planted fault costs its own case and no other, and says what went wrong."""

import shlex
import signal
import subprocess
import time

import psutil
import pytest
from processes import has_ended, wait_until
from running import COMMAND, DEVICE, FAULTY_PROJECT, lt_harness, read_rows, run


@pytest.fixture(scope="module")
def faults(tmp_path_factory):
    return run(tmp_path_factory.mktemp("faults") / "run", "faults", "--build", "int64", "--seed", 7, cwd=FAULTY_PROJECT)


@pytest.mark.parametrize(
    ("case", "status", "words"),
    [
        ("wrong-value", "failed", ["wrong at [1, 7] (element 37)", "expected ", "got 7.0"]),
        ("last-unwritten", "failed", ["wrong at [9, 29]", "never written"]),
        ("write-past-end", "failed", ["wrote element 302", "outside it"]),
        ("nan", "failed", ["wrong at [0, 5]", "got nan"]),
        ("wrong-shape", "failed", ["shape (301,), expected (10, 30)"]),
        ("leak", "failed", ["leaks 1,000 bytes"]),
        ("raises", "failed", ["ops/faulty.py:", "RuntimeError: planted"]),
        ("float-for-index", "failed", ["ops/faulty.py:", "argument 3 of twice", "int64", "1.5"]),
        ("tall-grid", "failed", ["grid.y is 70,000", "65,535"]),
        ("no-kernel", "failed", ["missing"]),
        ("killed", "crashed", ["SIGKILL"]),
        ("hang", "timeout", ["2 s while verifying", "ops/faulty.py:"]),
        ("known", "known-failure", ["the fix is on its way", "element 37"]),
        (
            "wild-write",
            "crashed",
            ["twice faulted", "illegal"] if DEVICE == "cuda" else ["signal 11", "ops/faulty.py:"],
        ),
        pytest.param(
            *("host-leak", "failed", ["leaks about 8.0 MiB a call"]),
            marks=pytest.mark.skipif(DEVICE == "cuda", reason="host memory is not the GPU's"),
        ),
    ],
)
def test_fault_is_named(faults, case, status, words):
    row = faults.row(case)
    assert row["status"] == status, row["detail"]
    for word in words:
        assert word in row["detail"]
    assert row["time_ms"] is None


def test_run_goes_on_and_exits_1(faults):
    assert faults.row("first")["status"] == faults.row("last")["status"] == "passed"
    assert faults.status == 1


def test_printed_command_reproduces_the_failure(faults, tmp_path):
    failure = faults.row("wrong-value")
    assert failure["reproduce"] in faults.stdout
    again = lt_harness(*shlex.split(failure["reproduce"])[1:], "--out", tmp_path / "again", cwd=FAULTY_PROJECT)
    assert again.returncode == 1
    assert [(row["seed"], row["detail"]) for row in read_rows(tmp_path / "again")] == [(7, failure["detail"])]


def test_repeat_names_the_failing_seeds(tmp_path):
    ran = run(tmp_path / "run", "sizes", "-k", "some-seeds", "--build", "int32", "--repeat", 5, cwd=FAULTY_PROJECT)
    assert [row["seed"] for row in ran.rows] == [0, 1, 2, 3, 4]
    failing = [row["seed"] for row in ran.rows if row["status"] == "failed"]
    assert 0 < len(failing) < 5
    assert ", ".join(map(str, failing)) in ran.stdout


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_stopping_keeps_results_and_leaves_no_worker(tmp_path, stop):
    out = tmp_path / "run"
    arguments = ["run", "sizes", "--case=plain", "--case=sleeps", "--build=int32", f"--device={DEVICE}", f"--out={out}"]
    with subprocess.Popen([*COMMAND, *arguments], cwd=FAULTY_PROJECT, stderr=subprocess.PIPE, text=True) as runner:
        while not read_rows(out):
            assert runner.poll() is None
            time.sleep(0.05)
        workers = psutil.Process(runner.pid).children(recursive=True)
        runner.send_signal(stop)
        assert "Traceback" not in runner.communicate()[1]
    assert runner.returncode != 0
    assert workers
    wait_until(lambda: all(map(has_ended, workers)))
    assert [row["status"] for row in read_rows(out)] == ["passed"]
    assert (out / "report.html").exists() == (stop != signal.SIGKILL)
