// Each part of CUB turns the 256 numbers of x into one row of y. The block has 64 threads.
#include <cuda_fp16.h>

#include <cub/cub.cuh>

constexpr int kThreads = 64, kItems = 4, kRow = kThreads * kItems;

struct Rows {
  const int* x;
  int* y;
  int items[kItems];
  __device__ auto& load() {
    cub::LoadDirectBlocked(threadIdx.x, x, items);
    return items;
  }
  __device__ void store() {
    cub::StoreDirectBlocked(threadIdx.x, y, items);
    y += kRow;
    __syncthreads();
  }
};

struct Carry {
  int total;
  __device__ int operator()(int added) { return (total += added) - added; }
};
struct Larger {
  __device__ int operator()(int a, int b) const { return a < b ? b : a; }
};
struct Descending {
  __device__ bool operator()(int a, int b) const { return a > b; }
};

template <cub::BlockScanAlgorithm Algorithm> __device__ void scan_with_carry(Rows& rows) {
  using Scan = cub::BlockScan<int, kThreads, Algorithm>;
  __shared__ typename Scan::TempStorage storage;
  Carry carry{1000};
  Scan(storage).ExclusiveSum(rows.load(), rows.items, carry);
  __syncthreads();
  Scan(storage).InclusiveSum(rows.load(), rows.items, carry);
  rows.store();
}

__global__ void scans(const int* x, int* y) {
  Rows rows{x, y};
  scan_with_carry<cub::BLOCK_SCAN_RAKING>(rows);
  scan_with_carry<cub::BLOCK_SCAN_RAKING_MEMOIZE>(rows);
  scan_with_carry<cub::BLOCK_SCAN_WARP_SCANS>(rows);
  cub::BlockScan<int, kThreads>().InclusiveScan(rows.load(), rows.items, Larger());
  rows.store();

  __shared__ cub::WarpScan<float, 16>::TempStorage of_floats[4];
  __shared__ cub::WarpScan<long long>::TempStorage of_longs[2];
  for (int& item : rows.load()) {
    float sum;
    cub::WarpScan<float, 16>(of_floats[threadIdx.x / 16]).InclusiveSum(item, sum);
    item = sum;
  }
  rows.store();
  for (int& item : rows.load()) {
    long long sum;
    cub::WarpScan<long long>(of_longs[threadIdx.x / 32]).ExclusiveSum(item * (1ll << 32), sum);
    item = sum >> 32;
  }
  rows.store();
  // Every sum fits, though twice the first does not.
  for (int& item : rows.load()) {
    cub::BlockScan<int, kThreads, cub::BLOCK_SCAN_WARP_SCANS>().InclusiveSum(threadIdx.x ? 1 : 2000000000, item);
    __syncthreads();
  }
  rows.store();
}

__global__ void exchanges(const int* x, int* y) {
  Rows rows{x, y};
  cub::BlockExchange<int, kThreads, kItems>().BlockedToStriped(rows.load(), rows.items);
  rows.store();
  int ranks[kItems];
  for (int item = 0; item < kItems; ++item) ranks[item] = kRow - 1 - int(threadIdx.x) * kItems - item;
  cub::BlockExchange<int, kThreads, kItems>().ScatterToBlocked(rows.load(), rows.items, ranks);
  rows.store();
  __shared__ cub::WarpExchange<int, kItems>::TempStorage of_warps[2];
  cub::WarpExchange<int, kItems>(of_warps[threadIdx.x / 32]).StripedToBlocked(rows.load(), rows.items);
  rows.store();
  cub::BlockLoad<int, kThreads, kItems, cub::BLOCK_LOAD_TRANSPOSE>().Load(x, rows.items, 200, -1);
  rows.store();
  // The items past the end are exchanged too, with no value.
  cub::BlockLoad<int, kThreads, kItems, cub::BLOCK_LOAD_WARP_TRANSPOSE>().Load(x, rows.items, 99);
  cub::BlockStore<int, kThreads, kItems, cub::BLOCK_STORE_WARP_TRANSPOSE>().Store(rows.y, rows.items, 99);
  rows.y += kRow;
  cub::BlockLoad<int, kThreads, kItems, cub::BLOCK_LOAD_VECTORIZE>().Load(x, rows.items);
  int heads[kItems];
  cub::BlockDiscontinuity<int, kThreads>().FlagHeads(heads, rows.items, Descending());
  cub::BlockStore<int, kThreads, kItems, cub::BLOCK_STORE_VECTORIZE>().Store(rows.y, heads);
}

template <class Key> __device__ void order_by(Rows& rows) {
  Key keys[kItems];
  for (int item = 0; item < kItems; ++item) {
    rows.items[item] = threadIdx.x * kItems + item;
    keys[item] = Key(rows.x[rows.items[item]]);
  }
  cub::BlockRadixSort<Key, kThreads, kItems, int>().SortDescending(keys, rows.items);
  rows.store();
}

__global__ void sorts(const int* x, int* y) {
  Rows rows{x, y};
  cub::BlockRadixSort<int, kThreads, kItems>().Sort(rows.load());
  rows.store();
  order_by<float>(rows);
  order_by<__half>(rows);
  order_by<long long>(rows);
  cub::BlockMergeSort<int, kThreads, kItems>().Sort(rows.load(), Descending());
  rows.store();
  __shared__ cub::WarpMergeSort<int, kItems>::TempStorage of_warps[2];
  cub::WarpMergeSort<int, kItems>(of_warps[threadIdx.x / 32]).Sort(rows.load(), Descending());
  rows.store();
}

// Right with any number of threads up to 64, so cpu may run it with one.
__global__ void total(const int* x, int* y) {
  int sum = 0;
  for (int at = threadIdx.x; at < kRow; at += blockDim.x) sum += x[at];
  sum = cub::BlockReduce<int, kThreads>().Sum(sum);
  __shared__ cub::WarpReduce<int>::TempStorage of_warps[2];
  sum = cub::WarpReduce<int>(of_warps[threadIdx.x / 32]).Sum(threadIdx.x == 0 ? sum : 0);
  int items[1];
  cub::BlockLoad<int, kThreads, 1, cub::BLOCK_LOAD_WARP_TRANSPOSE>().Load(x, items);
  if (threadIdx.x == 0) y[0] = sum, y[1] = items[0];
}
