import signal
import subprocess
import sys
from collections import Counter

import pytest
from made_up import MIB, invoke, read_csv, result, words, write_run
from running import COMMAND, REPO, lt_harness, read_rows

from lt_harness.measure.nvml import NvmlCard
from lt_harness.measure.process_tree import ProcessTreeMeter
from lt_harness.pipelines import profile as session

PYTHON = [sys.executable, "-S", "-c"]
PRELUDE = """
import mmap, os, subprocess, sys, time
def take(mib): return mmap.mmap(-1, mib << 20, flags=mmap.MAP_PRIVATE | mmap.MAP_POPULATE)
def naps(): return int(open(f"/proc/{os.getppid()}/status").read().split("voluntary_ctxt_switches:")[1].split()[0])
def await_samples():  # the profiler sleeps after each one
    enough = naps() + 20
    while naps() < enough: time.sleep(0.001)
"""
INTERPRETER_MIB = 30  # at most
OWN_PATH = {"PYTHONPATH": f"{REPO}:."}


def profile(out, *options, program):
    return lt_harness("profile", *options, "--out", out, "--", *PYTHON, PRELUDE + program)


def test_two_builds_make_one_table_and_a_2_ms_peak_is_seen_even_at_the_last_moment(tmp_path):
    spike = "await_samples(); block = take({}); time.sleep(0.002); "
    profile(
        tmp_path, "--case", "spike", "--build", "int32", program=spike.format(64) + "block.close(); await_samples()"
    )
    last = spike.format(128) + "print('out', flush=True); print('err', file=sys.stderr); os._exit(7)"
    done = profile(tmp_path, "--case", "spike", "--build", "int64", program=last)
    assert (done.returncode, done.stdout) == (7, "out\n") and done.stderr.startswith("err\n")
    narrow, wide = (row for row in read_rows(tmp_path) if row["device"] == "cpu")
    assert 64 < narrow["max_mib"] < 64 + INTERPRETER_MIB and 128 < wide["max_mib"] < 128 + INTERPRETER_MIB
    assert narrow["avg_mib"] < narrow["max_mib"] and narrow["timeline"] and narrow["baseline_mib"] == 0
    assert (narrow["status"], wide["status"]) == ("passed", "failed")
    assert "host memory (rss), not a GPU's" in words(done.stderr) and "int32 int64 diff" in words(done.stderr)


def test_a_signal_reaches_the_program_and_its_figures_are_kept(tmp_path):
    command = [
        *COMMAND,
        "profile",
        "--out",
        tmp_path,
        "--",
        *PYTHON,
        PRELUDE + "take(50); await_samples(); print(flush=True); time.sleep(60)",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as profiler:
        profiler.stdout.readline()
        profiler.terminate()
    assert profiler.returncode == 128 + signal.SIGTERM
    assert (read_rows(tmp_path)[-1]["status"], read_rows(tmp_path)[-1]["max_mib"] > 50) == ("crashed", True)


@pytest.mark.parametrize(
    ("in_fork", "mib"),
    [("pass", 100), ("more = take(100)", 200), ("take(100).close()", 200)],  # the last is gone before any sample
)
def test_children_count_and_what_they_share_counts_once(in_fork, mib):
    meter = ProcessTreeMeter()
    pause = "print(flush=True); input()"
    script = f"{PRELUDE}held = take(100)\nif os.fork(): os.wait()\nelse: {pause}; {in_fork}; {pause}"
    with subprocess.Popen([*PYTHON, script], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as child:
        for _ in range(2):
            child.stdout.readline()
            most = max(meter.read(), meter.peak())
            child.stdin.write(b"\n")
    assert mib < most / MIB < mib + INTERPRETER_MIB


@pytest.mark.parametrize(("pid_offset", "source", "mib"), [(0, "nvml-process", 600), (10**7, "nvml-device", 610)])
def test_gpu_memory_is_per_process_where_the_driver_allows(tmp_path, monkeypatch, pid_offset, source, mib):
    """Two cards on which a stranger holds memory. The program's use is in a file while it runs."""
    flag, seen, reads = tmp_path / "pid", tmp_path / "seen", Counter()

    def ours(asked):
        pids = flag.read_text().split() if flag.exists() else []
        reads[asked] += len(pids)
        if min(reads["by process"], reads["by card"]) > 8:  # so each has had a whole sample of both cards
            seen.touch()
        return {int(pid) + pid_offset: 300 * MIB for pid in pids}

    monkeypatch.setattr(
        NvmlCard, "bytes_by_pid", lambda _, mps=False: {} if mps else {1: 5000 * MIB} | ours("by process")
    )
    monkeypatch.setattr(NvmlCard, "used_bytes", lambda _: (5000 + 305 * len(ours("by card"))) * MIB)
    monkeypatch.setattr(session, "all_cards", lambda: {NvmlCard(0): "GPU A", NvmlCard(1): "GPU B"})
    monkeypatch.setattr("lt_harness.measure.watching.adopt_orphans", lambda: None)
    program = 'echo $$ >"$0"; for _ in $(seq 3000); do [ -e "$1" ] && break; sleep 0.02; done'
    done = invoke("profile", "--out", tmp_path / "run", "--", "sh", "-c", program, flag, seen)
    gpu, host = read_csv(tmp_path / "run/results.csv")
    assert (gpu["device"], gpu["memory_source"], float(gpu["max_mib"])) == ("cuda", source, mib)
    assert (host["device"], host["memory_source"]) == ("cpu", "rss")
    assert f"GPU memory ({source}" in done.output


def test_bad_usage_is_named_before_the_program_runs(tmp_path):
    assert "no such executable" in invoke("profile", "--out", tmp_path, "--", "no-such-program").output
    done = invoke("profile", "--out", write_run(tmp_path, [result()]), "--", "touch", tmp_path / "ran")
    assert done.exit_code == 2 and "holds a run of suites" in done.output and not (tmp_path / "ran").exists()


def test_a_python_program_says_what_it_still_holds_and_keeps_its_own_sitecustomize(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("MINE = True")
    program = PRELUDE + "import sitecustomize; assert sitecustomize.MINE; take(200).close(); kept = take(76)"
    done = lt_harness("profile", "--out", "run", "--", sys.executable, "-c", program, cwd=tmp_path, env=OWN_PATH)
    assert done.returncode == 0 and 76 < read_rows(tmp_path / "run")[-1]["held_bytes"] / MIB < 76 + INTERPRETER_MIB
