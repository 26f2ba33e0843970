// topk's gradient. The forward kernels are in small_k.cu and merge_sort.cu.
#include "common.cuh"

// out[o, indices[o, j, i], i] += grad[o, j, i]. A row's indices from topk are distinct, so the order of the
// additions cannot matter. An index outside the axis is dropped.
template <class T, class Index>
__global__ void scatter_gradient(T* __restrict__ out, const T* __restrict__ grad, const Index* __restrict__ indices,
                                 index_t total, int per_block, Axes<1> row_starts, index_t length, index_t inner) {
  const Share share(total, per_block);
  const auto target = [&](int i) -> T* {
    const Index index = indices[share.first + i];
    if (index < 0 || index >= length) return nullptr;
    index_t start[1];
    row_starts.locate(share.first + i, start);
    return out + start[0] + index_t(index) * inner;
  };
  constexpr int kAhead = 32;  // a CPU's atomics wait for memory one at a time
  for (int i = threadIdx.x; i < share.count; i += blockDim.x) {
    if (kSerial && i + kAhead < share.count) read_ahead(target(i + kAhead), 0, sizeof(T));
    if (T* to = target(i)) atomicAdd(to, grad[share.first + i]);
  }
}
