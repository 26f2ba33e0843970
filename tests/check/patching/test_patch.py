"""`audit --patch` as a user runs it, on one project that has several causes."""

import json
import shutil
import subprocess
import sys

import pytest
from running import REPO, lt_harness

KERNELS = """import torch
import triton
import triton.language as tl

from .helpers import offset_of


@triton.jit
def halve_kernel(x, out, heads, stride, WIDTH: tl.constexpr):
    pid = tl.program_id(0)
    row = pid // heads
    tl.store(out + pid.to(tl.int64), tl.sum(tl.load(x + offset_of(row, stride) + tl.arange(0, WIDTH))) / 2)


@triton.jit
def negate_kernel(x, out, stride, WIDTH: tl.constexpr):
    row = tl.program_id(1)
    cols = tl.program_id(0) * WIDTH + tl.arange(0, WIDTH)
    tl.store(out + row * stride + cols, -tl.load(x + row * stride + cols, cache_modifier=".ca"))


@triton.jit
def place_kernel(out, WIDTH: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    tl.store(out + row, row * WIDTH)


def halve(x):
    out = x.new_empty(len(x))
    halve_kernel[(len(x),)](x, out, 1, x.stride(0), WIDTH=64)
    return out


def negate(x):
    out = torch.empty_like(x)
    negate_kernel[(triton.cdiv(64, 64), len(x))](x, out, x.stride(0), WIDTH=64)
    return out


def places(rows):
    out = torch.empty(rows, dtype=torch.int32, device="cuda")
    place_kernel[(rows,)](out, WIDTH=64)
    return out
"""
HELPERS = """import triton
import triton.language as tl


@triton.jit
def offset_of(row, stride):
    return row * stride
"""
TESTS = """import pytest, torch
from shapes.kernels import halve, negate, places

def matrix(rows):
    return torch.randn(rows, 2**6, device="cuda")

@pytest.mark.parametrize("rows", [3])
def test_halve(rows):
    torch.testing.assert_close(halve(x := matrix(rows)), x.sum(1) / 2)

@pytest.mark.parametrize("rows", [3])
def test_negate(rows):
    torch.testing.assert_close(negate(x := matrix(rows)), -x)

@pytest.mark.parametrize("rows", [3])
def test_places(rows):
    assert places(rows)[-1] == 64 * (rows - 1)
"""
FILES = {
    "src/shapes/__init__.py": "",
    "src/shapes/kernels.py": KERNELS,
    "src/shapes/helpers.py": HELPERS,
    "tests/test_shapes.py": TESTS,
    "pyproject.toml": "[tool.ruff]\nline-length = 110\n[tool.lt-harness]\nsize-limits = { rows = 1_000_000_000 }\n",
}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def patch(folder, **environment):
    done = lt_harness("audit", "--patch", "--jobs=1", "--out=out", cwd=folder, env=environment)
    assert done.returncode == 1, done.stderr
    return json.loads((folder / "out/audit.json").read_text())


@pytest.fixture(scope="module")
def patched(tmp_path_factory):
    pytest.importorskip("triton")
    folder = tmp_path_factory.mktemp("project")
    write(folder, FILES)
    return folder, patch(folder, PYTHONPATH=str(folder / "src"))


