// softmax and layer_norm. A team of threads holds a row in registers, so it is read once.
// A longer row is cut into parts and takes three launches: the parts' statistics, the row's, and the output.
#include "packs.cuh"

constexpr int kLongestPart = 16384, kPerThread = kSerial ? kLongestPart : 16;
enum Pass { kWhole, kMeasureParts, kApplyToParts };

// How rows lie in memory. kWide ones are contiguous and aligned, and are loaded 16 bytes at a time. kColumns run along
// an axis other than the last, so what is contiguous is the same place in neighbouring rows.
enum Layout { kContiguous, kWide, kColumns };

// threadIdx.x always follows the memory, which coalesces a warp's accesses: along a row, or across columns.
template <int kLayout>
struct Team {
  static DEVICE int member() { return kLayout == kColumns ? threadIdx.y : threadIdx.x; }
  static DEVICE int size() { return kLayout == kColumns ? blockDim.y : blockDim.x; }
  static DEVICE int number() { return kLayout == kColumns ? threadIdx.x : threadIdx.y; }
};

// softmax: the maximum, and the sum of exp(x - maximum). layer_norm: the mean, and the sum of squared deviations.
struct Statistics {
  double centre, spread;
};

struct Add {
  template <class V> DEVICE V operator()(V a, V b) const { return a + b; }
};
struct Larger {
  template <class V> DEVICE V operator()(V a, V b) const { return b > a ? b : a; }
};

// Every thread of the team gets the result. A team of more than a warp has its block to itself.
template <class V, class Op>
DEVICE V across_team(V value, Op op, V* of_warp) {
  if constexpr (kSerial) return value;
  for (int apart = lesser(32, blockDim.x) / 2; apart > 0; apart /= 2)
    value = op(value, __shfl_xor_sync(kAllLanes, value, apart));
  if (blockDim.x <= 32) return value;
  if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = value;
  __syncthreads();
  value = of_warp[0];
  for (int warp = 1; warp < blockDim.x / 32; ++warp) value = op(value, of_warp[warp]);
  return value;
}

// The same for a team that lies along y, and whose size is a power of two. `staging` has a place for each thread.
template <class V, class Op>
DEVICE V down_column(V value, Op op, V* staging) {
  if constexpr (kSerial) return value;
  V* column = staging + threadIdx.x;
  const int member = threadIdx.y, pitch = blockDim.x;
  column[member * pitch] = value;
  __syncthreads();
  for (int half = blockDim.y / 2; half > 0; half /= 2) {
    if (member < half) column[member * pitch] = op(column[member * pitch], column[(member + half) * pitch]);
    __syncthreads();
  }
  return column[0];
}

// x = exp(x - centre). `x` is aligned, and has room for a whole number of vectors.
template <class M>
DEVICE void exponentiate_on_host(M* x, int count, M centre) {
#ifdef HAS_LIBMVEC
  for (int j = count; j % kPackLanes<M>; ++j) x[j] = centre;
  for (int j = 0; j < count; j += kPackLanes<M>) {
    Vector<M>& lanes = reinterpret_cast<Vector<M>&>(x[j]);
    lanes = vector_exp(lanes - centre);
  }
#else
  for (int j = 0; j < count; ++j) x[j] = exp(x[j] - centre);
#endif
}

// A thread's share of one part.
template <class T, int kLayout>
struct Held {
  using M = Math<T>;
  static constexpr int kLanes = kLayout == kWide && !kSerial ? kPackLanes<T> : 1;
  alignas(kVectorBytes) M x[kPerThread];
  const T* source;
  int count;

  // Calls visit(j, place) for each pack: x[j] holds the part's element `place`.
  template <class Visit>
  DEVICE void each_pack(Visit visit) const {
    const int held = count;  // read once: a store to x might change `count`, for all the compiler knows
    UNROLL
    for (int j = 0; j < (kSerial ? held : kPerThread); j += kLanes) {
      const int place = j * Team<kLayout>::size() + Team<kLayout>::member() * kLanes;
      if (!kSerial && place >= held) break;  // stepping over it would keep a flag for each pack, and spill registers
      visit(j, place);
    }
  }

  static DEVICE Pack<M, kLanes> load(const T* at) { return convert<M>(*reinterpret_cast<const Pack<T, kLanes>*>(at)); }

