// Cooperative groups: grids, blocks, tiles and coalesced threads.
#pragma once
#pragma clang system_header

#include "lt_standard.h"

LT_LIBRARY_BEGIN
namespace lt {

// A block has 16 barriers, and __syncthreads takes the first.
LT_INLINE void sync_warps(unsigned threads) {
  const unsigned barrier = rank_in_block() / threads + 1;
#if defined(LT_SIM) && defined(__CUDA_ARCH__)
  if (barrier < 16) asm volatile("bar.sync %0, %1;" ::"r"(barrier), "r"(threads) : "memory");
  else
#endif
    lt_not_supported("this tile of several warps");
}

// It goes word by word through shared memory, of which a GPU needs less.
template <class T> LT_INLINE T shuffle_among_warps(T value, unsigned source, unsigned threads) {
#ifdef __CUDA_ARCH__
  __shared__ uint passed[1024];
  uint words[(sizeof(T) + 3) / 4] = {};
  __builtin_memcpy(words, &value, sizeof(T));
  for (uint& word : words) {
    passed[rank_in_block()] = word, sync_warps(threads);
    word = passed[rank_in_block() / threads * threads + source % threads], sync_warps(threads);
  }
  __builtin_memcpy(&value, words, sizeof(T));
#endif
  return value;
}

}  // namespace lt

namespace cooperative_groups {

// A block, or a tile whose size is known only at run time.
class thread_group {
 public:
  LT_INLINE explicit thread_group(unsigned tile_size) : tile_size_(tile_size) {}
  LT_INLINE unsigned size() const { return tile_size_ ? tile_size_ : lt::block_threads(); }
  LT_INLINE unsigned num_threads() const { return size(); }
  LT_INLINE unsigned thread_rank() const { return lt::rank_in_block() % size(); }
  LT_INLINE void sync() const {
#ifdef LT_SIM
    if (tile_size_ > 32) return lt::sync_warps(tile_size_);
#endif
    tile_size_ ? __syncwarp(lt::tile_mask(tile_size_)) : __syncthreads();
  }

