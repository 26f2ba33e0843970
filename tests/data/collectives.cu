// Cooperative groups and CUB, each against a result that is known. Launch one block of 96 threads.
#include <cassert>
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
#include <cub/cub.cuh>
#include <cuda_bf16.h>

namespace cg = cooperative_groups;

struct Moments { float sum, squares; int count; };

__device__ void groups(int t) {
  const cg::thread_block block = cg::this_thread_block();
  const cg::thread_block_tile<32> warp = cg::tiled_partition<32>(block);
  const auto tile = cg::tiled_partition<8>(warp);
  assert(block.size() == 96 && block.thread_rank() == t && cg::this_grid().thread_rank() == t);
  assert(warp.meta_group_rank() == t / 32 && warp.meta_group_size() == 3 && tile.meta_group_rank() == t % 32 / 8);
  assert(cg::reduce(tile, t, cg::plus<int>()) == t / 8 * 64 + 28);
  assert(cg::reduce(warp, double(t), cg::greater<double>()) == (t | 31));
  assert(cg::inclusive_scan(tile, 1) == t % 8 + 1 && cg::exclusive_scan(warp, 2) == t % 32 * 2);
  assert(tile.shfl(t, 3) == t / 8 * 8 + 3 && tile.ballot(t % 8 == 1) == 2 && tile.any(t == 9) == (t / 8 == 1));
  if (t % 32 < 8) assert(cg::reduce(tile, t, cg::less<int>()) == t / 8 * 8);  // the other tiles do not take part
  warp.sync();
  if (t % 3 == 0) {
    const cg::coalesced_group active = cg::coalesced_threads();
    assert(cg::reduce(active, 1, cg::plus<int>()) == (t < 64 ? 11 : 10));
  }
  __shared__ int passed[96];
  passed[t] = t;
  cg::sync(cg::thread_group(block));
  assert(passed[95 - t] == 95 - t);
}

__device__ void reductions(int t) {
  using Sum = cub::BlockReduce<int, 96>;
  __shared__ Sum::TempStorage storage;
  const int all = Sum(storage).Sum(t);
#ifndef NO_BARRIER
  __syncthreads();
#endif
  const int largest = Sum(storage).Reduce(t, cub::Max(), 40);
  const auto best = cub::BlockReduce<cub::KeyValuePair<int, float>, 96>().Reduce({t, float(t % 50)}, cub::ArgMax());
  const auto add = [](Moments a, Moments b) { return Moments{a.sum + b.sum, a.squares + b.squares, a.count + b.count}; };
  const Moments moments = cub::BlockReduce<Moments, 96>().Reduce({2, 4, 1}, add);
  if (t == 0) assert(all == 4560 && largest == 39 && best.key == 49 && moments.squares == 384 && moments.count == 96);
  cub::WarpReduce<nv_bfloat16, 16>::TempStorage none;
  const float ones = cub::WarpReduce<nv_bfloat16, 16>(none).Sum(1.0f);
  if (t % 16 == 0) assert(ones == 16);
}

// Writes y[i] = x[i] + 1 for the 150 elements of each.
__global__ void collectives(const int* x, int* y) {
  groups(threadIdx.x);
  reductions(threadIdx.x);
  int items[2];
  cub::BlockLoad<int, 96, 2, cub::BLOCK_LOAD_WARP_TRANSPOSE>().Load(x, items, 150, -1);
  assert(threadIdx.x < 75 ? items[1] == x[2 * threadIdx.x + 1] : items[1] == -1);
  for (int& item : items) ++item;
  cub::BlockStore<int, 96, 2>().Store(y, items, 150);
}
