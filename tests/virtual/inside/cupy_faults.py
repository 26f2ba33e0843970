"""Faults in CuPy's kinds of kernel, and their near misses. test_cupy.py runs this on the virtual GPU."""

import re
from pathlib import Path

import cupy as cp
import numpy as np
import pytest
from cupyx import jit

from lt_harness.errors import NotSupported
from lt_harness.verdicts.doubts import Cost, DoubtKind
from lt_harness.virtual.gpu import the_gpu

HERE = Path(__file__)
HUGE = 2**31 + 2**20


def found(judge):
    """Returns the kind of each finding, with the text of its line from its column on."""
    places = [(each.finding.kind, each.finding.place) for each in judge.findings]
    return [(kind, place.text[max(place.column - 1, 0) :].strip()) for kind, place in places]


def doubts(judge):
    return {doubt.kind for doubt in judge.doubts}


ROWS = """
extern "C" __global__ void {name}(const {T}* x, {T}* out, int width) {{
  {index} row = blockIdx.x;
  {T} first = 0;
  first += x[row * width] + ({T})1;
  out[row] = first;
}}
"""


@pytest.mark.parametrize(("index", "expected"), [("int", [("signed-overflow", "* width] + ({T})1;")]), ("long", [])])
def test_a_template_that_is_filled_in_keeps_its_lines(judged, index, expected):
    kernel = cp.RawKernel(ROWS.format(name="first_of_row", T="unsigned char", index=index), "first_of_row")
    kernel((2**20 + 8,), (1,), (cp.zeros((2**20 + 8, 2048), cp.uint8), cp.empty(2**20 + 8, cp.uint8), 2048))
    assert found(judged()) == expected


def test_source_that_is_read_from_a_file_is_found_there(judged):
    source = HERE.with_name("cupy_kernels.cu")
    cp.RawModule(code=source.read_text()).get_function("count_to")((1,), (8,), (cp.empty(7, cp.int32), 8))
    assert [each.finding.place.file for each in judged().findings] == [str(source)]


FILL = cp.RawKernel(
    'extern "C" __global__ void fill(char* out, int count, float value) {\n'
    "  if (threadIdx.x < count) out[threadIdx.x] = value;\n"
    "}",
    "fill",
)


def from_an_arena(size, arena=[]):  # noqa: B006
    arena[:] = arena or [cp.cuda.Memory(4096)]
    return cp.cuda.MemoryPointer(arena[0], 0)


@pytest.mark.parametrize(
    "allocator",
    [cp.get_default_memory_pool().malloc, cp.cuda.MemoryPool(cp.cuda.malloc_managed).malloc, from_an_arena, None],
)
@pytest.mark.parametrize(("count", "expected"), [(5, []), (6, ["out-of-bounds"])])
def test_no_pool_hides_one_element_too_many(judged, allocator, count, expected):
    with cp.cuda.using_allocator(allocator):
        out = cp.zeros(5, cp.int8)
    FILL((1,), (32,), (out, count, cp.float32(1)))
    assert [kind for kind, _ in found(judged())] == expected


@pytest.mark.parametrize(
    ("arguments", "headline"),
    [
        ((2**31 - 1, cp.float32(1)), None),
        ((2**32 + 5, cp.float32(1)), "4,294,967,301 does not fit the parameter `count`"),
        ((5, 1.5), "1.5 is passed as float64, but `value` is float32, so the kernel gets 0.0"),
        ((5,), "fill takes 3 arguments, but the launch passes 2"),
    ],
)
def test_an_argument_that_the_kernel_reads_as_another_number(judged, arguments, headline):
    FILL((1,), (32,), (cp.zeros(32, cp.int8), *arguments))
    assert [headline in each.finding.headline for each in judged().findings] == [True] * bool(headline)
    assert all(kernel.has_findings == bool(headline) for kernel in judged().kernels)


