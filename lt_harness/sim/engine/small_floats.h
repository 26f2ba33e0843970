// The floats that are only stored: a tile widens them to float32 to compute.
#pragma once

#include "floats.h"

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
