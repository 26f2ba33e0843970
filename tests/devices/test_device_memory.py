"""Known allocations, which the meter must see."""

import sys

import pytest
from running import DEVICE, FAULTY_PROJECT, lt_harness, read_rows, run

MIB = 2**20


@pytest.fixture(scope="module")
def sizes(tmp_path_factory):
    return run(tmp_path_factory.mktemp("sizes") / "run", "sizes", "-k", "plain or brief", cwd=FAULTY_PROJECT)


def test_input_and_output_are_seen_and_verification_is_not(sizes):
    row = sizes.row("plain", "int32")
    assert row["peak_bytes"] == row["input_bytes"] == 32 * MIB
    assert row["max_mib"] == pytest.approx(64, abs=4)
    assert 31 <= row["avg_mib"] <= row["max_mib"]
    assert row["samples"] >= 5
    assert row["memory_source"] in (("nvml-process", "nvml-device") if DEVICE == "cuda" else ("rss",))


def test_workspace_freed_before_the_end_is_seen(sizes):
    row = sizes.row("brief-scratch", "int64")
    assert row["peak_bytes"] == 256 * MIB
    assert row["max_mib"] == pytest.approx(32 + 256, abs=4)
    assert row["avg_mib"] < row["max_mib"] - 8


def test_the_peak_names_the_line_that_held_it(sizes):
    (share,) = sizes.row("brief-scratch", "int64")["allocations"]
    assert (share["file"], share["op"], share["bytes"]) == (
        "ops/faulty.py",
        sizes.row("brief-scratch", "int64")["op"],
        256 * MIB,
    )
    assert (FAULTY_PROJECT / share["file"]).read_text().split("\n")[share["line"] - 1].strip() == share["source"]
    assert "scratch = dev.empty" in share["source"]


def test_figures_do_not_depend_on_the_case_before(sizes):
    first, after_a_large_one = sizes.row("plain", "int32"), sizes.row("plain-again", "int32")
    assert after_a_large_one["max_mib"] == pytest.approx(first["max_mib"], abs=2)
    assert after_a_large_one["baseline_mib"] == pytest.approx(first["baseline_mib"], abs=16)


def test_too_large_is_refused_by_int32_and_skipped_by_int64(tmp_path):
    ran = run(tmp_path / "run", "sizes", "-k", "terabyte", cwd=FAULTY_PROJECT)
    refused, skipped = ran.row("terabyte", "int32"), ran.row("terabyte", "int64")
    assert (refused["status"], skipped["status"]) == ("refused", "skipped")
    assert "needs 1.0 TiB" in skipped["detail"]
    assert skipped["max_mib"] is skipped["peak_bytes"] is skipped["time_ms"] is None


def test_int32_limit_counts_workspace_and_refusing_is_the_right_answer(tmp_path):
    ran = run(tmp_path / "run", "sizes", "-k", "workspace", "--build", "int32", cwd=FAULTY_PROJECT)
    assert ran.row("workspace-past-int32")["status"] == "refused"
    assert ran.status == 3  # no failure, but its only case was refused, so nothing was verified


@pytest.mark.skipif(DEVICE != "cuda", reason="tests/reporting covers the host")
def test_profile_sees_a_programs_gpu_memory(tmp_path):
    program = "import cupy, time; block = cupy.cuda.alloc({} * 2**20); time.sleep(0.5)"
    for mib in (2, 514):
        command = [sys.executable, "-c", program.format(mib)]
        assert lt_harness("profile", "--case", mib, "--out", tmp_path / "run", "--", *command).returncode == 0
    small, large = (row["max_mib"] for row in read_rows(tmp_path / "run") if row["device"] == "cuda")
    assert large - small == pytest.approx(512, abs=8)
