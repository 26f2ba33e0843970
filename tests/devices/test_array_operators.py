"""Functions over NumPy, CuPy and PyTorch arrays. LT_TEST_DEVICE=cuda moves these to a real GPU."""

import importlib.util

import pytest
from running import DEVICE, REPO, run

OPS = f"""
import os
import numpy as np
import lt_harness as lt

ARRAYS = {"cupy" if DEVICE == "cuda" else "numpy"!r}
HOARD = []

@lt.array_operator(ARRAYS, reference=lambda x, fault: x.sum(axis=1) * 2, split=[0])
def row_sums(x, *, fault=None):
    if fault == "crash":
        os.abort()
    if fault == "leak":
        HOARD.append(x + 1)
    return [1.0] if fault == "list" else (x * (3 if fault == "wrong" else 2)).sum(axis=1)

@lt.array_operator(ARRAYS, reference=np.transpose, tolerance=0)
def view(x):
    return x.T

@lt.array_operator(ARRAYS, reference=np.linalg.inv)
def bad_reference(x):
    return x
"""
CASES = """
import lt_harness as lt
FAULTS = (None, "wrong", "crash", "leak", "list")
CASES = [
    *(lt.Case("row_sums", [lt.Random((2**17, 100))], {"fault": fault}, name=str(fault)) for fault in FAULTS),
    lt.Case("row_sums", [lt.Random((2**30, 2**7))], name="huge"),
    lt.Case("view", [lt.Random((30, 70))], name="view"),
    lt.Case("bad_reference", [lt.Random(3)], name="bad-reference"),
]
"""


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    root = tmp_path_factory.mktemp("project")
    for file, text in {"ops/functions.py": OPS, "suites/unit/cases.py": CASES}.items():
        (root / file).parent.mkdir(parents=True)
        (root / file).write_text(text)
    return run(root / "run", "unit", "--build", "int64", cwd=root)


def test_a_function_is_verified_and_measured(ran):
    row, input_bytes = ran.row("None"), 2**17 * 400
    assert row["status"] == ran.row("view")["status"] == "passed"
    assert row["max_mib"] == pytest.approx(100, abs=6)
    assert row["time_ms"] > 0
    # NumPy keeps no exact count. CuPy's is the doubled copy, the sums, and what its reduction borrows.
    assert input_bytes < row["peak_bytes"] < 1.1 * input_bytes if DEVICE == "cuda" else row["peak_bytes"] is None


@pytest.mark.parametrize(
    ("case", "status", "words"),
    [
        ("wrong", "failed", "wrong at [0]"),
        ("crash", "crashed", "ops/functions.py:12"),
        ("leak", "failed", "leaks about 50"),
        ("list", "failed", "returned float"),
        ("huge", "skipped", "needs 1.5 TiB"),
        ("bad-reference", "failed", "ops/functions.py:21: LinAlgError"),
    ],
)
def test_what_goes_wrong_is_named(ran, case, status, words):
    assert ran.row(case)["status"] == status
    assert words in ran.row(case)["detail"]


@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="PyTorch is optional")
def test_the_pytorch_example(tmp_path):
    ran = run(tmp_path / "run", "unit", "--build", "int32", cwd=REPO / "examples/pytorch")
    assert [row["status"] for row in ran.rows] == ["passed"] * 3
    assert ran.rows[1]["max_mib"] == pytest.approx(128, abs=8)
    assert ran.rows[1]["peak_bytes"] == (64 * 2**20 if DEVICE == "cuda" else None)
