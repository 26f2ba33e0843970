// CUDA's 8-bit floats. As there, they have no arithmetic, and every conversion is explicit and saturates.
#pragma once
#pragma clang system_header

#include "cuda_bf16.h"
#include "lt_float8.h"

#define __CUDA_FP8_TYPES_EXIST__

typedef unsigned char __nv_fp8_storage_t;
typedef unsigned short __nv_fp8x2_storage_t;
typedef unsigned int __nv_fp8x4_storage_t;
typedef enum __nv_saturation_t { __NV_NOSAT, __NV_SATFINITE } __nv_saturation_t;
typedef enum __nv_fp8_interpretation_t { __NV_E4M3, __NV_E5M2 } __nv_fp8_interpretation_t;

LT_LIBRARY_BEGIN

#define LT_TO_FP8(from, From, from_pair, Pair, Wide) \
  LT_INLINE __nv_fp8_storage_t __nv_cvt_##from##_to_fp8(From x, __nv_saturation_t s, __nv_fp8_interpretation_t as) { \
    return as == __NV_E4M3 ? lt::E4M3::narrow(Wide(x), s) : lt::E5M2::narrow(Wide(x), s); \
  } \
  LT_INLINE __nv_fp8x2_storage_t __nv_cvt_##from_pair##_to_fp8x2(Pair a, __nv_saturation_t s, \
                                                                 __nv_fp8_interpretation_t as) { \
    return __nv_cvt_##from##_to_fp8({a.x}, s, as) | __nv_cvt_##from##_to_fp8({a.y}, s, as) << 8; \
  }
LT_TO_FP8(double, double, double2, double2, double)
LT_TO_FP8(float, float, float2, float2, float)
LT_TO_FP8(halfraw, __half_raw, halfraw2, __half2_raw, __half)
LT_TO_FP8(bfloat16raw, __nv_bfloat16_raw, bfloat16raw2, __nv_bfloat162_raw, __nv_bfloat16)

LT_INLINE __half_raw __nv_cvt_fp8_to_halfraw(__nv_fp8_storage_t code, __nv_fp8_interpretation_t as) {
  return __half(as == __NV_E4M3 ? lt::E4M3::widen(code) : lt::E5M2::widen(code));
}
LT_INLINE __half2_raw __nv_cvt_fp8x2_to_halfraw2(__nv_fp8x2_storage_t codes, __nv_fp8_interpretation_t as) {
  return {__nv_cvt_fp8_to_halfraw(codes & 0xff, as).x, __nv_cvt_fp8_to_halfraw(codes >> 8, as).x};
}

#define LT_FP8_TYPES(T, T2, T4, Format) \
  struct T { \
    __nv_fp8_storage_t __x; \
    T() = default; \
    explicit LT_INLINE T(float x) : __x(Format::narrow(x, true)) {} \
    explicit LT_INLINE T(double x) : __x(Format::narrow(x, true)) {} \
    explicit LT_INLINE T(__half x) : T(float(x)) {} \
    explicit LT_INLINE T(__nv_bfloat16 x) : T(float(x)) {} \
    template <class Integer, class = typename lt::DoubleIf<__is_integral(Integer)>::type> \
    explicit LT_INLINE T(Integer x) : T(double(x)) {} \
    explicit LT_INLINE operator float() const { return Format::widen(__x); } \
    explicit LT_INLINE operator double() const { return Format::widen(__x); } \
    explicit LT_INLINE operator __half() const { return Format::widen(__x); } \
    explicit LT_INLINE operator __nv_bfloat16() const { return Format::widen(__x); } \
    explicit LT_INLINE operator bool() const { return __x & 0x7f; } \
    template <class Integer, class = typename lt::DoubleIf<__is_integral(Integer)>::type> \
    explicit LT_INLINE operator Integer() const { return lt::saturated<Integer>(Format::widen(__x)); } \
  }; \
  struct T2 { \
    __nv_fp8x2_storage_t __x; \
    T2() = default; \
    explicit LT_INLINE T2(float2 a) : __x(T(a.x).__x | T(a.y).__x << 8) {} \
    explicit LT_INLINE T2(double2 a) : __x(T(a.x).__x | T(a.y).__x << 8) {} \
    explicit LT_INLINE T2(__half2 a) : T2(float2{a.x, a.y}) {} \
    explicit LT_INLINE T2(__nv_bfloat162 a) : T2(float2{a.x, a.y}) {} \
    explicit LT_INLINE operator float2() const { return {Format::widen(__x & 0xff), Format::widen(__x >> 8)}; } \
    explicit LT_INLINE operator __half2() const { return __float22half2_rn(operator float2()); } \
  }; \
  struct T4 { \
    __nv_fp8x4_storage_t __x; \
    T4() = default; \
    explicit LT_INLINE T4(float4 a) : __x(T2(float2{a.x, a.y}).__x | uint(T2(float2{a.z, a.w}).__x) << 16) {} \
    explicit LT_INLINE T4(double4 a) : __x(T2(double2{a.x, a.y}).__x | uint(T2(double2{a.z, a.w}).__x) << 16) {} \
    explicit LT_INLINE T4(__half2 low, __half2 high) : __x(T2(low).__x | uint(T2(high).__x) << 16) {} \
    explicit LT_INLINE T4(__nv_bfloat162 low, __nv_bfloat162 high) : __x(T2(low).__x | uint(T2(high).__x) << 16) {} \
    explicit LT_INLINE operator float4() const { \
      return {Format::widen(__x & 0xff), Format::widen(__x >> 8 & 0xff), Format::widen(__x >> 16 & 0xff), \
              Format::widen(__x >> 24)}; \
    } \
  };
LT_FP8_TYPES(__nv_fp8_e4m3, __nv_fp8x2_e4m3, __nv_fp8x4_e4m3, lt::E4M3)
LT_FP8_TYPES(__nv_fp8_e5m2, __nv_fp8x2_e5m2, __nv_fp8x4_e5m2, lt::E5M2)

LT_LIBRARY_END
