"""`lt-harness check`: its output, and what it says about a launch file with a mistake."""

import json
import re
import subprocess
import sys

import pytest
from click.testing import CliRunner
from launches import verdict_of
from running import REPO

from lt_harness.commands import main

KERNEL = """#include "config.h"
__global__ void scale(const float* x, float* y, index_t rows, int cols) {
  const int row = blockIdx.x;
  for (int c = threadIdx.x; c < cols; c += blockDim.x) y[ROW * cols + c] = 2 * x[ROW * cols + c];
}
"""
LAUNCH = """source = "kernel.cu"
kernel = "scale"
grid = ["rows"]
block = [128]
include_dirs = ["include"]
args = [
  { name = "x", dtype = "float32", shape = ["rows", "cols"] },
  { name = "y", dtype = "float32", shape = ["rows", "cols"], role = "out" },
  { name = "rows", value = "rows" },
  { name = "cols", value = "cols" },
]
[sizes.small]
rows = 3
cols = 200
[sizes.large]
rows = 2_200_000
cols = 1000
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("check")
    (folder / "include").mkdir()
    (folder / "include/config.h").write_text("#ifndef ROW\n#define ROW row\n#endif\n")
    (folder / "kernel.cu").write_text(KERNEL)
    return folder


@pytest.fixture
def check(folder, monkeypatch):
    monkeypatch.chdir(folder)

    def check(text, *options):
        (folder / "launch.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return CliRunner().invoke(main, ["check", "launch.toml", *options], catch_exceptions=False)

    return check


def test_a_finding_reads_like_a_compiler_error(check):
    done = check(LAUNCH)
    assert done.exit_code == 1
    for part in (
        "error: signed overflow: 2,199,999 * 1,000 is 2,199,999,000, which does not fit int32",
        "     4 |   for (int c",
        "in block (2199999, 0, 0), thread (0, 0, 0)",
        "of `x`, 8,379,873,184 bytes before its start",
        "in the int64 build",
        "fix: cast an operand to int64_t",
        "large, int32: refused",
        "taken from launch.toml; host code was not checked",
    ):
        assert part in done.stdout
    assert done.stdout.count("error:") == 1


def test_json_and_defines(check):
    (finding,) = json.loads(check(LAUNCH, "--json").stdout)["findings"]
    assert [finding[key] for key in ("kind", "file", "line", "build")] == ["signed-overflow", "kernel.cu", 4, "int64"]
    done = check('defines = { ROW = "index_t(row)" }\n' + LAUNCH, "--json")
    answer = json.loads(done.stdout)
    assert (done.exit_code, answer["verdict"], answer["coverage"], answer["findings"]) == (0, "clean", "sampled", [])


def test_one_size_is_said_to_lack_calibration(check):
    done = check(LAUNCH.partition("[sizes.large]")[0])
    assert done.exit_code == 0 and "clean: scale (full)" in done.stdout and "calibration was missing" in done.stdout


def test_a_file_as_windows_saves_it_gives_the_same_verdict(check):
    assert check(LAUNCH.replace("\n", "\r\n").encode("utf-8-sig")).stdout == check(LAUNCH).stdout


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("block =", "blocks =", r":4: blocks: unknown key; did you mean block\?"),
        ('role = "out"', 'rol = "out"', r":8: args\[1\].rol: unknown key"),
        ('role = "out"', 'role = "output"', r":8: args\[1\].role: 'output' is not one of in, out, inout"),
        ('kernel = "scale"\n', "", "the key kernel is missing"),
        (
            '  { name = "rows", value = "rows" },\n',
            "",
            r":6: args: scale takes 4 arguments \(x, y, rows, cols\), not 3",
        ),
        ('"float32"', '"float64"', r":7: args\[0\]: for `x`, the parameter is a pointer to float32, but .* float64"),
        ('"float32"', '"f32"', r":7: args\[0\].dtype: 'f32' is not one of"),
        ('value = "cols"', "value = 0.5", r":10: args\[3\]: for `cols`, the parameter is int32"),
        ('"cols"] }', '"cols"], range = [0, 1e300] }', "float32 cannot hold"),
        ('"cols"] }', '"cols"], strides = [1] }', "expected 2 to 2 entries"),
        ('["rows"]', '["rows / 2"]', r":3: grid\[0\]: .* write a // b or cdiv"),
        ('["rows"]', '["rowz"]', "rowz is not a size"),
        ('["rows"]', '["cdiv(rows, 0)"]', "divides by zero"),
        ('["rows"]', '["9 ** 9 ** 9"]', "an exponent or shift must be"),
        ('["rows"]', "[\"__import__('os').getpid()\"]", "is not allowed"),
        ('["rows"]', f'["{"(" * 240}1{")" * 240}"]', "is not an expression"),
        ('["rows"]', f'["{"1+" * 1000}1"]', "may have 500 characters"),
        ('["rows"]', "[1, 1, 1, 1]", "expected 1 to 3 entries"),
        ("rows = 2_200_000", "rows = 2_200_000_000_000", "sim allows 4.0 TiB"),
        ("rows = 3", "rows = -3", "must be at least 0"),
        ("cols = 200\n", "", ":12: sizes.small: cols is missing here"),
        ("rows = 3", "rows = ", "not valid TOML: .*line 13"),
        ('"kernel.cu"', '"kernal.cu"', ":1: source: there is no file"),
        ('"scale"', '"scal"', "(?s):2: kernel: .*undeclared identifier 'scal'"),
        ('include_dirs = ["include"]\n', "", "(?s)kernel.cu:4:58: error: .*'ROW'.*replaced: config.h"),
    ],
)
def test_a_mistake_is_exit_2_with_its_place_and_cause(check, right, wrong, message):
    done = check(LAUNCH.replace(right, wrong, 1))
    assert done.exit_code == 2 and done.stderr.startswith("error: launch.toml")
    assert re.search(message, done.stderr), done.stderr


def test_the_manuals_example_prints_what_the_manual_says(tmp_path, monkeypatch):
    page = (REPO / "docs/checking-a-kernel.md").read_text()
    kernel, launch, printed = (
        re.search(rf"```{kind}\n(.*?)```", page, re.DOTALL)[1] for kind in ("cuda", "toml", "text")
    )
    monkeypatch.chdir(tmp_path)
    (tmp_path / "gather.cu").write_text(kernel)
    (tmp_path / "launch.toml").write_text(launch)
    assert verdict_of(tmp_path / "launch.toml").text() == printed.strip()


@pytest.mark.parametrize("library", ["pandas", "ml_dtypes"])
def test_check_does_not_load_a_slow_library(library):
    script = f"import sys, lt_harness.check.verdict; sys.exit({library!r} in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
