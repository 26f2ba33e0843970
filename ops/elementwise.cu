// One kernel for every elementwise operator. The table in elementwise.py defines:
//   EXPRESSION       of x, and of y if OPERANDS is 2
//   LIBMVEC          glibc's name for it, if the CPU is to call that on vectors
//   VECTOR_FUNCTION  or a function on vectors from gamma.cuh
#include "gamma.cuh"

// Integers wrap as NumPy's do, which in C++ only unsigned ones may.
template <class M> DEVICE M wrapping(M x) { return x; }
DEVICE unsigned wrapping(int x) { return x; }
DEVICE unsigned long long wrapping(long long x) { return x; }

template <class M> DEVICE M magnitude(M x) { return x < 0 ? M(0 - wrapping(x)) : x; }
DEVICE float magnitude(float x) { return fabsf(x); }
DEVICE double magnitude(double x) { return fabs(x); }

template <class M> DEVICE M evaluate(M x, M y) { return M(EXPRESSION); }

#if defined(HAS_LIBMVEC) && defined(LIBMVEC)
#define VECTOR_FUNCTION from_libmvec
#if OPERANDS == 1
FROM_LIBMVEC(from_libmvec, v, LIBMVEC);
#else
FROM_LIBMVEC(from_libmvec, vv, LIBMVEC);
#endif
#endif

template <class T, int kLanes>
DEVICE Pack<T, kLanes> evaluate(Pack<T, kLanes> x, Pack<T, kLanes> y) {
  using M = Math<T>;
  Pack<M, kLanes> a = convert<M>(x), b = convert<M>(y);
#if defined(HAS_LIBMVEC) && defined(VECTOR_FUNCTION) && OPERANDS == 1
  a = __builtin_bit_cast(decltype(a), VECTOR_FUNCTION(__builtin_bit_cast(Vector<M>, a)));
#elif defined(HAS_LIBMVEC) && defined(VECTOR_FUNCTION)
  a = __builtin_bit_cast(decltype(a), VECTOR_FUNCTION(__builtin_bit_cast(Vector<M>, a), __builtin_bit_cast(Vector<M>, b)));
#else
  UNROLL for (int j = 0; j < kLanes; ++j) a.lane[j] = evaluate(a.lane[j], b.lane[j]);
#endif
  return convert<T>(a);
}

// An operand's part of one output row: consecutive elements, or a single one that is broadcast along it.
template <class T>
struct Operand {
  using Packed = Pack<T, kPackLanes<T>>;
  const T* __restrict__ first;
  bool runs;
  DEVICE T element(int i) const { return first[runs ? i : 0]; }
  DEVICE Packed pack(int i) const {
    if (runs) return reinterpret_cast<const Packed*>(first)[i];
    Packed same;
    UNROLL for (int j = 0; j < kPackLanes<T>; ++j) same.lane[j] = *first;
    return same;
  }
};

template <class V> struct Both { V x, y; };

// The output as a matrix; `rows` leads from one of its rows to the operands'. `aligned` says that every row starts
// on a pack's boundary, which a GPU needs for its wide accesses.
template <class T>
__global__ void elementwise(T* __restrict__ out, const T* __restrict__ xs, const T* __restrict__ ys, Tiling tiling,
                            Axes<2> rows, bool x_runs, bool y_runs, bool aligned) {
  constexpr int kLanes = kPackLanes<T>;
  using Packed = Pack<T, kLanes>;
  const Tile tile(tiling);
  const int packs = kSerial || aligned ? tile.cols / kLanes : 0, done = packs * kLanes;
  for (int r = threadIdx.y; r < tile.rows; r += blockDim.y) {
    index_t start[2] = {0, 0};
    if (OPERANDS == 2) rows.locate(tile.row + r, start);
    const Operand<T> x{xs + start[0] + (x_runs ? tile.col : 0), OPERANDS == 1 || x_runs};
    const Operand<T> y = OPERANDS == 1 ? x : Operand<T>{ys + start[1] + (y_runs ? tile.col : 0), y_runs};
    T* to = out + (tile.row + r) * tiling.cols + tile.col;
    transfer<2>(packs, [&](int i) { return Both<Packed>{x.pack(i), y.pack(i)}; },
                [&](int i, Both<Packed> in) { reinterpret_cast<Packed*>(to)[i] = evaluate(in.x, in.y); });
    if constexpr (!kSerial) {
      transfer<2>(tile.cols - done, [&](int i) { return Both<T>{x.element(done + i), y.element(done + i)}; },
                  [&](int i, Both<T> in) { to[done + i] = T(evaluate<Math<T>>(in.x, in.y)); });
    } else if (done < tile.cols) {
      // The rest goes through the vector function too, so that a result does not depend on its position.
      Both<Packed> in;
      for (int j = 0; j < kLanes; ++j) in.x.lane[j] = x.element(lesser(done + j, tile.cols - 1));
      for (int j = 0; j < kLanes; ++j) in.y.lane[j] = y.element(lesser(done + j, tile.cols - 1));
      const Packed result = evaluate(in.x, in.y);
      for (int i = done; i < tile.cols; ++i) to[i] = result.lane[i - done];
    }
  }
}
