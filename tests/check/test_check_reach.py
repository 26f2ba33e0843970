"""A verdict says how far it got, what it excused, and when it rests on something made up."""

import json

import pytest
from click.testing import CliRunner
from launches import verdict_of, write_launch

from lt_harness.commands import main
from lt_harness.model.places import Place

FILL = "__global__ void k(uint8_t* y) { y[blockIdx.x * blockDim.x + threadIdx.x] = 0; }"


def check(*arguments):
    return CliRunner().invoke(main, ["check", *map(str, arguments)], catch_exceptions=False)


@pytest.mark.parametrize(
    ("blocks", "words"),
    [(4000, "so nothing came near 2^31"), (9_000_000, "past 2^31, but nothing reached 2^32")],
)
def test_the_first_line_has_the_largest_offset(tmp_path, blocks, words):
    verdict = verdict_of(write_launch(tmp_path, FILL, "blocks", 256, "u8[blocks, 256] out", {"blocks": [2, blocks]}))
    assert verdict.json()["largest_offset"] == blocks * 256 - 1
    assert verdict.text().partition("\n")[0].endswith(f"largest offset {blocks * 256 - 1:,}, {words}")


@pytest.mark.parametrize(("index", "word"), [("i * 2 / 2", "fault"), ("i", "clean")])
def test_the_int32_build_runs_at_the_largest_size_that_it_admits(tmp_path, index, word):
    source = f"__global__ void k(uint8_t* y) {{ const index_t i = TID; y[{index}] = 0; }}"
    verdict = verdict_of(write_launch(tmp_path, source, "n // 250", 250, "u8[n] out", {"n": [1000, 5 * 10**9]}))
    assert verdict.word == word and "large with n = 2,147,483,000, int32" in verdict.text()
    assert [each["build"] for each in verdict.json()["findings"]] == ["int32"] * (word == "fault")


def test_a_derived_size_that_breaks_an_unstated_relation_is_no_fault(tmp_path):
    source = "__global__ void k(uint8_t* y, index_t unused) { y[TID] = 0; }"
    sizes = {"n": [1000, 5 * 10**9], "blocks": [5, 2 * 10**7]}
    verdict = verdict_of(write_launch(tmp_path, source, "blocks", "250 if n > 1000 else 200", "u8[n] out; 0", sizes))
    assert verdict.word == "inconclusive" and "add a size whose largest tensor has just under 2^31" in verdict.text()


def test_strict_reports_what_is_excused_but_not_what_is_silenced(tmp_path):
    source = """__global__ void k(uint32_t* y, uint8_t* z) {
      y[TID] = uint32_t(TID) * 2654435761u;
      z[TID] = TID;  // lt-harness: ignore
    }"""
    path = write_launch(tmp_path, source, 8, 256, "u32[2048] out; u8[2048] out", {})
    usual, strict = check(path, "--json"), check(path, "--json", "--strict")
    excused = [(each["rule"], each["line"]) for each in json.loads(usual.stdout)["excused"]]
    assert (usual.exit_code, excused) == (0, [("hash", 6), ("ignore-comment", 7)])
    assert (strict.exit_code, [each["line"] for each in json.loads(strict.stdout)["findings"]]) == (1, [6])
    assert "Excused by the rule `hash`" in check(path).stdout


@pytest.mark.parametrize(
    ("line", "silenced"),
    [
        ("a = b / c;  // lt-harness: ignore", True),
        ("a = '\"'; /* first */ /* lt-harness: ignore */ \\", True),
        ("a = b;  //lt-harness: ignore - wraps on purpose\r", True),
        ("a = b;  // never write lt-harness: ignore here", False),
        ("a = b;  // `// lt-harness: ignore` would hide it", False),
        ("a = b;  // lt-harness: ignore would hide it", False),
        ('printf("// lt-harness: ignore");', False),
    ],
)
def test_only_a_comment_that_gives_the_order_silences(tmp_path, line, silenced):
    (tmp_path / "k.cu").write_text(line)
    assert Place(str(tmp_path / "k.cu"), 1).silenced == silenced


STRIDED = """__constant__ int stride; __constant__ float weights[4]; __constant__ int first = 0; __device__ int calls;
__global__ void k(const float* x, float* y) {
  atomicAdd(&calls, 1);
  y[blockIdx.x] = x[int(blockIdx.x) * stride + first] * weights[blockIdx.x % 4];
}"""


@pytest.mark.parametrize(
    ("variables", "status", "words"),
    [
        ("", 3, "nothing had set: stride, weights."),
        ("stride = 4096", 3, "This may come from the launch file"),
        ("stride = 4096\nweights = [1, 0.5]", 1, "signed overflow"),
        ('stride = "rows // rows"\nweights = { dtype = "float32", shape = [4], fill = 2 }', 0, "clean"),
        ("strides = 1", 2, "no __constant__ or __device__ variable strides; it uses"),
    ],
)
def test_a_variable_that_nobody_set_gives_no_verdict(tmp_path, variables, status, words):
    path = write_launch(tmp_path, STRIDED, "rows", 1, "f32[rows, 4096]; f32[rows] out", {"rows": [3, 600_000]})
    path.write_text(f"{path.read_text()}[variables]\n{variables}\n")
    done = check(path)
    assert done.exit_code == status and words in done.output, done.output


def test_many_launch_files_give_one_sarif_run(tmp_path):
    path = write_launch(tmp_path, FILL, "blocks", 256, "u8[blocks, 256] out", {"blocks": [2, 3]})
    for number in range(21):
        path.with_name(f"{number}.toml").write_text(path.read_text())
    path.write_text(path.read_text().replace("blocks = 3", "blocks = 20_000_000"))
    done = check(tmp_path, "--sarif", tmp_path / "all.sarif")
    (run,) = json.loads((tmp_path / "all.sarif").read_text())["runs"]
    assert done.exit_code == 1 and done.stdout.endswith("fault: 21 clean, 1 fault\n")
    assert [result["ruleId"] for result in run["results"]] == ["unsigned-wrap"]
    path.write_text(path.read_text().replace("grid", "gird"))
    done = check(tmp_path, "--json")
    assert (done.exit_code, json.loads(done.stdout)["verdict"]) == (2, "inconclusive")


def test_a_printed_command_quotes_its_paths(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my k.cu").write_text("__global__ void k(int* y) {}")
    assert "lt-harness check 'my k.cu' --out" in check("my k.cu", "--json").stderr
    assert "lt-harness check 'a b.toml'" in check("my k.cu", "--out", "a b.toml").stderr
