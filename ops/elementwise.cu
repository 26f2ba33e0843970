// One kernel for every elementwise operator. The table in elementwise.py defines:
//   EXPRESSION       of x, and of y if OPERANDS is 2
//   LIBMVEC          glibc's name for it, if the CPU is to call that on vectors
//   VECTOR_FUNCTION  or a function on vectors from vector_maths.cuh
#include "vector_maths.cuh"

// Integers wrap as NumPy's do, which in C++ only unsigned ones may.
template <class M> DEVICE M wrapping(M x) { return x; }
DEVICE unsigned wrapping(int x) { return x; }
DEVICE unsigned long long wrapping(long long x) { return x; }

template <class M> DEVICE M magnitude(M x) { return x < 0 ? M(0 - wrapping(x)) : x; }
DEVICE float magnitude(float x) { return fabsf(x); }
DEVICE double magnitude(double x) { return fabs(x); }

// CUDA's pow and hypot may be a few units off in the last place, which turns the largest finite answer into infinity.
template <class M> DEVICE M power(M x, M y) { return y == 1 ? x : pow(x, y); }

// Each step is correctly rounded on every device. A power of two keeps the squares in range.
template <class M>
DEVICE M hypotenuse(M x, M y) {
  constexpr M kFar = sizeof(M) == 8 ? 0x1p500 : 0x1p50, kUp = sizeof(M) == 8 ? 0x1p600 : 0x1p90, kDown = 1 / kUp;
  const M longer = fmax(magnitude(x), magnitude(y));
  if (isinf(longer)) return longer;  // even beside a NaN
  const bool is_huge = longer > kFar, is_tiny = longer < 1 / kFar;
  const M scale = is_huge ? kDown : is_tiny ? kUp : 1, unscale = is_huge ? kUp : is_tiny ? kDown : 1;
  const M a = x * scale, b = y * scale;
  return sqrt(fma(a, a, b * b)) * unscale;
}

template <class M> DEVICE M evaluate(M x, M y) { return M(EXPRESSION); }

#if defined(HAS_LIBMVEC) && defined(LIBMVEC)
#define VECTOR_FUNCTION from_libmvec
#if OPERANDS == 1
FROM_LIBMVEC(from_libmvec, v, LIBMVEC);
#else
FROM_LIBMVEC(from_libmvec, vv, LIBMVEC);
#endif
#endif

// An operand's part of one output row: consecutive elements, or a single one that is broadcast along it.
template <class T>
struct Operand {
  const T* __restrict__ first;
  bool runs;
};

#ifdef LT_SERIAL
constexpr int kChunk = 128;

template <class T>
DEVICE void load_chunk(Math<T>* chunk, Operand<T> operand, int at, int count) {
  // A short chunk is filled up, so that its results come from the same instructions as any other's.
  if (count < kChunk || !operand.runs) {
    for (int j = 0; j < kChunk; ++j) chunk[j] = operand.first[operand.runs ? at : 0];
  }
  if (operand.runs) {
    read_ahead(operand.first + at, 2048, kChunk * sizeof(T));
    for (int j = 0; j < count; ++j) chunk[j] = operand.first[at + j];
  }
}

template <class T>
DEVICE void map_chunk(T* to, Operand<T> x, Operand<T> y, int at, int count, bool streaming) {
  using M = Math<T>;
  alignas(64) M a[kChunk], b[kChunk];
  alignas(64) T results[kChunk];
  load_chunk(a, x, at, count);
  if (OPERANDS == 2) load_chunk(b, y, at, count);
#if defined(HAS_LIBMVEC) && defined(VECTOR_FUNCTION)
  for (int j = 0; j < count; j += kPackLanes<T>) {
    Vector<M>& lanes = reinterpret_cast<Vector<M>&>(a[j]);
#if OPERANDS == 1
    lanes = VECTOR_FUNCTION(lanes);
#else
    lanes = VECTOR_FUNCTION(lanes, reinterpret_cast<Vector<M>&>(b[j]));
#endif
  }
  for (int j = 0; j < count; ++j) results[j] = T(a[j]);
#else
  for (int j = 0; j < count; ++j) results[j] = T(evaluate(a[j], OPERANDS == 2 ? b[j] : a[j]));
#endif
  write_bytes(to + at, results, count * sizeof(T), streaming);
}

template <class T>
DEVICE void map_row(T* to, Operand<T> x, Operand<T> y, int count, index_t total, bool) {
  const bool streaming =
      worth_streaming(double(total) * sizeof(T)) && reinterpret_cast<unsigned long long>(to) % 64 == 0;
  int at = 0;
  for (; at + kChunk <= count; at += kChunk) map_chunk(to, x, y, at, kChunk, streaming);
  if (at < count) map_chunk(to, x, y, at, count - at, streaming);
}
#else
template <class V> struct Both {
  V x, y;
};

template <int kLanes, class T>
DEVICE Pack<T, kLanes> load_pack(Operand<T> operand, int at) {
  if (operand.runs) return *reinterpret_cast<const Pack<T, kLanes>*>(operand.first + at);
  Pack<T, kLanes> same;
  UNROLL
  for (int j = 0; j < kLanes; ++j) same.lane[j] = *operand.first;
  return same;
}

template <int kLanes, class T>
DEVICE void map_packs(T* to, Operand<T> x, Operand<T> y, int first, int packs) {
  using Packed = Pack<T, kLanes>;
  transfer<2>(
      packs,
      [&](int i) {
        const Packed a = load_pack<kLanes>(x, first + i * kLanes);
        return Both<Packed>{a, OPERANDS == 2 ? load_pack<kLanes>(y, first + i * kLanes) : a};
      },
      [&](int i, Both<Packed> in) {
        UNROLL
        for (int j = 0; j < kLanes; ++j) in.x.lane[j] = T(evaluate<Math<T> >(in.x.lane[j], in.y.lane[j]));
        *reinterpret_cast<Packed*>(to + first + i * kLanes) = in.x;
      });
}

template <class T>
DEVICE void map_row(T* to, Operand<T> x, Operand<T> y, int count, index_t, bool aligned) {
  const int packs = aligned ? count / kPackLanes<T> : 0, done = packs * kPackLanes<T>;
  map_packs<kPackLanes<T> >(to, x, y, 0, packs);
  map_packs<1>(to, x, y, done, count - done);
}
#endif

// The output as a matrix; `rows` leads from one of its rows to the operands'. `aligned` says that every row starts
// on a pack's boundary, which a GPU needs for its wide accesses.
template <class T>
__global__ void elementwise(T* __restrict__ out, const T* __restrict__ xs, const T* __restrict__ ys, Tiling tiling,
                            Axes<2> rows, bool x_runs, bool y_runs, bool aligned) {
  const Tile tile(tiling);
  for (int r = threadIdx.y; r < tile.rows; r += blockDim.y) {
    index_t start[2] = {0, 0};
    if (OPERANDS == 2) rows.locate(tile.row + r, start);
    const Operand<T> x{xs + start[0] + (x_runs ? tile.col : 0), OPERANDS == 1 || x_runs};
    const Operand<T> y{ys + start[1] + (y_runs ? tile.col : 0), y_runs};
    map_row(out + (tile.row + r) * tiling.cols + tile.col, x, y, tile.cols, tiling.rows * tiling.cols, aligned);
  }
}
