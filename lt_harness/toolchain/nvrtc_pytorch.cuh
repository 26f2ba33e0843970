// What kernels commonly take from PyTorch's headers, which NVRTC cannot read. The code is only counted, never run.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <algorithm>
#include <limits>
#include <type_traits>

namespace c10 {
template <class Cuda> struct SmallFloat {
  Cuda value;
  SmallFloat() = default;
  __device__ SmallFloat(float number) : value(number) {}
  __device__ operator float() const { return float(value); }
  __device__ SmallFloat& operator+=(float other) { return *this = float(*this) + other; }
  __device__ SmallFloat& operator*=(float other) { return *this = float(*this) * other; }
};
using Half = SmallFloat<__half>;
using BFloat16 = SmallFloat<__nv_bfloat16>;
}  // namespace c10

namespace at {
using namespace c10;
template <class T> using opmath_type = std::conditional_t<sizeof(T) <= 2 && !std::is_integral<T>::value, float, T>;
template <class T, bool OnCuda> using acc_type = std::conditional_t<std::is_integral<T>::value, int64_t, opmath_type<T>>;
}  // namespace at

namespace torch {
using namespace at;
}
