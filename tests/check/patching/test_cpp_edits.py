"""The edits that are proposed for CUDA and host code. Nothing is compiled here."""

import pytest
from proposing import propose

HEAD = "#include <torch/extension.h>  // int64_t (\n"


@pytest.fixture
def edit(tmp_path):
    return lambda text, **facts: propose(tmp_path, {"op.cu": HEAD + text}, **facts)


def in_kernel(body):
    return f"__global__ void kernel(float* x, int n, int w) {{\n{body}\n}}\n"


WIDENINGS = {
    "the first factor of a chain": ("x[2 * n * w «* w] = 0;", ["x[2 * static_cast<int64_t>(n) * w * w] = 0;"]),
    "the product within a sum": ("x[(w + n * w) «* w] = 0;", ["x[(w + static_cast<int64_t>(n) * w) * w] = 0;"]),
    "below a division": ("x[n / w «* w] = 0;", ["x[static_cast<int64_t>(n / w) * w] = 0;"]),
    "the file's own casts": ("x[n «* w] = (int)x[0];", ["x[(int64_t)n * w] = (int)x[0];"]),
    "what receives it, up to a division": (
        "const int at = blockIdx.x «* w;\nint next = at + 1;\nint row = at / w;",
        ["const int64_t at = static_cast<int64_t>(blockIdx.x) * w;", "int64_t next = at + 1;"],
    ),
    "a loop's counter": ("for (int i = 0; i < n; i «+= w) x[i] = 0;", ["for (int64_t i = 0; i < n; i += w) x[i] = 0;"]),
    "both arguments of min": (
        "auto at = n «* w;\nx[std::min(at, w)] = x[min(at, n)];",
        [
            "auto at = static_cast<int64_t>(n) * w;",
            "x[std::min<int64_t>(at, w)] = x[min(at, static_cast<int64_t>(n))];",
        ],
    ),
}


@pytest.mark.parametrize(("body", "expected"), WIDENINGS.values(), ids=WIDENINGS)
def test_widening(edit, body, expected):
    assert edit(in_kernel(body)).new_lines() == expected


def test_one_declaration_serves_many_lines(edit):
    proposal = edit(in_kernel("int row = blockIdx.x;\nx[row «* w] = 0;\nx[row «* n] = 1;"))
    assert proposal.new_lines() == ["int64_t row = blockIdx.x;"]


def test_a_launchers_narrowing_reaches_the_kernel_and_its_prototype(tmp_path):
    files = {
        "op.cu": """
            template <class T> __global__ void kernel(T* x, int count, int w) {
              int i = blockIdx.x * blockDim.x + threadIdx.x;
              if (i < count) x[i] = w;
            }
            void launch(float* x, int count) {
              int blocks = (count + 255) / 256;
              kernel<float><<<blocks, 256>>>(x, count, 3);
            }""",
        "op.h": "void launch(float*, int);\nvoid unrelated(float* x, int count);",
        "op.cpp": """
            void run(at::Tensor x) {
              const int n = «static_cast<int>(x.numel());
              launch(x.data_ptr<float>(), n);
            }""",
    }
    assert propose(tmp_path, files, "narrowing").new_lines() == [
        "const int64_t n = static_cast<int64_t>(x.numel());",
        "template <class T> __global__ void kernel(T* x, int64_t count, int w) {",
        "int64_t i = static_cast<int64_t>(blockIdx.x) * blockDim.x + threadIdx.x;",
        "void launch(float* x, int64_t count) {",
        "void launch(float*, int64_t);",
    ]


def test_a_field_and_an_alias_are_widened(edit):
    field = edit(
        "struct P {\nint a;\nint size;\n};\nvoid run(at::Tensor x) {\nP p;\np.size = «x.numel();\n}", kind="narrowing"
    )
    assert field.new_lines() == ["int64_t size;"]
    listed = edit(
        "struct P {\nint a;\nint size;\n};\nvoid run(at::Tensor x) {\nP p{1, «x.numel()};\n}", kind="narrowing"
    )
    assert listed.new_lines() == ["int64_t size;"]
    alias = "struct P {\nusing index_t = uint32_t;\nindex_t stride;\n};\nvoid run(P& p, at::Tensor x) {\n"
    assert edit(alias + "p.stride = «x.stride(0);\n}", kind="narrowing").new_lines() == ["using index_t = uint64_t;"]


def test_a_loop_macro_is_widened(edit):
    macro = "#define LOOP(i, n) \\\n for (int i = blockIdx.x * blockDim.x; i < n; i += 9)\n"
    assert edit(macro + in_kernel("«LOOP(k, n) {\nint at = k + 1;\n}")).new_lines() == [
        "for (int64_t i = static_cast<int64_t>(blockIdx.x) * blockDim.x; i < n; i += 9)",
        "int64_t at = k + 1;",
    ]


