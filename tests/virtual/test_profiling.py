"""`profile --virtual`. PyTorch takes seconds to import, so its tests share one run, and the others do without it."""

import json
import os
import shutil
import sys
from collections import Counter
from pathlib import Path

import pytest
from made_up import read_csv, words
from running import REPO, lt_harness, read_rows

MIB, GIB = 2**20, 2**30
EXAMPLES = REPO / "examples/training"
FIGURES = json.loads((EXAMPLES / "virtual_peaks.json").read_text())
PYTEST = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]
LOADS = """import ctypes, pathlib, sys
take(8); sys.excepthook = print; pathlib.Path('it.so').write_text('{}'); ctypes.CDLL('./it.so')"""
PRELUDE = """import os, pytest
from lt_harness.virtual.gpu import the_gpu; from lt_harness.virtual.profiling import the_profiler
the_profiler(); take, free = the_gpu().memory.allocate, lambda block: the_gpu().memory.free(block.address)
"""


@pytest.fixture(scope="module")
def profiled(tmp_path_factory):
    out, tests = tmp_path_factory.mktemp("run"), Path(__file__).with_name("inside") / "profiled.py"
    done = lt_harness("profile", "--virtual", "--out", out, "--", *PYTEST, tests, cwd=EXAMPLES)
    assert done.returncode == 3, done.stdout + done.stderr
    return {row["case"].partition("::")[2]: row for row in read_rows(out)}


def test_every_test_inside_passes_on_real_values_but_those_that_are_meant_not_to(profiled):
    statuses = {name: row["status"] for name, row in profiled.items() if row["status"] != "passed"}
    assert statuses == {"test_stopped_by_a_made_up_value": "inconclusive"}
    assert {name for name, row in profiled.items() if "Made-up" in row["detail"]} == {"test_printed_loss", *statuses}


def test_the_committed_peaks_are_todays(profiled):
    assert {name: profiled[f"test_program[{name}]"]["peak_bytes"] for name in FIGURES} == FIGURES
    assert len(FIGURES) == 5
    for row in profiled.values():
        assert sum(share["bytes"] for share in row["allocations"]) == row["peak_bytes"]


def test_the_mlps_peak_by_hand():
    """It comes in the second step, in the last layer's backward."""
    batch, width, classes = 65536, 8192, 1024
    activation, head = 4 * batch * width, 4 * (width + 1) * classes
    parameters_and_moments = 3 * (4 * 4 * (width + 1) * width + head)
    data = activation + 8 * batch
    saved = 4 * (2 * activation + batch * width)  # each layer's result, and dropout's result and mask
    gradients = 4 * batch * classes + activation + head
    assert FIGURES["mlp.py"] == parameters_and_moments + data + saved + gradients + 8  # the loss and its gradient


def test_the_triton_programs_peak_by_hand():
    """It comes in the gate's backward, which has its two inputs and three gradients."""
    inputs, weight, hidden = 4 * 65536 * 4096, 4 * 4096 * 16384, 4 * 65536 * 16384
    assert FIGURES["gated_mlp.py"] == inputs + 4 * weight + 5 * hidden + 8


def test_lines_and_operators_are_named(profiled):
    shares = {(share["source"], share["op"]): share for share in profiled["test_program[mlp.py]"]["allocations"]}
    step = "nn.functional.cross_entropy(model(inputs), labels).backward()"
    dropout = shares[step, "dropout"]
    assert (dropout["file"], dropout["function"], dropout["bytes"]) == ("mlp.py", "train", 10 * GIB)
    assert shares[step, "mm (backward)"]["bytes"] == 2 * GIB + 32 * MIB


def test_unknown_data_makes_a_bound_only_where_it_may_set_a_size(profiled):
    bounds = {name: row["bound"].partition(",")[0] for name, row in profiled.items() if row["bound"]}
    assert bounds == {"test_unknown_mask": "an upper bound", "test_unknown_count": "an upper bound"}
    assert profiled["test_unknown_mask"]["peak_bytes"] == 2**28 * (4 + 1 + 8 + 4)


def test_a_block_has_exact_figures(profiled):
    assert (profiled["test_block step"]["peak_bytes"], profiled["test_block step"]["held_bytes"]) == (8040, 40)


@pytest.fixture(scope="module")
def modelled(tmp_path_factory):
    out, tests = tmp_path_factory.mktemp("run"), Path(__file__).with_name("inside") / "modelled.py"
    options = ["--virtual", "--card", "h100", "--raise-oom", "--out", out]
    done = lt_harness("profile", *options, "--", *PYTEST, tests, cwd=EXAMPLES)
    rows = {row["case"].partition("::")[2]: row for row in read_rows(out)}
    statuses = {name: row["status"] for name, row in rows.items() if row["status"] != "passed"}
    expected = {
        "test_too_large": "failed",
        "test_a_pipeline_is_unsupported": "inconclusive",
    }
    assert statuses == expected, done.stdout + done.stderr
    return rows | {"told": words(done.stderr)}


