// What nvcc gives every file. cpu compiles it as C++ for the host; sim (LT_SIM) as CUDA, to interpret.
#pragma once
#pragma clang system_header

#ifdef LT_SIM
#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __host__ __attribute__((host))
#define __shared__ __attribute__((shared))
#define __constant__ __attribute__((constant))
#define __launch_bounds__(...) __attribute__((launch_bounds(__VA_ARGS__)))
#ifndef LT_HOSTED  // libstdc++ spells an attribute this way, and clang knows the keyword
#define __noinline__
#endif
#define LT_LIBRARY_BEGIN _Pragma("clang force_cuda_host_device begin")
#define LT_LIBRARY_END _Pragma("clang force_cuda_host_device end")
#else
#define __global__ inline __attribute__((always_inline))
#define __device__
#define __host__
// A block runs on one host thread. `used` keeps the variable whole, so that its size can be counted.
#define __shared__ thread_local __attribute__((used))
#define __constant__
#define __launch_bounds__(...)
#define __noinline__ __attribute__((noinline))
#define LT_LIBRARY_BEGIN
#define LT_LIBRARY_END
#endif
#define __CUDACC__ 1
#define __forceinline__ inline __attribute__((always_inline))
#define __align__(n) __attribute__((aligned(n)))
#define __grid_constant__
#define __managed__ __device__
#define __builtin_align__ __align__
// The toolkit that all this stands for.
#define __NVCC__ 1
#define __CUDACC_VER_MAJOR__ 12
#define __CUDACC_VER_MINOR__ 4
#define CUDART_VERSION 12040
#define LT_INLINE inline __attribute__((always_inline))
// For a template that stands for a set of CUDA's overloads: any other type is an error on the caller's line.
#define LT_ONLY_IF(condition, message) __attribute__((diagnose_if(!(condition), message, "error")))
#define NULL __null

// A whole program (LT_HOSTED) has the C library and libstdc++, which bring some of these names themselves.
// Only its device side needs bodies for the C library's.
#ifdef LT_HOSTED
#define LT_UNLESS_LIBSTDCXX(...)
#else
#define LT_UNLESS_LIBSTDCXX(...) __VA_ARGS__
#endif
#if defined(LT_HOSTED) && !defined(__CUDA_ARCH__)
#define LT_UNLESS_LIBC(...)
#else
#define LT_UNLESS_LIBC(...) __VA_ARGS__
#endif

typedef __SIZE_TYPE__ size_t;
typedef __PTRDIFF_TYPE__ ptrdiff_t;
typedef unsigned int uint;
typedef unsigned short ushort;
typedef unsigned long ulong;

LT_LIBRARY_BEGIN

#define LT_VECTORS(name, T) \
  struct name##1 { T x; }; \
  struct alignas(2 * sizeof(T)) name##2 { T x, y; }; \
  struct name##3 { T x, y, z; }; \
  struct alignas(sizeof(T) > 4 ? 16 : 4 * sizeof(T)) name##4 { T x, y, z, w; }; \
  LT_INLINE name##1 make_##name##1(T x) { return {x}; } \
  LT_INLINE name##2 make_##name##2(T x, T y) { return {x, y}; } \
  LT_INLINE name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; } \
  LT_INLINE name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
LT_VECTORS(char, signed char) LT_VECTORS(uchar, unsigned char) LT_VECTORS(short, short) LT_VECTORS(ushort, ushort)
LT_VECTORS(int, int) LT_VECTORS(uint, uint) LT_VECTORS(long, long) LT_VECTORS(ulong, ulong)
LT_VECTORS(longlong, long long) LT_VECTORS(ulonglong, unsigned long long)
LT_VECTORS(float, float) LT_VECTORS(double, double)

struct dim3 {
  unsigned x, y, z;
  constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
  constexpr dim3(uint3 v) : x(v.x), y(v.y), z(v.z) {}
  constexpr operator uint3() const { return {x, y, z}; }
};

namespace lt {
template <class T> struct Same { using type = T; };
template <class T> using Exactly = typename Same<T>::type;  // takes no part in deduction
template <class T, class... Listed> constexpr bool kAmong = (__is_same(T, Listed) || ...);
// The 16-bit floats and their pairs, which CUDA's shuffles, loads and atomicAdd take as well.
template <class T> constexpr bool kSmallFloat = false;
template <class To, class From> LT_INLINE To bit_cast(From value) { return __builtin_bit_cast(To, value); }
}  // namespace lt

#include "lt_threads.h"
#include "lt_memory.h"
#include "lt_address_spaces.h"
#include "lt_integers.h"
#include "lt_packed_integers.h"
#include "lt_math.h"
#include "lt_rounding.h"

extern "C" int printf(const char*, ...);

LT_LIBRARY_END

#include "lt_standard.h"

#ifdef __CUDA__
__device__ LT_INLINE void* operator new(size_t, void* place) noexcept { return place; }
__device__ LT_INLINE void operator delete(void*, void*) noexcept {}

// Its signature tells sim a constant, such as the size of one of the source's types.
template <size_t Bytes> struct lt_Bytes { char bytes[Bytes]; };
template <size_t Bytes> __global__ void lt_measure(lt_Bytes<Bytes>*) {}
#endif