@pytest.mark.parametrize(
    ("size", "count", "word"),
    [(HUGE, HUGE, "fault"), (2**32, 0, "fault"), (2**32 + 5, 5, "fault"), (2**32 + 5, 6, "clean")],
)
def test_a_size_that_numpy_has_already_wrapped(judged, size, count, word):
    code = 'extern "C" __global__ void clear(char* out, int n) { if ((int)threadIdx.x < n) out[threadIdx.x] = 0; }'
    cp.RawKernel(code, "clear")((1,), (32,), (cp.zeros(size, cp.int8), np.int64(count).astype(np.int32)))
    assert judged().word == word


def test_a_kernel_that_is_named_like_cupys_own_is_still_the_users(judged):
    kernel = cp.ElementwiseKernel("int32 row, int32 width", "int64 y", "y = width * row", "_".join(["cupy", "starts"]))
    kernel(cp.arange(70_000, dtype=cp.int32), 32768)
    assert [kind for kind, _ in found(judged())] == ["signed-overflow"]
    assert isinstance(cp._core.ElementwiseKernel("", "T y", ""), cp.ElementwiseKernel)


def test_a_fused_function_that_reads_what_other_threads_write_has_no_real_result(judged):
    @cp.fuse()
    def add_to(x, y):
        x += y

    for other, is_made_up in ((lambda x: x, False), (lambda x: x.T, True)):
        add_to(x := cp.ones((4, 4)), other(x))
        assert the_gpu().memory.find(x.data.ptr).made_up == is_made_up


def test_a_grid_that_cupy_would_cut_to_32_bits(judged):
    with pytest.raises(cp.cuda.driver.CUDADriverError):
        FILL((2**32 + 1,), (32,), (cp.zeros(32, cp.int8), 32, cp.float32(1)))
    assert [kind for kind, _ in found(judged())] == ["launch-limit"]


def test_an_elementwise_kernel_names_its_own_line_among_equal_ones(judged):
    cp.ElementwiseKernel("", "int64 y", "y = twice(i)", "unused", preamble="int twice(int at) { return at; }")
    kernel = cp.ElementwiseKernel("", "int64 y", "y = twice(i)", "used", preamble="int twice(int at) { return at; }")
    kernel(cp.empty(HUGE, cp.int64))
    (finding,) = (each.finding for each in judged().findings)
    assert finding.kind == "narrowing" and '"used"' in finding.place.text


def test_an_audit_aims_at_the_users_arithmetic_and_not_at_cupys_indexing(judged, monkeypatch):
    monkeypatch.setattr(the_gpu(), "measures_sites", True)
    monkeypatch.setattr(the_gpu().launcher, "measures_sites", True)
    cp.ElementwiseKernel("T x", "int64 y", "y = (int)i", "positions")(cp.ones((3, 4)).T)
    assert [site.operation for site in judged().launches[0].sites] == ["cast"]


def test_a_comment_of_pythons_silences_a_line(judged):
    kernel = cp.ElementwiseKernel("", "int32 y", "y = i", "silenced")  # lt-harness: ignore
    kernel(cp.empty(HUGE, cp.int32))
    assert judged().word == "clean" and judged().excused


@pytest.mark.parametrize(("rows", "expected"), [(2**10, []), (2**21, ["signed-overflow"])])
def test_a_reduction_names_its_expression(judged, rows, expected):
    kernel = cp.ReductionKernel(
        "int32 row, raw uint8 table",
        "float32 total",
        "table[row * 2048]",
        "a + b",
        "total = a",
        "0",
        "gathered_sum",
    )
    kernel(cp.arange(0, rows, 16, dtype=cp.int32), cp.zeros((rows, 2048), cp.uint8))
    assert found(judged()) == [(kind, '* 2048]",') for kind in expected]


def test_a_reduction_of_one_block_gets_to_its_end(judged):
    cp.ReductionKernel("T x", "T y", "x * x", "a + b", "y = a", "0", "squares")(cp.random.rand(HUGE, dtype="f"))
    assert judged().word == "clean" and judged().largest_offset == HUGE - 1


