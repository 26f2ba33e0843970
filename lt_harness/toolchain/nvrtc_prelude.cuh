// What kernels take from the C headers, which NVRTC lacks. It declares what include/ does for cpu and sim.
#pragma once

// Under NVRTC, libcu++ makes the 64-bit types `long long`. Kernels are written for nvcc on Linux, where they are
// `long`, so libcu++'s own are renamed out of the way. Its include guard keeps it from declaring them again.
#define int64_t lt_unused_int64_t
#define uint64_t lt_unused_uint64_t
#define int_fast64_t lt_unused_int_fast64_t
#define uint_fast64_t lt_unused_uint_fast64_t
#define int_least64_t lt_unused_int_least64_t
#define uint_least64_t lt_unused_uint_least64_t
#define intptr_t lt_unused_intptr_t
#define uintptr_t lt_unused_uintptr_t
#define intmax_t lt_unused_intmax_t
#define uintmax_t lt_unused_uintmax_t
#include <cuda/std/cstdint>
#undef int64_t
#undef uint64_t
#undef int_fast64_t
#undef uint_fast64_t
#undef int_least64_t
#undef uint_least64_t
#undef intptr_t
#undef uintptr_t
#undef intmax_t
#undef uintmax_t

typedef long int64_t, int_fast64_t, int_least64_t, intptr_t, intmax_t;
typedef unsigned long uint64_t, uint_fast64_t, uint_least64_t, uintptr_t, uintmax_t;
namespace cuda::std {
inline namespace _LIBCUDACXX_ABI_NAMESPACE {
using ::int64_t, ::int_fast64_t, ::int_least64_t, ::intptr_t, ::intmax_t;
using ::uint64_t, ::uint_fast64_t, ::uint_least64_t, ::uintptr_t, ::uintmax_t;
}
}

#include <cuda/std/cfloat>
#include <cuda/std/climits>

// The other limits are defined in terms of these, and so get the right types too.
#undef LONG_MAX
#undef ULONG_MAX
#undef ULLONG_MAX
#undef INT64_MIN
#undef INT64_MAX
#undef UINT64_MAX
#define LONG_MAX 0x7fffffffffffffffL
#define ULONG_MAX 0xffffffffffffffffUL
#define ULLONG_MAX 0xffffffffffffffffULL
#define INT64_MIN LONG_MIN
#define INT64_MAX LONG_MAX
#define UINT64_MAX ULONG_MAX

typedef unsigned int uint;
typedef unsigned short ushort;
typedef unsigned long ulong;

// Constant expressions, as they are under nvcc.
#define HUGE_VALF __INFINITY__
#define HUGE_VAL double(__INFINITY__)
#define INFINITY HUGE_VALF
#define NAN __NAN__
#define offsetof(type, member) size_t(__INTADDR__(&((type*)0)->member))
#define CUDA_VERSION CUDART_VERSION
#define __NVCC__ 1

#include <math_constants.h>

#include "include/lt_math_names.h"

#define LT_INLINE __device__ __forceinline__
LT_PROMOTING_OVERLOADS

#include "include/lt_std_names.h"

namespace lt {
template <class Codes> __global__ void probe() {}
}
