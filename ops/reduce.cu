// sum, max and argmax along one axis. A long axis is cut into parts, and a second launch reduces their results.
// Places within a part are ints, so the inner loops are the same in every build.
#include "ordering.cuh"

// The input is (outer, length, inner) and the output (outer, parts, inner).
struct Parts {
  index_t length, part_length;
  Divisor count;
};

template <class T>
struct Sum {
  using Value = typename Choose<Math<T>(0.5) != 0, double, long long>::type;
  static constexpr Value kStart = 0;
  static DEVICE Value of(T x) { return Math<T>(x); }
  static DEVICE void fold(Value& total, int&, Value next, int) { total += next; }
  static DEVICE void join(Value& total, int&, Value other, int) { total += other; }
  template <class Out>
  static DEVICE void finish(T*, Out* out, index_t to, Value total, const T*, index_t) {
    out[to] = Out(Math<Out>(total));
  }
};

// The first maximum. `fold` meets places in order, and `join` in any order.
template <class T>
struct Maximum {
  using Value = Key<T>;
  static constexpr Value kStart = kLowestKey<T>;
  static DEVICE Value of(T x) { return key_of(x); }
  static DEVICE void fold(Value& best, int& where, Value next, int at) {
    where = next > best ? at : where;
    best = next > best ? next : best;
  }
  static DEVICE void join(Value& best, int& where, Value other, int at) {
    where = (other > best) | ((other == best) & (at < where)) ? at : where;
    best = other > best ? other : best;
  }
  template <class Out>
  static DEVICE void finish(T* values, Out* indices, index_t to, Value, const T* winner, index_t index) {
    if (values) values[to] = *winner;
    if (indices) indices[to] = Out(index);
  }
};

// The part that makes row `number` of the output.
struct Part {
  index_t begin, first_row;
  int count;
  DEVICE Part(const Parts& parts, index_t number) {
    const index_t outer = parts.count.quotient(number);
    begin = (number - outer * parts.count.value) * parts.part_length;
    first_row = outer * parts.length + begin;
    count = lesser(parts.part_length, parts.length - begin);
  }
};

// For inner == 1. A team of blockDim.x threads, at most a warp, reduces each part.
// Where `data` holds earlier maxima, `origins` has their indices.
template <template <class> class Reducer, class T, class Out>
__global__ void reduce_rows(T* values, Out* out, const T* __restrict__ data, const index_t* __restrict__ origins,
                            Parts parts, index_t outputs, int per_block) {
  using R = Reducer<T>;
  constexpr int kBatch = kSerial ? 64 : 8, kChains = kSerial ? kBatch : 1;
  const Share share(outputs, per_block);
  const int lanes = blockDim.x, lane = threadIdx.x;
  for (int r = threadIdx.y; r < (kSerial ? share.count : per_block); r += blockDim.y) {
    const index_t number = share.first + lesser(r, share.count - 1);  // idle teams still take part in the shuffles
    const Part part(parts, number);
    const T* row = data + part.first_row;
    typename R::Value best = R::kStart;
    int where = 0, done = 0;
    if (part.count >= kBatch * lanes) {
      typename R::Value chain[kChains];
      int chain_where[kChains];
      UNROLL
      for (int j = 0; j < kChains; ++j) chain[j] = R::kStart, chain_where[j] = 0;
      for (; done + kBatch * lanes <= part.count; done += kBatch * lanes) {
        read_ahead(row + done, 4096, kBatch * sizeof(T));
        UNROLL
        for (int j = 0; j < kBatch; ++j) {
          const int at = done + j * lanes + lane;
          R::fold(chain[j % kChains], chain_where[j % kChains], R::of(row[at]), at);
        }
      }
#pragma unroll
      for (int half = kChains / 2; half > 0; half /= 2) {
        for (int j = 0; j < half; ++j) R::join(chain[j], chain_where[j], chain[j + half], chain_where[j + half]);
      }
      best = chain[0], where = chain_where[0];
    }
    for (int at = done + lane; at < part.count; at += lanes) R::fold(best, where, R::of(row[at]), at);
    for (int apart = lanes / 2; apart > 0; apart /= 2) {
      R::join(best, where, __shfl_xor_sync(kAllLanes, best, apart), __shfl_xor_sync(kAllLanes, where, apart));
    }
    if (lane == 0 && r < share.count) {
      R::finish(values, out, number, best, row + where, origins ? origins[part.first_row + where] : part.begin + where);
    }
  }
}

// For inner > 1. The output is the tiled matrix, and a thread walks down its columns.
template <template <class> class Reducer, class T, class Out>
__global__ void reduce_columns(T* values, Out* out, const T* __restrict__ data, const index_t* __restrict__ origins,
                               Parts parts, Tiling tiling) {
  using R = Reducer<T>;
  constexpr int kBatch = kSerial ? 1024 : 4, kRows = kSerial ? 8 : 2;  // several rows keep the memory bus full
  const Tile tile(tiling);
  const int step = blockDim.x;
  for (int r = threadIdx.y; r < tile.rows; r += blockDim.y) {
    const Part part(parts, tile.row + r);
    for (int c = threadIdx.x; c < tile.cols; c += kBatch * step) {
      const index_t top = part.first_row * tiling.cols + tile.col + c;
      const int left = tile.cols - c, batch = kSerial ? lesser(kBatch, left) : kBatch;
      typename R::Value best[kBatch];
      int where[kBatch];
      UNROLL
      for (int j = 0; j < batch; ++j) best[j] = R::kStart, where[j] = 0;
      int at = 0;
      for (; at + kRows <= part.count; at += kRows) {
        const T* rows = data + top + at * tiling.cols;
        UNROLL
        for (int j = 0; j < batch; ++j) {
#pragma unroll
          for (int i = 0; i < kRows; ++i) {
            if (j * step < left) R::fold(best[j], where[j], R::of(rows[i * tiling.cols + j * step]), at + i);
          }
        }
      }
      for (; at < part.count; ++at) {
        const T* row = data + top + at * tiling.cols;
        UNROLL
        for (int j = 0; j < batch; ++j) {
          if (j * step < left) R::fold(best[j], where[j], R::of(row[j * step]), at);
        }
      }
      UNROLL
      for (int j = 0; j < batch; ++j) {
        if (j * step >= left) continue;
        const index_t winner = top + where[j] * tiling.cols + j * step;
        R::finish(values, out, (tile.row + r) * tiling.cols + tile.col + c + j * step, best[j], data + winner,
                  origins ? origins[winner] : part.begin + where[j]);
      }
    }
  }
}
