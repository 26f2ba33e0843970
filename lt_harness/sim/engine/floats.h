// Floats, and integers that lose digits on their way through one.
#pragma once

#include "float_sums.h"
#include "integers.h"

INLINE bool is_rounded(const Value& v) { return state_of(v.tag) >= kRounded; }
INLINE double true_float(const Value& v, int bits) { return is_rounded(v) ? f64(v.ideal) : widened(v.bits, bits); }

INLINE double evaluate_float(Op op, double a, double b) {
  return op == kFadd ? a + b : op == kFsub ? a - b : op == kFmul ? a * b : a / b;
}

struct Floats {
  Machine& machine;
  Arrivals& arrivals;
  Integers& integers;
  FloatSums& float_sums;

  // A float that was meant to hold this integer.
  SLOW Value rounded(const Instruction& in, double exact, i64 result) {
    const double held = widened(result, in.bits);
    if (held == exact || !(fabs(exact) < 0x1p62)) return {result};
    integers.record(in, kRounding, 0, 0, exact, fmin(fmax(held, -0x1p62), 0x1p62));
    return {result, bits_of(exact), make_tag(machine.site(in), kRounded)};
  }

  SLOW Value float_arithmetic(const Instruction& in, Value a, Value b) {
    const double x = widened(a.bits, in.bits), y = widened(b.bits, in.bits), exact = evaluate_float(in.op, x, y);
    const i64 result = narrowed(exact, in.bits);
    if (undefined_tag(a, b)) return spoiled(result, a, b);
    if (in.flags & kSumsFloats) float_sums.watch(in, x, y);
    if (is_rounded(a) || is_rounded(b)) {
      const double ideal = evaluate_float(in.op, true_float(a, in.bits), true_float(b, in.bits));
      const bool is_weight = fabs(exact) <= 1 || (in.op == kFdiv && fabs(y) >= 0x1p24) || state_of(a.tag) == kWeight ||
                             state_of(b.tag) == kWeight;
      return {result, bits_of(ideal), make_tag(site_of(is_rounded(a) ? a.tag : b.tag), is_weight ? kWeight : kInexact)};
    }
    const bool whole = x == trunc(x) && y == trunc(y) && in.op != kFdiv;
    return in.flags & kMakesIndex && whole ? rounded(in, exact, result) : Value{result};
  }

  INLINE Value negated(const Instruction& in, Value v) {
    if (UNLIKELY(is_undefined(v))) return spoiled(v.bits, v);
    return {i64(v.bits ^ ~u64(0) << (in.bits - 1)), v.ideal ^ INT64_MIN, is_rounded(v) ? v.tag : 0};
  }

  INLINE Value converted(const Instruction& in, Value v) {
    const double x = widened(v.bits, in.extra);
    if (UNLIKELY(is_undefined(v))) return recoded(narrowed(x, in.bits), v);
    if (UNLIKELY(in.flags & kMakesIndex && !v.tag)) return rounded(in, x, narrowed(x, in.bits));
    return {narrowed(x, in.bits), v.ideal, is_rounded(v) ? v.tag : 0};
  }

  SLOW Value to_float(const Instruction& in, Value v) {
    v = integers.operand(in, v);
    const bool is_signed = in.flags & kSigned;
    const u64 magnitude = as_unsigned(v.bits, in.extra);
    const double exact = is_signed ? double(v.bits) : double(magnitude);
    const i64 result = in.bits != 32 ? narrowed(exact, in.bits) : bits_of(is_signed ? float(v.bits) : float(magnitude));
    if (is_undefined(v)) return spoiled(result, v);
    if (is_signed) v = integers.read_as_signed(in, v);
    if (is_off(v) && machine.origins[site_of(v.tag)].cause != kRounding) {
      if (v.ideal != exact) arrivals.arrive(in, kAtFloat, v.tag);
      return {result};
    }
    return state_of(v.tag) == kBitSet ? Value{result} : rounded(in, exact, result);
  }

  // Saturates, as a GPU does. A GPU converts to 8 and 16 bits by way of 32.
  SLOW Value to_integer(const Instruction& in, Value v) {
    const int bits = in.bits < 32 ? 32 : in.bits;
    const Wide high = (Wide(1) << (bits - (in.flags & kSigned ? 1 : 0))) - 1, low = in.flags & kSigned ? -high - 1 : 0;
    const auto whole = [](double x) {
      return x != x ? 0 : x >= 0x1p64 ? Wide(1) << 64 : x >= 0x1p63 ? Wide(u64(x)) : i64(fmax(x, -0x1p63));
    };
    const Wide exact = whole(widened(v.bits, in.extra)), held = exact > high ? high : exact < low ? low : exact;
    const i64 result = as_signed(held, in.bits);
    if (is_undefined(v)) return spoiled(result, v);
    if (exact != held && !(in.flags & kFromData) && exact > 0 && bits == in.bits) {
      return integers.originate(in, kNarrowing, clamped(exact), 0, clamped(exact), result);
    }
    const bool is_scaled_element = state_of(v.tag) != kRounded && in.flags & kFromData;
    if (is_rounded(v) && !is_scaled_element) {
      const i64 ideal = clamped(whole(f64(v.ideal)));
      const bool is_bin = state_of(v.tag) == kWeight && llabs(ideal) < 1 << 16;
      const Tag tag = make_tag(site_of(v.tag), kWrong, machine.code[site_of(v.tag)].flags & kSilenced ? kIgnored : 0);
      if (ideal != held && is_bin) arrivals.arrive(in, kAtReduction, tag);
      else if (ideal != held) return {result, ideal, tag};
    }
    return {result, i64(held), held != result && bits == in.bits && bits < 64 ? make_tag(machine.site(in), kHigh) : 0};
  }

  // functions[extra] is the libm function. The next entry is its double version if it can carry an index, or null.
  // `constant` counts its float parameters, and is 0 for ldexp.
  SLOW Value call(const Instruction& in, Value a, Value b, Value c) {
    const auto apply = [&]<class T>(void* function, T x, T y, T z) {
      switch (in.constant) {
        case 0: return reinterpret_cast<T (*)(T, int)>(function)(x, b.bits);
        case 1: return reinterpret_cast<T (*)(T)>(function)(x);
        case 2: return reinterpret_cast<T (*)(T, T)>(function)(x, y);
        default: return reinterpret_cast<T (*)(T, T, T)>(function)(x, y, z);
      }
    };
    void *function = machine.functions[in.extra], *precise = machine.functions[in.extra + 1];
    const i64 result = in.bits == 32 ? bits_of(apply(function, f32(a.bits), f32(b.bits), f32(c.bits)))
                                     : bits_of(apply(function, f64(a.bits), f64(b.bits), f64(c.bits)));
    if (undefined_tag(a, b) || is_undefined(c)) return spoiled(result, is_undefined(a) ? a : b, c);
    if (in.flags & kSumsFloats)
      float_sums.watch(in, widened(a.bits, in.bits), widened(b.bits, in.bits), widened(c.bits, in.bits));
    const Value& source = is_rounded(a) ? a : is_rounded(b) ? b : c;
    if (!precise || !is_rounded(source)) return {result};
    const double ideal = apply(precise, true_float(a, in.bits), true_float(b, in.bits), true_float(c, in.bits));
    if (ideal == widened(result, in.bits)) return {result};
    return {result, bits_of(ideal),
            state_of(source.tag) != kRounded || ideal == f64(source.ideal) ? source.tag
                                                                           : make_tag(site_of(source.tag), kInexact)};
  }
};
