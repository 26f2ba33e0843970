// The prelude for a whole program: kernels among host code that uses the system's C library and libstdc++.
#pragma once
#pragma clang system_header

#define LT_HOSTED
#define LT_SIM

// Device code may call these parts of the C library, so they are declared for both sides.
#include <bits/c++config.h>
#pragma clang force_cuda_host_device begin
#define _GLIBCXX_INCLUDE_NEXT_C_HEADERS
#include <math.h>
#include <stdlib.h>
#undef _GLIBCXX_INCLUDE_NEXT_C_HEADERS
#include <stdio.h>
#include <string.h>
#ifdef __CUDA_ARCH__  // sim has no instructions for these built-ins, which libstdc++ calls
#define __builtin_labs(x) ::labs(x)
#define __builtin_llabs(x) ::llabs(x)
#define __builtin_isnan(x) ((x) != (x))
#define __builtin_isinf(x) (__builtin_fabs(x) == __builtin_inf())
#define __builtin_isfinite(x) (__builtin_fabs(x) < __builtin_inf())
#endif
#include <bits/std_abs.h>
#pragma clang force_cuda_host_device end

#include <math.h>
#include <stdlib.h>
#include <time.h>

#include <new>
#include <utility>

#include <lt_prelude.h>

#ifdef __CUDA__
static __device__ LT_INLINE void __assert_fail(const char* condition, const char*, unsigned, const char*) {
  lt_trap(condition);
}

// clang lets any lambda run on either side.
#define __CUDACC_EXTENDED_LAMBDA__ 1
#define __CUDACC_RELAXED_CONSTEXPR__ 1
#define __nv_is_extended_host_device_lambda_closure_type(Type) true
#define __nv_is_extended_device_lambda_closure_type(Type) false

// CUDA still declares the shuffles that have no mask.
#define LT_OLD_SHUFFLE(name, Lane) \
  template <class T> __device__ LT_INLINE T name(T value, Lane lane, int width = 32) { \
    return name##_sync(__activemask(), value, lane, width); \
  }
LT_OLD_SHUFFLE(__shfl, int) LT_OLD_SHUFFLE(__shfl_xor, int)
LT_OLD_SHUFFLE(__shfl_up, unsigned) LT_OLD_SHUFFLE(__shfl_down, unsigned)
#else  // a C++ file that includes CUDA's headers
#undef __CUDACC__
#undef __NVCC__
#endif

#include "lt_runtime_types.h"
#include "lt_runtime_api.h"
