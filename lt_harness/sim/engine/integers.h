// Integers that have parted from their true values: how that starts, spreads and heals, and where they arrive.
#pragma once

#include "undefined.h"

INLINE i64 clamped(Wide value) { return value > INT64_MAX ? INT64_MAX : value < INT64_MIN ? INT64_MIN : value; }

// The operation on unbounded integers. Like a GPU, it divides by zero and shifts too far without trapping.
inline Wide evaluate(Op op, Wide a, Wide b, int bits) {
  const int shift = b < 0 || b > 64 ? 64 : b;
  switch (op) {
    case kAdd: return a + b;
    case kSub: return a - b;
    case kMul: return a * b;
    case kShl: return __uint128_t(a) << shift;
    case kLshr: case kAshr: return a >> shift;
    case kAnd: return a & b;
    case kOr: return a | b;
    case kXor: return a ^ b;
    case kSdiv: case kUdiv: return b ? a / b : -1;
    case kSrem: case kUrem: return b ? a % b : -1;
    case kMulHigh: return __uint128_t(a) * __uint128_t(b) >> bits;
    default: return a;
  }
}

inline int bit_length(Wide value) {
  const __uint128_t magnitude = value < 0 ? -__uint128_t(value) : value;
  return magnitude >> 64 ? 128 - __builtin_clzll(magnitude >> 64) : magnitude ? 64 - __builtin_clzll(magnitude) : 0;
}

// A true value beyond 64 bits is kept as one that differs only in a high bit, so that a mask still heals it.
INLINE i64 kept_ideal(Wide ideal, i64 result) { return ideal == i64(ideal) ? i64(ideal) : result ^ i64(1) << 62; }

// Of two wrong operands, the result follows the one that is harder to excuse.
inline bool outranks(const Value& a, const Value& b) {
  if (!is_off(a) || !is_off(b)) return is_off(a);
  const int rank_a = path_of(a.tag) & ~kMixed, rank_b = path_of(b.tag) & ~kMixed;
  if (rank_a != rank_b) return rank_a < rank_b;
  return !is_reduced(a) || peak_bits_of(a.tag) <= peak_bits_of(b.tag);
}

struct Integers {
  Machine& machine;
  Arrivals& arrivals;
  UndefinedValues& undefined;

  void record(const Instruction& in, Cause cause, i64 a, i64 b, i64 ideal, i64 result) {
    machine.origins[machine.site(in)] = {
        cause, machine.site(in), a, b, ideal, result, machine.block_number, machine.thread_number};
    Extent& extent = machine.extents[machine.site(in)];
    if (ideal < extent.lowest && !machine.limits.is_probe) extent.lowest = ideal;
    if (ideal > extent.highest && !machine.limits.is_probe) extent.highest = ideal;
  }

  Value originate(const Instruction& in, Cause cause, i64 a, i64 b, Wide ideal, i64 result) {
    if (in.flags & kModular) return {result};
    const i64 kept = kept_ideal(ideal, result);
    record(in, cause, a, b, kept, result);
    const Tag tag = make_tag(machine.site(in), kWrong, in.flags & kSilenced ? kIgnored : 0, bit_length(ideal));
    if (cause == kOverflow && in.flags & kUndefinedOverflow) arrivals.arrive(in, kNowhere, tag);
    return {result, kept, tag};
  }

  // An instruction that has been made 64-bit takes an unsigned operand whole.
  INLINE Value operand(const Instruction& in, const Value& v) const {
    return state_of(v.tag) == kHigh && machine.is_widened && machine.is_widened[machine.site(in)] ? Value{v.ideal} : v;
  }

  Value read_as_signed(const Instruction& in, Value v) {
    v = operand(in, v);
    if (state_of(v.tag) != kHigh) return v;
    const Instruction& source = machine.code[site_of(v.tag)];
    if (source.op == kTrunc) return originate(source, kNarrowing, v.ideal, 0, v.ideal, v.bits);
    if (source.op == kShl) return originate(source, kSignChange, v.ideal, machine.site(source), v.ideal, v.bits);
    return originate(in, kSignChange, v.ideal, machine.site(source), v.ideal, v.bits);
  }

