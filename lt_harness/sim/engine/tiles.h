// Instructions that work on a whole tile, as Triton's do. A kTile before an instruction gives its number of lanes,
// and each operand is then a tile of that many or a scalar that they share.
//
// A wrong integer in a lane that is masked off does no harm. So a comparison in a tile is no sink: its result carries
// the true outcome, and is judged where it masks an access or chooses a float.
#pragma once

#include "memory.h"

constexpr i64 kLanesPerStep = 2, kStepsPerSlowLane = 8;

// Computes every lane as if no value were tagged. Returns whether `plain` found none of them unusual.
template <class Plain> INLINE bool try_plainly(const Lanes& to, const Lanes& a, const Lanes& b, i64 count, Plain plain) {
  i64* __restrict out = to.bits;
  const i64 *xs = a.bits, *ys = b.bits, x = *xs, y = *ys;
  i64 unusual = 0;
  if (a.step && b.step) for (i64 lane = 0; lane < count; ++lane) out[lane] = plain(xs[lane], ys[lane], unusual);
  else if (a.step) for (i64 lane = 0; lane < count; ++lane) out[lane] = plain(xs[lane], y, unusual);
  else for (i64 lane = 0; lane < count; ++lane) out[lane] = plain(x, ys[lane * b.step], unusual);
  return !unusual;
}

// The result of a condition or a choice, which is wrong if the true operands would have given another.
INLINE Value decided(i64 result, i64 ideal, const Value& a, const Value& b) {
  if (undefined_tag(a, b)) return spoiled(result, a, b);
  const Value& off = outranks(a, b) ? a : b;
  return is_off(off) && result != ideal ? Value{result, ideal, off.tag} : Value{result};
}

INLINE i64 ideal_or_bits(const Value& v) { return is_off(v) ? v.ideal : v.bits; }

#define LANE(...) [=](i64 x, [[maybe_unused]] i64 y, [[maybe_unused]] i64& unusual) -> i64 { __VA_ARGS__; }

struct Tiles : Memory {
  using Memory::Memory;

  bool is_idle(const Instruction& in) const { return guessing && in.flags & kOnlyData && !undefined.is_in_tile; }

  bool is_true(const Instruction& in, const Value& condition) {
    if (UNLIKELY(is_off(condition) || is_undefined(condition))) arrivals.arrive(in, kAtBranch, condition.tag);
    return condition.bits;
  }

  // Backwards, so that the origin on record is that of the first lane which went wrong.
  template <class Careful> INLINE void lane_by_lane(const Lanes& to, i64 count, Careful careful) {
    Tag any = 0;
    for (i64 lane = count - 1; lane >= 0; --lane) {
      const Value result = careful(lane);
      to.set(lane, result), any |= result.tag;
    }
    to.mark(any);
    steps += count * kStepsPerSlowLane;
  }

  template <class Plain, class Careful>
  SLOW void map_lanes(const Instruction& in, i64 count, Plain plain, Careful careful) {
    const Lanes to((*thread)[in.to]), a((*thread)[in.a]), b((*thread)[in.b]);
    if (!a.tagged && !b.tagged && try_plainly(to, a, b, count, plain)) return to.mark(false);
    lane_by_lane(to, count, [&](i64 lane) {
      const Value x = a[lane], y = b[lane];
      i64 unusual = x.tag | y.tag;
      const i64 result = plain(x.bits, y.bits, unusual);
      return unusual ? careful(x, y) : Value{result};
    });
  }

