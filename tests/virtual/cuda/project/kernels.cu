#include <ATen/ATen.h>
#include <ATen/cuda/CUDAContext.h>
#include <ATen/cuda/CUDAGeneratorImpl.h>
#include <c10/cuda/CUDAGuard.h>
#include <curand_kernel.h>

#include <ATen/cuda/Atomic.cuh>
#include <ATen/cuda/CUDAGraphsUtils.cuh>
#include <ATen/cuda/detail/IndexUtils.cuh>

namespace {

template <class T> __global__ void scale_kernel(const T* x, T* out, int64_t count, T factor) {
  const int64_t i = int64_t(blockIdx.x) * THREADS + threadIdx.x;
  if (i < count) out[i] = x[i] < factor ? x[i] * factor : x[i];
}

__global__ void first_kernel(at::cuda::detail::TensorInfo<float, int> x, at::PackedTensorAccessor64<float, 1> out) {
  out[blockIdx.x] = x.data[int64_t(blockIdx.x) * x.strides[0]];
}

__global__ void count_kernel(const float* x, int64_t size, int64_t* count) {
  const int64_t i = int64_t(blockIdx.x) * THREADS + threadIdx.x;
  if (i < size && x[i] > 0) gpuAtomicAdd(count, 1);
}

__global__ void seed_kernel(unsigned* out, unsigned seed) { out[threadIdx.x] = seed; }

__global__ void noise_kernel(float* out, at::PhiloxCudaState philox) {
  const auto [seed, offset] = at::cuda::philox::unpack(philox);
  curandStatePhilox4_32_10_t state;
  curand_init(seed, blockIdx.x * blockDim.x + threadIdx.x, offset, &state);  // finds repeated-draws
  out[int64_t(blockIdx.x) * blockDim.x + threadIdx.x] = curand_uniform(&state);
}

}  // namespace

at::Tensor scale(const at::Tensor& x, double factor) {
  const c10::cuda::OptionalCUDAGuard guard(x.device());
  const at::Tensor out = at::empty_like(x);
  const auto blocks = (x.numel() + THREADS - 1) / THREADS;
  AT_DISPATCH_FLOATING_TYPES_AND2(at::kHalf, at::kBFloat16, x.scalar_type(), "scale", [&] {
    scale_kernel<<<blocks, THREADS, 0, at::cuda::getCurrentCUDAStream()>>>(  // finds launch-limit
        x.data_ptr<scalar_t>(), out.data_ptr<scalar_t>(), x.numel(), scalar_t(factor));
  });
  C10_CUDA_KERNEL_LAUNCH_CHECK();
  return out;
}

at::Tensor first_of_rows(const at::Tensor& x) {
  const at::Tensor out = at::empty({x.size(0)}, x.options());
  const auto info = at::cuda::detail::getTensorInfo<float, int>(x);  // finds narrowing
  first_kernel<<<x.size(0), 1>>>(info, out.packed_accessor64<float, 1>());
  return out;
}

at::Tensor scratch(const at::Tensor& x, int64_t count) {
  std::vector<int64_t> sizes{2};
  sizes.push_back(count);
  return at::empty(sizes, x.options());
}

int64_t count_positive(const at::Tensor& x) {
  const c10::DataPtr counter = c10::cuda::CUDACachingAllocator::get()->allocate(sizeof(int64_t));
  C10_CUDA_CHECK(cudaMemsetAsync(counter.get(), 0, sizeof(int64_t)));
  count_kernel<<<(x.numel() + THREADS - 1) / THREADS, THREADS>>>(x.data_ptr<float>(), x.numel(), (int64_t*)counter.get());
  int64_t count;
  C10_CUDA_CHECK(cudaMemcpy(&count, counter.get(), sizeof count, cudaMemcpyDeviceToHost));  // doubts largest-size
  return count;
}

void repeat(const at::Tensor& counts, const at::Tensor& out) {
  const auto launch = [&](unsigned seed) { seed_kernel<<<1, 1>>>((unsigned*)out.data_ptr<int>(), seed); };
  printf("%d %f\n", counts[0].item<int>(), counts[0].to(at::kFloat).cpu().item<float>());
  launch(out.item<int>());
  launch(counts[0].item<int>());  // doubts plausible-size
  launch(counts[0].item().toInt());  // doubts plausible-size
  const at::Tensor on_host = counts.cpu();  // doubts plausible-size
  launch(on_host.data_ptr<int>()[1]);
  if (counts[0].to(at::kFloat).item<float>() > 1e30f) launch(0);  // doubts made-up-branch
}

void reseed(at::Tensor out, int64_t seed) {
  const unsigned hash = unsigned(seed) * 2654435761u + 1;
  seed_kernel<<<1, out.numel()>>>((unsigned*)out.data_ptr<int>(), hash);
}

at::Tensor noise(int64_t rows, std::optional<at::Generator> given) {
  const at::Tensor out = at::empty({rows, THREADS}, at::kCUDA);
  auto* generator =
      at::get_generator_or_default<at::CUDAGeneratorImpl>(given, at::cuda::detail::getDefaultCUDAGenerator());
  const std::lock_guard lock(generator->mutex_);
  noise_kernel<<<rows, THREADS>>>(out.data_ptr<float>(), generator->philox_cuda_state(1));
  return out;
}
