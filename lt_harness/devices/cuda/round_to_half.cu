#include <cuda_fp16.h>

__global__ void round_to_half(__half* out, long long first, const float* sums, int count) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) out[first + i] = __float2half(sums[i]);
}
