// Coordinates, barriers and warp operations, all built on the few calls that each runtime provides.

extern "C" {
// threadIdx, blockIdx, blockDim and gridDim, three axes each. `const` tells the optimiser that no store changes them.
__attribute__((const)) unsigned lt_coordinate(int which) noexcept;
[[noreturn]] void lt_trap(const char* message) noexcept;
#ifdef LT_SERIAL
LT_INLINE int lt_barrier(int vote) { return vote; }
LT_INLINE unsigned lt_ballot(unsigned, int vote) { return vote; }
LT_INLINE unsigned lt_active_lanes() { return 1; }
LT_INLINE void lt_sync_warp(unsigned) {}
LT_INLINE unsigned lt_shuffle32(unsigned, unsigned bits, unsigned) { return bits; }
LT_INLINE ulong lt_shuffle64(unsigned, ulong bits, unsigned) { return bits; }
#else
int lt_barrier(int vote) noexcept;  // returns how many threads voted 1
void lt_grid_barrier() noexcept;    // only sim has it
unsigned lt_ballot(unsigned mask, int vote) noexcept;
unsigned lt_active_lanes() noexcept;
void lt_sync_warp(unsigned mask) noexcept;
unsigned lt_shuffle32(unsigned mask, unsigned bits, unsigned source_lane) noexcept;
ulong lt_shuffle64(unsigned mask, ulong bits, unsigned source_lane) noexcept;
#endif
}

// On sim, a thread that gets here costs the launch its verdict. cpu refuses a kernel that could.
extern "C" [[noreturn]] void lt_not_supported(const char* what) noexcept
#ifndef LT_SIM
    __attribute__((error("cpu lacks this")))
#endif
    ;

namespace lt {

enum { kThreadIdx = 0, kBlockIdx = 3, kBlockDim = 6, kGridDim = 9, kLane = 12 };

template <int Which> LT_INLINE unsigned coordinate() {
#ifdef LT_SERIAL
  if (Which < kBlockIdx || Which == kLane) return 0;
  if (Which >= kBlockDim && Which < kGridDim) return 1;
  const unsigned value = lt_coordinate(Which);
  __builtin_assume(value <= 0x7fffffffu);
  return value;
#else
  return lt_coordinate(Which);
#endif
}

template <int First> struct Coordinates {
  __declspec(property(get = get_x)) unsigned x;
  __declspec(property(get = get_y)) unsigned y;
  __declspec(property(get = get_z)) unsigned z;
  static LT_INLINE unsigned get_x() { return coordinate<First>(); }
  static LT_INLINE unsigned get_y() { return coordinate<First + 1>(); }
  static LT_INLINE unsigned get_z() { return coordinate<First + 2>(); }
  LT_INLINE operator uint3() const { return {get_x(), get_y(), get_z()}; }
  LT_INLINE operator dim3() const { return {get_x(), get_y(), get_z()}; }
};

LT_INLINE unsigned lane() { return coordinate<kLane>(); }
LT_INLINE unsigned block_threads() {
  return coordinate<kBlockDim>() * coordinate<kBlockDim + 1>() * coordinate<kBlockDim + 2>();
}
LT_INLINE unsigned rank_in_block() {
  const unsigned row = coordinate<kThreadIdx + 2>() * coordinate<kBlockDim + 1>() + coordinate<kThreadIdx + 1>();
  return row * coordinate<kBlockDim>() + coordinate<kThreadIdx>();
}
// The lanes of this thread's tile, whose size is a power of two.
LT_INLINE unsigned tile_mask(unsigned size) { return ~0u >> (32 - size) << (lane() / size * size); }

template <class T> LT_INLINE T shuffle(unsigned mask, T value, unsigned source) {
  if constexpr (__is_class(T) && sizeof(T) != 2 && sizeof(T) != 4) {
    uint words[(sizeof(T) + 3) / 4] = {};
    __builtin_memcpy(words, &value, sizeof(T));
    for (uint& word : words) word = lt_shuffle32(mask, word, source);
    __builtin_memcpy(&value, words, sizeof(T));
    return value;
  } else if constexpr (sizeof(T) == 8) {  // qualified, since PyTorch's types would also find a bit_cast of theirs
    return lt::bit_cast<T>(lt_shuffle64(mask, lt::bit_cast<ulong>(value), source));
  } else if constexpr (sizeof(T) == 4) {
    return lt::bit_cast<T>(lt_shuffle32(mask, lt::bit_cast<uint>(value), source));
  } else if constexpr (__is_class(T)) {
    return lt::bit_cast<T>(ushort(lt_shuffle32(mask, lt::bit_cast<ushort>(value), source)));
  } else return T(lt_shuffle32(mask, value, source));
}

// Within groups of `width` lanes. Cooperative groups and CUB shuffle any type with these.
template <class T> LT_INLINE T shuffle_from(unsigned mask, T value, int source, int width) {
  return shuffle(mask, value, (lane() & -width) | (source & (width - 1)));
}
template <class T> LT_INLINE T shuffle_up(unsigned mask, T value, unsigned delta, int width) {
  const unsigned own = lane();
  return shuffle(mask, value, (own & (width - 1)) >= delta ? own - delta : own);
}
template <class T> LT_INLINE T shuffle_down(unsigned mask, T value, unsigned delta, int width) {
  const unsigned own = lane();
  return shuffle(mask, value, (own & (width - 1)) + delta < unsigned(width) ? own + delta : own);
}
template <class T> LT_INLINE T shuffle_xor(unsigned mask, T value, int flip, int width) {
  const unsigned own = lane(), source = own ^ flip;
  return shuffle(mask, value, source <= (own | (width - 1)) ? source : own);
}

// Folds the values of the lanes in `mask`, for each of them.
template <class Result, class T, class Fold>
LT_INLINE Result over_lanes(unsigned mask, T value, Result result, Fold fold) {
  for (unsigned lanes = lt_ballot(mask, 1); lanes; lanes &= lanes - 1) {
    const unsigned source = __builtin_ctz(lanes);
    result = fold(result, shuffle(mask, value, source), source);
  }
  return result;
}

}  // namespace lt

