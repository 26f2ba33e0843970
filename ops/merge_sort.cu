// A stable merge sort of every row. Each run keeps only its best k, so topk's workspace shrinks as it goes.
// Places within a tile are 16 bits wide, so shared memory is the same in every build.
#include "ordering.cuh"

using Place = unsigned short;

// How many of the first `taken` merged elements come from a. Ties go to a.
template <class T, class Count>
DEVICE Count split(const T* a, Count a_length, const T* b, Count b_length, Count taken, Ranking<T> rank) {
  Count low = taken > b_length ? taken - b_length : 0, high = lesser(taken, a_length);
  while (low < high) {
    const Count middle = low + (high - low) / 2;
    if (rank(a[middle]) >= rank(b[taken - middle - 1])) low = middle + 1;
    else high = middle;
  }
  return low;
}

// Merges tile[begin:middle] with tile[middle:end], and calls emit(place, source) for the places in [first, stop).
template <class T, class Emit>
DEVICE void merge(const T* tile, int begin, int middle, int end, int first, int stop, Ranking<T> rank, Emit emit) {
  int a = begin + split(tile + begin, middle - begin, tile + middle, end - middle, first - begin, rank);
  int b = middle + first - a;
  for (int place = first; place < stop; ++place) {
    const bool from_a =
        (b >= end) | ((a < middle) & (rank(tile[lesser(a, end - 1)]) >= rank(tile[lesser(b, end - 1)])));
    emit(place, from_a ? a : b);
    a += from_a;
    b += !from_a;
  }
}

// A thread's consecutive places. An odd count keeps the threads of a warp on different banks.
struct Stint {
  int first, stop;
  DEVICE explicit Stint(int count) {
    const int each = (count + int(blockDim.x) - 1) / int(blockDim.x) | 1;
    first = lesser(int(threadIdx.x) * each, count);
    stop = lesser(first + each, count);
  }
};

// The tile of a row that a block sorts.
template <class T>
struct RowTile {
  index_t row, number, begin, stride;
  const T* data;
  int count;
  DEVICE RowTile(const T* all, const Step& step, Divisor tiles, int tile_length)
      : row(tiles.quotient(blockIdx.x)),
        number(blockIdx.x - row * tiles.value),
        begin(number * tile_length),
        stride(step.from.inner.value),
        data(all + step.from.start(row) + begin * stride),
        count(lesser(tile_length, step.from.length - begin)) {}
};

// Shared memory: two copies of a tile's values, then two of their places. `tile_length` is even.
template <class T, class Out>
__global__ void sort_tiles(T* values, Out* indices, T* mask, const T* __restrict__ data, Step step, Divisor tiles,
                           int tile_length, int kept) {
  extern __shared__ __align__(16) unsigned char pool[];
  T* const sorted = reinterpret_cast<T*>(pool);
  Place* const places = reinterpret_cast<Place*>(sorted + 2 * tile_length);
  const RowTile<T> tile(data, step, tiles, tile_length);
  const Ranking<T> rank(step.descending);
  transfer(
      tile.count, [&](int i) { return tile.data[i * tile.stride]; },
      [&](int i, T value) { sorted[i] = value, places[i] = Place(i); });
  __syncthreads();
  const Stint stint(tile.count);
  int from = 0;
  for (int width = 1; width < tile.count; width *= 2) {
    const int to = tile_length - from;
    for (int at = stint.first; at < stint.stop;) {
      const int begin = at & -(2 * width), end = lesser(begin + 2 * width, tile.count), stop = lesser(stint.stop, end);
      merge(sorted + from, begin, lesser(begin + width, end), end, at, stop, rank, [&](int place, int source) {
        sorted[to + place] = sorted[from + source];
        places[to + place] = places[from + source];
      });
      at = stop;
    }
    from = to;
    __syncthreads();
  }
  const Winners<T, Out> winners(values, indices, mask, step, tile.row);
  for (int i = threadIdx.x; i < lesser(kept, tile.count); i += blockDim.x) {
    winners.put(tile.number * kept + i, sorted[from + i], tile.begin + places[from + i]);
  }
}

#ifdef LT_SERIAL
// A key that at least `wanted` keys do not exceed, and if possible not many more. Counting is all vector work.
template <class Bits>
DEVICE Bits cut_off(const Bits* keys, int count, int wanted) {
  Bits low = keys[0], high = keys[0];
  for (int i = 0; i < count; ++i) low = lesser(low, keys[i]), high = keys[i] > high ? keys[i] : high;
  for (int within = count; low < high && within > wanted + wanted / 2;) {
    const Bits middle = low + (high - low) / 2;
    int below = 0;
    for (int i = 0; i < count; ++i) below += keys[i] <= middle;
    if (below >= wanted) high = middle, within = below;
    else low = middle + 1;
  }
  return high;
}

