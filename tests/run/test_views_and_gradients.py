"""Views, small floats and backward operators, each right and with a planted fault; and the examples that use them."""

import functools
import shutil

import pytest
from running import DEVICE, REPO, run

import lt_harness as lt
from lt_harness.errors import Refused
from lt_harness.model.builds import BUILDS
from lt_harness.run.discovery.project import operators_in
from lt_harness.run.workers.calls import plan_case

PROJECT = REPO / "tests/views_project"


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    @functools.cache
    def on(device):
        return run(tmp_path_factory.mktemp(device) / "run", "unit", "--build", "int64", cwd=PROJECT, device=device)

    return on


def check(row, words):
    assert row["status"] == ("failed" if words else "passed"), row["detail"]
    assert words in row["detail"]


@pytest.mark.parametrize("device", [DEVICE, "sim"])
@pytest.mark.parametrize(
    ("case", "words"),
    [
        ("in-place", ""),
        ("writes-a-gap", "wrote outside the view that is input 0"),
        ("ignores-strides", "wrong at [1, 0]"),
        ("view-as-output", ""),
        ("batched", ""),
        ("fp8", ""),
        ("fp8-off", "is wrong at"),
    ],
)
def test_views_and_small_floats(ran, device, case, words):
    check(ran(device).row(case, device=device), words)


@pytest.mark.parametrize(
    ("case", "words"),
    [
        ("gradient", ""),
        ("gradient-summed", ""),
        ("gradient-wrong", "the slope of the reference of gate"),
        ("bare", ""),
        ("bare-large", "a reference of its own"),
    ],
)
def test_a_backward_operator_is_held_to_its_forward_one(ran, case, words):
    check(ran("cpu").row(case, device="cpu"), words)


def test_int32_goes_by_a_views_largest_offset():
    def plan(view, build):
        return plan_case(operators_in(PROJECT)["triple"], lt.Case("triple", [view]), BUILDS[build])

    memory = lt.Random(2**33)
    near, far = (memory.as_strided((2, 4), (stride, 1), 2**32) for stride in (2**31 - 5, 2**31 - 4))
    assert plan(near, "int32").input_bytes == 4 * 2**33
    assert [plan(view, "auto").launches[0].index_type for view in (near, far)] == ["int32", "int64"]
    with pytest.raises(Refused, match="with strides"):
        plan(far, "int32")


def test_the_transformer_examples_pass_at_every_size(tmp_path):
    example = REPO / "examples/transformer_ops"
    ran = run(tmp_path / "run", "unit", "nightly", "-k", "not 1048577", "--build=int64", cwd=example, device="sim")
    assert [row["status"] for row in ran.rows] == ["passed"] * 6
    assert not any("not verified" in row["detail"] for row in ran.rows)


def test_triton_operators_pass_with_exact_bytes_until_an_offset_overflows(tmp_path):
    pytest.importorskip("triton")
    project = shutil.copytree(REPO / "examples/triton_ops", tmp_path / "project")
    source = project / "ops/rms_norm.py"
    source.write_text(source.read_text().replace(".to(tl.int64)", ""))
    ran = run(tmp_path / "run", "unit", "nightly", "--build=int64", cwd=project, device="sim")
    small, large = ([row for row in ran.rows if row["suite"] == suite] for suite in ("unit", "nightly"))
    assert [(row["status"], row["coverage"], row["peak_bytes"]) for row in small] == [("passed", "full", 1000)] * 2
    (use,) = [use for row in small for use in row["kernels"]]
    assert use["name"] == "rms_norm_kernel" and use["instructions"] > use["registers"] > 0
    assert [row["status"] == "failed" and "row * row_stride" in row["detail"] for row in large] == [True] * 2