  SLOW Value arithmetic(const Instruction& in, Value a, Value b) {
    a = operand(in, a), b = operand(in, b);
    const Op op = in.op;
    const int bits = op == kZext || op == kTrunc ? in.extra : in.bits;
    const bool is_signed = in.flags & kSigned;
    const bool is_unsigned = op == kZext || op == kLshr || op == kUdiv || op == kUrem || op == kMulHigh;
    const auto seen = [&](const Value& v) { return is_unsigned ? Wide(as_unsigned(v.bits, bits)) : v.bits; };
    // A mask with its top bit set keeps the upper bits, whether it is a constant or an unsigned parameter.
    const auto ideal_of = [&](const Value& v) { return is_off(v) || (has_ideal(v) && op != kAnd) ? v.ideal : seen(v); };
    const i64 result = as_signed(evaluate(op, seen(a), seen(b), bits), in.bits);

    if (is_signed) a = read_as_signed(in, a), b = read_as_signed(in, b);
    if (undefined_tag(a, b)) return with_undefined_operand(in, a, b, result);
    if (op >= kSdiv && op <= kUrem && !b.bits && !is_off(b))
      return machine.guessing && in.flags & kFromData ? Value{result}
                                                      : undefined.originate(in, kZeroDivisor, clamped(seen(a)), result);
    const Wide ideal = evaluate(op, ideal_of(a), ideal_of(b), bits);
    if (is_off(a) || is_off(b)) return carry(in, a, b, ideal, result);
    if (state_of(a.tag) == kBitSet || state_of(b.tag) == kBitSet) {
      const bool makes_number = op == kAnd || op == kLshr || op == kAshr || (op >= kSdiv && op <= kMulHigh);
      return {result, 0, makes_number ? 0 : Tag(kBitSet)};
    }
    if (op == kAnd || op == kOr || op == kXor) {
      const Tag high = state_of(a.tag) == kHigh ? a.tag : state_of(b.tag) == kHigh ? b.tag : 0;
      return {result, i64(as_unsigned(result, bits)), result < 0 && op != kXor ? high : 0};
    }
    if (ideal == result) return {result};
    if (!is_signed && in.bits == 64 && (is_unsigned || ideal >> 64 == 0)) return {result};
    if (!is_signed && ideal == as_unsigned(result, in.bits)) {
      return {result, i64(ideal), in.flags & kModular && !a.tag && !b.tag ? 0 : make_tag(machine.site(in), kHigh)};
    }
    const Cause cause = op == kTrunc ? kNarrowing : is_signed ? kOverflow : kWrap;
    return originate(in, cause, ideal_of(a), ideal_of(b), ideal, result);
  }

