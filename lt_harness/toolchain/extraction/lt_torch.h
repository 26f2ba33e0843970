// What kernels use of PyTorch's headers. It comes before a source that includes one of them which is not installed.
#pragma once
#pragma clang system_header

#include <cuda_bf16.h>
#include <lt_float8.h>

#include <array>
#ifdef LT_TORCH_PHILOX
#include <tuple>
#endif

#include "../signature.cuh"

#define C10_HOST __host__
#define C10_DEVICE __device__
#define C10_HOST_DEVICE __host__ __device__
#define C10_ALWAYS_INLINE __forceinline__
#define C10_RESTRICT __restrict__
#define C10_WARP_SIZE 32
#define C10_LAUNCH_BOUNDS_1(threads)
#define C10_LAUNCH_BOUNDS_2(threads, blocks)
#define C10_LIKELY(condition) bool(condition)
#define C10_UNLIKELY(condition) bool(condition)
#define CUDA_KERNEL_ASSERT(condition) ((condition) ? void(0) : lt_trap("CUDA_KERNEL_ASSERT(" #condition ") failed"))

LT_LIBRARY_BEGIN
namespace c10 {

// Unlike CUDA's own 16-bit floats these mix with other numbers: a float wins, and an integer gives way.
template <class Cuda> struct alignas(2) SmallFloat {
  ushort x;
  SmallFloat() = default;
  LT_INLINE SmallFloat(float value) : x(Cuda(value).__x) {}
  LT_INLINE SmallFloat(const Cuda& value) : x(value.__x) {}
  LT_INLINE operator float() const { return lt::bit_cast<Cuda>(x); }
  LT_INLINE operator Cuda() const { return lt::bit_cast<Cuda>(x); }
  LT_INLINE SmallFloat operator-() const { return -float(*this); }
  template <class T, class = lt::Promoted<T>> using Mixed = std::conditional_t<__is_integral(T), SmallFloat, T>;
#define LT_MIXED(op) \
  friend LT_INLINE SmallFloat operator op(SmallFloat a, SmallFloat b) { return float(a) op float(b); } \
  template <class T> friend LT_INLINE Mixed<T> operator op(SmallFloat a, T b) { return float(a) op b; } \
  template <class T> friend LT_INLINE Mixed<T> operator op(T a, SmallFloat b) { return a op float(b); } \
  LT_INLINE SmallFloat& operator op##=(SmallFloat b) { return *this = *this op b; }
  LT_MIXED(+) LT_MIXED(-) LT_MIXED(*) LT_MIXED(/)
#define LT_COMPARED(op) friend LT_INLINE bool operator op(SmallFloat a, SmallFloat b) { return float(a) op float(b); } \
  template <class T, class = Mixed<T>> friend LT_INLINE bool operator op(SmallFloat a, T b) { return float(a) op b; } \
  template <class T, class = Mixed<T>> friend LT_INLINE bool operator op(T a, SmallFloat b) { return a op float(b); }
  LT_COMPARED(==) LT_COMPARED(!=) LT_COMPARED(<) LT_COMPARED(<=) LT_COMPARED(>) LT_COMPARED(>=)
};
using Half = SmallFloat<__half>;
using BFloat16 = SmallFloat<__nv_bfloat16>;

// Their arithmetic is done in float.
template <class Format> struct Float8 {
  unsigned char x;
  Float8() = default;
  struct from_bits_t {};
  static constexpr from_bits_t from_bits() { return {}; }
  constexpr Float8(unsigned char bits, from_bits_t) : x(bits) {}
  LT_INLINE Float8(float value) : x(Format::narrow(value, __is_same(Format, lt::E4M3))) {}
  LT_INLINE operator float() const { return Format::widen(x); }
  LT_INLINE bool isnan() const { return ::isnan(float(*this)); }
};
using Float8_e4m3fn = Float8<lt::E4M3>;
using Float8_e4m3fnuz = Float8<lt::E4M3OneZero>;
using Float8_e5m2 = Float8<lt::E5M2>;
using Float8_e5m2fnuz = Float8<lt::E5M2OneZero>;

#include <lt_complex.h>

}  // namespace c10

namespace std {
#define LT_USING_COMPLEX(name) using c10::name;
LT_COMPLEX_NAMES(LT_USING_COMPLEX)
using c10::arg, c10::conj, c10::imag, c10::norm, c10::real;
}  // namespace std

