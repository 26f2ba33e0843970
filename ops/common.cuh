// What the shipped kernels share.
//
// They stay right up to the last value of index_t by one habit: a block finds its first element in index_t and
// counts from there in int, so no counter ever steps past the end.
//
// LT_SERIAL is defined where cpu runs a kernel with one thread per block.
#pragma once
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#ifdef LT_SERIAL
#define UNROLL
constexpr bool kSerial = true;
#else
#define UNROLL _Pragma("unroll")
constexpr bool kSerial = false;
#endif

#define DEVICE __device__ __forceinline__

constexpr unsigned kAllLanes = 0xffffffffu;

template <bool kFirst, class A, class B> struct Choose {
  using type = A;
};
template <class A, class B> struct Choose<false, A, B> {
  using type = B;
};

// The type in which arithmetic on T is done.
template <class T> struct MathType {
  using type = T;
};
template <> struct MathType<__half> {
  using type = float;
};
template <> struct MathType<__nv_bfloat16> {
  using type = float;
};
template <class T> using Math = typename MathType<T>::type;

// Data movers see only bytes, so one kernel serves every dtype, and several elements can go as one word.
template <int kBytes> struct Word;
template <> struct Word<1> {
  unsigned char bits;
};
template <> struct Word<2> {
  unsigned short bits;
};
template <> struct Word<4> {
  unsigned bits;
};
template <> struct Word<8> {
  unsigned long long bits;
};
template <> struct Word<16> {
  uint4 bits;
};

template <class A, class B> DEVICE A lesser(A a, B b) { return b < a ? A(b) : a; }

// This block's share of `total` elements, where each block takes `per_block`.
struct Share {
  index_t first;
  int count;
  DEVICE Share(index_t total, int per_block)
      : first(index_t(blockIdx.x) * per_block), count(lesser(per_block, total - first)) {}
};

// store(i, load(i)) for the i below `count` that fall to this thread along x. Loads go out in batches, since a
// GPU needs several per thread in flight to fill its memory bus.
template <int kBatch = 4, class Load, class Store>
DEVICE void transfer(int count, Load load, Store store) {
  if constexpr (kSerial) {
    for (int i = 0; i < count; ++i) store(i, load(i));
  } else {
    const int step = blockDim.x;
    for (int i = threadIdx.x; i < count; i += kBatch * step) {
      decltype(load(0)) held[kBatch];
      UNROLL
      for (int j = 0; j < kBatch; ++j) {
        if (i + j * step < count) held[j] = load(i + j * step);
      }
      UNROLL
      for (int j = 0; j < kBatch; ++j) {
        if (i + j * step < count) store(i + j * step, held[j]);
      }
    }
  }
}

#ifdef LT_SERIAL
// An output this large would only push the inputs out of the cache.
DEVICE bool worth_streaming(double bytes) { return bytes >= 1 << 24; }

// A copy whose whole cache lines bypass the cache, which saves reading each line before it is overwritten.
DEVICE void write_bytes(void* to, const void* from, int bytes, bool streaming) {
  using Line [[gnu::vector_size(64)]] = long long;
  char* target = static_cast<char*>(to);
  const char* source = static_cast<const char*>(from);
  int done = 0;
  if (streaming) {
    done = lesser(bytes, -reinterpret_cast<unsigned long long>(to) % 64);
    if (done) __builtin_memcpy(target, source, done);
    for (Line line; done + 64 <= bytes; done += 64) {
      __builtin_memcpy(&line, source + done, 64);
      __builtin_nontemporal_store(line, reinterpret_cast<Line*>(target + done));
    }
  }
  if (done < bytes) __builtin_memcpy(target + done, source + done, bytes - done);
}
#endif

// Asks a CPU for bytes that will be read soon, so that arithmetic and memory overlap. They need not exist.
DEVICE void read_ahead(const void* from, int ahead, int bytes) {
#ifdef LT_SERIAL
  for (int at = 0; at < bytes; at += 64) __builtin_prefetch(static_cast<const char*>(from) + ahead + at, 0, 2);
#endif
}

// Copies this thread's share of `count` words, which are part of an output of `total`.
template <int kBytes>
DEVICE void copy_words(Word<kBytes>* to, const Word<kBytes>* from, int count, index_t total) {
#ifdef LT_SERIAL
  if (count * kBytes >= 512) return write_bytes(to, from, count * kBytes, worth_streaming(double(total) * kBytes));
#endif
  transfer(count, [&](int i) { return from[i]; }, [&](int i, Word<kBytes> word) { to[i] = word; });
}

// Division by a multiplication and a shift, for dividends that are not negative. A GPU has no divider, and its
// 64-bit division routine is the usual reason why int64 builds are slow.
struct Divisor {
  using Unsigned = Choose<sizeof(index_t) == 4, unsigned, unsigned long long>::type;
  index_t value;
  Unsigned magic;
  index_t shift;

  DEVICE index_t quotient(index_t dividend) const {
    const Unsigned n = dividend;
    if constexpr (sizeof(index_t) == 4) return (__umulhi(n, magic) + n) >> shift;
    else return (__umul64hi(n, magic) + n) >> shift;
  }
};

// Turns a flat position into an offset in each of several strided operands. The innermost axis comes first.
template <int kOperands>
struct Axes {
  static constexpr int kMaxRank = 8;
  index_t rank;
  struct {
    Divisor extent;
    index_t stride[kOperands];
  } axis[kMaxRank];

  DEVICE void locate(index_t position, index_t (&offset)[kOperands]) const {
    UNROLL
    for (int o = 0; o < kOperands; ++o) offset[o] = 0;
    UNROLL
    for (int d = 0; d < kMaxRank; ++d) {
      if (d >= rank) break;
      const index_t rest = d + 1 < rank ? axis[d].extent.quotient(position) : 0;
      const index_t coordinate = position - rest * axis[d].extent.value;
      UNROLL
      for (int o = 0; o < kOperands; ++o) offset[o] += coordinate * axis[d].stride[o];
      position = rest;
    }
  }
};

// The rows of an (outer, length, inner) tensor that run along its middle axis.
struct Rows {
  index_t length;
  Divisor inner;
  DEVICE index_t start(index_t row, index_t row_length) const {
    const index_t outer = inner.quotient(row);
    return outer * row_length * inner.value + (row - outer * inner.value);
  }
  DEVICE index_t start(index_t row) const { return start(row, length); }
};

// A matrix cut into one tile per block. threadIdx.y walks a tile's rows and threadIdx.x its columns, so whatever
// must be divided is divided once a row.
struct Tiling {
  index_t rows, cols, tile_rows, tile_cols;
  Divisor tiles_across;
};

struct Tile {
  index_t row, col;
  int rows, cols;
  DEVICE explicit Tile(const Tiling& t) {
    const index_t block = blockIdx.x, down = t.tiles_across.quotient(block);
    row = down * t.tile_rows;
    col = (block - down * t.tiles_across.value) * t.tile_cols;
    rows = lesser(t.tile_rows, t.rows - row);
    cols = lesser(t.tile_cols, t.cols - col);
  }
};
