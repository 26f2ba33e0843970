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
#define posix_memalign lt_unused_posix_memalign  // clang's <immintrin.h> declares it again, for the host
#include <stdlib.h>
#undef posix_memalign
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
// These serve as libcu++'s too, and before C++20 not all of their functions are constexpr.
#include <tuple>
#include <utility>
#pragma clang force_cuda_host_device end

// Under C++20, libstdc++ makes `lerp` global against the standard, and it clashes with that of NVIDIA's helper_math.h.
#include <cmath>
#define lerp fabs
#include <math.h>
#undef lerp
#include <stdlib.h>
#include <time.h>

#include <new>

extern "C" int posix_memalign(void**, size_t, size_t) noexcept;

#include <lt_prelude.h>

#include <cuda/cmath>  // in later releases, most of libcu++ brings it

#ifdef __CUDA__
static __device__ LT_INLINE void __assert_fail(const char* condition, const char*, unsigned, const char*) {
  lt_trap(condition);
}

// libstdc++'s overloads of these are for the host alone.
static __device__ LT_INLINE float modf(float x, float* whole) { return modff(x, whole); }
static __device__ LT_INLINE float frexp(float x, int* exponent) { return frexpf(x, exponent); }
namespace std {
using ::frexp, ::modf;
}

// Each reading is later than the last, so a loop that waits for some time comes to an end.
__device__ inline unsigned long long lt_clock = 1;
static __device__ LT_INLINE long long clock64() { return atomicAdd(&lt_clock, 1024); }
static __device__ LT_INLINE clock_t clock() { return clock64() & INT_MAX; }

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

// Hidden, so that a real CUDA runtime in the same process is never mistaken for this one. A call that is declared here
// and defined nowhere gets a body that names it as unsupported; see missing_calls.py.
#pragma GCC visibility push(hidden)

// What NVIDIA's headers take from nvcc's. Every file has the runtime's one default stream.
#define __HOST_DEFINES_H__
#define CUDARTAPI
#define __cudart_builtin__
#define __device_builtin__
#define __device_builtin_texture_type__
#define __device_builtin_surface_type__
#undef CUDA_API_PER_THREAD_DEFAULT_STREAM
#pragma push_macro("CUDART_VERSION")
#undef CUDART_VERSION
#include <lt_nvidia/cuda_runtime.h>
#pragma pop_macro("CUDART_VERSION")
#define __CUDART_API_VERSION CUDART_VERSION

#include "lt_runtime_calls.h"
#include "lt_runtime_device.h"
#include "lt_runtime_streams.h"
#include "lt_runtime_memory.h"
#include "lt_runtime_kernels.h"
#include "lt_textures.h"
#include "lt_runtime_arrays.h"

#pragma GCC visibility pop

#if __cplusplus < 202002L  // libcu++ has it all the same
namespace cuda::std {
struct identity {
  template <class T> constexpr T&& operator()(T&& value) const noexcept { return static_cast<T&&>(value); }
};
}  // namespace cuda::std
#endif

// clang lets any lambda run on either side. With this set earlier, the runtime's header would hide <functional>.
#ifdef __CUDA__
#define __CUDACC_EXTENDED_LAMBDA__ 1
#define __CUDACC_RELAXED_CONSTEXPR__ 1
#define __nv_is_extended_host_device_lambda_closure_type(Type) true
#define __nv_is_extended_device_lambda_closure_type(Type) false
#endif
