// Each kernel has a thread for each element of its output.
#include <cuda_fp16.h>

__device__ index_t place() { return index_t(blockIdx.x) * blockDim.x + threadIdx.x; }

template <class T>
__global__ void fill(T* y, index_t n, float value) {
  if (place() < n) y[place()] = T(value);
}

// Adds in float32 and in order, so a sum that cancels keeps the rounding errors of its terms.
__global__ void row_sums(float* y, const float* x, index_t rows, index_t cols) {
  if (place() >= rows) return;
  float total = 0;
  for (index_t col = 0; col < cols; ++col) total += x[place() * cols + col];
  y[place()] = total;
}

// Also stores `x[n - 1 + reach] * gain` back into x, unless `gain` is 0.
__global__ void twice(float* y, float* x, index_t n, int reach, float gain) {
  if (place() >= n) return;
  y[place()] = 2 * x[place()];
  if (gain != 0 && place() == n - 1) x[n - 1 + reach] *= gain;
}

__global__ void copy(float* y, const float* x, index_t n) {
  if (place() < n) y[place()] = x[place()];
}
