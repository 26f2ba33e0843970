"""`lt-harness check FILE.cu`, SARIF, and the example that shows both."""

import json
import re
import shutil
import tomllib

import pytest
from click.testing import CliRunner
from running import REPO

from lt_harness.check.sarif import sarif_log
from lt_harness.commands import main

EXAMPLE = REPO / "examples/check_real_file"
SOURCE = """#include <torch/extension.h>
#include "limits.cuh"
#define LAUNCH(T) top<T, kTile><<<grid, block, bytes, stream>>>(x, nullptr, rows * 2, 0.5f)
namespace ops {
template <class T, int Tile> __global__ void top(const T* x, float* bias, int n, float scale) {
  extern __shared__ char raw[];
  reinterpret_cast<index_t*>(raw)[threadIdx.x] = n;
}
__global__ void unused(uint3 shape, bool flag, index_t* ids) {}
}
int blocks_for(int n, int per_block = kTile) { const int needed = (n + per_block - 1) / per_block; return needed; }
template <class T> void run(at::Tensor t, const T* x, cudaStream_t stream) {
  const int rows = t.size(0), threads = 1 << 5;
  dim3 grid, block(threads);
  size_t bytes = sizeof(int) * block.x;
  GRID;
  LAUNCH(T);
}
"""


def check(*arguments):
    return CliRunner().invoke(main, ["check", *arguments], catch_exceptions=False)


def confirm(draft):
    draft.write_text(re.sub(r"(?m)^guesses = .*", "guesses = []", draft.read_text()))


@pytest.fixture
def project(tmp_path, monkeypatch):
    for folder in (".git", "include", "src"):
        (tmp_path / folder).mkdir()
    (tmp_path / "include/limits.cuh").write_text("constexpr int kTile = 64;\n")
    (tmp_path / "src/top.cu").write_text(SOURCE.replace("GRID", "grid.x = blocks_for(rows)"))
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_the_draft_takes_the_launch_as_it_is_and_so_finds_its_bug(project):
    done = check("src/top.cu", "--kernel", "top<double>", "--out", "checks/top.toml")
    assert done.exit_code == 0 and "nothing has been checked" in done.stderr
    for part in ("has 2 kernels", "at src/top.cu:5, launched at src/top.cu:17", "ops::unused(", "torch/extension.h"):
        assert part in done.stdout
    draft = tomllib.loads((project / "checks/top.toml").read_text())
    assert {key: draft[key] for key in ("kernel", "include_dirs", "grid", "block", "shared_bytes")} == {
        "kernel": "ops::top<double, 64>",
        "include_dirs": ["../include"],
        "grid": ["(rows + 64 - 1) // 64"],
        "block": ["1 << 5"],
        "shared_bytes": "sizeof(int) * (1 << 5)",
    }
    assert [each.get("dtype", each.get("value")) for each in draft["args"]] == ["float64", "nullptr", "rows * 2", 0.5]
    unconfirmed = check("checks/top.toml", "--json")
    assert (unconfirmed.exit_code, json.loads(unconfirmed.stdout)["findings"]) == (3, [])
    confirm(project / "checks/top.toml")
    findings = json.loads(check("checks/top.toml", "--json").stdout)["findings"]
    assert ("out-of-bounds", 7, "int64") in [(each["kind"], each["line"], each["build"]) for each in findings]
    again = check("src/top.cu", "--kernel", "top<double>", "--out", "checks/top.toml")
    assert again.exit_code == 2 and "File exists" in again.stderr


def test_with_no_launch_the_draft_says_that_it_guesses(project):
    done = check("src/top.cu", "--kernel", "unused")
    assert "# guess: the source has no <<< >>>" in done.stdout
    assert tomllib.loads(done.stdout)["args"][2]["dtype"] == "index"
    (project / "launch.toml").write_text(done.stdout)
    assert "block = [256]  # guess" in done.stdout
    done = check("launch.toml")
    assert done.exit_code == 3 and "lists guesses: grid and block" in done.stdout
    confirm(project / "launch.toml")
    assert check("launch.toml").exit_code == 0