static constexpr __device__ lt::Coordinates<lt::kThreadIdx> threadIdx;
static constexpr __device__ lt::Coordinates<lt::kBlockIdx> blockIdx;
static constexpr __device__ lt::Coordinates<lt::kBlockDim> blockDim;
static constexpr __device__ lt::Coordinates<lt::kGridDim> gridDim;
constexpr int warpSize = 32;

#define __syncthreads() void(lt_barrier(0))  // a macro, because clang has a built-in of this name
LT_INLINE int __syncthreads_count(int vote) { return lt_barrier(vote != 0); }
LT_INLINE int __syncthreads_or(int vote) { return lt_barrier(vote != 0) != 0; }
LT_INLINE int __syncthreads_and(int vote) { return lt_barrier(vote == 0) == 0; }
LT_INLINE void __syncwarp(unsigned mask = ~0u) { lt_sync_warp(mask); }
[[noreturn]] LT_INLINE void __trap() { lt_trap("__trap() was called"); }
[[noreturn]] LT_INLINE void __brkpt() { lt_trap("__brkpt() was called"); }
LT_INLINE void __prof_trigger(int) {}

LT_INLINE unsigned __activemask() { return lt_active_lanes(); }
LT_INLINE unsigned __ballot_sync(unsigned mask, int vote) { return lt_ballot(mask, vote != 0); }
LT_INLINE int __any_sync(unsigned mask, int vote) { return lt_ballot(mask, vote != 0) != 0; }
LT_INLINE int __all_sync(unsigned mask, int vote) { return lt_ballot(mask, vote == 0) == 0; }
LT_INLINE int __uni_sync(unsigned mask, int vote) { return __all_sync(mask, vote) | !__any_sync(mask, vote); }

// A launch that may overlap the one before it simply follows it here.
LT_INLINE void cudaGridDependencySynchronize() {}
LT_INLINE void cudaTriggerProgrammaticLaunchCompletion() {}

#define LT_SHUFFLE(name, Lane, shuffle) \
  template <class T> \
  LT_INLINE T name(unsigned mask, T value, Lane lane, int width = 32) \
      LT_ONLY_IF(__is_convertible(T, float) || lt::kSmallFloat<T>, \
                 "CUDA's " #name " takes only numbers. Shuffle each member of a struct, and a pointer as an integer") { \
    return lt::shuffle(mask, value, lane, width); \
  }
LT_SHUFFLE(__shfl_sync, int, shuffle_from) LT_SHUFFLE(__shfl_xor_sync, int, shuffle_xor)
LT_SHUFFLE(__shfl_up_sync, unsigned, shuffle_up) LT_SHUFFLE(__shfl_down_sync, unsigned, shuffle_down)

template <class T> LT_INLINE unsigned __match_any_sync(unsigned mask, T value) {
  const auto note = [=](unsigned all, T other, unsigned lane) { return all | unsigned(other == value) << lane; };
  return lt::over_lanes(mask, value, 0u, note);
}
template <class T> LT_INLINE unsigned __match_all_sync(unsigned mask, T value, int* is_same) {
  *is_same = __match_any_sync(mask, value) == lt_ballot(mask, 1);
  return *is_same ? mask : 0;
}
#define LT_WARP_REDUCE(T, name, start, fold) \
  LT_INLINE T __reduce_##name##_sync(unsigned mask, T value) { \
    return lt::over_lanes(mask, value, T(start), [](T a, T b, unsigned) { return fold; }); \
  }
#define LT_WARP_ARITHMETIC(T) \
  LT_WARP_REDUCE(T, add, 0, a + b) LT_WARP_REDUCE(T, min, value, b < a ? b : a) \
  LT_WARP_REDUCE(T, max, value, a < b ? b : a)
LT_WARP_ARITHMETIC(int) LT_WARP_ARITHMETIC(uint)
LT_WARP_REDUCE(uint, and, value, a & b) LT_WARP_REDUCE(uint, or, 0, a | b) LT_WARP_REDUCE(uint, xor, 0, a ^ b)
