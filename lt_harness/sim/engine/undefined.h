// Values that a GPU leaves undefined: memory that was never written, a shuffle from an absent lane, a quotient by zero.
// They do no harm until they reach an output, an address or a branch, so each register says which of its bits they are.
//
// Shared and local memory have a mark for each byte: 0 if it is defined, kNeverSet, or the number of its origin.
#pragma once

#include "arrivals.h"

constexpr u8 kNeverSet = 0xff;

INLINE u64 undefined_bits(const Value& v) { return is_undefined(v) ? v.ideal : 0; }
// For the result of arithmetic, which is no longer a mere copy.
INLINE Tag undefined_tag(const Value& a, const Value& b) {
  return is_undefined(a) ? a.tag | kMixed << 8 : is_undefined(b) ? b.tag | kMixed << 8 : 0;
}
// For a conversion, which is still one.
INLINE Value recoded(i64 result, const Value& v) { return {result, -1, is_undefined(v) ? v.tag : 0}; }
// A result of which nothing is defined if any of its operands is not.
INLINE Value spoiled(i64 result, const Value& a, const Value& b = {}) { return {result, -1, undefined_tag(a, b)}; }

// Masks and shifts are followed bit by bit, since that is how structs and packed words lose their padding.
inline Value with_undefined_operand(const Instruction& in, const Value& a, const Value& b, i64 result) {
  const u64 x = undefined_bits(a), y = undefined_bits(b), either = x | y;
  const bool is_plain_shift = !y && u64(b.bits) < in.bits;
  u64 bits = -1;
  switch (in.op) {
    case kAnd: bits = (x & (b.bits | y)) | (y & (a.bits | x)); break;
    case kOr: bits = (x & (~b.bits | y)) | (y & (~a.bits | x)); break;
    case kXor: case kTrunc: bits = either; break;
    case kZext: bits = as_unsigned(x, in.extra); break;
    case kShl: if (is_plain_shift) bits = x << b.bits; break;
    case kLshr: if (is_plain_shift) bits = as_unsigned(x, in.bits) >> b.bits; break;
    case kAshr: if (is_plain_shift) bits = i64(x) >> b.bits; break;
    case kMul: bits = (!x && !a.bits) || (!y && !b.bits) ? 0 : either | -either; break;
    case kAdd: case kSub: bits = either | -either; break;
    default: break;
  }
  bits = as_signed(bits, in.bits);
  const bool is_cast = in.op == kTrunc || in.op == kZext;
  return {result, i64(bits), !bits ? 0 : is_cast ? a.tag : undefined_tag(a, b)};
}

struct UndefinedValues {
  Machine& machine;
  Arrivals& arrivals;
  Tag marked_tags[256] = {};
  bool is_in_tile = false;  // a tile of this block has read one, so its floats must be followed even if they are made up

  void start_block() {
    is_in_tile = false;
    memset(machine.shared, kPoison, machine.shared_bytes);
    memset(machine.shared + machine.shared_bytes, kNeverSet, machine.shared_bytes);
  }

  SLOW Value originate(const Instruction& in, Cause cause, i64 detail, i64 result, u64 bits = -1) {
    if (in.flags & kSilenced) return {result};
    machine.origins[machine.site(in)] = {cause, machine.site(in), detail, 0, 0, 0, machine.block_number, machine.thread_number};
    return {result, i64(bits), make_tag(machine.site(in), kUndefined)};
  }

  INLINE u8* marks_at(const Region& region, u8* address) const {
    return address + (region.space == kShared ? machine.shared_bytes : machine.all_frame_bytes);
  }

  // Returns 0 once there are too many origins to number.
  u8 mark_for(Tag tag) {
    if (!tag) return 0;
    for (int mark = 1; mark < kNeverSet; ++mark) {
      if (!marked_tags[mark]) marked_tags[mark] = tag;
      if (marked_tags[mark] == tag) return mark;
    }
    return 0;
  }

  // A block that guesses may have left out the very store that a GPU would have made.
  Tag never_written(const Instruction& in, i64 address) {
    const bool is_global = machine.regions[u64(address) >> kRegionBits].space == kGlobal;
    return !is_global && (machine.skipped || machine.guessing) ? 0 : originate(in, kNeverWritten, address, 0).tag;
  }

  // The value that a load gives, from the marks of its bytes.
  SLOW Value with_marks(const Instruction& in, i64 address, i64 result, const u8* marks, int bytes) {
    u64 bits = 0;
    Tag tag = 0;
    for (int at = 0; at < bytes; ++at) {
      if (!marks[at]) continue;
      bits |= u64(0xff) << 8 * at;
      if (!tag) tag = marks[at] == kNeverSet ? never_written(in, address + at) : marked_tags[marks[at]];
    }
    return {result, as_signed(bits, 8 * bytes), tag};
  }

  SLOW void set_marks(u8* marks, const Value& v, int bytes) {
    const u8 mark = mark_for(is_undefined(v) ? v.tag : 0);
    for (int at = 0; at < bytes; ++at) marks[at] = u8(undefined_bits(v) >> 8 * at) == 0xff ? mark : 0;
  }

  // Bytes that go to global memory together. A run of undefined ones below `shortest` may be the padding of a struct.
  void reach_output(const Instruction& in, const u8* marks, i64 bytes, i64 shortest) {
    for (i64 at = 0, run = 0; at < bytes; ++at) {
      run = marks[at] ? run + 1 : 0;
      if (run == shortest || run == bytes) return void(arrivals.arrive(in, kAtOutput, marked_tags[marks[at]]));
    }
  }
};
