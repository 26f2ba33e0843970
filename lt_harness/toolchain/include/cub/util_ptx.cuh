// CUB's wrappers of single PTX instructions, in C++, so that cpu has them too.
#pragma once
#pragma clang system_header

#include <cub/config.cuh>
#include <cub/detail/cpp_compatibility.cuh>
#include <cub/util_type.cuh>

LT_LIBRARY_BEGIN
CUB_NAMESPACE_BEGIN

namespace detail {
LT_INLINE uint LogicShiftLeft(uint x, uint by) { return by < 32 ? x << by : 0; }
LT_INLINE uint LogicShiftRight(uint x, uint by) { return by < 32 ? x >> by : 0; }
}  // namespace detail

LT_INLINE uint SHR_ADD(uint x, uint by, uint addend) { return detail::LogicShiftRight(x, by) + addend; }
LT_INLINE uint SHL_ADD(uint x, uint by, uint addend) { return detail::LogicShiftLeft(x, by) + addend; }
template <class Bits> LT_INLINE uint BFE(Bits x, uint first, uint count) { return x >> first & ((1ull << count) - 1); }
LT_INLINE void BFI(uint& result, uint x, uint field, uint first, uint count) {
  const uint mask = ((1ull << count) - 1) << first;
  result = (x & ~mask) | (field << first & mask);
}
LT_INLINE uint IADD3(uint x, uint y, uint z) { return x + y + z; }
LT_INLINE int PRMT(uint low, uint high, uint selectors) { return __byte_perm(low, high, selectors); }

LT_INLINE void CTA_SYNC() { __syncthreads(); }
LT_INLINE int CTA_SYNC_AND(int vote) { return __syncthreads_and(vote); }
LT_INLINE int CTA_SYNC_OR(int vote) { return __syncthreads_or(vote); }
LT_INLINE void WARP_SYNC(uint mask) { __syncwarp(mask); }
LT_INLINE int WARP_ANY(int vote, uint mask) { return __any_sync(mask, vote); }
LT_INLINE int WARP_ALL(int vote, uint mask) { return __all_sync(mask, vote); }
LT_INLINE int WARP_BALLOT(int vote, uint mask) { return __ballot_sync(mask, vote); }
LT_INLINE uint SHFL_IDX_SYNC(uint word, int source, uint mask) { return __shfl_sync(mask, word, source); }
LT_INLINE void ThreadTrap() { __trap(); }

LT_INLINE int RowMajorTid(int x, int y, int z) {
  return (z == 1 ? 0 : threadIdx.z * x * y) + (y == 1 ? 0 : threadIdx.y * x) + threadIdx.x;
}
LT_INLINE uint LaneId() { return lt::lane(); }
LT_INLINE uint WarpId() { return lt::rank_in_block() / 32; }
LT_INLINE uint LaneMaskLt() { return (1u << lt::lane()) - 1; }
LT_INLINE uint LaneMaskLe() { return ~0u >> (31 - lt::lane()); }
LT_INLINE uint LaneMaskGt() { return ~LaneMaskLe(); }
LT_INLINE uint LaneMaskGe() { return ~LaneMaskLt(); }
template <int Lanes, int = 0> LT_INLINE uint WarpMask(uint warp) {
  return ~0u >> (32 - Lanes) << (PowerOfTwo<Lanes>::VALUE && Lanes < 32 ? warp * Lanes : 0);
}

// A lane whose source lies before `first` or after `last` keeps its own value.
template <int Lanes, class T> LT_INLINE T ShuffleUp(T value, int by, int first, uint mask) {
  const int lane = lt::lane();
  return lt::shuffle(mask, value, (lane & (Lanes - 1)) - by >= first ? lane - by : lane);
}
template <int Lanes, class T> LT_INLINE T ShuffleDown(T value, int by, int last, uint mask) {
  const int lane = lt::lane();
  return lt::shuffle(mask, value, (lane & (Lanes - 1)) + by <= min(last, Lanes - 1) ? lane + by : lane);
}
template <int Lanes, class T> LT_INLINE T ShuffleIndex(T value, int source, uint mask) {
  return lt::shuffle_from(mask, value, source, Lanes);
}

template <int Bits, int Lanes = 32> LT_INLINE uint MatchAny(uint label) {
  uint alike = ~0u >> (32 - Lanes);
  for (int bit = 0; bit < Bits; ++bit) {
    const uint set = __ballot_sync(~0u, label >> bit & 1);
    alike &= label >> bit & 1 ? set : ~set;
  }
  return alike;
}

CUB_NAMESPACE_END
LT_LIBRARY_END
