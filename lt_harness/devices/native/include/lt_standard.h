// Stands in for the C and CUDA runtime headers that kernels include; toolchain.py lists them.
#pragma once
#pragma clang system_header

#include <stddef.h>
#include <stdint.h>

typedef long ssize_t;
typedef struct CUstream_st* cudaStream_t;

#define CUDA_VERSION CUDART_VERSION

#define LT_TEXT(x) #x
#define LT_LINE_TEXT(line) LT_TEXT(line)
#ifdef NDEBUG
#define assert(...) void(0)
#else
#define assert(...) \
  ((__VA_ARGS__) ? void(0) : lt_trap("assert(" #__VA_ARGS__ ") failed at " __FILE_NAME__ ":" LT_LINE_TEXT(__LINE__)))
#endif

#define CUDART_INF_F INFINITY
#define CUDART_NAN_F NAN
#define CUDART_PI_F float(M_PI)
#define CUDART_INF HUGE_VAL
#define CUDART_NAN double(NAN)
#define CUDART_PI M_PI

namespace std {
#define LT_USING_BOTH(name) using ::name, ::name##f;
LT_UNARY_NAMES(LT_USING_BOTH)
LT_BINARY_NAMES(LT_USING_BOTH)
using ::abs, ::labs, ::llabs, ::fma, ::ldexp, ::frexp, ::modf, ::lrint, ::lround, ::llrint, ::llround;
using ::isnan, ::isinf, ::isfinite, ::signbit, ::printf, ::memcpy, ::memset;
using ::size_t, ::ptrdiff_t, ::intptr_t, ::uintptr_t, ::intmax_t, ::uintmax_t;
#define LT_USING_WIDTH(n) \
  using ::int##n##_t, ::uint##n##_t, ::int_fast##n##_t, ::uint_fast##n##_t, ::int_least##n##_t, ::uint_least##n##_t;
LT_USING_WIDTH(8) LT_USING_WIDTH(16) LT_USING_WIDTH(32) LT_USING_WIDTH(64)
}  // namespace std

namespace cuda {
namespace std {
using namespace ::std;
}
#define LT_EXTREME(name, result) \
  template <class = void> struct name { \
    template <class T> constexpr T operator()(const T& a, const T& b) const { return result; } \
  };
LT_EXTREME(maximum, a < b ? b : a) LT_EXTREME(minimum, b < a ? b : a)
}  // namespace cuda
