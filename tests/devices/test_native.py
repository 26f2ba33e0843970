"""The CUDA prelude and the cpu runtime, on kernels with known answers."""

import struct
from pathlib import Path

import numpy as np
import pytest
import scipy.special

from lt_harness.devices.cpu.kernels import load_cpu_kernel
from lt_harness.errors import CompileError, Fault
from lt_harness.model.kernels import Kernel, Source
from lt_harness.toolchain import clang


@pytest.fixture
def load(tmp_path):
    def load(text, name="k", index_type="int64", serial=False):
        (tmp_path / "k.cu").write_text(text)
        return load_cpu_kernel(Kernel(tmp_path / "k.cu", name), index_type, serial)

    return load


def pointers(*arrays):
    return [struct.pack("Q", array.ctypes.data) for array in arrays]


ROW_SUMS = """
template <class T> __global__ void k(const T* x, T* sums, index_t cols) {
  __shared__ T partial[32];
  extern __shared__ float staged[];
  T sum = 0;
  for (index_t c = threadIdx.x; c < cols; c += blockDim.x) staged[c] = x[blockIdx.x * cols + c];
  __syncthreads();
  for (index_t c = threadIdx.x; c < cols; c += blockDim.x) sum += staged[cols - 1 - c];
  for (int d = min(blockDim.x, 32u) / 2; d; d /= 2) sum += __shfl_down_sync(~0u, sum, d);
  if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = sum;
  __syncthreads();
  if (threadIdx.x * 32 < blockDim.x) atomicAdd(sums + blockIdx.x, partial[threadIdx.x]);
}
"""


@pytest.mark.parametrize("serial", [False, True])
def test_blocks_share_memory_and_wait_for_each_other(load, serial):
    kernel = load(ROW_SUMS, "k<double>", serial=serial)
    x, sums = np.arange(300 * 777.0).reshape(300, 777), np.zeros(300)
    kernel.run((300, 1, 1), (128, 1, 1), 777 * 4, [*pointers(x, sums), struct.pack("q", 777)], 3)
    assert np.array_equal(sums, x.sum(axis=1))
    assert kernel.static_shared_bytes == 256
    assert [str(parameter) for parameter in kernel.parameters] == ["a pointer to float64"] * 2 + ["int64"]


def test_every_thread_of_a_three_dimensional_launch_runs_once(load):
    kernel = load("""__global__ void k(int* seen) {
      const int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
      seen[((block * blockDim.z + threadIdx.z) * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x] += 1;
    }""")
    seen = np.zeros(7 * 5 * 3 * 24, np.int32)
    kernel.run((7, 5, 3), (4, 3, 2), 0, pointers(seen), 2)
    assert (seen == 1).all()


def test_half_and_maths(load):
    kernel = load("""#include <cuda_fp16.h>
    #include <cmath>
    #include <limits>
    #include <algorithm>
    #include <type_traits>
    __global__ void k(const double* x, __half* rounded, double* inverse) {
      static_assert(std::is_same<int64_t, long>::value && std::numeric_limits<int>::max() == INT_MAX);
      rounded[blockIdx.x] = x[blockIdx.x];
      inverse[blockIdx.x] = std::max(erfinv(x[blockIdx.x] - 1), std::log(0));
    }""")
    x = np.array([1 + 2**-11 + 2**-40, 1 + 2**-11, 1e-7, 1.999, 1.00001])
    rounded, inverse = np.zeros(5, np.float16), np.zeros(5)
    kernel.run((5, 1, 1), (1, 1, 1), 0, pointers(x, rounded, inverse), 1)
    assert np.array_equal(rounded, x.astype(np.float16))
    assert np.allclose(inverse, scipy.special.erfinv(x - 1), rtol=1e-12, atol=0)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("if (threadIdx.x) __syncthreads(); else __syncwarp();", "deadlock"),
        ("__syncthreads(); assert(blockIdx.x != 40);", r"assert\(blockIdx.x != 40\) failed at k.cu:2"),
    ],
)
def test_a_kernel_that_cannot_go_on_is_a_fault(load, body, message):
    with pytest.raises(Fault, match=message):
        load(f"#include <cassert>\n__global__ void k() {{ {body} }}").run((64, 1, 1), (32, 1, 1), 0, [], 2)


def test_the_source_may_define_index_t(load):
    assert str(load("typedef short index_t; __global__ void k(index_t n) {}").parameters[0]) == "int16"


def test_compile_errors_name_the_line(load):
    with pytest.raises(CompileError, match=r"k\.cu:2:\d+: error: use of undeclared identifier 'nope'"):
        load("__global__ void k() {\n nope(); }")


def test_block_stride_loops_vectorise_when_serial(tmp_path):
    (tmp_path / "k.cu").write_text("""#include <cuda_fp16.h>
    __global__ void k(const __half* x, __half* y, index_t n) {
      __shared__ float scale;
      scale = n;
      __syncthreads();
      for (index_t i = threadIdx.x; i < n; i += blockDim.x) y[blockIdx.x * n + i] = float(x[i]) * scale;
    }""")
    flags = ["-xc++", "--target=aarch64-linux-gnu", "-O3", "-DLT_SERIAL", "-S", "-emit-llvm", "-o-"]
    code = clang.compile_kernel(Kernel(tmp_path / "k.cu", "k"), "int64", flags, "auto keep = lt_kernel;")
    assert "x half>" in code


def test_a_relative_source_lies_beside_the_file_that_names_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert Source("kernels/k.cu").kernel("k").source == Path(__file__).resolve().parent / "kernels/k.cu"
