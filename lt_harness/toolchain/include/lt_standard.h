// Stands in for the C and CUDA runtime headers, which clang.py lists. As under NVRTC, every file has it.
#pragma once
#pragma clang system_header

#include <stddef.h>
#include <stdint.h>

#ifndef LT_HOSTED
#include "lt_std_names.h"
#endif

typedef struct CUstream_st* cudaStream_t;

#define CUDA_VERSION CUDART_VERSION

#define LT_TEXT(x) #x
#define LT_LINE_TEXT(line) LT_TEXT(line)
#ifdef LT_HOSTED
#include <assert.h>
#elif defined(NDEBUG)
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
