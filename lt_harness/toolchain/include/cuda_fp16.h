#pragma once
#pragma clang system_header

#include "lt_small_float.h"

LT_LIBRARY_BEGIN
namespace lt {
LT_INLINE float from_half(ushort bits) { return __builtin_bit_cast(_Float16, bits); }
LT_INLINE ushort to_half(float x) { return __builtin_bit_cast(ushort, _Float16(x)); }
}  // namespace lt
LT_SMALL_FLOAT(__half, __half2, half, lt::from_half, lt::to_half)
LT_LIBRARY_END

typedef __half half;
typedef __half2 half2;