 private:
  unsigned tile_size_;
};

struct thread_block : thread_group {
  LT_INLINE thread_block() : thread_group(0) {}
  static LT_INLINE unsigned size() { return lt::block_threads(); }
  static LT_INLINE unsigned num_threads() { return size(); }
  static LT_INLINE unsigned thread_rank() { return lt::rank_in_block(); }
  static LT_INLINE void sync() { __syncthreads(); }
  static LT_INLINE dim3 group_index() { return blockIdx; }
  static LT_INLINE dim3 thread_index() { return threadIdx; }
  static LT_INLINE dim3 group_dim() { return blockDim; }
  static LT_INLINE dim3 dim_threads() { return blockDim; }
};
LT_INLINE thread_block this_thread_block() { return {}; }
template <unsigned MostThreads = 1024> struct block_tile_memory {};  // a tile of several warps has its own here
template <unsigned MostThreads> LT_INLINE thread_block this_thread_block(block_tile_memory<MostThreads>&) { return {}; }

struct grid_group {
  using Count = unsigned long long;
  static LT_INLINE Count num_blocks() { return Count(gridDim.x) * gridDim.y * gridDim.z; }
  static LT_INLINE Count block_rank() { return (Count(blockIdx.z) * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x; }
  static LT_INLINE Count size() { return num_blocks() * lt::block_threads(); }
  static LT_INLINE Count num_threads() { return size(); }
  static LT_INLINE Count thread_rank() { return block_rank() * lt::block_threads() + lt::rank_in_block(); }
  static LT_INLINE dim3 block_index() { return blockIdx; }
  static LT_INLINE dim3 group_dim() { return gridDim; }
  static LT_INLINE dim3 dim_blocks() { return gridDim; }
  static LT_INLINE bool is_valid() { return true; }
  static LT_INLINE void sync() {
#ifdef LT_SIM
    if (num_blocks() > 1) lt_grid_barrier();
#else
    lt_not_supported("a barrier across a grid");
#endif
    __syncthreads();
  }
};
LT_INLINE grid_group this_grid() { return {}; }

template <unsigned Size, class Parent = void> class thread_block_tile;

template <unsigned Size> class thread_block_tile<Size, void> : public thread_group {
  static_assert(Size && Size <= 512 && !(Size & (Size - 1)), "a tile's size is a power of two, up to 512");

 public:
  LT_INLINE thread_block_tile(unsigned parent_rank, unsigned parent_size)
      : thread_group(Size), meta_rank_(parent_rank / Size), meta_size_((parent_size + Size - 1) / Size) {}
  static constexpr unsigned size() { return Size; }
  static constexpr unsigned num_threads() { return Size; }
  static LT_INLINE unsigned thread_rank() { return (Size <= 32 ? lt::lane() : lt::rank_in_block()) % Size; }
  LT_INLINE unsigned meta_group_rank() const { return meta_rank_; }
  LT_INLINE unsigned meta_group_size() const { return meta_size_; }
  static LT_INLINE void sync() { Size <= 32 ? __syncwarp(lt::tile_mask(Size)) : lt::sync_warps(Size); }
  template <class T> static LT_INLINE T shfl(T value, int rank) {
    if constexpr (Size <= 32) return lt::shuffle_from(mask(), value, rank, Size);
    else return lt::shuffle_among_warps(value, rank, Size);
  }
  template <class T> static LT_INLINE T shfl_up(T value, int by) {
    if constexpr (Size <= 32) return lt::shuffle_up(mask(), value, by, Size);
    else return shfl(value, int(thread_rank()) >= by ? thread_rank() - by : thread_rank());
  }
  template <class T>
  static LT_INLINE T shfl_down(T value, int by) { return lt::shuffle_down(mask(), value, by, Size); }
  template <class T>
  static LT_INLINE T shfl_xor(T value, int by) { return lt::shuffle_xor(mask(), value, by, Size); }
  static LT_INLINE int any(int vote) { return __any_sync(mask(), vote); }
  static LT_INLINE int all(int vote) { return __all_sync(mask(), vote); }
  static LT_INLINE unsigned ballot(int vote) { return __ballot_sync(mask(), vote) >> (lt::lane() & -Size); }
  template <class T> static LT_INLINE unsigned match_any(T value) {
    return __match_any_sync(mask(), value) >> (lt::lane() & -Size);
  }
  template <class T> static LT_INLINE unsigned match_all(T value, int& is_same) {
    return __match_all_sync(mask(), value, &is_same) >> (lt::lane() & -Size);
  }
  static LT_INLINE unsigned mask() {
    static_assert(Size <= 32, "a tile of several warps has only sync, shfl, reduce and the scans here");
    return lt::tile_mask(Size);
  }

 private:
  unsigned meta_rank_, meta_size_;
};

template <unsigned Size, class Parent> struct thread_block_tile : thread_block_tile<Size, void> {
  using thread_block_tile<Size, void>::thread_block_tile;
};

template <unsigned Size, class Parent> LT_INLINE thread_block_tile<Size, Parent> tiled_partition(const Parent& parent) {
  return {parent.thread_rank(), parent.size()};
}
LT_INLINE thread_group tiled_partition(const thread_group&, unsigned size) { return thread_group(size); }
LT_INLINE thread_block_tile<1> this_thread() { return {0, 1}; }

class coalesced_group {
 public:
  LT_INLINE explicit coalesced_group(unsigned mask) : mask_(mask) {}
  LT_INLINE unsigned mask() const { return mask_; }
  LT_INLINE unsigned meta_group_rank() const { return 0; }
  LT_INLINE unsigned meta_group_size() const { return 1; }
  LT_INLINE unsigned size() const { return __popc(mask_); }
  LT_INLINE unsigned num_threads() const { return size(); }
  LT_INLINE unsigned thread_rank() const { return __popc(mask_ & ~(~0u << lt::lane())); }
  LT_INLINE void sync() const { __syncwarp(mask_); }
  LT_INLINE int any(int vote) const { return __any_sync(mask_, vote); }
  LT_INLINE int all(int vote) const { return __all_sync(mask_, vote); }
  LT_INLINE unsigned ballot(int vote) const { return by_rank(__ballot_sync(mask_, vote)); }
  template <class T> LT_INLINE unsigned match_any(T value) const { return by_rank(__match_any_sync(mask_, value)); }
  template <class T> LT_INLINE unsigned match_all(T value, int& is_same) const {
    return by_rank(__match_all_sync(mask_, value, &is_same));
  }
  template <class T> LT_INLINE T shfl(T value, unsigned rank) const {
    unsigned lanes = mask_;
    for (rank %= size(); rank; --rank) lanes &= lanes - 1;
    return lt::shuffle(mask_, value, __builtin_ctz(lanes));
  }
  template <class T> LT_INLINE T shfl_up(T value, unsigned by) const {
    return shfl(value, thread_rank() >= by ? thread_rank() - by : thread_rank());
  }
  template <class T> LT_INLINE T shfl_down(T value, unsigned by) const {
    return shfl(value, thread_rank() + by < size() ? thread_rank() + by : thread_rank());
  }

