// take: out[o, j, i] = data[o, slot(indices[j]), i], and its gradient.
#include "common.cuh"

// Clips or wraps in the wider of the two types, so an int64 index is never cut before it is brought into range.
template <class Index>
DEVICE index_t slot(Index index, index_t length, bool wrap) {
  if (index >= 0 && index < length) return index_t(index);
  if (!wrap) return index < 0 ? 0 : length - 1;
  const index_t rest = index_t(index % length);
  return rest < 0 ? rest + length : rest;
}

// The output as a matrix of (outer * picks) rows of `inner` words.
template <int kBytes, class Index>
__global__ void take_rows(Word<kBytes>* __restrict__ out, const Word<kBytes>* __restrict__ data,
                          const Index* __restrict__ indices, Tiling tiling, Divisor picks, index_t length, bool wrap) {
  const Tile tile(tiling);
  for (int r = threadIdx.y; r < tile.rows; r += blockDim.y) {
    const index_t row = tile.row + r, outer = picks.quotient(row);
    const index_t source_row = outer * length + slot(indices[row - outer * picks.value], length, wrap);
    const Word<kBytes>* from = data + source_row * tiling.cols + tile.col;
    Word<kBytes>* to = out + row * tiling.cols + tile.col;
    copy_words(to, from, tile.cols, tiling.rows * tiling.cols);
  }
}

// For inner == 1: the output as a matrix of `outer` rows of `picks` words.
template <int kBytes, class Index>
__global__ void take_elements(Word<kBytes>* __restrict__ out, const Word<kBytes>* __restrict__ data,
                              const Index* __restrict__ indices, Tiling tiling, index_t length, bool wrap) {
  const Tile tile(tiling);
  const Index* picked = indices + tile.col;
  for (int r = threadIdx.y; r < tile.rows; r += blockDim.y) {
    const Word<kBytes>* from = data + (tile.row + r) * length;
    Word<kBytes>* to = out + (tile.row + r) * tiling.cols + tile.col;
    transfer<8>(
        tile.cols, [&](int c) { return from[slot(picked[c], length, wrap)]; },
        [&](int c, Word<kBytes> word) { to[c] = word; });
  }
}

template <class Index>
__global__ void find_slots(index_t* __restrict__ slots, const Index* __restrict__ indices, index_t picks, int per_block,
                           index_t length, bool wrap) {
  const Share share(picks, per_block);
  for (int i = threadIdx.x; i < share.count; i += blockDim.x) {
    slots[share.first + i] = slot(indices[share.first + i], length, wrap);
  }
}

// The gradient. `slots` is sorted, and `origins` says which pick each was. The order of the additions depends on the
// indices alone, so no atomics are needed and every call gives the same bits.
//
// So that no thread adds a long run of equal slots by itself, the sorted picks are cut into groups of kGroup, those
// into groups of kGroup groups, and so on. Each group that lies within one run gets a subtotal. The subtotals are an
// (outer, subtotal_rows, inner) tensor, in which each level's rows follow those of the level below.
constexpr int kGroup = 256;

// The sums of a thread's next few columns, of the `left` that remain in its tile.
struct ColumnSums {
  static constexpr int kBatch = kSerial ? 64 : 4;
  double sum[kBatch];
  const int left;

  template <class Visit>
  DEVICE void each(Visit visit) const {
    const int step = blockDim.x, batch = kSerial ? lesser(kBatch, left) : kBatch;
    UNROLL
    for (int j = 0; j < batch; ++j) {
      if (kSerial || j * step < left) visit(j, j * step);
    }
  }

  DEVICE explicit ColumnSums(int left) : left(left) {
    each([&](int j, int) { sum[j] = 0; });
  }

  template <class T>
  DEVICE void add(const T* from) {
    each([&](int j, int col) { sum[j] += Math<T>(from[col]); });
  }

  template <class T>
  DEVICE void store(T* to) const {
    each([&](int j, int col) { to[col] = T(Math<T>(sum[j])); });
  }
};

// Where one level's rows lie among the `per_outer` rows of their tensor.
struct Level {
  index_t per_outer, first;
  DEVICE index_t row(index_t outer, index_t number) const { return outer * per_outer + first + number; }
};

// One level's subtotals, each of `span` picks. The terms are the gradient, or the level below and then no `origins`.
template <class T>
__global__ void sum_groups(double* subtotals, const T* terms, const index_t* __restrict__ slots,
                           const index_t* __restrict__ origins, Tiling tiling, Divisor groups, index_t span,
                           Level level, Level below) {
  const Tile tile(tiling);
  for (int r = threadIdx.y; r < tile.rows; r += blockDim.y) {
    const index_t outer = groups.quotient(tile.row + r), group = tile.row + r - outer * groups.value;
    if (slots[group * span] != slots[group * span + span - 1]) continue;
    for (int c = threadIdx.x; c < tile.cols; c += ColumnSums::kBatch * blockDim.x) {
      ColumnSums sums(tile.cols - c);
      for (int i = 0; i < kGroup; ++i) {
        const index_t term = group * kGroup + i;
        sums.add(terms + below.row(outer, origins ? origins[term] : term) * tiling.cols + tile.col + c);
      }
      sums.store(subtotals + level.row(outer, group) * tiling.cols + tile.col + c);
    }
  }
}

// The largest group that starts at `at` and stays within its run. A span of 1 is the pick alone, with no subtotal.
struct Group {
  index_t span = 1, subtotal_row = 0;
  DEVICE Group(const index_t* slots, index_t picks, index_t at) {
    index_t number = at, level_start = 0;
    for (index_t groups = picks / kGroup; number % kGroup == 0 && number / kGroup < groups; groups /= kGroup) {
      if (slots[at + span * kGroup - 1] != slots[at]) break;
      number /= kGroup;
      span *= kGroup;
      subtotal_row = level_start + number;
      level_start += groups;
    }
  }
};

// The row that opens a run adds it up in the order of the picks, a whole group at a time where it can.
template <class T>
__global__ void sum_runs(T* __restrict__ out, const T* __restrict__ grad, const double* __restrict__ subtotals,
                         const index_t* __restrict__ slots, const index_t* __restrict__ origins, Tiling tiling,
                         Divisor picks, index_t length, index_t subtotal_rows) {
  const Tile tile(tiling);
  for (int r = threadIdx.y; r < tile.rows; r += blockDim.y) {
    const index_t outer = picks.quotient(tile.row + r), first = tile.row + r - outer * picks.value;
    const index_t target = slots[first];
    if (first > 0 && slots[first - 1] == target) continue;
    for (int c = threadIdx.x; c < tile.cols; c += ColumnSums::kBatch * blockDim.x) {
      const index_t col = tile.col + c;
      ColumnSums sums(tile.cols - c);
      for (index_t at = first; at < picks.value && slots[at] == target;) {
        const Group group(slots, picks.value, at);
        if (group.span == 1) sums.add(grad + (outer * picks.value + origins[at]) * tiling.cols + col);
        else sums.add(subtotals + (outer * subtotal_rows + group.subtotal_row) * tiling.cols + col);
        at += group.span;
      }
      sums.store(out + (outer * length + target) * tiling.cols + col);
    }
  }
}