def parts_of(row, key):
    totals = Counter()
    for part in row["parts"]:
        totals[part[key]] += part["bytes"] / MIB
    return {name: round(mib) for name, mib in totals.items() if round(mib)}


def test_a_test_has_the_figures_of_a_card_of_its_own(modelled):
    row = modelled["test_cublas_has_a_workspace_for_forward_and_one_for_backward"]
    assert row["allocated_bytes"] - row["peak_bytes"] == 2 * 32 * MIB
    assert row["max_mib"] == (row["reserved_bytes"] + row["context_bytes"]) / MIB > row["avg_mib"] > 620


def test_an_error_that_is_caught_fits_and_one_that_is_not_does_not(modelled):
    assert "having caught 2 OutOfMemoryErrors" in modelled["test_a_search_for_the_batch_size"]["detail"]
    assert modelled["test_too_large"]["cause"] == "does-not-fit" and "1 did not fit" in modelled["told"]


def test_the_peak_by_category_and_by_module(modelled):
    """It comes in the second backward, as the last ReLU's gradient and the two of the last layer are alive."""
    row = modelled["test_categories_and_modules"]
    state = dict.fromkeys(["parameters", "gradients", "optimiser"], 128)
    assert parts_of(row, "category") == state | {"activations": 256, "temporaries": 320}
    assert parts_of(row, "module") == {"Sequential.*.0": 384, "Sequential.*.1": 128, "": 448}


def test_compiled_code_has_the_memory_of_its_fused_kernels(modelled):
    row = modelled["test_compiled"]
    assert row["peak_bytes"] == 2 * 256 * MIB
    assert ("exp", "return x.sin().cos().exp()") in {(each["op"], each["source"]) for each in row["allocations"]}


def test_a_compiled_product_that_a_card_may_pad_is_named(modelled):
    aligned, ragged = (modelled[f"test_compiled_product[{columns}]"] for columns in (4096, 4097))
    assert "padded copies" in str(ragged) and "padded copies" not in str(aligned)


def test_what_holds_a_leak_is_named(modelled):
    holders = [
        (each["name"].replace("tests.virtual.inside.", ""), each["bytes"])
        for each in modelled["test_a_loss_that_keeps_its_graph"]["holders"]
    ]
    assert holders == [("the autograd graph of modelled.KEPT[*]['loss']", 128 * MIB), ("modelled.KEPT[*]['loss']", 4)]


def test_one_rank_has_its_buckets_or_its_shards(modelled):
    copies, shards = (parts_of(modelled[f"test_one_rank_of_many[{each}]"], "category") for each in (True, False))
    assert copies["parameters"] == copies["communication"] == 346
    assert (shards["parameters"], shards["communication"]) == (43, 250)


def profile(folder, program, *options):
    (folder / "train.py").write_text(PRELUDE + program)
    done = lt_harness("profile", "--virtual", *options, "--out", "run", "--", sys.executable, "train.py", cwd=folder)
    return done, read_rows(folder / "run")[-1]


def test_the_first_line_that_does_not_fit_is_named(tmp_path):
    program = "kept = take(50 << 30)\nover = take(31 << 30)\nfree(over); free(take(40 << 30))"
    done, row = profile(tmp_path, program, "--memory", "80GiB", "--context", "0B")
    assert done.returncode == 1 and "train.py:5, which asks for 31.0 GiB on top of 50.0 GiB" in row["detail"]
    assert (row["peak_bytes"], row["held_bytes"], row["max_mib"]) == (90 * GIB, 50 * GIB, 90 * 1024)
    assert "peak 90.0 GiB of tensors on the virtual GPU" in done.stderr and "were not measured on a card" in words(
        done.stderr
    )
    lines = [(each["file"], each["line"], int(each["bytes"])) for each in read_csv(tmp_path / "run/allocations.csv")]
    assert lines == [("train.py", "4", 50 * GIB), ("train.py", "6", 40 * GIB)]
    done, row = profile(tmp_path, program, "--memory", "90GiB", "--context", "0B")
    assert done.returncode == 0 and "fits in 90.0 GiB, with 0 B to spare" in row["detail"]


@pytest.mark.parametrize(
    ("program", "exit_status", "status", "peak", "text"),
    [
        ("", 3, "inconclusive", None, "allocated nothing"),
        ("take(8); os.kill(os.getpid(), 9)", 137, "crashed", None, "no exact peak"),
        (LOADS.format("libcudart.so.12"), 3, "inconclusive", 8, "the compiled kernels of it.so"),
        (LOADS.format("libc.so.6"), 1, "failed", 8, "status 1"),
        ("take(8); os._exit(5)", 5, "failed", 8, "status 5"),
        ("take(8); the_gpu().unsupported('NCCL')", 3, "inconclusive", 8, "not support NCCL"),
        ("take(8); the_gpu().unsupported('NCCL'); raise SystemExit(1)", 3, "inconclusive", 8, "not support NCCL"),
        ("if os.fork(): os.wait(); take(8)\nelse: take(99); os._exit(0)", 3, "inconclusive", 107, "2 processes"),
    ],
)
def test_what_was_not_counted_whole_does_not_fit(tmp_path, program, exit_status, status, peak, text):
    done, row = profile(tmp_path, program, "--memory", "100B", "--context", "0B")
    assert (done.returncode, row["status"], row["peak_bytes"]) == (exit_status, status, peak)
    assert text in row["detail"] + row["bound"] and "It fits" not in row["detail"]


