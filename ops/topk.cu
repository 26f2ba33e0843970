// topk's gradient. The forward kernels are in small_k.cu and merge_sort.cu.
#include "common.cuh"

// out[o, indices[o, j, i], i] += grad[o, j, i]. A row's indices from topk are distinct, so the order of the
// additions cannot matter. An index outside the axis is dropped.
template <class T, class Index>
__global__ void scatter_gradient(T* __restrict__ out, const T* __restrict__ grad, const Index* __restrict__ indices,
                                 index_t total, int per_block, Axes<1> row_starts, index_t length, index_t inner) {
  const Share share(total, per_block);
  for (int i = threadIdx.x; i < share.count; i += blockDim.x) {
    const Index index = indices[share.first + i];
    if (index < 0 || index >= length) continue;
    index_t start[1];
    row_starts.locate(share.first + i, start);
    atomicAdd(out + start[0] + index_t(index) * inner, grad[share.first + i]);
  }
}
