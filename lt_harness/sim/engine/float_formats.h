// The formats of floats. Those below 32 bits are only stored: a tile widens them to float32 to compute.
#pragma once

#include <math.h>

#include "layout.h"

INLINE float f32(i64 bits) { return __builtin_bit_cast(float, u32(bits)); }
INLINE double f64(i64 bits) { return __builtin_bit_cast(double, bits); }
INLINE i64 bits_of(float x) { return __builtin_bit_cast(int32_t, x); }
INLINE i64 bits_of(double x) { return __builtin_bit_cast(i64, x); }

INLINE float from_half(i64 bits) {
  const u32 sign = (bits & 0x8000) << 16, rest = (bits & 0x7fff) << 13;
  return f32(sign | (rest >= 0x7c00 << 13 ? rest | 0x7f800000 : bits_of(f32(rest) * 0x1p112f)));
}

INLINE i64 to_half(float x) {
  const u32 all = bits_of(x), rest = all & 0x7fffffff;
  const u32 half = rest > 0x7f800000    ? 0x7e00
                   : rest >= 0x47800000 ? 0x7c00
                   : rest < 0x38800000  ? bits_of(f32(rest) + 0.5f) - bits_of(0.5f)  // the sum rounds a subnormal
                                        : (rest - 0x38000000 + 0xfff + (rest >> 13 & 1)) >> 13;
  return int16_t(half | (all >> 16 & 0x8000));
}

INLINE double widened(i64 value, int bits) {
  return bits == 32 ? f32(value) : bits == 64 ? f64(value) : from_half(value);
}
INLINE i64 narrowed(double x, int bits) {
  return bits == 32 ? bits_of(float(x)) : bits == 64 ? bits_of(x) : to_half(x);
}

enum SmallFloat { kHalf, kBfloat, kE4M3, kE5M2 };

INLINE i64 to_bfloat(float x) {
  const u32 all = bits_of(x);
  return x != x ? 0x7fff : int16_t((all + 0x7fff + (all >> 16 & 1)) >> 16);
}

INLINE float from_float8(i64 bits, SmallFloat format) {
  if (format == kE5M2) return from_half(bits << 8);
  return (bits & 0x7f) == 0x7f ? NAN : from_half((bits & 0x80) << 8 | (bits & 0x7f) << 7) * 0x1p8f;
}

// Saturates at the largest finite value, as a GPU does for 8-bit floats and when it rounds toward zero.
inline i64 to_small_float(float x, SmallFloat format, bool toward_zero) {
  constexpr struct { int bits, fraction_bits, least_exponent, largest; } kFormats[] = {
      {16, 10, -14, 0x7bff}, {16, 7, -126, 0x7f7f}, {8, 3, -6, 0x7e}, {8, 2, -14, 0x7b}};
  const auto& of = kFormats[format];
  const i64 sign = signbit(x) ? -(i64(1) << (of.bits - 1)) : 0;
  if (x != x) return (1 << (of.bits - 1)) - 1;
  if (isinf(x)) return sign | (of.largest + (of.bits == 16));
  const int own_exponent = (bits_of(x) >> 23 & 0xff) - 127;
  const int exponent = own_exponent > of.least_exponent ? own_exponent : of.least_exponent;
  const double scaled = ldexp(fabs(x), of.fraction_bits - exponent);
  const i64 code = (i64(exponent - of.least_exponent) << of.fraction_bits) + i64(toward_zero ? scaled : nearbyint(scaled));
  return sign | (code < of.largest ? code : of.largest);
}
