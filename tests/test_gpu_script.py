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

STEPS = ["packages", "info", "compile", "memory", "unit", "past-2p32", "int32-limit", "matmul", "peaks"]
STEPS += ["device-tests", "operator-tests", "programs-on-sim", "programs"]
STAND_IN = """#!/usr/bin/env bash
[ "$1" != ci/gpu_summary.py ] || exec "$REAL_PYTHON" "$@"
printf '%s\\n' "$@"
[ "$1" != ci/missing_packages.py ] || { [ -z "$BARE" ] && exit 0 || exec "$REAL_PYTHON" -S "$@"; }
[ -z "$BROKEN" ] || { echo "error: no CUDA driver"; exit 2; }
[ "${3:-}" = run ] || exit 0
mkdir -p "$7" && cp "$SCENE/run.json" "$7"
case $(basename "$7") in
  $FAILING) cp "$SCENE/failed.jsonl" "$7/results.jsonl"; exit 1 ;;
  $KILLED) printf '{"case": "cut sh' >"$7/results.jsonl"; kill -TERM "$(cut -d ' ' -f 4 /proc/$PPID/stat)" ;;
  $SLOW) exec sleep 100 ;;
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

    def run_script(*steps, options=(), **scene):
        env = {"PYTHON": str(tmp_path / "python"), "REAL_PYTHON": sys.executable, "SCENE": str(tmp_path), **scene}
        done = subprocess.run(
            [REPO / "ci/gpu.sh", *options, out, *steps], env=os.environ | env, capture_output=True, text=True
        )
        return done.returncode, (out / "summary.md").read_text()

    return run_script


def files_in(folder):
    return {str(file.relative_to(folder)): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.mark.parametrize(
    ("scene", "status", "headline", "words"),
    [
        ({}, 0, "passed", ["Stand-in card", "1 passed on cuda, 1 passed on sim", "| programs | passed"]),
        (
            {"FAILING": "unit"},
            1,
            "failed in unit",
            ["case-0 (int64) failed: is wrong", "477 more", "| programs | passed"],
        ),
        ({"FAILING": "*"}, 1, "failed in memory, unit, past-2p32", ["500 failed on cuda"]),
        ({"BROKEN": "1"}, 2, "stopped early", ["error: no CUDA driver", "hardware is not known"]),
        ({"BARE": "1"}, 2, "stopped early", ["lacks msgspec>=", "lacks rich>=", "lacks torch>=", "pip install"]),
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


def test_steps_are_chosen_and_a_resumption_does_only_what_is_left(gpu_sh, out):
    status, summary = gpu_sh("memory", "unit", "matmul", FAILING="unit", SLOW="matmul", STEP_SECONDS="2")
    assert status == 1 and "| matmul | out of time" in summary and not (out / "info.log").exists()
    (out / "memory.log").write_text("of the first call")
    status, summary = gpu_sh("memory", "unit", "matmul", options=["--resume"])
    assert status == 0 and summary.startswith("# GPU check: not finished; still to do: info, compile, past-2p32")
    assert (out / "memory.log").read_text() == "of the first call"
    assert ["--resume" in (out / f"{step}.log").read_text() for step in ("unit", "matmul")] == [False, True]
    assert gpu_sh(options=["--resume"])[1].startswith("# GPU check: passed")
    assert gpu_sh("typo", options=["--resume"])[0] == 2


def test_only_a_missing_or_older_package_is_lacking():
    lacks = runpy.run_path(REPO / "ci/missing_packages.py")["lacks"]
    required = ["pytest>=8.4", "click>=999", "no-such-package"]
    found = lacks({"dependencies": required, "optional-dependencies": {"cuda13": [], "triton": []}})
    assert [(lack.requirement, bool(lack.found)) for lack in found] == [("click>=999", True), (required[2], False)]


@pytest.mark.parametrize("has_compiler", [False, True])
def test_a_missing_compiler_is_named(monkeypatch, capsys, has_compiler):
    main = runpy.run_path(REPO / "ci/missing_packages.py")["main"]
    monkeypatch.setitem(main.__globals__, "lacks", lambda project: [])
    monkeypatch.setattr("shutil.which", lambda name: f"/bin/{name}" if has_compiler else None)
    assert main() == 0 and ("lacks g++" in capsys.readouterr().out) != has_compiler


# What each program does on the stand-in card. On sim, a bad one overflows and a good one does not.
ON_THE_CARD = {
    "crashes/bad": ("raise RuntimeError('CUDA error: an illegal memory access was encountered')", "agrees"),
    "crashes/good": ("pass", "agrees"),
    "overruns/bad": ("if 'SANITIZED' in os.environ: print('========= Invalid __global__ read of size 4')", "agrees"),
    "overruns/good": ("raise RuntimeError('CUDA error: misaligned address')", "DISAGREES"),
    "too-large/bad": ("raise RuntimeError('CUDA error: out of memory')", "not compared"),
    "unfinished/good": ("os._exit(0)", "not compared"),
    "quiet/bad": ("pass", "not shown by the card"),
}
PROGRAM = """import os
if "LT_HARNESS_JOURNALS" in os.environ:
    import launcher
    launcher.count_up(3_000_000_000, "{kernel}")
