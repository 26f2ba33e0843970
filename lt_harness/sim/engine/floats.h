// Floats, and integers that lose digits on their way through one.
#pragma once

#include <math.h>

#include "integers.h"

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
INLINE bool is_rounded(const Value& v) { return state_of(v.tag) >= kRounded; }
INLINE double true_float(const Value& v, int bits) { return is_rounded(v) ? f64(v.ideal) : widened(v.bits, bits); }

INLINE double evaluate_float(Op op, double a, double b) {
  return op == kFadd ? a + b : op == kFsub ? a - b : op == kFmul ? a * b : a / b;
}

// A float that was meant to hold this integer.
SLOW inline Value Interpreter::rounded(const Instruction& in, double exact, i64 result) {
  const double held = widened(result, in.bits);
  if (held == exact || !(fabs(exact) < 0x1p62)) return {result};
  record(in, kRounding, 0, 0, exact, fmin(fmax(held, -0x1p62), 0x1p62));
  return {result, bits_of(exact), make_tag(site(in), kRounded)};
}

SLOW inline Value Interpreter::float_arithmetic(const Instruction& in, Value a, Value b) {
  const double x = widened(a.bits, in.bits), y = widened(b.bits, in.bits), exact = evaluate_float(in.op, x, y);
  const i64 result = narrowed(exact, in.bits);
  if (undefined_tag(a, b)) return spoiled(result, a, b);
  if (in.flags & kSumsFloats) watch_sum(in, x, y);
  if (is_rounded(a) || is_rounded(b)) {
    const double ideal = evaluate_float(in.op, true_float(a, in.bits), true_float(b, in.bits));
    const bool is_weight = fabs(exact) <= 1 || (in.op == kFdiv && fabs(y) >= 0x1p24) || state_of(a.tag) == kWeight ||
                           state_of(b.tag) == kWeight;
    return {result, bits_of(ideal), make_tag(site_of(is_rounded(a) ? a.tag : b.tag), is_weight ? kWeight : kInexact)};
  }
  const bool whole = x == trunc(x) && y == trunc(y) && in.op != kFdiv;
  return in.flags & kMakesIndex && whole ? rounded(in, exact, result) : Value{result};
}

INLINE Value Interpreter::negated(const Instruction& in, Value v) {
  if (UNLIKELY(is_undefined(v))) return spoiled(v.bits, v);
  return {i64(v.bits ^ ~u64(0) << (in.bits - 1)), v.ideal ^ INT64_MIN, is_rounded(v) ? v.tag : 0};
}

INLINE Value Interpreter::converted(const Instruction& in, Value v) {
  const double x = widened(v.bits, in.extra);
  if (UNLIKELY(is_undefined(v))) return spoiled(narrowed(x, in.bits), v);
  if (UNLIKELY(in.flags & kMakesIndex && !v.tag)) return rounded(in, x, narrowed(x, in.bits));
  return {narrowed(x, in.bits), v.ideal, is_rounded(v) ? v.tag : 0};
}

SLOW inline Value Interpreter::to_float(const Instruction& in, Value v) {
  const bool is_signed = in.flags & kSigned;
  const u64 magnitude = as_unsigned(v.bits, in.extra);
  const double exact = is_signed ? double(v.bits) : double(magnitude);
  const i64 result = in.bits != 32 ? narrowed(exact, in.bits) : bits_of(is_signed ? float(v.bits) : float(magnitude));
  if (is_undefined(v)) return spoiled(result, v);
  if (is_signed) v = read_as_signed(in, v);
  if (is_off(v) && origins[site_of(v.tag)].cause != kRounding) {
    if (v.ideal != exact) arrive(in, kAtFloat, v.tag);
    return {result};
  }
  return state_of(v.tag) == kBitSet ? Value{result} : rounded(in, exact, result);
}

// Saturates, as a GPU does. A GPU converts to 8 and 16 bits by way of 32.
SLOW inline Value Interpreter::to_integer(const Instruction& in, Value v) {
  const int bits = in.bits < 32 ? 32 : in.bits;
  const Wide high = (Wide(1) << (bits - (in.flags & kSigned ? 1 : 0))) - 1, low = in.flags & kSigned ? -high - 1 : 0;
  const auto whole = [](double x) {
    return x != x ? 0 : x >= 0x1p64 ? Wide(1) << 64 : x >= 0x1p63 ? Wide(u64(x)) : i64(fmax(x, -0x1p63));
  };
  const Wide exact = whole(widened(v.bits, in.extra)), held = exact > high ? high : exact < low ? low : exact;
  const i64 result = as_signed(held, in.bits);
  if (is_undefined(v)) return spoiled(result, v);
  if (exact != held && !(in.flags & kFromData) && exact > 0 && bits == in.bits) {
    return originate(in, kNarrowing, clamped(exact), 0, clamped(exact), result);
  }
  const bool is_scaled_element = state_of(v.tag) != kRounded && in.flags & kFromData;
  if (is_rounded(v) && !is_scaled_element) {
    const i64 ideal = clamped(whole(f64(v.ideal)));
    const bool is_bin = state_of(v.tag) == kWeight && llabs(ideal) < 1 << 16;
    const Tag tag = make_tag(site_of(v.tag), kWrong, code[site_of(v.tag)].flags & kSilenced ? kIgnored : 0);
    if (ideal != held && is_bin) arrive(in, kAtReduction, tag);
    else if (ideal != held) return {result, ideal, tag};
  }
  return {result, i64(held), held != result && bits == in.bits && bits < 64 ? make_tag(site(in), kHigh) : 0};
}

// functions[extra] is the libm function. The next entry is its double version if it can carry an index, or null.
// `constant` counts its float parameters, and is 0 for ldexp.
SLOW inline Value Interpreter::call(const Instruction& in, Value a, Value b, Value c) {
  const auto apply = [&]<class T>(void* function, T x, T y, T z) {
    switch (in.constant) {
      case 0: return reinterpret_cast<T (*)(T, int)>(function)(x, b.bits);
      case 1: return reinterpret_cast<T (*)(T)>(function)(x);
      case 2: return reinterpret_cast<T (*)(T, T)>(function)(x, y);
      default: return reinterpret_cast<T (*)(T, T, T)>(function)(x, y, z);
    }
  };
  void *function = functions[in.extra], *precise = functions[in.extra + 1];
  const i64 result = in.bits == 32 ? bits_of(apply(function, f32(a.bits), f32(b.bits), f32(c.bits)))
                                   : bits_of(apply(function, f64(a.bits), f64(b.bits), f64(c.bits)));
  if (undefined_tag(a, b) || is_undefined(c)) return spoiled(result, is_undefined(a) ? a : b, c);
  if (in.flags & kSumsFloats) watch_sum(in, widened(a.bits, in.bits), widened(b.bits, in.bits), widened(c.bits, in.bits));
  const Value& source = is_rounded(a) ? a : is_rounded(b) ? b : c;
  if (!precise || !is_rounded(source)) return {result};
  const double ideal = apply(precise, true_float(a, in.bits), true_float(b, in.bits), true_float(c, in.bits));
  if (ideal == widened(result, in.bits)) return {result};
  return {result, bits_of(ideal),
          state_of(source.tag) != kRounded || ideal == f64(source.ideal) ? source.tag
                                                                         : make_tag(site_of(source.tag), kInexact)};
}
