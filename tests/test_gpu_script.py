"""ci/gpu.sh with no GPU: a stand-in for Python plays each step, and only the summary is really run."""

import json
import os
import runpy
import subprocess
import sys
import tarfile
from dataclasses import asdict

import pytest
from running import REPO

from lt_harness.model.allocations import LineShare
from lt_harness.results.record import Result, Status
from lt_harness.run.discovery.name_filter import parse_name_filter
from lt_harness.run.discovery.suites import collect

STEPS = ["info", "compile", "memory", "unit", "past-2p32", "int32-limit", "matmul", "peaks", "tests"]
STAND_IN = """#!/usr/bin/env bash
[ "$1" != ci/gpu_summary.py ] || exec "$REAL_PYTHON" "$@"
printf '%s\\n' "$@"
[ -z "$BROKEN" ] || { echo "error: no CUDA driver"; exit 2; }
[ "${3:-}" = run ] || exit 0
mkdir "$7" && cp "$SCENE/run.json" "$7"
case $(basename "$7") in
  $FAILING) cp "$SCENE/failed.jsonl" "$7/results.jsonl"; exit 1 ;;
  $KILLED) printf '{"case": "cut sh' >"$7/results.jsonl"; kill -TERM $PPID ;;
  *) cp "$SCENE/passed.jsonl" "$7/results.jsonl" ;;
esac
"""


def result_line(case, status, device="cuda", detail=""):
    return json.dumps(asdict(Result(case, "add", "int64", device, 0, status, detail))) + "\n"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out dir"


@pytest.fixture
def gpu_sh(tmp_path, out):
    (tmp_path / "python").write_text(STAND_IN)
    (tmp_path / "python").chmod(0o755)
    run = json.loads((REPO / "tests/data/run-format-1/run.json").read_text()) | {"devices": {"cuda": "Stand-in card"}}
    (tmp_path / "run.json").write_text(json.dumps(run))
    (tmp_path / "passed.jsonl").write_text(result_line("a", Status.PASSED) + result_line("b", Status.PASSED, "sim"))
    failures = (result_line(f"case-{n}", Status.FAILED, detail="is wrong\n" * 99) for n in range(500))
    (tmp_path / "failed.jsonl").write_text("".join(failures))

    def run_script(**scene):
        env = {"PYTHON": str(tmp_path / "python"), "REAL_PYTHON": sys.executable, "SCENE": str(tmp_path), **scene}
        done = subprocess.run([REPO / "ci/gpu.sh", out], env=os.environ | env, capture_output=True, text=True)
        return done.returncode, (out / "summary.md").read_text()

    return run_script


def files_in(folder):
    return {str(file.relative_to(folder)): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.mark.parametrize(
    ("scene", "status", "headline", "words"),
    [
        ({}, 0, "passed", ["Stand-in card", "1 passed on cuda, 1 passed on sim", "| tests | passed"]),
        ({"FAILING": "unit"}, 1, "failed in unit", ["case-0 (int64) failed: is wrong", "477 more", "| tests | passed"]),
        ({"FAILING": "*"}, 1, "failed in memory, unit, past-2p32", ["500 failed on cuda"]),
        ({"BROKEN": "1"}, 2, "stopped early", ["error: no CUDA driver", "hardware is not known"]),
        ({"KILLED": "unit"}, 143, "stopped early", ["| memory | passed", "| unit | interrupted"]),
    ],
)
def test_every_ending_leaves_one_page_and_a_whole_archive(gpu_sh, out, scene, status, headline, words):
    exit_status, summary = gpu_sh(**scene)
    assert exit_status == status and summary.startswith(f"# GPU check: {headline}")
    assert [word for word in words if word not in summary] == []
    assert len(summary.splitlines()) <= 60 and len(summary) < 6000
    with tarfile.open(out / "gpu-check.tar.gz") as archive:
        archived = {member.name: archive.extractfile(member).read() for member in archive if member.isfile()}
    (out / "gpu-check.tar.gz").unlink()
    assert archived == files_in(out)


def test_other_files_stay_out_of_the_archive_and_an_earlier_check_is_kept(gpu_sh, out):
    out.mkdir()
    (out / "notes.txt").write_text("mine")
    gpu_sh()
    with tarfile.open(out / "gpu-check.tar.gz") as archive:
        assert {f"{step}.log" for step in STEPS} <= set(archive.getnames()) and "notes.txt" not in archive.getnames()
    before = files_in(out)
    assert gpu_sh()[0] == 2 and files_in(out) == before


def test_each_matrix_of_a_product_spans_more_than_2p31_while_its_sides_are_short(gpu_sh, out):
    gpu_sh()
    arguments = (out / "matmul.log").read_text().splitlines()
    is_selected = parse_name_filter(arguments[arguments.index("-k") + 1])
    spanning = set()
    for entry in collect([str(REPO / "suites/nightly/matmul.py")]):
        (m, k), (_, n) = (matrix.shape for matrix in entry.case.inputs)
        if is_selected(entry.case.name) and max(m, k, n) < 2**30:
            spanning |= {name for name, span in {"a": m * k, "b": k * n, "out": m * n}.items() if span > 2**31}
    assert spanning == {"a", "b", "out"}


@pytest.mark.parametrize(
    ("requested", "file", "agrees"),
    [(1020, "mlp.py", True), (1021, "mlp.py", False), (980, "mlp.py", False), (1000, "", False), (None, "", False)],
)
def test_a_virtual_peak_must_be_within_2_percent_of_a_peak_that_has_lines(requested, file, agrees):
    judge = runpy.run_path(REPO / "ci/compare_peaks.py")["judge"]
    result = Result("mlp.py", "python", "default", "cuda", 0, Status.PASSED, peak_bytes=requested)
    result.allocations = [LineShare(file, 1, "", 1000)]
    assert judge("mlp.py", 1000, result)[0] is agrees
