#pragma once
#pragma clang system_header

#include "cuda_fp16.h"

LT_LIBRARY_BEGIN
namespace lt {
LT_INLINE float from_bfloat(ushort bits) { return __uint_as_float(uint(bits) << 16); }
LT_INLINE ushort to_bfloat(float x) {
  const uint bits = __float_as_uint(x);
  return x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;  // to nearest, ties to even
}
}  // namespace lt
LT_SMALL_FLOAT(__nv_bfloat16, __nv_bfloat162, bfloat16, lt::from_bfloat, lt::to_bfloat)
LT_LIBRARY_END

typedef __nv_bfloat16 nv_bfloat16;
typedef __nv_bfloat162 nv_bfloat162;
