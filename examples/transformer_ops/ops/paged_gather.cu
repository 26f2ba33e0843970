#include <cuda_bf16.h>
#include <cuda_fp8.h>

// A block widens one page. The page's number fits an int long after its offset has stopped fitting.
__global__ void gather(__nv_bfloat16* out, const __nv_fp8_e4m3* cache, const int* table, int page_size, float scale) {
  const __nv_fp8_e4m3* from = cache + index_t(table[blockIdx.x]) * page_size;
  __nv_bfloat16* to = out + index_t(blockIdx.x) * page_size;
  for (int i = threadIdx.x; i < page_size; i += blockDim.x) to[i] = __nv_bfloat16(float(from[i]) * scale);
}
