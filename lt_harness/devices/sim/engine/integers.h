// Integers that have parted from their true values: how that starts, spreads, heals and becomes a finding.
#pragma once

#include "machine.h"

INLINE i64 clamped(Wide value) { return value > INT64_MAX ? INT64_MAX : value < INT64_MIN ? INT64_MIN : value; }

// The operation on unbounded integers. Like a GPU, it divides by zero and shifts too far without trapping.
inline Wide evaluate(Op op, Wide a, Wide b, int bits) {
  const int shift = b < 0 || b > 64 ? 64 : b;
  switch (op) {
    case kAdd: return a + b;
    case kSub: return a - b;
    case kMul: return a * b;
    case kShl: return __uint128_t(a) << shift;
    case kLShr: case kAShr: return a >> shift;
    case kAnd: return a & b;
    case kOr: return a | b;
    case kXor: return a ^ b;
    case kSDiv: case kUDiv: return b ? a / b : -1;
    case kSRem: case kURem: return b ? a % b : -1;
    case kMulHigh: return __uint128_t(a) * __uint128_t(b) >> bits;
    default: return a;
  }
}

inline void Machine::record(const Instruction& in, Cause cause, i64 a, i64 b, i64 ideal, i64 result) {
  events[site(in)] = {cause, site(in), a, b, ideal, result, block_number, thread_number};
}

inline Value Machine::originate(const Instruction& in, Cause cause, i64 a, i64 b, i64 ideal, i64 result) {
  const u32 here = site(in);
  if (in.flags & kModular) return {result};
  if (in.flags & kSilenced) return {result, 0, make_tag(here, kNoise)};
  record(in, cause, a, b, ideal, result);
  if (calibrating && (cause != kOverflow || in.flags & kHashLike)) code[here].flags |= kDeliberate;
  if (in.flags & kDeliberate) return {result, 0, make_tag(here, kNoise)};
  if (cause == kOverflow && !overflow) overflow = here + 1;  // undefined behaviour, wherever it goes
  return {result, ideal, make_tag(here, kWrong)};
}

inline Value Machine::read_as_signed(const Instruction& in, Value v) {
  if (state_of(v.tag) != kHigh) return v;
  const Instruction& source = code[site_of(v.tag)];
  if (source.op == kTrunc) return originate(source, kNarrowing, v.ideal, 0, v.ideal, v.bits);
  if (source.op == kShl) return originate(source, kSignChange, v.ideal, site(source), v.ideal, v.bits);
  return originate(in, kSignChange, v.ideal, site(source), v.ideal, v.bits);
}

SLOW inline Value Machine::arithmetic(const Instruction& in, Value a, Value b) {
  const Op op = in.op;
  const int bits = op == kZExt || op == kTrunc ? in.extra : in.bits;
  const bool is_signed = in.flags & kSigned;
  const bool is_unsigned = op == kZExt || op == kLShr || op == kUDiv || op == kURem || op == kMulHigh;
  const bool is_bitwise = op == kAnd || op == kOr || op == kXor;
  // A short shift is a division, as from a bit to its word. A hash is shifted further, for its high bits.
  const bool mixes_down = op == kAnd || (op == kLShr && b.bits >= 8) || op == kURem || op == kMulHigh;
  const bool reduces = mixes_down || op == kLShr || op == kAShr || op == kSRem || op == kSDiv || op == kUDiv;
  const auto seen = [&](const Value& v) { return is_unsigned ? Wide(as_unsigned(v.bits, bits)) : v.bits; };
  const i64 result = as_signed(evaluate(op, seen(a), seen(b), bits), in.bits);

  if (is_signed) a = read_as_signed(in, a), b = read_as_signed(in, b);
  const Value& off = is_off(a) ? a : b;
  const Value& other = &off == &a ? b : a;
  const bool is_noise = state_of(a.tag) == kNoise || state_of(b.tag) == kNoise;
  if (is_off(off)) {
    const u32 origin = site_of(off.tag);
    const bool scrambles = op == kXor && (other.tag || u64(other.bits) >> 16 || in.flags & kFromData);
    const bool is_hash = mixes_down && code[origin].flags & kHashLike && events[origin].cause == kWrap;
    if (is_noise || scrambles || is_hash || in.flags & kDeliberate) {
      if (overflow == origin + 1) overflow = 0;
      return {result, 0, reduces ? 0 : make_tag(origin, kNoise)};
    }
  }
  if (is_noise) return {result, 0, reduces ? 0 : state_of(a.tag) == kNoise ? a.tag : b.tag};
  if (is_bitwise && !is_off(off)) {
    const u32 high = state_of(a.tag) == kHigh ? a.tag : state_of(b.tag) == kHigh ? b.tag : 0;
    return {result, i64(as_unsigned(result, bits)), result < 0 && op != kXor ? high : 0};
  }

  const auto ideal_of = [&](const Value& v) { return has_ideal(v) ? v.ideal : seen(v); };
  const Wide ideal = evaluate(op, ideal_of(a), ideal_of(b), bits);
  if (ideal == result) return {result};
  // A true value beyond 64 bits is kept as one that differs only in a high bit, so that a mask still heals it.
  const i64 kept = ideal == i64(ideal) ? i64(ideal) : result ^ i64(1) << 62;
  if (is_off(off)) return {result, kept, off.tag};
  if (!is_signed && in.bits == 64) {  // only a small size can tell such a product from a hash
    const bool is_product = op == kMul && a.bits > 0 && b.bits > 0 && calibrated;
    if (is_unsigned || ideal >> 64 == 0) return {result};
    if (!is_product) return {result, 0, make_tag(site(in), kNoise)};
  }
  if (!is_signed && ideal == as_unsigned(result, in.bits)) {
    if (in.flags & (kDeliberate | kSilenced)) return {result, 0, make_tag(site(in), kNoise)};
    return {result, kept, in.flags & kModular && !a.tag && !b.tag ? 0 : make_tag(site(in), kHigh)};
  }
  const u64 factor = as_unsigned(b.bits, bits);
  if (!calibrated && in.flags & kByParameter && factor & 1 && factor >> 28) code[site(in)].flags |= kHashLike;
  return originate(in,
                   op == kTrunc ? kNarrowing
                   : is_signed  ? kOverflow
                                : kWrap,
                   ideal_of(a), ideal_of(b), kept, result);
}

