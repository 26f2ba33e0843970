// One warp works on each row. Sums along a row are in float.
#include <cuda_bf16.h>

using bf16 = __nv_bfloat16;

__device__ float warp_sum(float value) {
  for (int lanes = 16; lanes > 0; lanes /= 2) value += __shfl_xor_sync(0xffffffffu, value, lanes);
  return value;
}

__device__ float inverse_rms(const bf16* row, int cols, float eps) {
  float squares = 0;
  for (int c = threadIdx.x; c < cols; c += 32) squares += float(row[c]) * float(row[c]);
  return rsqrtf(warp_sum(squares) / cols + eps);
}

__global__ void forward(bf16* y, const bf16* x, const bf16* weight, int cols, float eps) {
  const index_t first = index_t(blockIdx.x) * cols;
  const float scale = inverse_rms(x + first, cols, eps);
  for (int c = threadIdx.x; c < cols; c += 32) y[first + c] = bf16(float(x[first + c]) * scale * float(weight[c]));
}

// dweight must start as zeros. It is a double, since it may take a million additions.
__global__ void backward(bf16* dx, double* dweight, const bf16* dy, const bf16* x, const bf16* weight, int cols,
                         float eps) {
  const index_t first = index_t(blockIdx.x) * cols;
  dx += first, dy += first, x += first;
  const float scale = inverse_rms(x, cols, eps);
  float dot = 0;
  for (int c = threadIdx.x; c < cols; c += 32) dot += float(dy[c]) * float(weight[c]) * float(x[c]) * scale;
  const float mean = warp_sum(dot) / cols;
  for (int c = threadIdx.x; c < cols; c += 32) {
    const float normed = float(x[c]) * scale;
    dx[c] = bf16((float(dy[c]) * float(weight[c]) - normed * mean) * scale);
    atomicAdd(dweight + c, double(float(dy[c]) * normed));
  }
}