@jit.rawkernel()
def first_of_row(x, out, width):
    row = cp.int32(jit.blockIdx.x)
    out[row] = x[row * width]


def test_jit_names_the_statement(judged):
    first_of_row[2**21, 1](cp.zeros(2**32, cp.uint8), cp.empty(2**21, cp.uint8), cp.int32(2048))
    assert found(judged()) == [("signed-overflow", "out[row] = x[row * width]")]


@cp.vectorize
def offset_of_row(row, width):
    return row * width


@pytest.mark.parametrize(("rows", "expected"), [(2**11 + 1, [("signed-overflow", "return row * width")]), (2**11, [])])
def test_a_vectorized_function_is_the_users_though_cupy_names_its_kernel(judged, rows, expected):
    offset_of_row(cp.arange(rows, dtype=cp.int32), cp.int32(2**20))
    assert found(judged()) == expected


@cp.fuse()
def offset_of_next(row, width):
    following = row + 1
    return following * width


def test_a_fused_function_names_the_operation(judged):
    offset_of_next(cp.arange(2**24, dtype=cp.int32), cp.int32(1024))
    assert found(judged()) == [("signed-overflow", "return following * width")]


def test_cupys_own_kernels_are_checked_but_may_wrap_elements(judged):
    cp.square(cp.full(HUGE, 100_000, cp.int32))
    assert judged().word == "clean" and [each.library for each in judged().launches] == ["CuPy"] * 2
    cp.exp(cp.lib.stride_tricks.as_strided(cp.zeros(4), (5,), (8,)))
    assert [each.finding.kind for each in judged().findings] == ["out-of-bounds"]


@pytest.mark.parametrize(("size", "expected"), [(100, set()), (2**28, {DoubtKind.MADE_UP_BRANCH})])
def test_a_made_up_value_decides_nothing_in_silence(judged, size, expected):
    if float(cp.random.randn(size).sum()) > 1e9:
        FILL((1,), (1,), (None, 1, cp.float32(1)))
    assert doubts(judged()) == expected


def test_a_guard_against_nan_lets_made_up_floats_pass(judged):
    assert not cp.isnan(cp.random.randn(2**28)).any()
    assert not cp.isnan(cp.random.randn(2**28)).sum() > 0
    assert doubts(judged()) == {DoubtKind.TAKEN_AS_FINITE}


@pytest.mark.parametrize("size", [2**10, 2**26])
def test_but_a_selection_of_the_nans_is_not_empty(judged, size):
    x = cp.random.randn(2**26)[:size]
    assert len(x[cp.isnan(x) | cp.isinf(x)]) > 0
    assert any(doubt.costs(Cost.LOWER_BOUND) for doubt in judged().doubts)


def test_nor_does_their_number_set_a_size(judged):
    cp.empty(int(cp.isnan(cp.random.randn(2**26)).sum()))
    assert DoubtKind.MADE_UP_SIZE in doubts(judged())


@pytest.mark.parametrize(
    ("indices", "word"),
    [(lambda n: cp.random.randint(0, 9, n), "clean"), (lambda n: cp.random.randn(n).astype(int), "inconclusive")],
)
def test_indices_of_unknown_range_forbid_clean(judged, indices, word):
    look_up = cp.ElementwiseKernel("int64 at, raw T table", "T y", "y = table[at]", "look_up")
    look_up(indices(2**28), cp.ones(9))
    assert judged().word == word


def test_what_is_not_supported_forbids_clean_even_if_it_is_caught(judged):
    for use in (lambda: cp.cuda.Device().cusparse_handle, cp.cuda.Stream().begin_capture):
        with pytest.raises(NotSupported):
            use()
    assert [re.findall(r"cu\w+", each.what)[0] for each in judged().doubts] == ["cuSPARSE", "cudaStreamBeginCapture"]
