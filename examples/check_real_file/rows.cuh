#pragma once

#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>

template <typename T> __device__ const T* row_start(const T* matrix, int row, int cols) {
  return matrix + row * cols;  // the fault: this product needs 64 bits
}

// Only the first thread gets the block's sum.
inline __device__ float block_sum(float value, float* of_warps) {
  namespace cg = cooperative_groups;
  const auto block = cg::this_thread_block();
  const auto warp = cg::tiled_partition<32>(block);
  value = cg::reduce(warp, value, cg::plus<float>());
  if (warp.thread_rank() == 0) of_warps[warp.meta_group_rank()] = value;
  block.sync();
  for (int k = 1; block.thread_rank() == 0 && k < warp.meta_group_size(); ++k) value += of_warps[k];
  return value;
}
