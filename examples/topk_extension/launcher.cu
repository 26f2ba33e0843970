// The host code around the small-k topk kernel. It is built twice, with INDEX_TYPE as int32_t and as int64_t.
#include <ATen/cuda/CUDAContext.h>
#include <torch/extension.h>

using index_t = INDEX_TYPE;
#include "../topk_shared_memory/topk.cu"

std::tuple<at::Tensor, at::Tensor> small_k(const at::Tensor& data, int k) {
  TORCH_CHECK(data.is_cuda() && data.dim() == 2 && data.is_contiguous(), "expected a contiguous CUDA matrix");
  const int64_t rows = data.size(0);
  const at::Tensor top = at::empty({rows, k}, data.options());
  const at::Tensor indices = at::empty({rows, k}, data.options().dtype<index_t>());

  const int threads = 32;
  const size_t shared_bytes = threads * k * (sizeof(int) + sizeof(float));  // the bug: this should be sizeof(index_t)
  topk<<<rows, threads, shared_bytes, at::cuda::getCurrentCUDAStream()>>>(
      data.data_ptr<float>(), top.data_ptr<float>(), indices.data_ptr<index_t>(), data.size(1), k);
  C10_CUDA_KERNEL_LAUNCH_CHECK();
  return {top, indices};
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) { module.def("small_k", &small_k); }