template <int Mantissa, int Bias, uint Largest>
struct std::numeric_limits<c10::Float8<lt::Float8Format<Mantissa, Bias, Largest>>> {
  using T = c10::Float8<lt::Float8Format<Mantissa, Bias, Largest>>;
  static constexpr bool is_specialized = true, is_signed = true, is_integer = false;
  static constexpr T min() { return {1 << Mantissa, T::from_bits()}; }
  static constexpr T max() { return {Largest, T::from_bits()}; }
  static constexpr T lowest() { return {Largest | 0x80, T::from_bits()}; }
};
template <class Cuda> struct std::numeric_limits<c10::SmallFloat<Cuda>> {
  using T = c10::SmallFloat<Cuda>;
  static constexpr bool is_specialized = true, is_signed = true, is_integer = false, has_infinity = true;
  static constexpr T of_bits(ushort half, ushort bfloat) {
    return __builtin_bit_cast(T, __is_same(Cuda, __half) ? half : bfloat);
  }
  static constexpr T min() { return of_bits(0x0400, 0x0080); }
  static constexpr T max() { return of_bits(0x7bff, 0x7f7f); }
  static constexpr T lowest() { return of_bits(0xfbff, 0xff7f); }
  static constexpr T epsilon() { return of_bits(0x1400, 0x3c00); }
  static constexpr T infinity() { return of_bits(0x7c00, 0x7f80); }
};

namespace at {
using namespace c10;

template <class T> using opmath_type = std::conditional_t<__is_class(T) && sizeof(T) <= 2, float, T>;
template <class T, bool OnCuda>
using acc_type = std::conditional_t<__is_integral(T) && !__is_same(T, bool), int64_t, opmath_type<T>>;

template <class T> struct DefaultPtrTraits { using PtrType = T*; };
template <class T> struct RestrictPtrTraits { using PtrType = T*; };

template <class T, size_t Axes, template <class> class Traits = DefaultPtrTraits, class Index = int64_t>
struct TensorAccessor {
  T* data_;
  const Index *sizes_, *strides_;
  LT_INLINE T* data() const { return data_; }
  LT_INLINE Index size(Index axis) const { return sizes_[axis]; }
  LT_INLINE Index stride(Index axis) const { return strides_[axis]; }
  LT_INLINE decltype(auto) operator[](Index i) const {
    if constexpr (Axes == 1) return data_[strides_[0] * i];
    else return TensorAccessor<T, Axes - 1, Traits, Index>{data_ + strides_[0] * i, sizes_ + 1, strides_ + 1};
  }
};

template <class T, size_t Axes, template <class> class Traits = DefaultPtrTraits, class Index = int64_t>
struct GenericPackedTensorAccessor {
  T* data_;
  Index sizes_[Axes], strides_[Axes];
  LT_INLINE T* data() const { return data_; }
  LT_INLINE Index size(Index axis) const { return sizes_[axis]; }
  LT_INLINE Index stride(Index axis) const { return strides_[axis]; }
  LT_INLINE decltype(auto) operator[](Index i) const {
    return TensorAccessor<T, Axes, Traits, Index>{data_, sizes_, strides_}[i];
  }
};
template <class T, size_t Axes, template <class> class Traits = DefaultPtrTraits>
using PackedTensorAccessor32 = GenericPackedTensorAccessor<T, Axes, Traits, int32_t>;
template <class T, size_t Axes, template <class> class Traits = DefaultPtrTraits>
using PackedTensorAccessor64 = GenericPackedTensorAccessor<T, Axes, Traits, int64_t>;

}  // namespace at

namespace torch {
using namespace at;
namespace headeronly = c10;
}

template <class Cuda> struct lt::Code<c10::SmallFloat<Cuda>, true, false> : lt::Code<Cuda> {};

// PyTorch adds these overloads to CUDA's.
template <class Cuda> constexpr bool lt::kSmallFloat<c10::SmallFloat<Cuda>> = true;
template <> constexpr bool lt::kHasAtomicAdd<int16_t> = true;
template <> constexpr bool lt::kHasAtomicAdd<int64_t> = true;

// Sources that do not include the headers of these often have their own.
#ifdef LT_TORCH_ATOMICS
#define gpuAtomicAdd atomicAdd
#define gpuAtomicAddNoReturn atomicAdd
#endif
#ifdef LT_TORCH_SHUFFLES
#define LT_TORCH_SHUFFLE(name, intrinsic) \
  template <class T> LT_INLINE T name(T value, int lane, int width = 32, unsigned mask = ~0u) { \
    return intrinsic(mask, value, lane, width); \
  }
LT_TORCH_SHUFFLE(WARP_SHFL, __shfl_sync) LT_TORCH_SHUFFLE(WARP_SHFL_XOR, __shfl_xor_sync)
LT_TORCH_SHUFFLE(WARP_SHFL_UP, __shfl_up_sync) LT_TORCH_SHUFFLE(WARP_SHFL_DOWN, __shfl_down_sync)
#endif
#ifdef LT_TORCH_PHILOX
namespace at {
struct PhiloxCudaState { uint64_t seed, offset; };
namespace cuda::philox {
LT_INLINE std::tuple<uint64_t, uint64_t> unpack(PhiloxCudaState state) { return {state.seed, state.offset}; }
}
}  // namespace at
#endif
LT_LIBRARY_END