def test_the_largest_value_that_fits_is_found(tmp_path):
    (tmp_path / "train.py").write_text(PRELUDE + "import sys; take(int(sys.argv[1]) << 30)")
    options = ["--virtual", "--card", "rtx-4090", "--largest", "n", "--snapshot", "kept.pickle", "--out", "run"]
    done = lt_harness("profile", *options, "--", sys.executable, "train.py", "{n}", cwd=tmp_path)
    (row,) = read_rows(tmp_path / "run")
    assert done.returncode == 0 and "The largest n that fits is 22; 23 may or may not fit." in row["detail"]
    assert row["peak_bytes"] == 22 * GIB and (tmp_path / "kept.pickle").exists()


def test_torchrun_starts_one_rank_for_all(tmp_path):
    (tmp_path / "train.py").write_text(PRELUDE + "take(int(os.environ['WORLD_SIZE']))")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nnodes", "4", "--nproc-per-node", "8"]
    done = lt_harness("profile", "--virtual", "--out", "run", "--", *torchrun, "train.py", cwd=tmp_path)
    assert done.returncode == 0 and read_rows(tmp_path / "run")[0]["peak_bytes"] == 32


@pytest.mark.parametrize(
    "options", [["--virtual", "--raise-oom"], ["--virtual", "--largest", "n"], ["--snapshot", "it"]]
)
def test_an_option_of_the_model_says_what_it_needs(tmp_path, options):
    done = lt_harness("profile", *options, "--", "true", cwd=tmp_path)
    assert done.returncode == 2 and ("needs a limit" in done.stderr or "add --virtual" in done.stderr)


@pytest.mark.parametrize("options", [["--memory", "80GiB"], ["--virtual", "--memory", "80"]])
def test_a_bad_memory_option_is_refused(tmp_path, options):
    done = lt_harness("profile", *options, "--", "true", cwd=tmp_path)
    assert done.returncode == 2 and "--memory" in done.stderr


TESTS = """
TABLE = take(1)
@pytest.fixture(scope="session")
def model(): return take(1000)
@pytest.fixture
def batch():
    yield (block := take(100))
    free(block)
@pytest.mark.parametrize("size", [10, 20, 30])
def test_step(model, batch, size): free(take(size))
def test_leak(): take(76)
def test_wrong(): assert take(5) is None
def test_not_built(): import no_such_extension
@pytest.mark.skip("slow")
def test_skipped(): pass
def test_crash(): os.abort()
"""


@pytest.mark.parametrize("workers", ["0", "2"])
def test_unedited_tests_get_the_same_results_in_any_order(tmp_path, workers):
    (tmp_path / "test_it.py").write_text(PRELUDE + TESTS)
    lt_harness(
        "profile", "--virtual", "--out", "run", "--", *PYTEST, "-n", workers, "-p", "no:faulthandler", cwd=tmp_path
    )
    rows = {row["case"].partition("::")[2]: row for row in read_rows(tmp_path / "run") if row["suite"] == "pytest"}
    assert {name: (row["status"], row["peak_bytes"], row["held_bytes"]) for name, row in rows.items()} == {
        **{f"test_step[{size}]": ("passed", 1101 + size, 0) for size in (10, 20, 30)},
        "test_leak": ("passed", 77, 76),
        "test_wrong": ("failed", 6, None),
        "test_not_built": ("failed", 1, None),
        "test_skipped": ("skipped", None, None),
        "test_crash": ("crashed", None, None),
    }
    assert rows["test_leak"]["held"][0]["function"] == "test_leak"
    assert (rows["test_not_built"]["cause"], rows["test_wrong"]["cause"]) == ("not-built", "")


def test_a_module_that_cannot_be_imported_is_a_failure(tmp_path):
    (tmp_path / "test_it.py").write_text("import no_such_extension")
    no_plugins = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    assert (
        lt_harness("profile", "--virtual", "--out", "run", "--", *PYTEST, cwd=tmp_path, env=no_plugins).returncode == 2
    )
    row = read_rows(tmp_path / "run")[-1]
    assert (row["case"], row["status"], row["cause"]) == ("test_it.py", "failed", "not-built")


def test_our_better_counting_is_no_regression_against_a_baseline_that_the_first_release_wrote(tmp_path):
    """That release left out the 2 GiB which `sum` takes for a mask."""
    written = REPO / "tests/data/release-baseline"
    (tmp_path / "reports").mkdir()
    shutil.copy(written / "baseline.csv", tmp_path / "reports")
    shutil.copy(written / "step.py", tmp_path)
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    done = lt_harness("baseline", "--check", "--virtual", "--", "python", "step.py", cwd=tmp_path, env=path)
    assert done.returncode == 3 and "+2.0 GiB" in done.stdout and "an earlier release wrote" in done.stdout
