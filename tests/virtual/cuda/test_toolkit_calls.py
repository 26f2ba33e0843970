"""Graphs, textures, groups, the driver and NVRTC, under `check --run`."""

from marked import CUDA_SOURCES, check, found, marked

SOURCE = CUDA_SOURCES / "toolkit.cu"


def run_part(part):
    return check("--run", SOURCE, "--", part)


def doubts_of(verdict):
    return {doubt["kind"] for doubt in verdict["doubts"]}


def test_each_part_gives_the_right_values():
    verdict = run_part("values")
    assert (verdict["verdict"], verdict["coverage"], verdict["notes"]) == ("clean", "full", []), verdict
    assert {kernel["name"]: kernel["launches"] for kernel in verdict["kernels"]}["copy"] == 13


def test_a_captured_launch_and_a_cooperative_one_are_checked():
    assert found(run_part("mistakes")) == marked(SOURCE)


def test_values_past_a_grids_barrier_are_made_up_and_pass_the_programs_own_check():
    verdict = run_part("grid-barrier")
    assert (verdict["verdict"], verdict["coverage"]) == ("clean", "sampled"), verdict
    assert doubts_of(verdict) == {"made-up-read", "taken-as-right"}


def test_a_real_value_still_fails_the_programs_own_check():
    assert doubts_of(run_part("wrong-result")) == {"cut-short"}


def test_an_index_that_blocks_pass_each_other_costs_the_verdict():
    verdict = run_part("index-between-blocks")
    assert verdict["verdict"] == "inconclusive" and "pass each other indices" in str(verdict["notes"])
