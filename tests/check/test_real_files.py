"""Kernels among host code and missing headers: what must compile, and what must never come out clean."""

import pytest
from launches import int64_verdict_of

from lt_harness.errors import CompileError
from lt_harness.model.kernels import Kernel
from lt_harness.sim.cuda.compiler import load_program

KERNEL = """
__global__ void k(float* y, int cols) { if (!threadIdx.x) y[offset(blockIdx.x, cols)] = 1; }
void launch(at::Tensor y) { k<<<y.size(0), 32>>>(y.data_ptr<float>(), y.size(1)); }
"""
LAUNCH = """source = "k.cu"
kernel = "k"
grid = ["rows"]
block = [1]
args = [{ dtype = "float32", shape = ["rows", 1_000_000], role = "inout" }, { value = 1_000_000 }]
sizes = { small = { rows = 2 }, large = { rows = 3000 } }
"""
WIDE = "__device__ long offset(long row, long cols) { return row * cols; }\n"
WIDE_TEMPLATE = "template <class T> __device__ long offset(unsigned row, T cols) { return long(row) * cols; }\n"
NARROW = "long offset(unsigned row, int cols) { return int(row) * cols; }\n"


@pytest.fixture
def check(tmp_path):
    def check(before, kernel=KERNEL):
        (tmp_path / "k.cu").write_text("#include <missing.h>\n" + before + kernel)
        (tmp_path / "launch.toml").write_text(LAUNCH)
        return int64_verdict_of(tmp_path / "launch.toml")

    return check


OBSTACLES = """#include <vector>
#include <ATen/ATen.h>
#include "../../generated/version.h"
extern "C" {
#include <unistd.h>
int plain_c(FILE* stream);
}
using namespace thrust;
namespace py = pybind11;
static_assert(sizeof(cudnnHandle_t) == 8);
cublasHandle_t cols;  // shares its name with a parameter
const char* help = R"x(} unbalanced " {)x";
struct Buffer { cudaEvent_t event; Buffer() : event{}, y{1} {} int y; };
void k(std::vector<int> sizes) {
#pragma unroll
  for (int size : sizes) offset(size);
}
TORCH_LIBRARY(ops, m) { m.def("k(Tensor y) -> ()"); }
template <class T> T rsqrt(T v) { return 1 / sqrt(v); }
template <> float rsqrt(float v) { return rsqrtf(v); }
template <class T> __global__ void other(T* x) { x[0] = curand_uniform(nullptr); }
template __global__ void other<float>(float*);
namespace detail { namespace {
struct Grid {
  long cols;
  explicit __device__ Grid(long cols) : cols{cols} {}
  Grid(const at::Tensor& like) : cols(like.size(1)) {}
  void print() const { std::cout << cols; }
  template <int N, std::enable_if_t<(N > 0), int> = 0> __device__ long at(long row) const {
    if constexpr (N == 8) { return __nv_cvt_fp8(0); } else { return row * cols; }
  }
};
} }
__device__ long offset(float, float, float) { return tex2D(0, 0); }
template <class T> struct Largest { static constexpr T value = std::numeric_limits<T>::max(); };
template <> struct Largest<torch::headeronly::Float8_e4m3fn> {
  static constexpr c10::Float8_e4m3fn value{0x7e, c10::Float8_e4m3fn::from_bits()};
};
__device__ long offset(at::Half row) { return row < Largest<at::Half>::value; }
C10_DEVICE long offset(long row, long cols) { return detail::Grid(cols).at<1>(row); }
"""


def test_a_kernel_is_found_among_all_that_does_not_compile(check):
    verdict = check(OBSTACLES)
    replaced = ["missing.h", "ATen/ATen.h", "../../generated/version.h", "unistd.h", "vector"]
    assert (verdict.word, verdict.json()["replaced_headers"]) == ("clean", replaced)
    assert all(", ".join(replaced) in text for text in (verdict.text(), verdict.brief()))


@pytest.mark.parametrize(
    "before",
    [
        WIDE_TEMPLATE + "template <> __device__ " + NARROW,
        WIDE + "__device__ " + NARROW,
        WIDE + "namespace { inline namespace v2 { __device__ " + NARROW + "} }\n",
        WIDE + "__device__ " + NARROW.replace("offset", "(offset)"),
        WIDE + "template <int N = 1, std::enable_if_t<N < 2, int> = 0> __device__ " + NARROW,
        """template <class T> struct Index { using type = long; };
        template <class T> struct Index<T*> { using type = int; };
        __device__ long offset(Index<float*>::type row, int cols) { return row * cols; }""",
        """struct Row { int value; };
        template <class T> __device__ long operator*(T row, long cols) { return row.value * cols; }
        __device__ int operator*(Row row, int cols) { return row.value * cols; }
        __device__ long offset(int row, int cols) { return Row{row} * cols; }""",
        """long pick(...); int pick(int);
        __device__ long offset(decltype(pick(0)) row, int cols) { return row * cols; }""",
    ],
    ids=["specialisation", "overload", "namespace", "brackets", "less-than", "partial", "operator", "decltype"],
)
def test_the_faulty_one_of_several_is_what_runs(check, before):
    assert [finding["kind"] for finding in check(before).json()["findings"]] == ["signed-overflow"]


