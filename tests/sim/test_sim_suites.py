"""Suites on sim: faults planted in the shipped operators, launch files as cases, and rows that stand in."""

import shutil
import subprocess
import sys

import pytest
from running import REPO, run

EXAMPLE = "examples/topk_shared_memory"


def with_fault(tmp_path, file, right, wrong):
    shutil.copytree(REPO / "ops", tmp_path / "ops")
    text = (tmp_path / "ops" / file).read_text()
    assert right in text, "the operator has changed, so plant the fault anew"
    (tmp_path / "ops" / file).write_text(text.replace(right, wrong, 1))
    return tmp_path


def statuses(ran):
    return {(row["build"], row["status"]) for row in ran.rows}


def test_an_int_for_an_index_t_fails_the_nightly_suite(tmp_path):
    ops = with_fault(tmp_path, "take.cu", "DEVICE index_t slot(", "DEVICE int slot(")
    ran = run(tmp_path / "out", "suites/nightly/take.py", "--case=take-axis-over-2p32", "--ops-from", ops, device="sim")
    assert statuses(ran) == {("int32", "refused"), ("int64", "failed")}
    assert "error: narrowing" in ran.rows[1]["detail"] and "take.cu" in ran.rows[1]["detail"]


def test_shared_memory_sized_by_the_output_index_fails_the_unit_suite(tmp_path):
    right = "return self.k * (_values(source).dtype.itemsize + self.dev.index_dtype.itemsize)"
    ops = with_fault(tmp_path, "_ordering.py", right, right.replace("self.dev.index_dtype.itemsize", "self.out_bytes"))
    text = (ops / "ops/_ordering.py").read_text()
    text = text.replace("    with_indices: bool\n", "    with_indices: bool\n    out_bytes: int\n", 1)
    sized = "out_bytes=(winners.indices.dtype if winners.indices else dev.index_dtype).itemsize, with_indices=bool("
    (ops / "ops/_ordering.py").write_text(text.replace("with_indices=bool(", sized, 1))
    ran = run(tmp_path / "out", "suites/unit/topk.py", "-k", "dtype=int32", "--ops-from", ops, device="sim")
    failed = [row for row in ran.rows if row["status"] != "passed"]
    assert {row["build"] for row in failed} == {"int64"}
    assert all("past its end" in row["detail"] and "shared array" in row["detail"] for row in failed)


def test_a_dropped_barrier_fails_the_unit_suite(tmp_path):
    ops = with_fault(tmp_path, "transpose.cu", "  __syncthreads();\n", "")
    ran = run(
        tmp_path / "out", "suites/unit/transpose.py", "-k", "float16", "--build=int64", "--ops-from", ops, device="sim"
    )
    assert ran.status == 1
    assert all("shared-memory race" in row["detail"] for row in ran.rows if row["status"] != "passed")


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("(tile.row + r) * length;", "(tile.row + r) * length % (1ll << 31);", "is wrong at"),
        (
            "const Tile tile(tiling);\n  const Index*",
            "if (blockIdx.x > 2000000) return;\n const Tile tile(tiling);\n  const Index*",
            "not all written",
        ),
    ],
)
def test_a_sampled_run_checks_values_and_coverage(tmp_path, right, wrong, message):
    ops = with_fault(tmp_path, "take.cu", right, wrong)
    (suite := tmp_path / "wide.py").write_text(
        "import lt_harness as lt\nPICKS = lt.Random(99, 'int32', range=(0, 49))\n"
        "CASES = [lt.Case('take', [lt.Random((2**26, 50), 'int8'), PICKS], {'axis': 1})]"
    )
    ran = run(tmp_path / "out", suite, "--build=int64", "--ops-from", ops, device="sim")
    assert ran.status == 1 and message in ran.rows[0]["detail"]


def test_a_case_that_is_too_large_gains_a_sim_row(tmp_path):
    (suite := tmp_path / "huge.py").write_text(
        "import lt_harness as lt\nCASES = [lt.Case('transpose', [lt.Random((2**20, 2**20), 'int8')], name='huge')]"
    )
    ran = run(tmp_path / "out", suite, "--build=int64", device="cpu")
    skipped, simulated = ran.rows
    assert (skipped["device"], skipped["status"]) == ("cpu", "skipped")
    assert [simulated[key] for key in ("device", "status", "coverage", "stands_in_for")] == [
        "sim",
        "passed",
        "sampled",
        "cpu",
    ]
    assert "values verified" in simulated["detail"] and simulated["time_ms"] is None
    assert ran.status == 0
    assert len(run(tmp_path / "both", suite, "--build=int64", "--device=sim", device="cpu").rows) == 2


def test_the_example_replays_the_original_bug(tmp_path):
    ran = run(tmp_path, EXAMPLE, device="cpu")
    assert [(row["case"].removeprefix(EXAMPLE), row["build"], row["device"], row["status"]) for row in ran.rows] == [
        ("/bug", "int32", "sim", "passed"),
        ("/bug", "int64", "sim", "failed"),
        ("/fix", "int32", "sim", "passed"),
        ("/fix", "int64", "sim", "passed"),
    ]
    assert ran.status == 1


def test_a_folder_may_hold_other_toml_files(tmp_path):
    ran = run(tmp_path, "tests/data/kernel-cases/take-rows", device="cpu")
    assert [row["status"] for row in ran.rows] == ["failed", "passed"]


def test_pytest_runs_launch_files():
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", f"{EXAMPLE}/bug.toml"], cwd=REPO, capture_output=True, text=True
    )
    assert "1 failed, 1 passed" in done.stdout and "past its end" in done.stdout
