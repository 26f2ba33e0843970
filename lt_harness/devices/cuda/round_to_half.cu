#include <cuda_bf16.h>
#include <cuda_fp16.h>

template <class Half>
__global__ void round_to_half(Half* out, long long first, const float* sums, int count) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) out[first + i] = Half(sums[i]);
}