@pytest.mark.parametrize(
    ("before", "unknown"),
    [
        (WIDE_TEMPLATE + "template <> __device__ " + NARROW.replace("int(row)", "shrink(row)"), "shrink"),
        (WIDE_TEMPLATE + "template <> __device__ " + NARROW.replace("int cols", "dim_t cols"), "dim_t"),
        (WIDE + "__device__ " + NARROW.replace("int cols", "dim_t cols"), "dim_t"),
        (WIDE + "XINLINE " + NARROW, "XINLINE"),
        (WIDE + "inline_on_device " + NARROW, "inline_on_device"),
        (WIDE + "PUSH_WARNINGS(1)\n__device__ " + NARROW, "PUSH_WARNINGS|specifier"),
        (
            """struct Row { unsigned row; friend __device__ long start(Row r, long cols) { return r.row * cols; } };
            __device__ long start(Row r, dim_t cols) { return r.row * cols; }
            __device__ long offset(unsigned row, int cols) { return start(Row{row}, cols); }""",
            "dim_t",
        ),
        (
            """struct Row { long at; __device__ Row(long r, long c) : at(r * c) {}
              both Row(int r, int c) : at(r * c) {} };
            __device__ long offset(int row, int cols) { return Row(row, cols).at; }""",
            "both",
        ),
        (WIDE + "using theirs::offset;\n", "theirs"),
        (WIDE_TEMPLATE + "SPECIALISE(offset, int);\n", "SPECIALISE|specifier"),
        (
            "__device__ long offset(long r, int c) { switch (c) { if (r) { default: r = shrink(r); } } return r; }",
            "shrink",
        ),
        ("__device__ long offset(long r, int c) { if (c < 0) { r = shrink(r); } return r; }", "shrink"),
        (
            "using dim = long; namespace in { using dim = their_t; "
            "__device__ long offset(dim r, int c) { return r * c; } }\n"
            "using in::offset;",
            "their_t",
        ),
    ],
)
def test_what_the_kernel_may_reach_is_never_dropped(check, before, unknown):
    with pytest.raises(CompileError, match=rf"(?s)k\.cu:\d+:.*error: .*({unknown}).*replaced: missing\.h"):
        check(before)


def test_a_finding_has_its_true_place_in_a_header(check, tmp_path):
    skipped = "x\r\n" * 20
    line = "\t/* é */  return   SCALE   +   row   *   cols;"
    (tmp_path / "my häder.cuh").write_text(
        f"#define SCALE (0 + 0 + 0)\r\n#if 0\r\n{skipped}#endif\r\n"
        f"__device__ long offset(int row, int cols) {{\r\n{line}\r\n}}"
    )
    (finding,) = check('#include "my häder.cuh"\n').json()["findings"]
    assert finding["file"].endswith("my häder.cuh")
    assert (finding["line"], finding["column"]) == (25, line.encode().rindex(b"*") + 1)


def test_a_header_that_appears_is_no_longer_replaced(check, tmp_path):
    source = "#ifndef INDEX\n#define INDEX long\n#endif\n__device__ long offset(INDEX r, int c) { return r * c; }"
    verdict = check(source)
    assert (verdict.word, verdict.replaced_headers) == ("clean", ["missing.h"])
    (tmp_path / "missing.h").write_text("#define INDEX int\n")
    (tmp_path / "found.toml").write_text('include_dirs = ["."]\n' + LAUNCH)
    verdict = int64_verdict_of(tmp_path / "found.toml")
    assert (verdict.word, verdict.replaced_headers) == ("fault", [])


def test_a_variable_that_the_host_fills_is_named(check):
    verdict = check("__constant__ int pitch;\n__device__ long offset(int row, int) { return row * pitch; }")
    assert verdict.word == "inconclusive" and "nothing had set: pitch." in verdict.text()


def test_an_operators_source_must_compile_whole(tmp_path):
    (tmp_path / "k.cu").write_text("#include <missing.h>\n__global__ void k() {}")
    with pytest.raises(CompileError, match="file not found"):
        load_program(Kernel(tmp_path / "k.cu", "k"), "int64", whole_file=True)


@pytest.mark.parametrize(
    ("before", "message"), [("void f() {\n", "k.cu:2: error: this bracket"), ("#error no\n", "no")]
)
def test_a_broken_source_is_an_error(check, before, message):
    with pytest.raises(CompileError, match=message):
        check(before)