  DEVICE Held(const T* part, index_t stride, int count) : source(part), count(count) {
    // A GPU sends out every load before it converts the first, since a conversion waits for its load.
    Pack<T, kLanes> stored[kSerial ? 1 : kPerThread / kLanes];
    if constexpr (!kSerial) {
      each_pack([&](int j, int place) {
        stored[j / kLanes] = *reinterpret_cast<const Pack<T, kLanes>*>(part + place * stride);
      });
    }
    each_pack([&](int j, int place) {
      const Pack<M, kLanes> loaded = kSerial ? load(part + place * stride) : convert<M>(stored[j / kLanes]);
      UNROLL
      for (int l = 0; l < kLanes; ++l) x[j + l] = loaded.lane[l];
    });
  }

  template <class Op, class Term>
  DEVICE M fold(M start, Op op, Term term) const {
    if constexpr (kSerial) {
      constexpr int kChains = 64;
      M chain[kChains];
      for (int j = 0; j < kChains; ++j) chain[j] = start;
      int done = 0;
      for (; done + kChains <= count; done += kChains) {
        for (int j = 0; j < kChains; ++j) chain[j] = op(chain[j], term(x[done + j]));
      }
      for (int j = 0; j < count - done; ++j) chain[j] = op(chain[j], term(x[done + j]));
#pragma unroll
      for (int half = kChains / 2; half > 0; half /= 2) {
        for (int j = 0; j < half; ++j) chain[j] = op(chain[j], chain[j + half]);
      }
      return chain[0];
    }
    each_pack([&](int j, int) {
      UNROLL
      for (int l = 0; l < kLanes; ++l) start = op(start, term(x[j + l]));
    });
    return start;
  }

  // Stores finish(j, place), a pack of results, for each pack. The whole output has `total` elements.
  template <class Finish>
  DEVICE void store(T* part, index_t stride, double total, Finish finish) const {
#ifdef LT_SERIAL
    if (stride == 1) {
      constexpr int kChunk = 128;
      alignas(64) T results[kChunk];
      for (int at = 0; at < count; at += kChunk) {
        const int length = lesser(kChunk, count - at);
        read_ahead(source + at, count * sizeof(T), length * sizeof(T));  // the next row
        for (int j = 0; j < length; ++j) results[j] = T(finish(at + j, at + j).lane[0]);
        write_bytes(part + at, results, length * sizeof(T),
                    count * sizeof(T) % 64 == 0 && worth_streaming(total * sizeof(T)));
      }
      return;
    }
#endif
    each_pack([&](int j, int place) {
      *reinterpret_cast<Pack<T, kLanes>*>(part + place * stride) = convert<T>(finish(j, place));
    });
  }

  DEVICE void exponentiate(M centre) {
    if constexpr (kSerial) return exponentiate_on_host(x, count, centre);
    each_pack([&](int j, int) {
      UNROLL
      for (int l = 0; l < kLanes; ++l) x[j + l] = exp(x[j + l] - centre);
    });
  }
};

// How rows are cut. Parts are numbered through all the rows.
struct Parts {
  Rows rows;
  Divisor row_count, per_row;
  index_t part_length, total;
};

struct Part {
  index_t number, row, begin, start;
  int count;
  // Teams past the end repeat the last part, so that they can take part in the shuffles and barriers.
  DEVICE Part(const Parts& parts, const Share& share, int team, int layout) {
    const index_t turn = share.first + lesser(team, share.count - 1);
    index_t within_row;
    if (layout == kColumns) {  // neighbouring teams take the same part of neighbouring rows
      within_row = parts.row_count.quotient(turn);
      row = turn - within_row * parts.row_count.value;
    } else {
      row = parts.per_row.quotient(turn);
      within_row = turn - row * parts.per_row.value;
    }
    number = row * parts.per_row.value + within_row;
    begin = within_row * parts.part_length;
    start = parts.rows.start(row) + begin * parts.rows.inner.value;
    count = lesser(parts.part_length, parts.rows.length - begin);
  }
};

// A GPU's compiler must see that this is 1: around a real loop it keeps every place's offset in a register, and spills.
DEVICE int parts_per_team(const Share& share) { return kSerial ? share.count : 1; }

DEVICE float minus_infinity() { return __int_as_float(-0x800000); }

// A part that is all -inf must count for nothing, where -inf - -inf would spoil its row.
template <class M> DEVICE M finite_centre(M maximum) { return maximum == minus_infinity() ? 0 : maximum; }

