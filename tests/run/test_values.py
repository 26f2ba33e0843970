"""Wrong answers, changed inputs and leaks fail, and their honest twins pass."""

import functools
from types import SimpleNamespace

import numpy as np
import pytest
from running import DEVICE, REPO, run

import lt_harness as lt
from lt_harness.devices.cpu.backend import CpuBackend
from lt_harness.devices.frameworks import FRAMEWORKS
from lt_harness.errors import DoesNotFit, Fault, Inconclusive
from lt_harness.model.builds import BUILDS
from lt_harness.run.workers.calls import plan_case
from lt_harness.run.workers.passes import CaseRun, measure
from lt_harness.run.workers.protocol import Reading
from lt_harness.units import MIB

PROJECT = REPO / "tests/values_project"
CONSTANT = "the output is constant, and the reference is not"


@pytest.fixture(scope="module")
def row(tmp_path_factory):
    @functools.cache
    def ran(suite, device):
        return run(tmp_path_factory.mktemp(suite) / "run", suite, "--build", "int64", cwd=PROJECT, device=device)

    return lambda suite, case, device: ran(suite, device).row(case, device=device)


def check(row, words):
    assert row["status"] == ("failed" if words else "passed"), row["detail"]
    assert words in row["detail"]


@pytest.mark.parametrize("device", [DEVICE, "sim"])
@pytest.mark.parametrize(
    ("case", "words"),
    [
        ("zero-softmax", "got 0.0"),
        ("zero-softmax-half", "got 0.0"),
        ("uniform-softmax", "is wrong at"),
        ("zero-gradient", "got 0.0"),
        ("zero-gradient-loose", CONSTANT),
        ("constant-within-tolerance", CONSTANT),
        ("rightly-constant", ""),
        ("cancels", ""),
        ("cancels-alone", ""),
        ("cancels-recorded", ""),
        ("rewrites-the-same", ""),
        ("changes-input", "299 of input 0"),
        ("declared", ""),
        ("undeclared", "declare it with writes=[0]"),
        ("miscounted", "writes input 1, but has 1"),
        ("idle", "is wrong at"),
        ("chain-declared", ""),
        ("chain-undeclared", "step 3 (undeclared): the operator changed"),
        ("chain-idle", "step 3 (idle): output 0 is wrong"),
        ("launches_itself", "a chain only calls operators"),
        ("complex_output", "dtype complex64 is not supported; use one of"),
    ],
)
def test_kernels(row, case, words, device):
    check(row("kernels", case, device), words)


@pytest.mark.parametrize(
    ("case", "words"),
    [
        ("past-input", "element 300 of a float32 input"),
        ("before-input", "element -1 of a float32 input"),
        ("copy_one_more", "element 300 of a float32 tensor"),
    ],
)
def test_guard_bands(row, case, words):
    check(row("kernels", case, DEVICE), words)
    check(row("kernels", case, "sim"), "sim found a fault")


@pytest.mark.parametrize(
    ("case", "words"),
    [
        ("constant_softmax", "got 0.0"),
        ("near_one", CONSTANT),
        ("changes-input", "element 4,294,968,319 of input 0"),
        ("declared", ""),
        ("undeclared", "of input 0"),
        ("chain-declared", ""),
        ("chain-undeclared", "step 3 (undeclared): the operator changed"),
    ],
)
def test_sampled_runs_on_sim(row, case, words):
    check(row("large", case, "sim"), words)
    assert "not verified" not in row("large", case, "sim")["detail"]


@pytest.mark.parametrize(
    ("case", "words"),
    [
        ("centred_sums", ""),
        ("tiny_sums", "is wrong at"),
        ("array_declared", ""),
        ("array_undeclared", "declare it with writes=[0]"),
        ("leaks-2-mib", "leaks about 2.0 MiB a call"),
        ("leaks-256-kib", "leaks about 25"),
        ("leaks-untouched", "leaks about 25"),
        ("caches", ""),
    ],
)
def test_array_operators(row, case, words):
    check(row("arrays", case, "cpu"), words)


def test_results_record_output_dtypes(row):
    assert row("kernels", "zero-gradient", "sim")["output_dtypes"] == "float16"
    assert row("kernels", "declared", DEVICE)["output_dtypes"] == "float32"
    assert row("arrays", "caches", "cpu")["output_dtypes"] == "float32"
    assert row("kernels", "complex_output", DEVICE)["output_dtypes"] == ""


@pytest.mark.parametrize("writes", [0, [-1], ["x"], [True]])
def test_writes_takes_input_numbers(writes):
    with pytest.raises(ValueError, match="numbers of inputs"):
        lt.operator(reference=np.abs, writes=writes)(lambda dev, x: x)


class SmallCard(CpuBackend):
    """Its 1,000 MiB are only numbers."""

    leaked = 0

    def free_bytes(self):
        return 1000 * MIB - self.leaked

    def leak(self, nbytes):
        if nbytes > self.free_bytes():
            raise DoesNotFit("the card is full")
        self.leaked += nbytes


def measure_leak(card, mib):
    op = lt.operator(reference=np.abs, name="leaky")(lambda dev, x: dev.call_on_host(lambda: card.leak(mib * MIB)) or x)
    case, build = lt.Case("leaky", [lt.Random(2**22)]), BUILDS["int64"]
    measure(CaseRun(op, case, build, 0, plan_case(op, case, build)), card, lambda mark: Reading(card.leaked, 60))


@pytest.mark.parametrize("mib", [1, 30, 400])
def test_a_leak_fails_before_it_fills_the_card(mib):
    with pytest.raises(Fault, match=f"leaks about {mib}"):
        measure_leak(card := SmallCard(), mib)
    assert card.leaked <= max(500, 2 * mib) * MIB


def test_a_case_that_fitted_once_is_never_skipped():
    with pytest.raises(Inconclusive, match="fitted once, but not when repeated"):
        measure_leak(SmallCard(), 600)


def test_pytorchs_peak_does_not_depend_on_the_case_before(monkeypatch):
    workspace = []  # as in PyTorch, the first product allocates it and it is then kept
    cuda = SimpleNamespace(
        init=lambda: None,
        reset_peak_memory_stats=lambda: None,
        get_allocator_backend=lambda: "native",
        memory_stats=lambda: dict.fromkeys(["requested_bytes.all.current", "requested_bytes.all.peak"], sum(workspace)),
    )
    torch = SimpleNamespace(cuda=cuda, _C=SimpleNamespace(_cuda_clearCublasWorkspaces=workspace.clear))
    monkeypatch.setattr("lt_harness.devices.frameworks.importlib", SimpleNamespace(import_module=lambda name: torch))
    framework = FRAMEWORKS["torch"]()
    peaks = [framework.count(lambda: workspace or workspace.append(8 * MIB))[1] for _ in range(2)]
    assert peaks == [8 * MIB, 8 * MIB]