  void integer_tile(const Instruction& in, i64 count) {
    const int bits = in.bits, source_bits = in.extra;
    const i64 watched = in.flags & kModular ? 0 : -1;
    const auto fitted = [=](i64 exact, i64& unusual) {
      const i64 held = as_signed(exact, bits);
      return unusual |= (held ^ exact) & watched, held;
    };
    const auto map = [&](auto plain) {
      map_lanes(in, count, plain, [&](Value a, Value b) {
        if (bits > 1) return integers.arithmetic(in, a, b);
        if (undefined_tag(a, b)) return with_undefined_operand(in, a, b, evaluate(in.op, a.bits, b.bits, 1));
        return decided(evaluate(in.op, a.bits, b.bits, 1), evaluate(in.op, ideal_or_bits(a), ideal_or_bits(b), 1), a, b);
      });
    };
#define CHECKED_LANES(op, builtin) \
    bits == 64 ? map(LANE(i64 result; unusual |= builtin(x, y, &result) & watched; return result)) \
    : bits == 32 ? map(LANE(const i64 exact = x op y; unusual |= (exact ^ int32_t(exact)) & watched; return int32_t(exact))) \
                 : map(LANE(return fitted(x op y, unusual)))
#define DIVIDED_LANES(op) \
    steps += 2 * count, \
    map(LANE(if (x < 0 || y <= 0) return unusual = 1; return (x | y) >> 32 ? u64(x) op u64(y) : u32(x) op u32(y)))
    switch (in.op) {
      case kAdd: return CHECKED_LANES(+, __builtin_add_overflow);
      case kSub: return CHECKED_LANES(-, __builtin_sub_overflow);
      case kMul: return CHECKED_LANES(*, __builtin_mul_overflow);
      case kSdiv: case kUdiv: return DIVIDED_LANES(/);
      case kSrem: case kUrem: return DIVIDED_LANES(%);
      case kShl:
        return map(LANE(const i64 held = as_signed(u64(x) << (y & 63), bits);
                        unusual |= (u64(y) >= u64(bits)) | ((held >> (y & 63) ^ x) & watched); return held));
      case kLshr: return map(LANE(unusual |= u64(y) >= u64(bits); return fitted(as_unsigned(x, bits) >> (y & 63), unusual)));
      case kAshr: return map(LANE(unusual |= u64(y) >= u64(bits); return x >> (y & 63)));
      case kAnd: return map(LANE(return x & y));
      case kOr: return map(LANE(return x | y));
      case kXor: return map(LANE(return x ^ y));
      case kMulHigh: return map(LANE(return fitted(__uint128_t(as_unsigned(x, bits)) * as_unsigned(y, bits) >> bits, unusual)));
      case kZext: return map(LANE(return as_unsigned(x, source_bits)));
      case kTrunc: return map(LANE(return fitted(x, unusual)));
      default: break;
    }
    const auto count_bits = [&](auto plain) {
      map_lanes(in, count, plain, [&](Value a, Value) { i64 unusual; return spoiled(plain(a.bits, 0, unusual), a); });
    };
    switch (in.op) {
      case kPopCount: return count_bits(LANE(return __builtin_popcountll(as_unsigned(x, bits))));
      case kLeadingZeros: return count_bits(LANE(return x ? __builtin_clzll(u64(x) << (64 - bits)) : bits));
      case kTrailingZeros: return count_bits(LANE(return x ? __builtin_ctzll(x) : bits));
      default: return count_bits(LANE(return i64(__builtin_bitreverse64(x)) >> (64 - bits)));
    }
  }

  void compare_tile(const Instruction& in, i64 count) {
    const Op op = in.op;
    const i64 negated = in.extra;
    const auto careful = [&](Value a, Value b) {
      a = integers.operand(in, a), b = integers.operand(in, b);
      const bool outcome = op == kEqual ? a.bits == b.bits : op == kLess ? a.bits < b.bits : u64(a.bits) < u64(b.bits);
      if (op == kLess) a = integers.read_as_signed(in, a), b = integers.read_as_signed(in, b);
      const Wide left = true_value(a, in.bits, op != kLess), right = true_value(b, in.bits, op != kLess);
      return decided(outcome ^ negated, (op == kEqual ? left == right : left < right) ^ negated, a, b);
    };
    if (op == kEqual) map_lanes(in, count, LANE(return (x == y) ^ negated), careful);
    else if (op == kLess) map_lanes(in, count, LANE(return (x < y) ^ negated), careful);
    else map_lanes(in, count, LANE(return (u64(x) < u64(y)) ^ negated), careful);
  }

  // `extra` says that it chooses between floats, which cannot carry a true value on.
  void select_tile(const Instruction& in, i64 count) {
    const Lanes to((*thread)[in.to]), test((*thread)[in.a]), yes((*thread)[in.b]), no((*thread)[in.c]);
    if (!test.tagged && !yes.tagged && !no.tagged) {
      for (i64 lane = 0; lane < count; ++lane) {
        const i64 chosen = -test.bits_at(lane);
        to.bits[lane] = (yes.bits_at(lane) & chosen) | (no.bits_at(lane) & ~chosen);
      }
      return to.mark(false);
    }
    lane_by_lane(to, count, [&](i64 lane) {
      const Value condition = test[lane], chosen = (condition.bits ? yes : no)[lane];
      if (is_undefined(condition)) return spoiled(chosen.bits, condition);
      if (!is_off(condition)) return chosen;
      if (in.extra) return arrivals.arrive(in, kAtBranch, condition.tag), chosen;
      return decided(chosen.bits, ideal_or_bits((condition.bits ? no : yes)[lane]), condition, chosen);
    });
  }