  // An operation with a wrong operand. The result heals, or keeps that origin and adds this step to its path.
  Value carry(const Instruction& in, Value a, Value b, Wide ideal, i64 result) {
    const Op op = in.op;
    const bool is_first = outranks(a, b);
    const Value &off = is_first ? a : b, &other = is_first ? b : a;
    const Instruction& origin = machine.code[site_of(off.tag)];
    int path = path_of(off.tag), peak_bits = peak_bits_of(off.tag);

    // So `hash % rows * cols` is checked like any other offset.
    const bool may_wrap_anew = (op >= kAdd && op <= kShl) || (op == kTrunc && path & kBounded);
    if (is_reduced(off) && may_wrap_anew) {
      if (const Value own = arithmetic(in, as_held(a), as_held(b)); own.tag) return own;
    }
    const bool joins_words = op == kAdd && in.bits == 64 && result == off.ideal;
    if (joins_words) return {result};

    const bool is_wide = other.tag || u64(other.bits) >> 16 || in.flags & kFromData;
    const bool mixes = op == kXor && other.bits != -1 && is_wide;
    const bool cuts = op == kMulHigh || (is_first && (op == kLshr || op == kAshr || op == kUdiv));
    const bool masks = op == kAnd && other.bits >= 0 && bit_length(other.bits) < origin.bits;
    // A remainder below zero is in no range yet, but a kernel that is free to wrap may go on to correct it.
    const bool may_be_negative = path & kMixed || may_overflow(origin);
    const bool takes_remainder = is_first && (op == kUrem || (op == kSrem && (a.bits >= 0 || may_be_negative)));
    path |= (mixes ? kMixed : 0) | (cuts ? kCut : 0) | (masks || takes_remainder ? kBounded : 0);

    if (peak_bits > 63 && !is_reduced(off)) {  // only the size of the true value is known
      if (op == kMul || op == kShl) peak_bits = 127;
      if (op == kLshr || op == kAshr) {
        const int left = peak_bits - 1 - (b.bits & 63);
        ideal = result ^ i64(1) << (left < 62 ? left : 62);
      }
    }
    // A product in a wider type scales an offset, and is no evidence of a hash.
    const bool counts = in.bits <= origin.bits || bit_length(ideal) > 63;
    if (op == kUdiv || (counts && bit_length(ideal) > peak_bits)) peak_bits = bit_length(ideal);
    const Tag tag = make_tag(site_of(off.tag), kWrong, path, peak_bits);

    // A forbidden overflow is judged by what becomes of it, even where it heals or gives way to another.
    const auto is_forbidden = [&](const Value& v) {
      return is_off(v) && machine.code[site_of(v.tag)].flags & kUndefinedOverflow;
    };
    if (is_forbidden(off) && (cuts || masks || takes_remainder || (mixes && is_off(other))))
      arrivals.arrive(in, kAtReduction, tag);
    if (is_forbidden(other)) arrivals.arrive(in, kAtReduction, other.tag);
    return ideal == result ? Value{result} : Value{result, kept_ideal(ideal, result), tag};
  }

  SLOW Value offset(const Instruction& in, Value pointer, Value index) {
    index = read_as_signed(in, index);
    const i64 result = u64(pointer.bits) + u64(index.bits) * in.constant;
    if (undefined_tag(pointer, index)) return spoiled(result, pointer, index);
    const i64 ideal = clamped(true_value(pointer, 64, false) + true_value(index, 64, false) * in.constant);
    const Value& off = outranks(pointer, index) ? pointer : index;
    return is_off(off) && ideal != result ? Value{result, ideal, off.tag} : Value{result};
  }

  SLOW bool compare(const Instruction& in, Op op, Value a, Value b) {
    a = operand(in, a), b = operand(in, b);
    const bool outcome = op == kEqual ? a.bits == b.bits : op == kLess ? a.bits < b.bits : u64(a.bits) < u64(b.bits);
    if (op == kLess) a = read_as_signed(in, a), b = read_as_signed(in, b);
    const Value& off = outranks(a, b) ? a : b;
    if (!is_off(off)) return outcome;
    if (in.flags & kAtomic) arrivals.arrive(in, kAtOutput, off.tag, in.bits);  // in another order of blocks, it would be stored
    const Wide left = true_value(a, in.bits, op != kLess), right = true_value(b, in.bits, op != kLess);
    if (outcome == (op == kEqual ? left == right : left < right)) return outcome;
    const bool is_rounding = machine.origins[site_of(off.tag)].cause == kRounding;
    if (in.flags & kEndsLoop && !(in.flags & kSilenced) && !path_of(off.tag) && !is_rounding)
      machine.stop(kAtBranch, in, off.tag);
    arrivals.arrive(in, kAtBranch, off.tag);
    if (!is_rounding || !(in.flags & kChecksEstimate)) return outcome;
    // The kernel is about to correct its estimate. If it fails to, a fault will follow.
    machine.thread->suspect = site_of(off.tag) + 1;
    for (i64 number = 0; number < machine.register_count; ++number) {
      Value& v = (*machine.thread)[number * sizeof(Value)];
      if (is_off(v) && site_of(v.tag) == site_of(off.tag)) v.tag = 0;
    }
    return outcome;
  }
};
