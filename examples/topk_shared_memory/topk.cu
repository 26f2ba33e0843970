// The k largest of each row, a block per row. Each thread keeps a sorted list in shared memory, and thread 0
// merges them. The kernel is right in both builds: the bug is in how much shared memory its launch gives it.
#include <cfloat>

__device__ void offer(float* values, index_t* indices, int k, float value, index_t index) {
  if (value <= values[k - 1]) return;
  int at = k - 1;
  for (; at > 0 && value > values[at - 1]; --at) {
    values[at] = values[at - 1];
    indices[at] = indices[at - 1];
  }
  values[at] = value;
  indices[at] = index;
}

__global__ void topk(const float* data, float* top, index_t* top_indices, index_t cols, int k) {
  extern __shared__ __align__(8) unsigned char pool[];
  index_t* indices = reinterpret_cast<index_t*>(pool);
  float* values = reinterpret_cast<float*>(indices + blockDim.x * k);
  const index_t row = blockIdx.x;
  const int mine = threadIdx.x * k;

  for (int j = 0; j < k; ++j) values[mine + j] = -FLT_MAX;
  for (index_t c = threadIdx.x; c < cols; c += blockDim.x) {
    offer(values + mine, indices + mine, k, data[row * cols + c], c);
  }
  __syncthreads();
  if (threadIdx.x != 0) return;
  for (int j = k; j < blockDim.x * k; ++j) offer(values, indices, k, values[j], indices[j]);
  for (int j = 0; j < k; ++j) {
    top[row * k + j] = values[j];
    top_indices[row * k + j] = indices[j];
  }
}
