// Selection for small k: sorted lists of the best k so far, in shared memory. Most elements cost one comparison.
#include "ordering.cuh"

// `count` lists of k values and k indices. The wider type goes first, which keeps both aligned.
template <class T>
struct Lists {
  T* values;
  index_t* indices;
  DEVICE Lists(unsigned char* pool, int count, int k) {
    const bool values_first = sizeof(T) > sizeof(index_t);
    values = reinterpret_cast<T*>(pool + (values_first ? 0 : count * k * sizeof(index_t)));
    indices = reinterpret_cast<index_t*>(pool + (values_first ? count * k * sizeof(T) : 0));
  }

  // Into the list that starts at `first`, from entry `last` upward. Elements come in index order, so a tie stays
  // behind.
  DEVICE void insert(int first, int stride, int last, T value, index_t index, Ranking<T> rank) const {
    int at = first + last * stride;
    for (; at > first && rank(value) > rank(values[at - stride]); at -= stride) {
      values[at] = values[at - stride];
      indices[at] = indices[at - stride];
    }
    values[at] = value;
    indices[at] = index;
  }
};

// A thread per row, for rows that are short or lie side by side. Shared memory: a list per thread.
template <class T, class Out>
__global__ void select_by_thread(T* values, Out* indices, T* mask, const T* __restrict__ data, Step step, index_t rows,
                                 int rows_per_block, int k) {
  extern __shared__ __align__(16) unsigned char pool[];
  const int threads = blockDim.x, mine = threadIdx.x;
  const Lists<T> lists(pool, threads, k);
  const Ranking<T> rank(step.descending);
  const Share share(rows, rows_per_block);
  for (int r = mine; r < share.count; r += threads) {
    const T* row = data + step.from.start(share.first + r);
    Key<T> floor = 0;
    for (index_t i = 0; i < step.from.length; ++i) {
      const T value = row[i * step.from.inner.value];
      if (i >= k && rank(value) <= floor) continue;
      const int last = lesser(k - 1, i);
      lists.insert(mine, threads, last, value, i, rank);
      floor = rank(lists.values[mine + last * threads]);
    }
    const Winners<T, Out> winners(values, indices, mask, step, share.first + r);
    for (int j = 0; j < k; ++j) winners.put(j, lists.values[mine + j * threads], lists.indices[mine + j * threads]);
  }
}

#ifdef LT_SERIAL
// On a CPU, a vector does the work of a warp's lanes.
template <class T> using Ranks [[gnu::vector_size(32 * sizeof(Key<T>))]] = Key<T>;

template <class T>
DEVICE Ranks<T> ranks_of(const T* first, index_t stride, Ranking<T> rank) {
  Ranks<T> ranks;
#pragma unroll
  for (int lane = 0; lane < 32; ++lane) ranks[lane] = rank(first[lane * stride]);
  return ranks;
}

template <class Conditions> DEVICE unsigned ballot(Conditions conditions) {
  using Bits [[clang::ext_vector_type(32)]] = bool;
  return __builtin_bit_cast(unsigned, __builtin_convertvector(conditions, Bits));
}
#endif

// A rank that at least k of the warp's first elements reach: the k-th highest of the maxima of 32 groups.
// Starting from it spares most insertions, which cost far more than this look ahead.
template <class T>
DEVICE Key<T> reached_by_k(const T* first, index_t stride, int per_group, int k, Ranking<T> rank) {
#ifdef LT_SERIAL
  Ranks<T> top = ranks_of(first, stride, rank), rivals = {};
  for (int i = 1; i < per_group; ++i)
    top = __builtin_elementwise_max(top, ranks_of(first + i * 32 * stride, stride, rank));
#pragma unroll
  for (int other = 0; other < 32; ++other) rivals -= top[other] >= top;  // true is -1
  return __builtin_reduce_max(rivals >= k ? top : kLowestKey<T>);
#else
  const int lane = threadIdx.x % 32;
  Key<T> top = rank(first[lane * stride]);
  for (int i = 1; i < per_group; ++i) top = max(top, rank(first[(i * 32 + lane) * stride]));
  int rivals = 0;
  for (int other = 0; other < 32; ++other) rivals += __shfl_sync(kAllLanes, top, other) >= top;
  Key<T> reached = rivals >= k ? top : kLowestKey<T>;
  for (int apart = 16; apart > 0; apart /= 2) reached = max(reached, __shfl_xor_sync(kAllLanes, reached, apart));
  return reached;
#endif
}

constexpr int kRowsToFillACpu = 32;