template <class T, int kLayout, int kPass>
__global__ void __launch_bounds__(1024, 1)
    softmax(T* __restrict__ out, const T* __restrict__ data, Statistics* statistics, Parts parts, int per_block) {
  using Row = Held<T, kLayout>;
  using M = Math<T>;
  __shared__ M staging[2][kLayout == kColumns ? 1024 : 32];
  const auto of_team = [](M value, auto op, M* places) {
    return kLayout == kColumns ? down_column(value, op, places) : across_team(value, op, places);
  };
  const Share share(parts.total, per_block);
  const index_t stride = kLayout == kColumns ? parts.rows.inner.value : 1;
  for (int i = 0; i < parts_per_team(share); ++i) {
    const int team = Team<kLayout>::number() + i;
    const Part part(parts, share, team, kLayout);
    Row row(data + part.start, stride, part.count);
    const auto same = [](M x) { return x; };
    const M top = kPass == kApplyToParts
                      ? M(statistics[part.row].centre)
                      : of_team(row.fold(minus_infinity(), Larger(), same), Larger(), staging[0]);
    row.exponentiate(finite_centre(top));
    const M total = kPass == kApplyToParts ? M(statistics[part.row].spread)
                                           : of_team(row.fold(0, Add(), same), Add(), staging[1]);
    if (team >= share.count) continue;
    if constexpr (kPass == kMeasureParts) {
      if (Team<kLayout>::member() == 0) statistics[part.number] = {top, total};
    } else {
      const M scale = 1 / total;
      row.store(out + part.start, stride, double(parts.total) * parts.part_length, [&](int j, int) {
        Pack<M, Row::kLanes> y;
        UNROLL
        for (int l = 0; l < Row::kLanes; ++l) y.lane[l] = row.x[j + l] * scale;
        return y;
      });
    }
  }
}

#ifdef LT_SERIAL
// softmax of kColumns for a CPU, whose vectors lie across the columns as a warp does. The host has put more than half
// of kWidth columns side by side, so their parts fit.
template <class T, int kPass>
__global__ void softmax_columns_on_host(T* __restrict__ out, const T* __restrict__ data, Statistics* statistics,
                                        Parts parts, int per_block) {
  using M = Math<T>;
  constexpr int kWidth = 16;
  using Lanes [[gnu::vector_size(kWidth * sizeof(M))]] = M;
  using Totals [[gnu::vector_size(kWidth * sizeof(double))]] = double;
  Lanes x[kLongestPart / kWidth];
  const Share share(parts.total, per_block);
  const index_t inner = parts.rows.inner.value;
  for (int team = 0, width; team < share.count; team += width) {
    const Part first(parts, share, team, kColumns);
    width = lesser(lesser(kWidth, share.count - team), inner - first.row % inner);
    // Lanes past `width` are never stored. They hold whatever follows in the tensor, or zeros at its very end.
    const index_t last_whole_load = parts.row_count.value * parts.rows.length - kWidth;
    Lanes top = Lanes{} + M(minus_infinity());
    for (int i = 0; i < first.count; ++i) {
      const index_t at = first.start + i * inner;
      Pack<T, kWidth> loaded = {};
      if (at <= last_whole_load) __builtin_memcpy(&loaded, data + at, sizeof(loaded));
      else __builtin_memcpy(&loaded, data + at, width * sizeof(T));
      x[i] = __builtin_bit_cast(Lanes, convert<M>(loaded));
      top = x[i] > top ? x[i] : top;
    }
    Totals total = {};
    if constexpr (kPass == kApplyToParts) {
      for (int c = 0; c < width; ++c) {
        top[c] = M(statistics[first.row + c].centre);
        total[c] = statistics[first.row + c].spread;
      }
    }
    const Lanes centre = top == M(minus_infinity()) ? 0 : top;
    for (int i = 0; i < first.count; ++i) x[i] -= centre;
    exponentiate_on_host(reinterpret_cast<M*>(x), first.count * kWidth, M(0));
    if constexpr (kPass != kApplyToParts) {
      for (int i = 0; i < first.count; ++i) total += __builtin_convertvector(x[i], Totals);
    }
    if constexpr (kPass == kMeasureParts) {
      for (int c = 0; c < width; ++c) statistics[first.number + c * parts.per_row.value] = {top[c], total[c]};
    } else {
      const Lanes scale = __builtin_convertvector(1 / total, Lanes);
      for (int i = 0; i < first.count; ++i) {
        const Pack<T, kWidth> results = convert<T>(__builtin_bit_cast(Pack<M, kWidth>, x[i] * scale));
        T* to = out + first.start + i * inner;
        if (width == kWidth) __builtin_memcpy(to, &results, sizeof(results));
        else __builtin_memcpy(to, &results, width * sizeof(T));
      }
    }
  }
}
#endif

