"""`plan`, and the networks whose sizes it works out."""

import csv

import pytest
from running import DEVICE, FAULTY_PROJECT, REPO, lt_harness, run

import lt_harness as lt
from lt_harness.model.builds import BUILDS
from lt_harness.run.discovery.project import operators_in
from lt_harness.run.discovery.suites import collect
from lt_harness.run.planning.chains import Chain
from lt_harness.run.workers.calls import plan_case
from lt_harness.units import parse_bytes

OPS = operators_in(REPO)
LENET = "suites/nightly/networks.py"


def plan(out, *arguments, cwd=REPO, table="plan.csv"):
    done = lt_harness("plan", *arguments, "--out", out, cwd=cwd)
    with (out / table).open() as file:
        return done, list(csv.DictReader(file))


def network(name):
    (case,) = [entry.case for entry in collect([str(REPO / LENET)]) if entry.case.name == name]
    return case


def test_planned_bytes_are_the_measured_ones(tmp_path):
    cases = "suites/unit/networks.py", "--case=lenet_backward-batch-2"
    planned = plan(tmp_path / "plan", *cases, "--device", DEVICE)[1]
    measured = run(tmp_path / "run", *cases).rows
    columns = "case", "build", "peak_bytes", "input_bytes", "elements"
    assert len(planned) == 2
    assert [[row[name] for name in columns] for row in planned] == [
        [str(row[name]) for name in columns] for row in measured
    ]


def test_lenets_steps_and_where_it_outgrows_int32(tmp_path):
    done, steps = plan(tmp_path, LENET, "--case=lenet-over-2p32", "--steps", "--device=cpu", table="steps.csv")
    sizes = [(step["op"], int(step["per_sample"])) for step in steps if step["op"] in ("conv2d", "max_pool2d")]
    assert sizes == [("conv2d", 25088), ("max_pool2d", 6272), ("conv2d", 12544), ("max_pool2d", 3136)]
    batch = network("lenet-over-2p32").inputs[0].shape[0]
    # In float16, with only the step's own input and output alive.
    assert int(steps[4]["live_bytes"]) == batch * 2 * (6272 + 12544)
    assert 85_598 * 25088 <= 2**31 - 1 < 85_599 * 25088
    assert all(words in done.stdout for words in (f"{batch}x64x7x7", "85,599", "step 1 (conv2d): shape (85599, 32,"))


@pytest.mark.parametrize("name", ["lenet-over-2p32", "lenet_backward-over-2p32", "vocabulary-over-2p32"])
def test_the_highest_step_is_the_peak(name):
    case = network(name)
    steps = Chain(OPS[case.op], case).steps(BUILDS["int64"])
    assert max(step.peak_bytes for step in steps) == plan_case(OPS[case.op], case, BUILDS["int64"]).peak_bytes


def test_weights_with_the_batchs_extent_are_not_taken_for_batched():
    images, grad, *weights = network("lenet_backward-over-2p32").inputs
    inputs = [lt.Random((32, *item.shape[1:]), item.dtype) for item in (images, grad)] + weights
    chain = Chain(OPS["lenet_backward"], lt.Case("lenet_backward", inputs))
    assert chain.outgrowth().batch == 85_599
    by_operator = {step.op: step.per_sample for step in chain.steps(BUILDS["int32"])}
    assert (by_operator["conv2d_backward_data"], by_operator["conv2d_backward_filter"]) == (784, None)


def test_memory_plans_for_another_machine_to_the_byte(tmp_path):
    def rows(memory):
        options = "--case=lenet-over-2p31", "--device=cuda", "--memory", memory
        return {row["build"]: row for row in plan(tmp_path, LENET, *options)[1]}

    narrow, wide = rows("16GiB").values()
    assert (narrow["where"], narrow["peak_bytes"], narrow["fits_int32"]) == ("refused", "", "False")
    assert (wide["where"], int(wide["peak_bytes"])) == ("local", 2 * 2 * int(wide["elements"]))
    need = int(wide["need_bytes"])
    assert [rows(f"{size}B")["int64"]["where"] for size in (need, need - 1)] == ["local", "sim"]


def test_host_code_that_hangs_fails_at_its_line(tmp_path):
    done, (row,) = plan(tmp_path, "sizes", "--case=sleeps", "--build=int32", "--timeout=0.2", cwd=FAULTY_PROJECT)
    assert (done.returncode, row["where"]) == (1, "fails")
    assert row["why"] == "ops/faulty.py:29: TimeoutError: the host code did not finish in 0.2 s"


def test_what_has_no_dry_run_is_unknown_and_one_that_fails_is_exit_1(tmp_path):
    (tmp_path / "ops").mkdir()
    (tmp_path / "suites").mkdir()
    (tmp_path / "ops/negate.py").write_text(
        "import lt_harness as lt\n@lt.array_operator('numpy', reference=lambda x: -x)\ndef negate(x):\n    return -x\n"
    )
    (tmp_path / "suites/a.py").write_text(
        "import lt_harness as lt\n"
        "CASES = [lt.Case('negate', [lt.Random(4)]), lt.Case('add', [lt.Random(3), lt.Random(4)])]"
    )
    done, (unknown, failing) = plan(tmp_path, "suites/a.py", "--build=int32", "--device=cpu", cwd=tmp_path)
    assert (unknown["peak_bytes"], unknown["fits_int32"], unknown["where"]) == ("", "", "local")
    assert failing["where"] == "fails" and done.returncode == 1
    assert "unknown" in done.stdout and "do not broadcast" in done.stdout


@pytest.mark.parametrize(
    ("text", "count"),
    [("16GiB", 2**34), (" 16 gib ", 2**34), ("16G", 2**34), ("16GB", 16 * 10**9), ("1.5Ki", 1536), ("7B", 7)],
)
def test_sizes(text, count):
    assert parse_bytes(text) == count


@pytest.mark.parametrize("text", ["16", "1,5GiB", "-1GiB", "GiB", "infGiB", ""])
def test_a_size_that_could_be_misread_is_refused(text):
    with pytest.raises(ValueError, match="such as 16GiB"):
        parse_bytes(text)


def test_a_launch_file_is_planned_on_sim_once_for_each_index_type(tmp_path):
    builds = "--build=int32", "--build=int64", "--build=auto"
    _, rows = plan(tmp_path, "examples/topk_shared_memory/bug.toml", "--device=cpu", *builds)
    assert [(row["case"], row["build"], row["where"]) for row in rows] == [
        ("examples/topk_shared_memory/bug", build, "sim") for build in ("int32", "int64")
    ]
