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

// `slots` is sorted, and `origins` says which pick each was. The row that opens a run of equal slots adds up the
// whole run, in the order of the picks, so no atomics are needed and every call gives the same bits.
template <class T>
__global__ void sum_runs(T* __restrict__ out, const T* __restrict__ grad, const index_t* __restrict__ slots,
                         const index_t* __restrict__ origins, Tiling tiling, Divisor picks, index_t length) {
  constexpr int kBatch = kSerial ? 64 : 4;
  const Tile tile(tiling);
  const int step = blockDim.x;
  for (int r = threadIdx.y; r < tile.rows; r += blockDim.y) {
    const index_t outer = picks.quotient(tile.row + r), first = tile.row + r - outer * picks.value;
    const index_t target = slots[first];
    if (first > 0 && slots[first - 1] == target) continue;
    T* to = out + (outer * length + target) * tiling.cols + tile.col;
    for (int c = threadIdx.x; c < tile.cols; c += kBatch * step) {
      const int left = tile.cols - c, batch = kSerial ? lesser(kBatch, left) : kBatch;
      double sum[kBatch];
      UNROLL
      for (int j = 0; j < batch; ++j) sum[j] = 0;
      for (index_t at = first; at < picks.value && slots[at] == target; ++at) {
        const T* from = grad + (outer * picks.value + origins[at]) * tiling.cols + tile.col + c;
        UNROLL
        for (int j = 0; j < batch; ++j) {
          if (j * step < left) sum[j] += Math<T>(from[j * step]);
        }
      }
      UNROLL
      for (int j = 0; j < batch; ++j) {
        if (j * step < left) to[c + j * step] = T(Math<T>(sum[j]));
      }
    }
  }
}