// The mean is kept as a rounded estimate plus a correction, so a mean that dwarfs the spread costs no accuracy.
template <class T, int kLayout, int kPass>
__global__ void __launch_bounds__(1024, 1)
    layer_norm(T* __restrict__ out, const T* __restrict__ data, Statistics* statistics, Parts parts, int per_block,
               const T* __restrict__ gamma, const T* __restrict__ beta, float eps) {
  using Row = Held<T, kLayout>;
  using M = Math<T>;
  __shared__ M staging[3][32];
  const Share share(parts.total, per_block);
  for (int i = 0; i < parts_per_team(share); ++i) {
    const int team = Team<kLayout>::number() + i;
    const Part part(parts, share, team, kLayout);
    const Row row(data + part.start, 1, part.count);
    M estimate, correction, variance;
    if constexpr (kPass == kApplyToParts) {
      estimate = M(statistics[part.row].centre);
      correction = M(statistics[part.row].centre - estimate);
      variance = M(statistics[part.row].spread / parts.rows.length);
    } else {
      const M share_of_one = M(1) / part.count;
      estimate = across_team(row.fold(0, Add(), [](M x) { return x; }), Add(), staging[0]) * share_of_one;
      const M excess = row.fold(0, Add(), [&](M x) { return x - estimate; });
      const M squares = row.fold(0, Add(), [&](M x) { return (x - estimate) * (x - estimate); });
      correction = across_team(excess, Add(), staging[1]) * share_of_one;
      variance = Larger()(across_team(squares, Add(), staging[2]) * share_of_one - correction * correction, M(0));
    }
    if (team >= share.count) continue;
    if constexpr (kPass == kMeasureParts) {
      if (threadIdx.x == 0) statistics[part.number] = {double(estimate) + correction, double(variance) * part.count};
    } else {
      const M scale = 1 / sqrt(variance + eps);
      row.store(out + part.start, 1, double(parts.total) * parts.part_length, [&](int j, int place) {
        const auto gain = Row::load(gamma + part.begin + place), offset = Row::load(beta + part.begin + place);
        Pack<M, Row::kLanes> y;
        UNROLL
        for (int l = 0; l < Row::kLanes; ++l) {
          y.lane[l] = (row.x[j + l] - estimate - correction) * scale * gain.lane[l] + offset.lane[l];
        }
        return y;
      });
    }
  }
}

// A block per row joins the statistics of its parts.
template <bool kSoftmax>
__global__ void join_parts(Statistics* __restrict__ of_rows, const Statistics* __restrict__ of_parts, Parts parts) {
  __shared__ double staging[2][32];
  const index_t count = parts.per_row.value;
  const Statistics* mine = of_parts + index_t(blockIdx.x) * count;
  const auto size = [&](index_t p) {
    return double(lesser(parts.part_length, parts.rows.length - p * parts.part_length));
  };
  double centre = kSoftmax ? minus_infinity() : 0, spread = 0;
  for (index_t p = threadIdx.x; p < count; p += blockDim.x) {
    centre = kSoftmax ? Larger()(centre, mine[p].centre) : centre + (mine[p].centre - mine[0].centre) * size(p);
  }
  centre = kSoftmax ? across_team(centre, Larger(), staging[0])
                    : mine[0].centre + across_team(centre, Add(), staging[0]) / parts.rows.length;
  for (index_t p = threadIdx.x; p < count; p += blockDim.x) {
    const double apart = mine[p].centre - (kSoftmax ? finite_centre(centre) : centre);
    spread += kSoftmax ? mine[p].spread * exp(apart) : mine[p].spread + apart * apart * size(p);
  }
  spread = across_team(spread, Add(), staging[1]);
  if (threadIdx.x == 0) of_rows[blockIdx.x] = {centre, spread};
}