 private:
  // Turns a bit for each lane into a bit for each rank.
  LT_INLINE unsigned by_rank(unsigned set) const {
    unsigned ranks = 0, rank = 0;
    for (unsigned lanes = mask_; lanes; lanes &= lanes - 1) ranks |= (set >> __builtin_ctz(lanes) & 1) << rank++;
    return ranks;
  }
  unsigned mask_;
};
LT_INLINE coalesced_group coalesced_threads() { return coalesced_group(__activemask()); }

template <class Group, class Label> LT_INLINE coalesced_group labeled_partition(const Group& group, Label label) {
  return coalesced_group(__match_any_sync(group.mask(), label));
}
template <class Group> LT_INLINE coalesced_group binary_partition(const Group& group, bool side) {
  const unsigned chosen = __ballot_sync(group.mask(), side), present = __ballot_sync(group.mask(), true);
  return coalesced_group(side ? chosen : present & ~chosen);
}
LT_INLINE coalesced_group tiled_partition(const coalesced_group& group, unsigned size) {
  return labeled_partition(group, group.thread_rank() / size);
}

template <class Group> LT_INLINE void sync(const Group& group) { group.sync(); }
template <class Group> LT_INLINE auto thread_rank(const Group& group) { return group.thread_rank(); }
template <class Group> LT_INLINE auto group_size(const Group& group) { return group.size(); }
template <class Group, class Function, class... Argument>
LT_INLINE void invoke_one(const Group& group, Function&& function, Argument&&... arguments) {
  if (group.thread_rank() == 0) function(arguments...);
}
template <class Group, class Function, class... Argument>
LT_INLINE auto invoke_one_broadcast(const Group& group, Function&& function, Argument&&... arguments) {
  decltype(function(arguments...)) result{};
  if (group.thread_rank() == 0) result = function(arguments...);
  return group.shfl(result, 0);
}

#define LT_GROUP_OPERATOR(name, result) \
  template <class T> struct name { LT_INLINE T operator()(T a, T b) const { return result; } };
LT_GROUP_OPERATOR(plus, a + b) LT_GROUP_OPERATOR(less, b < a ? b : a) LT_GROUP_OPERATOR(greater, a < b ? b : a)
LT_GROUP_OPERATOR(bit_and, a & b) LT_GROUP_OPERATOR(bit_or, a | b) LT_GROUP_OPERATOR(bit_xor, a ^ b)

// What reduce.h and scan.h share.
template <class Group, class T, class Fold> LT_INLINE T lt_scan(const Group& group, T value, Fold fold) {
  for (unsigned by = 1; by < group.size(); by *= 2) {
    const T earlier = group.shfl_up(value, by);
    if (group.thread_rank() >= by) value = fold(earlier, value);
  }
  return value;
}

}  // namespace cooperative_groups
LT_LIBRARY_END
