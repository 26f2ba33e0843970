#include <cuda_fp8.h>

// Adds twice each row of x to that row of y. `cols` may be made too long.
__global__ void add_twice(float* y, const float* x, index_t y_stride, index_t x_stride, int cols) {
  for (int c = threadIdx.x; c < cols; c += blockDim.x) y[blockIdx.x * y_stride + c] += 2 * x[blockIdx.x * x_stride + c];
}

__global__ void quantise(__nv_fp8_e5m2* y, const float* x, float scale) {
  y[threadIdx.x] = __nv_fp8_e5m2(x[threadIdx.x] * scale);
}
