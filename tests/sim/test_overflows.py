"""A launch goes on past an overflow with the true value, and measures its sites when it is asked to."""

import struct

import numpy as np
import pytest

from lt_harness import sim
from lt_harness.model.kernels import Kernel

ROWS, WIDTH = 3_000_000, 1024
HEADER = (
    "__global__ void k(const float* x, float* y, int* count, int width, unsigned n) { const int row = blockIdx.x;\n"
)


def run(folder, body, rows=ROWS, width=WIDTH, **options):
    """Line 2 is the body's first. Returns the outcome and the buffers."""
    (folder / "k.cu").write_text(f"{HEADER}{body.strip()}\n}}")
    program = sim.load_program(Kernel(folder / "k.cu", "k"), "int64")
    x = sim.VirtualBuffer.filled(rows * width, np.dtype("float32"), 2)
    y = sim.VirtualBuffer.filled(rows * width, np.dtype("float32"), 10)
    counts = np.zeros(2, np.int32)
    count = sim.VirtualBuffer.over(counts.ctypes.data, 2, counts.dtype)
    arguments = [struct.pack("Q", each.address) for each in (x, y, count)]
    arguments += [struct.pack("i", width), struct.pack("I", rows * width % 2**32)]
    launch = sim.PackedLaunch(program, (rows, 1, 1), (4, 1, 1), arguments, **options)
    return sim.simulate(launch, sim.Goal.SEARCH, seed=0), y, counts


LINES = {
    "two products": ([2, 3], "float v = x[row * width];\ny[row * 1024 + threadIdx.x] = v;"),
    "what the product feeds": ([2], "int start = row * width;\nint at = start + 1023;\ny[at * 1 - threadIdx.x] = 0;"),
    "products that are summed": (
        [2, 3],
        "int a = row * 900;\nint b = row * -800;\ny[a - b - row * 700L + threadIdx.x] = 0;",
    ),
    "behind a wrong guard": (
        [2, 4],
        "int i = row * width;\nif (i < 0) y[(row + 9) * 5000] = 0;\n"
        "if (i > 2147483647L) y[row * 1000u * 2 / 2 + threadIdx.x] = 0;",
    ),
    "a change of sign": (
        [2, 4],
        "int i = blockIdx.x * width + threadIdx.x;\ny[i] = x[i + 1];\ny[row * width + 9] = x[0];",
    ),
    "a narrowing": ([2, 4], "int i = long(row) * width + threadIdx.x;\ny[i + 4] = 0;\ny[row * width + 9] = x[0];"),
}


@pytest.mark.parametrize("name", LINES)
def test_each_line_that_overflows_on_its_own_account_is_named(tmp_path, name):
    lines, body = LINES[name]
    outcome, *_ = run(tmp_path, body)
    assert sorted(each.place.line for each in outcome.findings if each.is_wrong_integer) == lines
    assert outcome.largest_offset > 2**31 and not outcome.was_stopped


def test_a_sum_that_overflows_before_its_product_is_the_same_fault(tmp_path):
    body = "int start = (row ? 2097152 : 2097151) * width;\ny[start + 1024 + threadIdx.x + 4L * row] = 0;"
    outcome, *_ = run(tmp_path, body)
    assert [each.place.line for each in outcome.findings] == [2]


def test_a_loops_counter_goes_on_in_64_bits(tmp_path):
    body = "if (row == 0) for (int i = threadIdx.x; i < long(n); i += width)\n  y[i] = 0;"
    outcome, *_ = run(tmp_path, body)
    assert [each.place.line for each in outcome.findings] == [2]
    assert outcome.largest_offset == (ROWS - 1) * WIDTH + 3


def test_the_outputs_are_those_of_one_run_of_the_mended_kernel(tmp_path):
    outcome, y, counts = run(tmp_path, "atomicAdd(count, 1);\ny[row * width + threadIdx.x] += x[0];", 5, 2**30)
    assert outcome.is_whole and len(outcome.findings) == 1
    assert y.gather(np.arange(5) * 2**30)[0].tolist() == [12] * 5 and counts[0] == 20


SITES = """
const unsigned hash = (row * 2654435761u + 99) >> 20;
const int sum = int(x[0]) + int(x[1]) + x[row * 7 & 15] + x[hash];
const int at = row * width * 1 + threadIdx.x;
y[at] = sum + x[row * 3];  // lt-harness: ignore
if (width < 0) y[blockIdx.x * 2 + long(count[1] + 1)] = 0;
y[long(float(row))] += x[int(row * 1L)];
for (int j = 0; j < width; j += 2) atomicAdd(count, row == 0);
"""


def test_sites_and_their_peaks(tmp_path):
    outcome, *_ = run(tmp_path, SITES, 20_000, measures_sites=True)
    sites = {(each.place.line, each.operation, each.limit, each.peak, each.from_data) for each in outcome.sites}
    assert not outcome.is_whole and sites == {
        (4, "*", 2**31, 19_999 * WIDTH, False),
        (4, "+", 2**31, 19_999 * WIDTH + 3, False),
        (6, "*", 2**32, None, False),
        (6, "+", 2**31, None, True),
        (7, "float", 2**24, 19_999, False),
        (7, "cast", 2**31, 19_999, False),
        (8, "+", 2**31, WIDTH, False),
        (8, "atomic", 2**31, 2 * WIDTH, True),
    }
    assert run(tmp_path, SITES, 2)[0].sites == ()


def test_sites_behind_an_overflow_are_measured(tmp_path):
    outcome, *_ = run(tmp_path, "y[row * width + int(threadIdx.x)] = x[row * 2];", measures_sites=True)
    last = ROWS - 1
    assert sorted(each.peak for each in outcome.sites) == [2 * last, last * WIDTH, last * WIDTH + 3]


@pytest.mark.parametrize(("cast", "size"), [("char", 1), ("double", 8)])
def test_an_untyped_buffers_offsets_count_the_kernels_accesses(tmp_path, cast, size):
    (tmp_path / "k.cu").write_text(f"__global__ void k(void* y) {{ (({cast}*)y)[blockIdx.x] = 0; }}")
    program = sim.load_program(Kernel(tmp_path / "k.cu", "k"), "int64")
    y = sim.VirtualBuffer.filled(100 * size // 4, np.dtype("float32"), 0)
    launch = sim.PackedLaunch(program, (100, 1, 1), (1, 1, 1), [struct.pack("Q", y.address)])
    assert sim.simulate(launch, sim.Goal.SEARCH, seed=0).largest_offset == 99