@pytest.mark.parametrize(
    ("host_code", "grid"),
    [
        ("grid = dim3(std::min<int64_t>(rows, 65535), at::ceil_div(rows, 4))", ["min(rows, 65535)", "cdiv(rows, 4)"]),
        ("grid.y = rows > 9 ? (unsigned)rows >> 1 : sizeof(T)", [1, "rows >> 1 if rows > 9 else sizeof(float)"]),
        ("grid = ceil(static_cast<float>(rows) / 256.0f)", ["cdiv(rows, 256)"]),
        ("int n = rows; n = min(n, 8); grid = n", ["min(rows, 8)"]),
        # These cannot be followed, so each becomes a size.
        ("int n = 4; if (rows) n = 8; grid = n", ["n"]),
        ("int n = 4; query(&n); grid = n", ["n"]),
        ("int n = rows / 2.5; grid = n", ["n"]),
    ],
)
def test_the_hosts_arithmetic_is_followed_only_where_it_is_sure(project, host_code, grid):
    (project / "src/top.cu").write_text(SOURCE.replace("GRID", host_code))
    assert tomllib.loads(check("src/top.cu").stdout)["grid"] == grid


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["src/top.cu", "--kernel", "tip"], "there is no kernel tip; there are ops::top, ops::unused"),
        (["include/limits.cuh"], "has no __global__ function"),
        (["src/none.cu"], "there is no file"),
        (["src/top.cu", "--json"], "needs a launch file"),
        (["launch.toml", "--kernel", "top"], "are for a CUDA file"),
        (["launch.toml", "--sarif", "src/top.cu"], "would overwrite"),
    ],
)
def test_bad_usage_is_exit_2(project, arguments, message):
    done = check(*arguments)
    assert done.exit_code == 2 and message in done.stderr


def test_the_example_does_what_its_page_says_and_its_sarif_points_into_the_repository(project, monkeypatch):
    monkeypatch.chdir(shutil.copytree(EXAMPLE, project / "my ops"))
    printed = re.search(r"```text\n(.*?)```", (EXAMPLE / "README.md").read_text(), re.DOTALL)[1]
    draft = tomllib.loads(check("row_norms.cu", "--kernel", "row_norms<at::BFloat16>").stdout)
    kept = tomllib.loads((EXAMPLE / "launch.toml").read_text())
    assert all(draft[key] == kept[key] for key in ("source", "kernel", "grid", "block", "shared_bytes"))
    done = check("launch.toml", "--sarif", "../findings.sarif")
    assert (done.exit_code, done.stdout) == (1, printed)

    log = json.loads((project / "findings.sarif").read_text())
    (run,) = log["runs"]
    (result,) = run["results"]
    assert (log["version"], run["tool"]["driver"]["name"]) == ("2.1.0", "lt-harness")
    assert result["ruleId"] == "signed-overflow" in [rule["id"] for rule in run["tool"]["driver"]["rules"]]
    assert result["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "my%20ops/rows.cuh", "uriBaseId": "%SRCROOT%"},
        "region": {"startLine": 7, "startColumn": 19, "endLine": 7, "endColumn": 29},
    }
    assert result["relatedLocations"][0]["physicalLocation"]["region"]["startLine"] == 13
    assert "torch/extension.h" in result["message"]["text"]
    assert run["properties"]["replacedHeaders"] == ["torch/extension.h"]

    header = project / "my ops/rows.cuh"
    header.write_text(header.read_text().replace("+ row * cols", "+ int64_t(row) * cols"))
    fixed = shutil.copytree(project / "my ops", project / "fixed")  # a process compiles each path once
    assert check(str(fixed / "launch.toml"), "--sarif", "../findings.sarif").exit_code == 0
    (run,) = json.loads((project / "findings.sarif").read_text())["runs"]
    assert run["results"] == [] and "torch/extension.h" in str(run["invocations"])


def test_sarif_has_a_rule_for_each_kind_in_the_manual():
    page = (REPO / "docs/findings.md").read_text()
    kinds = re.findall(r"^## (.*)", page, re.MULTILINE)
    (run,) = sarif_log([], [], [], "", {})["runs"]
    helps = {rule["id"]: rule["help"]["markdown"] for rule in run["tool"]["driver"]["rules"]}
    assert {*kinds, "inconclusive"} == helps.keys()
    assert all(f"## {kind} {helps[kind]}" in " ".join(page.split()) for kind in kinds)
