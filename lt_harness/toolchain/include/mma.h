// nvcuda::wmma. A fragment's elements lie as in PTX's mma, which sim/engine/fragments.h describes.
#pragma once
#pragma clang system_header

#include "cuda_bf16.h"

LT_LIBRARY_BEGIN
#ifdef LT_SIM
extern "C" void lt_multiply_fragments(unsigned mask, void* fragments, ulong shape) noexcept;
#endif

namespace nvcuda::wmma {
struct matrix_a;
struct matrix_b;
struct accumulator;
struct row_major;
struct col_major;
enum layout_t { mem_row_major, mem_col_major };
namespace precision {
struct tf32;
}
LT_INLINE float __float_to_tf32(float x) { return __uint_as_float((__float_as_uint(x) + 0x1000) & ~0x1fffu); }
}  // namespace nvcuda::wmma

namespace lt {
template <class T, ulong Code> struct StoredAs : Same<T> { static constexpr ulong code = Code; };
template <class T> struct FragmentElement;  // `code` is the engine's FragmentType
template <> struct FragmentElement<__half> : StoredAs<__half, 0> {};
template <> struct FragmentElement<__nv_bfloat16> : StoredAs<__nv_bfloat16, 1> {};
template <> struct FragmentElement<nvcuda::wmma::precision::tf32> : StoredAs<float, 4> {};
template <> struct FragmentElement<float> : StoredAs<float, 5> {};
template <> struct FragmentElement<double> : StoredAs<double, 6> {};
template <> struct FragmentElement<int> : StoredAs<int, 7> {};
template <> struct FragmentElement<signed char> : StoredAs<signed char, 8> {};
template <> struct FragmentElement<unsigned char> : StoredAs<unsigned char, 9> {};
}  // namespace lt

namespace nvcuda::wmma {

template <class Use, int M, int N, int K, class T, class Layout = void> struct fragment {
  using element_type = typename lt::FragmentElement<T>::type;
  using storage_element_type = element_type;
  // B is held transposed, so that both factors have rows of K elements.
  static constexpr bool kIsB = __is_same(Use, matrix_b), kIsSum = __is_same(Use, accumulator);
  static constexpr int kRows = kIsB ? N : M, kColumns = kIsSum ? N : K;
  static constexpr int kRun = kIsSum ? 2 : sizeof(element_type) < 4 ? 4 / sizeof(element_type) : 1;
  static constexpr int kRowGroups = kRows / 8, kColumnGroups = kColumns / (4 * kRun);
  static constexpr int num_elements = kRows * kColumns / 32, num_storage_elements = num_elements;
  alignas(4) alignas(element_type) element_type x[num_elements];

  static LT_INLINE int row(int number) {
    return lt::lane() / 4 + 8 * (kIsB ? number / kRun / kColumnGroups : number / kRun % kRowGroups);
  }
  static LT_INLINE int column(int number) {
    const int group = kIsB ? number / kRun % kColumnGroups : number / kRun / kRowGroups;
    return (lt::lane() % 4 + 4 * group) * kRun + number % kRun;
  }
  // Calls `visit` with each of this lane's elements, and its offset in a matrix whose rows lie `ldm` apart.
  template <class Visit> static LT_INLINE void for_each(const void* matrix, unsigned ldm, bool transposed, Visit visit) {
    if ((ulong(matrix) | ulong(ldm) * sizeof(element_type)) % 16) {
      lt_trap("wmma needs each row of a matrix to start at a multiple of 16 bytes");
    }
    const long row_step = transposed ? 1 : ldm, column_step = transposed ? ldm : 1;
    __syncwarp();
    for (int first = 0; first < num_elements; first += kRun) {
      const long start = row(first) * row_step + column(first) * column_step;
      for (int at = 0; at < kRun; ++at) visit(first + at, start + at * column_step);
    }
    __syncwarp();
  }
};

template <class Fragment> LT_INLINE void fill_fragment(Fragment& f, lt::Exactly<typename Fragment::element_type> value) {
  for (auto& element : f.x) element = value;
}

template <class Use, int M, int N, int K, class T, class Layout>
LT_INLINE void load_matrix_sync(fragment<Use, M, N, K, T, Layout>& f, const typename lt::FragmentElement<T>::type* matrix,
                                unsigned ldm) {
  static_assert(!__is_same(Use, accumulator), "loading an accumulator takes its layout");
  const bool transposed = __is_same(Layout, col_major) != __is_same(Use, matrix_b);
  f.for_each(matrix, ldm, transposed, [&](int number, long offset) { f.x[number] = matrix[offset]; });
}

template <int M, int N, int K, class T>
LT_INLINE void load_matrix_sync(fragment<accumulator, M, N, K, T>& f, const T* matrix, unsigned ldm, layout_t layout) {
  f.for_each(matrix, ldm, layout == mem_col_major, [&](int number, long offset) { f.x[number] = matrix[offset]; });
}

template <int M, int N, int K, class T>
LT_INLINE void store_matrix_sync(T* matrix, const fragment<accumulator, M, N, K, T>& f, unsigned ldm, layout_t layout) {
  f.for_each(matrix, ldm, layout == mem_col_major, [&](int number, long offset) { matrix[offset] = f.x[number]; });
}

template <int M, int N, int K, class T, class LayoutA, class LayoutB, class C, class D>
LT_INLINE void mma_sync(fragment<accumulator, M, N, K, D>& d, const fragment<matrix_a, M, N, K, T, LayoutA>& a,
                        const fragment<matrix_b, M, N, K, T, LayoutB>& b, const fragment<accumulator, M, N, K, C>& c,
                        bool saturates = false) {
  struct {
    fragment<matrix_a, M, N, K, T, LayoutA> a;
    fragment<matrix_b, M, N, K, T, LayoutB> b;
    fragment<accumulator, M, N, K, D> sum;
  } all = {a, b};
  if constexpr (__is_same(C, D)) all.sum = c;
  else for (int number = 0; number < c.num_elements; ++number) all.sum.x[number] = float(c.x[number]);
#ifdef LT_SIM
  constexpr ulong factors = lt::FragmentElement<T>::code, sums = lt::FragmentElement<D>::code;
  lt_multiply_fragments(~0u, &all, M | N << 8 | K << 16 | factors << 24 | factors << 32 | sums << 40 | ulong(saturates) << 48);
#else
  const auto factor = [](auto element, unsigned lane) -> double {
    element = lt::shuffle(~0u, element, lane);
    if constexpr (__is_same(decltype(element), float)) return __uint_as_float(__float_as_uint(element) & ~0x1fffu);
    else return element;
  };
  for (int number = 0; number < c.num_elements; ++number) {
    const int row = c.row(number), column = c.column(number);
    double sum = all.sum.x[number];
    for (int depth = 0; depth < K; ++depth) {
      const int at = depth % a.kRun, member = depth / a.kRun % 4, group = depth / a.kRun / 4;
      sum += factor(a.x[(group * a.kRowGroups + row / 8) * a.kRun + at], row % 8 * 4 + member) *
             factor(b.x[(column / 8 * b.kColumnGroups + group) * b.kRun + at], column % 8 * 4 + member);
    }
    if constexpr (__is_same(D, int)) all.sum.x[number] = long(saturates ? fmin(fmax(sum, -0x1p31), 0x1p31 - 1) : sum);
    else all.sum.x[number] = sum;
  }
#endif
  d = all.sum;
}

}  // namespace nvcuda::wmma
LT_LIBRARY_END