def test_what_triton_kernels_get(patched):
    folder, answer = patched
    assert {name: (folder / name).read_text() for name in FILES} == FILES
    interface = "the dtype of `out` is part of the library's interface"
    by_line = {(each["file"].rpartition("/")[2], each["line"]): each for each in answer["patch"]}
    assert {place: each["change"] or each["reason"] for place, each in by_line.items()} == {
        ("helpers.py", 7): "widen `row` to 64 bits",
        ("kernels.py", 36): "swap the grid's axes x and y",
        ("kernels.py", 17): "widen `row` to 64 bits",  # it shows only once the axes are swapped
        ("kernels.py", 25): f"{interface}: src/shapes/kernels.py:43 returns it",
    }
    (price,) = by_line["helpers.py", 7]["prices"]
    assert price["kernel"] == "halve_kernel" and price["before"] != price["after"]
    assert 0 < price["after"]["registers"] < price["after"]["instructions"] and 0 < price["after"]["occupancy"] <= 1

    summary = (folder / "out/pull-request.md").read_text()
    for part in (
        "rows = 65,536",
        "+    return tl.cast(row, tl.int64) * stride",
        "static counts",
        "--lt-size",
        "Not mended",
    ):
        assert part in summary
    results = json.loads((folder / "out/findings.sarif").read_text())["runs"][0]["results"]
    assert [bool(each.get("fixes")) for each in results] == [each["mended"] for each in answer["findings"]]


def test_the_patch_applies_and_its_command_is_then_clean(patched, tmp_path):
    folder = shutil.copytree(patched[0], tmp_path / "project")
    subprocess.run(["git", "apply", "out/fixes.patch"], cwd=folder, check=True)
    sizes = ["tests/test_shapes.py", "-k", "not places", f"--lt-size=rows={2**26}"]
    done = lt_harness("check", "--", sys.executable, "-m", "pytest", *sizes, cwd=folder, env={"PYTHONPATH": "src"})
    assert done.returncode == 0, done.stdout


CUDA = """#include <cstdint>
__global__ void narrowly(int64_t* out, int64_t n) {
  int at = blockIdx.x * 256 + threadIdx.x;
  if (at < n) out[at] = at;
}
"""
CUDA_TEST = """import pathlib, pytest, launcher
@pytest.mark.parametrize("rows", [3])
def test_count(rows):
    {}
    launcher.the_gpu().memory.free(launcher.count_up(rows * 256, "narrowly").address)
"""


@pytest.fixture
def library(tmp_path):
    shutil.copy(REPO / "tests/virtual/inside/launcher.py", tmp_path)
    (tmp_path / "kernels.cu").write_bytes(CUDA.replace("\n", "\r\n").encode())
    return tmp_path


def test_a_cuda_kernel_is_mended_and_keeps_its_line_ends(library):
    write(library, {"test_op.py": CUDA_TEST.format("")})
    assert [each["mended"] for each in patch(library)["findings"]] == [True]
    subprocess.run(["git", "apply", "out/fixes.patch"], cwd=library, check=True, capture_output=True)
    assert (
        b"  int64_t at = static_cast<int64_t>(blockIdx.x) * 256 + threadIdx.x;\r\n"
        in (library / "kernels.cu").read_bytes()
    )


def test_a_test_that_needs_another_card_proves_its_patch_there(library):
    skip = "if CARD.capability < (9, 0): pytest.skip('needs compute capability 9')"
    write(library, {"test_op.py": "from lt_harness.virtual.gpu import CARD\n" + CUDA_TEST.format(skip)})
    assert [(each["mended"], "--card" in each["command"]) for each in patch(library)["findings"]] == [(True, True)]
    plain = lt_harness("check", "--", sys.executable, "-m", "pytest", cwd=library)
    assert plain.returncode == 0 and "with --card h100" in plain.stdout
    chosen = lt_harness("check", "--card=a100-40gb", "--", sys.executable, "-m", "pytest", cwd=library)
    assert chosen.returncode == 3 and "want another --card" in chosen.stdout


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("launcher.SOURCE = pathlib.Path('{}/kernels.cu')", "and not the patched copy"),
        ("assert 'int at' in pathlib.Path('kernels.cu').read_text()", "with the edit, test_op.py::test_count failed"),
    ],
)
def test_an_edit_that_is_not_proved_is_left_out(library, line, reason):
    write(library, {"test_op.py": CUDA_TEST.format(line.format(library))})
    (remedy,) = patch(library)["patch"]
    assert reason in remedy["reason"] and (library / "out/fixes.patch").read_text() == ""
    assert not (library / "out/pull-request.md").exists()
