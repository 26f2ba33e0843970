"""`profile` on a real GPU, with stand-ins for the card and for PyTorch."""

import sys

import pytest
from made_up import MIB, invoke, words
from running import REPO, read_rows

from lt_harness.measure.gpus import TreeOnGpusMeter
from lt_harness.measure.nvml import NvmlCard
from lt_harness.pipelines import profile as session

PRELUDE = """import torch, torch.autograd; from lt_harness.measure import allocator_history, in_process
allocator_history.RING_ENTRIES, allocator_history._POLL_SECONDS = 30, 1000
def churn(): [torch.free(torch.empty(1)) for _ in range(50)]
"""


@pytest.fixture
def profile(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", f"{REPO / 'tests/stand_ins/site-packages'}:{REPO}")
    monkeypatch.setattr(session, "all_cards", lambda: {NvmlCard(0): "GPU A"})
    monkeypatch.setattr(NvmlCard, "bytes_by_pid", lambda _, mps=False: {})
    monkeypatch.setattr(NvmlCard, "used_bytes", lambda _: 0)
    monkeypatch.setattr(TreeOnGpusMeter, "read", lambda _: 512 * MIB)
    monkeypatch.setattr("lt_harness.measure.watching.adopt_orphans", lambda: None)

    def run(program, *runner):
        (tmp_path / "train.py").write_text(PRELUDE + program)
        done = invoke("profile", "--out", "run", "--", sys.executable, *runner, "train.py")
        assert done.exit_code == 0, done.output
        return words(done.output), [row for row in read_rows(tmp_path / "run") if row["device"] == "cuda"]

    return run


def lines(shares):
    return [(share["line"], share["op"], share["bytes"]) for share in shares]


def test_the_peak_has_its_lines_and_nvmls_figure_is_split(profile):
    text, (row,) = profile(
        "weights = torch.empty(5 << 20)\n"
        "torch.free(torch.empty(1 << 20))\n"
        "torch.free(torch.autograd.backward(3 << 20))\n"
    )
    assert lines(row["allocations"]) == [(4, "", 5 * MIB), (6, "backward", 3 * MIB), (6, "autograd._make_grads", 4)]
    assert (row["peak_bytes"], row["held_bytes"], row["max_mib"]) == (8 * MIB + 4, 5 * MIB, 512)
    assert "512.0 MiB, 8.0 MiB is tensors, 4.0 MiB is PyTorch's cache and rounding, and 500.0 MiB is neither" in text
    assert row["peak_ms"] is not None and row["stacked"]["peak_line"] == "train.py:6"


PEAK = "kept = torch.empty(500)\ntorch.free(torch.empty(9000))\n"
POLL = "in_process.tracker.catch_up.__self__.look_for_new_peak()\n"


@pytest.mark.parametrize(
    ("program", "expected"),
    [
        (PEAK + POLL + "churn()", [(5, "", 9000), (4, "", 500)]),
        ("churn()\n" + PEAK, [(6, "", 9000), (5, "", 500)]),
        (PEAK + "churn()", [(0, "", 9500)]),
    ],
)
def test_a_history_that_overruns_never_gives_a_wrong_peak(profile, program, expected):
    _, (row,) = profile(program)
    assert (row["peak_bytes"], row["held_bytes"], lines(row["allocations"])) == (9500, 500, expected)
    assert ("overran" in row["detail"]) == (len(expected) == 1)


def test_a_programs_own_history_is_left_alone(profile):
    own = "torch.empty(1); torch.cuda.memory._record_memory_history()\n" + PEAK + POLL
    _, (row,) = profile(own + "assert len(torch.cuda.memory._snapshot()['device_traces'][0]) == 4")
    assert (row["peak_bytes"], row["held_bytes"]) == (9501, None) and "history itself" in row["detail"]


def test_each_test_gets_a_result(profile):
    tests = "TABLE = torch.empty(1)\ndef test_leak(): torch.empty(70)\ndef test_long(): churn()\n"
    _, rows = profile(tests + "def test_step(): torch.free(torch.empty(30))", "-m", "pytest")
    figures = {row["op"]: (row["peak_bytes"], row["held_bytes"]) for row in rows if row["suite"]}
    assert figures == {"test_leak": (71, 70), "test_long": (None, None), "test_step": (31, 0)}
