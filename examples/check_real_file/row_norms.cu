// A PyTorch extension as it would be kept: a kernel, its launch and its binding in one file.
#include <torch/extension.h>

#include "rows.cuh"

namespace norms {

constexpr int kThreads = 256;

template <typename T>
__global__ void row_norms(const T* x, const float* weight, float* norms, int cols) {
  extern __shared__ float of_warps[];
  const T* row = row_start(x, blockIdx.x, cols);
  float sum = 0;
  for (int c = threadIdx.x; c < cols; c += blockDim.x) {
    const float value = float(row[c]) * (weight ? weight[c] : 1.0f);
    sum += value * value;
  }
  sum = block_sum(sum, of_warps);
  if (threadIdx.x == 0) norms[blockIdx.x] = sqrtf(sum);
}

torch::Tensor forward(const torch::Tensor& x) {
  TORCH_CHECK(x.is_cuda() && x.is_contiguous() && x.dim() == 2, "x must be a contiguous CUDA matrix");
  const int64_t rows = x.size(0);
  const int64_t cols = x.size(1);
  auto norms = torch::empty({rows}, x.options().dtype(torch::kFloat));
  const dim3 grid(rows);
  const size_t shared_bytes = sizeof(float) * kThreads / 32;
  AT_DISPATCH_FLOATING_TYPES_AND(at::kBFloat16, x.scalar_type(), "row_norms", [&] {
    row_norms<scalar_t><<<grid, kThreads, shared_bytes>>>(x.data_ptr<scalar_t>(), nullptr, norms.data_ptr<float>(), cols);
  });
  return norms;
}

}  // namespace norms

PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) { module.def("forward", &norms::forward); }