else:
    {on_the_card}
"""
SANITIZER = """#!/bin/sh
[ -z "$REFUSING" ] || { echo "Device not supported" >&2; exit 1; }
shift 4
SANITIZED=1 exec "$@"
"""


def test_the_card_agrees_with_sim_only_where_both_ran_and_said_the_same(tmp_path, out):
    for name, (on_the_card, _) in ON_THE_CARD.items():
        (folder := tmp_path / "cases" / name).mkdir(parents=True)
        kernel = "count_up_narrowly" if name.endswith("bad") else "count_up"
        (folder / "program.py").write_text(PROGRAM.format(kernel=kernel, on_the_card=on_the_card))
    (tmp_path / "torch.py").write_text("class cuda: synchronize = lambda: None\ndef ones(*size, device): pass")
    (tmp_path / "compute-sanitizer").write_text(SANITIZER)
    (tmp_path / "compute-sanitizer").chmod(0o755)
    card = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "PYTHONPATH": str(tmp_path)}

    def run(side, folder=out, **variables):
        command = [sys.executable, REPO / "ci/labelled_programs.py", side, tmp_path / "cases", folder]
        done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
        rows = [line.strip("| ").split(" | ") for line in done.stdout.splitlines() if line.startswith("| ")]
        return done.returncode, {row[0]: row[1:] for row in rows[1:]}

    status, rows = run("card", **card)
    assert status == 3 and {row[2] for row in rows.values()} == {"not compared"}
    assert rows["too-large/bad"][1].startswith("does not fit")
    assert run("sim", PYTHONPATH=f"{REPO}:{REPO / 'tests/virtual/inside'}")[0] == 0
    status, rows = run("card", **card)
    assert (status, {name: row[2] for name, row in rows.items()}) == (1, {n: e[1] for n, e in ON_THE_CARD.items()})
    assert run("card", tmp_path / "other", REFUSING="1", **card)[1]["overruns/bad"][1] == "clean (with no sanitizer)"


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
    ("changes", "agrees"),
    [
        ({"allocated_bytes": 1020, "reserved_bytes": 1050, "max_mib": 960}, True),
        ({"allocated_bytes": 1021}, False),
        ({"reserved_bytes": 950}, False),
        ({"max_mib": 1060}, False),
        ({"max_mib": None}, False),
        ({"allocations": []}, False),
    ],
)
def test_all_three_figures_of_the_model_must_be_near_the_cards(changes, agrees):
    script = runpy.run_path(REPO / "ci/compare_peaks.py")
    figures = dict.fromkeys(script["TOLERANCES"], 1000) | {"allocations": [LineShare("mlp.py", 1, "", 1000)]}
    modelled, real = (Result("", "", "", "", 0, Status.PASSED, **figures | each) for each in ({}, changes))
    assert script["judge"]("mlp.py", modelled, real)[0] is agrees
    assert [script["nearest_card"](name) for name in ("NVIDIA A100-PCIE-40GB", "NVIDIA H200")] == ["a100-40gb", "h200"]
