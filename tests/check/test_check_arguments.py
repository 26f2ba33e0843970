"""Null, struct and bfloat16 arguments, and sizeof, in launch files."""

import pytest
from launches import int64_verdict_of

from lt_harness.errors import UsageError

SOURCE = """#include <torch/extension.h>
#include <cassert>
struct Base { char tag; };
struct Params : Base { const nv_bfloat16* x; float* y; uint3 shape; int strides[2][2]; at::Half scale; };
struct Empty {};
__global__ void k(Params p, const float* bias, Empty, torch::PackedTensorAccessor32<float, 2> z) {
  assert(p.tag == 7 && p.shape.z == 3 && p.strides[1][0] == 6 && p.strides[1][1] == 0 && p.scale * 2 == 3.0f);
  extern __shared__ Params staged[];
  staged[0] = p;
  const float x = p.x[blockIdx.x];
  assert(x >= 1e20f && x <= 2e20f);  // too large for a float16
  p.y[blockIdx.x] = x + (bias || p.shape.x == 9 ? bias[0] : 0);
  z[blockIdx.x][1] = 0;
}
"""
LAUNCH = """source = "k.cu"
kernel = "k"
grid = ["n if n < 100 else 100"]
block = [1]
shared_bytes = "sizeof(Params)"
sizes = { only = { n = 4 } }
args = [
  { fields = [
    7,
    { dtype = "bfloat16", shape = ["n"], range = [1.1e20, 1.9e20] },
    { dtype = "float32", shape = ["n"], role = "out" },
    [1, 2, 3], [[4, 5], [6]], 1.5,
  ] },
  { value = "nullptr" },
  { fields = [] },
  { fields = [{ dtype = "float32", shape = ["n", 2], role = "inout" }, ["n", 2], [2, 1]] },
]
"""


@pytest.fixture(scope="module")
def check(tmp_path_factory):
    folder = tmp_path_factory.mktemp("arguments")
    (folder / "k.cu").write_text(SOURCE)

    def check(right="", wrong=""):
        assert right in LAUNCH
        (folder / "launch.toml").write_text(LAUNCH.replace(right, wrong, 1))
        return int64_verdict_of(folder / "launch.toml")

    return check


def test_each_value_arrives(check):
    assert check().word == "clean", check().text()


@pytest.mark.parametrize(
    ("right", "wrong", "kind", "message"),
    [
        ("[6]]", "[6, 1]]", "trap", "assert"),
        ("range = [1.1e20, 1.9e20]", "fill = 3e20", "trap", "x <= 2e20f"),
        ("[1, 2, 3]", "[9, 2, 3]", "out-of-bounds", "null"),
        ("[1, 2, 3]", "[1, -2, 3]", "argument", "`p.shape.y`"),
        ('shape = ["n"], range', 'shape = ["n - 1"], range', "out-of-bounds", "`p.x`"),
        ('["n"], role = "out"', '["n + 1"], role = "out"', "unwritten", "`p.y`"),
        ("sizeof(Params)", "sizeof(Params) - 4", "out-of-bounds", "shared"),
        ("[2, 1]]", '["2 ** 30", 1]]', "out-of-bounds", "`z.data_`"),
    ],
)
def test_a_fault_in_them_is_found(check, right, wrong, kind, message):
    (finding,) = check(right, wrong).json()["findings"]
    assert finding["kind"] == kind and message in finding["message"], finding


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("    7,\n", "", r"`p` has 6 fields \(tag, x, y, shape, strides, scale\), not 5"),
        ("[4, 5]", "[4, 5, 6]", r"`p.strides\[0\]` has 2 elements, not 3"),
        ('"bfloat16"', '"float16"', "`p.x`, the parameter is a pointer to bfloat16, but .* float16"),
        ('"nullptr"', "1", 'value = "nullptr"'),
        ("{ fields = [] }", "{ value = 0 }", "give its fields"),
        ("    7,\n", '"nullptr",', "passes nullptr"),
        ("    7,\n", "[7],", "has no fields"),
        ("    7,\n", "[" * 40 + "]" * 40 + ",", "nested 16 deep"),
        ("sizeof(Params)", "sizeof(Parms)", "(?s)shared_bytes: .*undeclared identifier 'Parms'"),
        ("n = 4", 'n = "sizeof(int)"', "same in every build"),
    ],
)
def test_a_mistake_in_them_names_its_cause(check, right, wrong, message):
    with pytest.raises(UsageError, match=message):
        check(right, wrong)


def test_a_sample_shows_the_unwritten_end_of_a_structs_output(tmp_path):
    (tmp_path / "k.cu").write_text("struct P { float* y; };\n__global__ void k(P p) { p.y[blockIdx.x] = 0; }\n")
    (tmp_path / "launch.toml").write_text(
        'source = "k.cu"\nkernel = "k"\ngrid = [2_000_000_000]\nblock = [1]\n'
        'args = [{ fields = [{ dtype = "float32", shape = [2_000_000_001], role = "out" }] }]\n'
    )
    verdict = int64_verdict_of(tmp_path / "launch.toml").json()
    assert (verdict["coverage"], [each["kind"] for each in verdict["findings"]]) == ("sampled", ["unwritten"])