// A radix sort, a byte at a time: on one thread it is several times faster than merging.
template <class T, class Out, int kLongestTile>
__global__ void sort_tiles_on_host(T* values, Out* indices, T* mask, const T* __restrict__ data, Step step,
                                   Divisor tiles, int tile_length, int kept) {
  using Bits = typename Choose<sizeof(T) == 8, unsigned long long, unsigned>::type;
  const RowTile<T> tile(data, step, tiles, tile_length);
  const Ranking<T> rank(step.descending);
  Bits keys[kLongestTile];
  Place buffers[2][kLongestTile], starts[sizeof(T)][256] = {};
  Place *places = buffers[0], *spare = buffers[1];
  for (int i = 0; i < tile.count; ++i) {
    keys[i] = (Bits(1) << (8 * sizeof(T) - 1)) - 1 - Bits(rank(tile.data[i * tile.stride]));  // 0 comes first
    places[i] = Place(i);
  }
  int count = tile.count;
  if (4 * kept <= count) {
    const Bits worst = cut_off(keys, count, kept);
    count = 0;
    for (int i = 0; i < tile.count; ++i) places[count] = Place(i), count += keys[i] <= worst;
  }
  for (int i = 0; i < count; ++i) {
    for (int byte = 0; byte < sizeof(T); ++byte) ++starts[byte][keys[places[i]] >> 8 * byte & 255];
  }
  for (int byte = 0; byte < sizeof(T); ++byte) {
    const unsigned char* digits = reinterpret_cast<const unsigned char*>(keys) + byte;
    Place* next = starts[byte];
    if (next[digits[places[0] * sizeof(Bits)]] == count) continue;
    for (int digit = 0, total = 0; digit < 256; ++digit) {
      const int alike = next[digit];
      next[digit] = Place(total);
      total += alike;
    }
    for (int i = 0; i < count; ++i) spare[next[digits[places[i] * sizeof(Bits)]]++] = places[i];
    Place* const sorted = spare;
    spare = places;
    places = sorted;
  }
  const Winners<T, Out> winners(values, indices, mask, step, tile.row);
  for (int i = 0; i < lesser(kept, tile.count); ++i) {
    winners.put(tile.number * kept + i, tile.data[places[i] * tile.stride], tile.begin + places[i]);
  }
}
#endif

// Merges pairs of sorted runs, of which only a row's last may be short. A block makes one tile of one pair's
// output. Shared memory: that tile's values, then their sources.
template <class T, class Out>
__global__ void merge_runs(T* values, Out* indices, T* mask, const T* __restrict__ data, Step step,
                           const index_t* __restrict__ origins, Divisor tiles_per_row, Divisor tiles_per_pair,
                           int tile_length, index_t run, index_t kept) {
  extern __shared__ __align__(16) unsigned char pool[];
  __shared__ index_t a_skipped;
  __shared__ int a_count;
  T* const tile = reinterpret_cast<T*>(pool);
  Place* const sources = reinterpret_cast<Place*>(tile + tile_length);
  const Ranking<T> rank(step.descending);
  const index_t row = tiles_per_row.quotient(blockIdx.x), in_row = blockIdx.x - row * tiles_per_row.value;
  const index_t pair = tiles_per_pair.quotient(in_row), skipped = (in_row - pair * tiles_per_pair.value) * tile_length;
  const index_t left = step.from.length - pair * run * 2, a_length = lesser(run, left),
                b_length = lesser(run, left - a_length);
  const int count = lesser(tile_length, lesser(kept, a_length + b_length) - skipped);
  index_t a = row * step.from.length + pair * run * 2, b = a + a_length;
  if (threadIdx.x == 0) {
    const index_t from_a = a_skipped = split(data + a, a_length, data + b, b_length, skipped, rank);
    const index_t from_b = skipped - from_a;
    a_count = split(data + a + from_a, lesser(count, a_length - from_a), data + b + from_b,
                    lesser(count, b_length - from_b), count, rank);
  }
  __syncthreads();
  a += a_skipped;
  b += skipped - a_skipped;
  const int middle = a_count;
  const auto position = [&](int i) { return i < middle ? a + i : b + (i - middle); };
  transfer(count, [&](int i) { return data[position(i)]; }, [&](int i, T value) { tile[i] = value; });
  __syncthreads();
  const Stint stint(count);
  merge(tile, 0, middle, count, stint.first, stint.stop, rank,
        [&](int place, int source) { sources[place] = Place(source); });
  __syncthreads();
  const Winners<T, Out> winners(values, indices, mask, step, row);
  transfer(
      count, [&](int i) { return origins ? origins[position(sources[i])] : 0; },
      [&](int i, index_t origin) { winners.put(pair * kept + skipped + i, tile[sources[i]], origin); });
}
