// CUB's warp and block reduce, and block load and store. As in CUB, only the first thread has a reduction's result,
// and a block's storage needs a barrier before it is used again.
#pragma once
#pragma clang system_header

#include <cuda/std/functional>
#include <limits>
#include <type_traits>

#include "lt_standard.h"

#define CUB_VERSION 200302

LT_LIBRARY_BEGIN
namespace cub {

template <class Key_, class Value_> struct KeyValuePair {
  using Key = Key_;
  using Value = Value_;
  Key key;
  Value value;
  KeyValuePair() = default;
  LT_INLINE KeyValuePair(const Key& key, const Value& value) : key(key), value(value) {}
};

#define LT_CUB_OPERATOR(name, result) \
  struct name { template <class T> LT_INLINE T operator()(const T& a, const T& b) const { return result; } };
LT_CUB_OPERATOR(Sum, a + b) LT_CUB_OPERATOR(Max, b > a ? b : a) LT_CUB_OPERATOR(Min, b < a ? b : a)
LT_CUB_OPERATOR(ArgMax, b.value > a.value || (b.value == a.value && b.key < a.key) ? b : a)
LT_CUB_OPERATOR(ArgMin, b.value < a.value || (b.value == a.value && b.key < a.key) ? b : a)

template <class T, int Lanes = 32, int = 0> struct WarpReduce {
  static_assert(Lanes > 0 && Lanes <= 32 && !(Lanes & (Lanes - 1)), "a warp here has 1, 2, 4, 8, 16 or 32 lanes");
  struct TempStorage {};
  LT_INLINE WarpReduce(TempStorage&) {}
  template <class Fold> LT_INLINE T Reduce(T value, Fold fold, int valid = Lanes) {
#ifndef LT_SERIAL
    for (int by = 1; by < Lanes; by *= 2) {
      const T later = lt::shuffle_down(lt::tile_mask(Lanes), value, by, Lanes);
      if (int(lt::lane() % Lanes) + by < min(valid, Lanes)) value = fold(value, later);
    }
#endif
    return value;
  }
  LT_INLINE T Sum(T value, int valid = Lanes) { return Reduce(value, cub::Sum(), valid); }
};

enum BlockReduceAlgorithm { BLOCK_REDUCE_RAKING_COMMUTATIVE_ONLY, BLOCK_REDUCE_RAKING, BLOCK_REDUCE_WARP_REDUCTIONS };

template <class T, int X, BlockReduceAlgorithm = BLOCK_REDUCE_WARP_REDUCTIONS, int Y = 1, int Z = 1, int = 0>
class BlockReduce {
  static constexpr int kThreads = X * Y * Z;

 public:
  struct TempStorage { alignas(T) char of_warps[(kThreads + 31) / 32 * sizeof(T)]; };  // T may have a constructor
  LT_INLINE BlockReduce() : BlockReduce(own_storage()) {}
  LT_INLINE BlockReduce(TempStorage& storage) : of_warps_(reinterpret_cast<T*>(storage.of_warps)) {}

  template <class Fold> LT_INLINE T Reduce(T value, Fold fold, int valid = kThreads) {
#ifndef LT_SERIAL
    const int rank = lt::rank_in_block();
    valid = min(valid, kThreads);
    if (valid > int(lt::block_threads())) lt_trap("cub::BlockReduce expects more threads than the block has");
    typename WarpReduce<T>::TempStorage none;
    value = WarpReduce<T>(none).Reduce(value, fold, valid - rank / 32 * 32);
    if (rank % 32 == 0) of_warps_[rank / 32] = value;
    __syncthreads();
    for (int warp = 1; rank == 0 && warp * 32 < valid; ++warp) value = fold(value, of_warps_[warp]);
#endif
    return value;
  }
  template <int Items, class Fold> LT_INLINE T Reduce(T (&items)[Items], Fold fold) {
    T value = items[0];
    for (int item = 1; item < Items; ++item) value = fold(value, items[item]);
    return Reduce(value, fold);
  }
  LT_INLINE T Sum(T value, int valid = kThreads) { return Reduce(value, cub::Sum(), valid); }
  template <int Items> LT_INLINE T Sum(T (&items)[Items]) { return Reduce(items, cub::Sum()); }

 private:
  static LT_INLINE TempStorage& own_storage() {
    __shared__ TempStorage storage;
    return storage;
  }
  T* of_warps_;
};

#define LT_CUB_ALGORITHMS(P) \
  P##DIRECT, P##STRIPED, P##VECTORIZE, P##TRANSPOSE, P##WARP_TRANSPOSE, P##WARP_TRANSPOSE_TIMESLICED
enum BlockLoadAlgorithm { LT_CUB_ALGORITHMS(BLOCK_LOAD_) };
enum BlockStoreAlgorithm { LT_CUB_ALGORITHMS(BLOCK_STORE_) };

// Each thread moves its own items. An algorithm decides only which those are, and who is waited for.
template <int Threads, int Items, BlockLoadAlgorithm Algorithm> struct BlockTransfer {
  struct TempStorage {};
  LT_INLINE BlockTransfer() {}
  LT_INLINE BlockTransfer(TempStorage&) {}

 protected:
  template <class Move> static LT_INLINE void each_item(Move move) {
    const int rank = lt::rank_in_block();
    for (int item = 0; item < Items; ++item) {
      move(item, Algorithm == BLOCK_LOAD_STRIPED ? item * Threads + rank : rank * Items + item);
    }
  }
  static LT_INLINE void exchange() {
    if (Algorithm == BLOCK_LOAD_WARP_TRANSPOSE) __syncwarp();
    if (Algorithm == BLOCK_LOAD_TRANSPOSE || Algorithm == BLOCK_LOAD_WARP_TRANSPOSE_TIMESLICED) __syncthreads();
  }
};

template <class T, int X, int Items, BlockLoadAlgorithm Algorithm = BLOCK_LOAD_DIRECT, int Y = 1, int Z = 1>
struct BlockLoad : BlockTransfer<X * Y * Z, Items, Algorithm> {
  using BlockTransfer<X * Y * Z, Items, Algorithm>::BlockTransfer;
  template <class From> LT_INLINE void Load(From from, T (&items)[Items], int valid = X * Y * Z * Items) {
    this->each_item([&](int item, int at) { if (at < valid) items[item] = from[at]; });
    this->exchange();
  }
  template <class From, class Fill> LT_INLINE void Load(From from, T (&items)[Items], int valid, Fill fill) {
    for (T& item : items) item = fill;
    Load(from, items, valid);
  }
};

template <class T, int X, int Items, BlockStoreAlgorithm Algorithm = BLOCK_STORE_DIRECT, int Y = 1, int Z = 1>
struct BlockStore : BlockTransfer<X * Y * Z, Items, BlockLoadAlgorithm(Algorithm)> {
  using BlockTransfer<X * Y * Z, Items, BlockLoadAlgorithm(Algorithm)>::BlockTransfer;
  template <class To> LT_INLINE void Store(To to, T (&items)[Items], int valid = X * Y * Z * Items) {
    this->exchange();
    this->each_item([&](int item, int at) { if (at < valid) to[at] = items[item]; });
  }
};

}  // namespace cub
LT_LIBRARY_END