SLOW inline Value Machine::offset(const Instruction& in, Value pointer, Value index) {
  index = read_as_signed(in, index);
  const i64 result = u64(pointer.bits) + u64(index.bits) * in.constant;
  const i64 ideal = clamped(true_value(pointer, 64, false) + true_value(index, 64, false) * in.constant);
  for (const State state : (State[]){kWrong, kNoise}) {
    const u32 tag = state_of(pointer.tag) == state ? pointer.tag : state_of(index.tag) == state ? index.tag : 0;
    if (tag && (state == kNoise || ideal != result)) return {result, ideal, tag};
  }
  return {result};
}

SLOW inline bool Machine::compare(const Instruction& in, Op op, Value a, Value b) {
  const bool outcome = op == kEqual ? a.bits == b.bits : op == kLess ? a.bits < b.bits : u64(a.bits) < u64(b.bits);
  if (op == kLess) a = read_as_signed(in, a), b = read_as_signed(in, b);
  const Value& off = is_off(a) ? a : b;
  if (!is_off(off) || state_of(a.tag) == kNoise || state_of(b.tag) == kNoise) return outcome;
  if (in.flags & kAtomic) arrive(in, kAtOutput, off, in.bits);  // in another order of blocks, it would be stored
  const Wide left = true_value(a, in.bits, op != kLess), right = true_value(b, in.bits, op != kLess);
  if (outcome == (op == kEqual ? left == right : left < right)) return outcome;
  if (events[site_of(off.tag)].cause != kRounding || !(in.flags & kChecksEstimate)) {
    arrive(in, kAtBranch, off);
    return outcome;
  }
  // The kernel is about to correct its estimate. If it fails to, a fault will follow.
  thread->suspect = site_of(off.tag) + 1;
  for (i64 number = 0; number < register_count; ++number) {
    Value& v = (*thread)[number * sizeof(Value)];
    if (is_off(v) && site_of(v.tag) == site_of(off.tag)) v.tag = 0;
  }
  return outcome;
}

// Stops the launch, unless a wrong value of this origin may fairly end up here. `bits` is the width that is stored.
SLOW inline void Machine::arrive(const Instruction& in, Stop where, const Value& v, int bits) {
  if (state_of(v.tag) != kWrong || in.flags & kSilenced) return;
  const Event& event = events[site_of(v.tag)];
  const Instruction& origin = code[event.cause == kSignChange ? event.b : event.site];
  if (event.cause == kWrap && origin.flags & kHashLike && where == kAtFloat) return;
  if (where == kAtOutput) {
    const bool is_data = (in.flags | origin.flags) & kFromData;
    if (event.cause == kRounding && bits <= 16) return;  // a shade or a sample, too narrow for an index
    const bool is_offset = calibrated && origin.flags & kByParameter && event.b % 2 == 0;  // a checksum's factor is odd
    const bool is_checksum = (is_data && !is_offset) || origin.flags & kHashLike;
    if (event.cause == kWrap && bits <= origin.bits && is_checksum) return;
    // With no small size to tell, elements may wrap or be converted. An operator's reference checks those values.
    const bool is_index = event.cause == kNarrowing && origin.flags & kFromPosition && origin.bits >= 32;
    const bool converts = event.cause == kNarrowing || event.cause == kSignChange;
    if (!calibrated && converts && origin.flags & kFromData && !is_index) return;
  }
  stop(where, in, v.tag);
}