def test_a_variable_whose_address_is_taken_keeps_its_type(edit):
    assert "address" in edit("void run(at::Tensor x) {\nint n = «x.numel();\nuse(&n);\n}", kind="narrowing").reason


def test_inline_source_is_edited_within_its_string(tmp_path):
    text = f'SOURCE = r"""\n{in_kernel("x[n «* w] = 0;")}"""\nif n: print("(")\n'
    assert propose(tmp_path, {"op.py": text}).new_lines() == ["x[static_cast<int64_t>(n) * w] = 0;"]


def launcher(geometry, before=""):
    return f"void run(float* x, int a, int b) {{\n{before}\n«kernel<<<{geometry}>>>(x, a, b);\n}}\n"


def test_a_long_axis_is_capped_only_if_the_kernel_loops(edit):
    host = launcher("grid, 32", "dim3 grid(a, b);")
    looping = in_kernel("for (int i = blockIdx.y; i < n; i += gridDim.y) x[i] = 0;")
    assert edit(looping + host, kind="launch-limit", axis=1).new_lines() == [
        "dim3 grid(a, std::min<int64_t>(b, 65535));"
    ]
    plain = in_kernel("x[blockIdx.y * gridDim.x + blockIdx.x] = threadIdx.x;")
    assert edit(plain + host, kind="launch-limit", axis=1).new_lines() == [
        "x[blockIdx.x * gridDim.y + blockIdx.y] = threadIdx.x;",
        "dim3 grid(b, a);",
    ]


def test_a_long_axis_is_folded_if_a_swap_is_not_enough(edit):
    text = in_kernel("int row = blockIdx.y;\nx[row * w + blockIdx.x] = 0;") + launcher("dim3(a + 1, b), 32")
    assert edit(text, kind="launch-limit", axis=1).new_lines(1) == [
        "__global__ void kernel(float* x, int n, int w, unsigned grid_x) {",
        "int row = blockIdx.x / grid_x;",
        "x[row * w + (blockIdx.x % grid_x)] = 0;",
        "kernel<<<dim3((a + 1) * b), 32>>>(x, a, b, a + 1);",
    ]


def test_a_grid_that_others_read_is_left(edit):
    shared = in_kernel("") + launcher("grid, 32", "dim3 grid(a, b);\nother<<<grid, 32>>>(x);")
    assert "uses the grid too" in edit(shared, kind="launch-limit", axis=1).reason
    helper = "__device__ int row() { return blockIdx.y; }\n" + in_kernel("x[row()] = 0;") + launcher("dim3(a, b), 32")
    assert "reads the grid too" in edit(helper, kind="launch-limit", axis=1).reason


def test_a_short_grid(edit):
    assert edit(in_kernel("") + launcher("a / 32, 32"), kind="unwritten").new_lines() == [
        "kernel<<<(a + 32 - 1) / 32, 32>>>(x, a, b);"
    ]
    capped = launcher("blocks, 32", "int blocks = std::min(a, 65535);")
    assert edit(in_kernel("") + capped, kind="unwritten").new_lines() == ["int blocks = a;"]


def test_shared_memory_is_sized_by_the_index_type(edit):
    kernel = (
        "template <class T, class I> __global__ void kernel(T* x) {\nextern __shared__ I kept[];\n«kept[0] = 1;\n}\n"
    )
    host = "template <class Index> void run(float* x) {{\nkernel<float, Index><<<1, 8, 8 * {}>>>(x);\n}}"
    assert edit(kernel + host.format("sizeof(int)"), kind="out-of-bounds").new_lines() == [
        "kernel<float, Index><<<1, 8, 8 * sizeof(Index)>>>(x);"
    ]
    assert edit(kernel + host.format("(sizeof(int) + sizeof(Index))"), kind="out-of-bounds").reason


def test_a_choice_of_32_bits_asks_about_every_tensor(edit):
    text = """
        template <class I> __global__ void kernel(float* x, I n) { x[n «* n] = 0; }
        template <class I> void launch(at::Tensor a, at::Tensor b) { kernel<I><<<1, 1>>>(0, 1); }
        void run(const at::Tensor& in) {
          auto out = at::empty({9}, in.options());
          if (in.numel() > INT_MAX) { launch<int64_t>(in, out); } else { launch<int>(in, out); }
          if (in.numel() > INT_MAX) { other<int64_t>(in, out); } else { other<int>(in, out); }
        }"""
    (line,) = edit(text).new_lines()
    assert line.startswith("if (in.numel() > INT_MAX || out.numel() > INT_MAX)")