  template <class T> void float_tile(const Instruction& in, i64 count) {
    const auto number = [](i64 bits) -> T { return sizeof(T) == 4 ? T(f32(bits)) : T(f64(bits)); };
    const i64 makes_index = in.flags & kMakesIndex, outcomes = in.extra, watched = !(in.flags & kModular);
    const auto careful = [&](Value a, Value b) { return floats.float_arithmetic(in, a, b); };
    // Below 2^24, a float holds every integer.
#define FLOAT_LANES(op) \
    makes_index ? map_lanes(in, count, LANE(const T z = number(x) op number(y); unusual |= fabs(z) >= 0x1p24; return bits_of(z)), careful) \
                : map_lanes(in, count, LANE(return bits_of(number(x) op number(y))), careful)
    const auto compared =
        LANE(const T p = number(x), q = number(y);
             return (outcomes & ((p == q) | (p > q) << 1 | (p < q) << 2 | __builtin_isunordered(p, q) << 3)) != 0);
    if (UNLIKELY(in.flags & kSumsFloats) && in.op == kFadd) {
      const Lanes a((*thread)[in.a]), b((*thread)[in.b]);
      for (i64 lane = 0; lane < count && !a.tagged && !b.tagged; ++lane)
        float_sums.watch(in, number(a.bits_at(lane)), number(b.bits_at(lane)));
    }
    switch (in.op) {
      case kFadd: return FLOAT_LANES(+);
      case kFsub: return FLOAT_LANES(-);
      case kFmul: return FLOAT_LANES(*);
      case kFdiv: return FLOAT_LANES(/);
      case kFneg: return map_lanes(in, count, LANE(return bits_of(-number(x))), [&](Value a, Value) { return floats.negated(in, a); });
      case kFcompare:
        return map_lanes(in, count, compared, [&](Value a, Value b) { i64 unusual; return spoiled(compared(a.bits, b.bits, unusual), a, b); });
      case kToFloat: {
        const bool is_signed = in.flags & kSigned;
        return map_lanes(in, count, LANE(unusual |= (watched && u64(x + (1 << 24)) >> 25) || (!is_signed && x < 0); return bits_of(T(x))),
                         [&](Value a, Value) { return floats.to_float(in, a); });
      }
      case kConvert:
        return map_lanes(in, count, LANE(unusual |= makes_index; return bits_of(T(sizeof(T) == 4 ? f64(x) : f32(x)))),
                         [&](Value a, Value) { return floats.converted(in, a); });
      default: break;
    }
    const Lanes to((*thread)[in.to]), a((*thread)[in.a]), b((*thread)[in.b]), c((*thread)[in.c]);
    if (a.tagged || b.tagged || c.tagged || in.constant < 1 || in.constant > 2)
      return lane_by_lane(to, count, [&](i64 lane) { return floats.call(in, a[lane], b[lane], c[lane]); });
    void* const function = functions[in.extra];
    if (in.constant == 1) try_plainly(to, a, b, count, LANE(return bits_of(reinterpret_cast<T (*)(T)>(function)(number(x)))));
    else try_plainly(to, a, b, count, LANE(return bits_of(reinterpret_cast<T (*)(T, T)>(function)(number(x), number(y)))));
    to.mark(false), steps += 2 * count;
  }

  // kWiden and kNarrow, between float32 and the SmallFloat in `constant`. With `extra`, kNarrow rounds toward zero.
  void recode_tile(const Instruction& in, i64 count) {
    const Lanes to((*thread)[in.to]), a((*thread)[in.a]);
    const SmallFloat format = SmallFloat(in.constant);
    const bool toward_zero = in.extra;
    const auto map = [&](auto plain) { try_plainly(to, a, a, count, plain); };
    if (in.op == kWiden) {
      if (format == kHalf) map(LANE(return bits_of(from_half(x))));
      else if (format == kBfloat) map(LANE(return int32_t(u32(x) << 16)));
      else map(LANE(return bits_of(from_float8(x, format))));
    } else {
      if (format == kHalf && !toward_zero) map(LANE(return to_half(f32(x))));
      else if (format == kBfloat && !toward_zero) map(LANE(return to_bfloat(f32(x))));
      else map(LANE(return to_small_float(f32(x), format, toward_zero)));
    }
    if (a.tagged) return lane_by_lane(to, count, [&](i64 lane) { return recoded(to.bits[lane], a[lane]); });
    to.mark(false), steps += count / 2;
  }

  // Instructions whose lanes do not affect each other.
  void elementwise_tile(const Instruction& in, i64 count) {
    const i64 stride = in.constant;
    switch (in.op) {
      case kMove: return map_lanes(in, count, LANE(return x), [](Value a, Value) { return a; });
      case kAsSigned: return map_lanes(in, count, LANE(return x), [&](Value a, Value) { return integers.read_as_signed(in, a); });
      case kOffset: return map_lanes(in, count, LANE(return x + u64(y) * stride), [&](Value a, Value b) { return integers.offset(in, a, b); });
      case kEqual: case kLess: case kBelow: return compare_tile(in, count);
      case kSelect: return select_tile(in, count);
      case kWiden: case kNarrow: return recode_tile(in, count);
      case kToInteger: {
        const int source_bits = in.extra, bits = in.bits;
        const double lowest = in.flags & kSigned ? -0x1p31 : 0;
        return map_lanes(in, count, LANE(const double z = widened(x, source_bits);
                                         return z >= lowest && z < 0x1p31 ? as_signed(i64(z), bits) : unusual = 1),
                         [&](Value a, Value) { return floats.to_integer(in, a); });
      }
      default:
        if (in.op < kFadd) return integer_tile(in, count);
        return in.bits == 32 ? float_tile<float>(in, count) : float_tile<double>(in, count);
    }
  }
};

#undef LANE
#undef CHECKED_LANES
#undef DIVIDED_LANES
#undef FLOAT_LANES
