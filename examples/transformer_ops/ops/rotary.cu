#include <cuda_bf16.h>

// A block turns every head of one token. Element i of a head is paired with element i + half.
__global__ void rotate(__nv_bfloat16* q, const float* angles, index_t token_stride, index_t head_stride, int heads,
                       int half) {
  const index_t token = blockIdx.x;
  for (int pair = threadIdx.x; pair < heads * half; pair += blockDim.x) {
    const int head = pair / half, i = pair % half;
    __nv_bfloat16* at = q + token * token_stride + head * head_stride + i;
    const float angle = angles[token * half + i], a = at[0], b = at[half];
    at[0] = __nv_bfloat16(a * cosf(angle) - b * sinf(angle));
    at[half] = __nv_bfloat16(b * cosf(angle) + a * sinf(angle));
  }
}
