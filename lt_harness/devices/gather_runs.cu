// out = source[starts[0] : +length] ++ source[starts[1] : +length] ++ ..., cut off at `total` elements.
// A block fills one tile of `out`, which lies within one run when `length` is a multiple of the tile.
template <class Word, int kTile>
__global__ void gather_runs(void* out, const void* source, const long long* starts, long long length, long long total) {
  const long long first = (long long)blockIdx.x * kTile;
  const int count = total - first < kTile ? int(total - first) : kTile;
  Word* __restrict__ to = static_cast<Word*>(out) + first;
  const Word* __restrict__ from = static_cast<const Word*>(source);
  if (length % kTile == 0) {
    from += starts[first / length] + first % length;
    for (int i = threadIdx.x; i < count; i += blockDim.x) to[i] = from[i];
  } else {
    for (int i = threadIdx.x; i < count; i += blockDim.x)
      to[i] = from[starts[(first + i) / length] + (first + i) % length];
  }
}