// A block per part of a row; the last part takes the remainder. Shared memory: a list per warp, and the host sees
// to it that each warp meets at least k elements. Where `data` holds earlier winners, `origins` has their indices.
// Without the bound of one block, the compiler spills registers to make room for a second.
template <class T, class Out, bool kContiguous>
__global__ void __launch_bounds__(1024, 1)
    select_by_block(T* values, Out* indices, T* mask, const T* __restrict__ data, Step step,
                    const index_t* __restrict__ origins, Divisor parts, index_t part_length, int k) {
  constexpr int kBatch = kSerial ? 32 : 8, kLanes = kSerial ? 1 : 32, kSpan = kBatch * kLanes;
  extern __shared__ __align__(16) unsigned char pool[];
  const int warps = blockDim.x / kLanes, warp = threadIdx.x / kLanes, lane = threadIdx.x % kLanes;
  const Lists<T> lists(pool, warps, k);
  const Ranking<T> rank(step.descending);
  const index_t row = parts.quotient(blockIdx.x), part = blockIdx.x - row * parts.value;
  // Parts only cost time on a CPU that has rows enough for its cores, so there the first part takes the whole row.
  const bool whole_rows = kSerial && parts.quotient(gridDim.x) >= kRowsToFillACpu;
  if (whole_rows && part > 0) return;
  const bool is_last = whole_rows || part + 1 == parts.value;
  const index_t begin = part * part_length, end = is_last ? step.from.length : begin + part_length;
  const index_t stride = kContiguous ? 1 : step.from.inner.value, row_start = step.from.start(row);

  // An element gets in if it beats the floor, or while there is none.
  const index_t reach = end - begin - warp * kSpan;
  const int per_group = lesser(kSerial ? 4096 : kSpan, reach) / 32;
  Key<T> floor =
      per_group ? reached_by_k(data + row_start + (end - reach) * stride, stride, per_group, k, rank) : kLowestKey<T>;
  bool no_floor = floor == kLowestKey<T>;
  floor -= !no_floor;
  int held = 0;
  for (index_t left = reach; left > 0; left -= warps * kSpan) {
    const T* span = data + row_start + (end - left) * stride;
    const int count = lesser(kSpan, left);
    T batch[kBatch];
    if (count == kSpan) {
      if (kContiguous) read_ahead(span, 4096, kSpan * sizeof(T));
      bool promising = no_floor;
      UNROLL
      for (int j = 0; j < kBatch; ++j) batch[j] = span[(j * kLanes + lane) * stride];
      UNROLL
      for (int j = 0; j < kBatch; ++j) promising |= rank(batch[j]) > floor;
      if (!__any_sync(kAllLanes, promising)) continue;
    } else {
      UNROLL
      for (int j = 0; j < kBatch; ++j) batch[j] = span[lesser(j * kLanes + lane, count - 1) * stride];
    }
    // The lanes that beat the floor take turns, lowest first, and each turn raises it.
    const auto offer = [&](int j) {
      bool waiting = j * kLanes + lane < count;
      while (const unsigned turns = __ballot_sync(kAllLanes, waiting && (no_floor || rank(batch[j]) > floor))) {
        held = lesser(held + 1, k);
        if (lane == __ffs(turns) - 1) {
          lists.insert(warp * k, 1, held - 1, batch[j], end - left + j * kLanes + lane, rank);
          waiting = false;
        }
        __syncwarp();
        if (held == k) floor = rank(lists.values[warp * k + k - 1]), no_floor = false;
        __syncwarp();
      }
    };
#ifdef LT_SERIAL
    unsigned worth_a_look = no_floor ? kAllLanes : ballot(ranks_of(batch, 1, rank) > floor);
    for (; worth_a_look; worth_a_look &= worth_a_look - 1) offer(__ffs(worth_a_look) - 1);
#else
    UNROLL
    for (int j = 0; j < kBatch; ++j) offer(j);
#endif
  }
  __syncthreads();

  // An entry's final place is the number of entries that beat it.
  const Winners<T, Out> winners(values, indices, mask, step, row);
  for (int mine = threadIdx.x; mine < warps * k; mine += blockDim.x) {
    const T value = lists.values[mine];
    const index_t index = lists.indices[mine];
    int place = 0;
    for (int other = 0; other < warps * k && place < k; ++other) {
      const Key<T> theirs = rank(lists.values[other]);
      place += theirs > rank(value) || (theirs == rank(value) && lists.indices[other] < index);
    }
    if (place < k) winners.put(part * k + place, value, origins ? origins[row_start + index] : index);
    if (whole_rows && place == k - 1) {  // the other parts offer copies of the last winner, which lose the tie to it
      for (index_t spare = k; spare < parts.value * k; ++spare) winners.put(spare, value, index);
    }
  }
}
