"""Which loaded values can decide where a kernel goes."""

import pytest

from lt_harness.model.kernels import Kernel
from lt_harness.sim import ElementUse, load_program

SOURCE = """
extern __shared__ float heights[];
__global__ void side_by_side(const float* x, int* out) {
  int* places = reinterpret_cast<int*>(heights + 32);
  heights[threadIdx.x] = x[threadIdx.x];
  places[threadIdx.x] = threadIdx.x;
  __syncthreads();
  out[places[31 - threadIdx.x]] = 1;
}
__global__ void reinterpreted(const float* x, int* out) {
  heights[threadIdx.x] = x[threadIdx.x];
  __syncthreads();
  out[reinterpret_cast<int*>(heights)[31 - threadIdx.x]] = 1;
}
"""


@pytest.mark.parametrize(("kernel", "steers"), [("side_by_side", False), ("reinterpreted", True)])
def test_floats_do_not_steer_only_because_integers_share_their_array(tmp_path, kernel, steers):
    (source := tmp_path / "kernels.cu").write_text(SOURCE)
    x, _ = load_program(Kernel(source, kernel), "int64", whole_file=True).parameters
    assert (ElementUse.FLOATS_STEER in x.use) == steers
