// Values that a GPU leaves undefined: memory that was never written, a shuffle from an absent lane, a quotient by zero.
// They do no harm until they reach an output, an address or a branch, so each register says which of its bits they are.
//
// Shared and local memory have a mark for each byte: 0 if it is defined, kNeverSet, or the number of its origin.
#pragma once

#include "interpreter.h"

constexpr u8 kNeverSet = 0xff;

INLINE u64 undefined_bits(const Value& v) { return is_undefined(v) ? v.ideal : 0; }
INLINE Tag undefined_tag(const Value& a, const Value& b) { return is_undefined(a) ? a.tag : is_undefined(b) ? b.tag : 0; }
// A result of which nothing is defined if any of its operands is not.
INLINE Value spoiled(i64 result, const Value& a, const Value& b = {}) { return {result, -1, undefined_tag(a, b)}; }

SLOW inline Value Interpreter::undefined(const Instruction& in, Cause cause, i64 detail, i64 result, u64 bits) {
  if (in.flags & kSilenced) return {result};
  origins[site(in)] = {cause, site(in), detail, 0, 0, 0, block_number, thread_number};
  return {result, i64(bits), make_tag(site(in), kUndefined)};
}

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
  return {result, i64(bits), bits ? undefined_tag(a, b) : 0};
}

INLINE u8* Interpreter::marks_at(const Region& region, u8* address) const {
  return address + (region.space == kShared ? shared_bytes : all_frame_bytes);
}

// Returns 0 once there are too many origins to number.
inline u8 Interpreter::mark_for(Tag tag) {
  if (!tag) return 0;
  for (int mark = 1; mark < kNeverSet; ++mark) {
    if (!marked_tags[mark]) marked_tags[mark] = tag;
    if (marked_tags[mark] == tag) return mark;
  }
  return 0;
}

// A block that guesses may have left out the very store that a GPU would have made.
inline Tag Interpreter::never_written(const Instruction& in, i64 address) {
  const bool is_global = regions[u64(address) >> kRegionBits].space == kGlobal;
  return !is_global && (skipped || guessing) ? 0 : undefined(in, kNeverWritten, address, 0).tag;
}

// The value that a load gives, from the marks of its bytes.
SLOW inline Value Interpreter::with_marks(const Instruction& in, i64 address, i64 result, const u8* marks, int bytes) {
  u64 bits = 0;
  Tag tag = 0;
  for (int at = 0; at < bytes; ++at) {
    if (!marks[at]) continue;
    bits |= u64(0xff) << 8 * at;
    if (!tag) tag = marks[at] == kNeverSet ? never_written(in, address + at) : marked_tags[marks[at]];
  }
  return {result, as_signed(bits, 8 * bytes), tag};
}

SLOW inline void Interpreter::set_marks(u8* marks, const Value& v, int bytes) {
  const u8 mark = mark_for(undefined_tag(v, v));
  for (int at = 0; at < bytes; ++at) marks[at] = u8(undefined_bits(v) >> 8 * at) == 0xff ? mark : 0;
}

// Bytes that go to global memory together. A run of undefined ones below `shortest` may be the padding of a struct.
inline void Interpreter::reach_output(const Instruction& in, const u8* marks, i64 bytes, i64 shortest) {
  for (i64 at = 0, run = 0; at < bytes; ++at) {
    run = marks[at] ? run + 1 : 0;
    if (run == shortest || run == bytes) return void(arrive(in, kAtOutput, marked_tags[marks[at]]));
  }
}

// A branch on an undefined value. If it only chooses among values, as `a > b ? a : b` does, this runs on to where its
// ways meet, and what it chose is undefined. `constant` is then a place in the loop table, plus one, which has that
// meeting point, a count, and the registers. Returns the instruction to go on with.
SLOW inline const Instruction* Interpreter::branch_blindly(const Instruction& in, bool outcome, Tag tag) {
  Thread& self = *thread;
  const Instruction* const target = code + (outcome ? in.c : in.extra);
  if (!in.constant) return arrive(in, kAtBranch, tag), target;
  const u32* const choice = loops + in.constant - 1;
  Instruction& meeting = code[choice[0]];
  const Pause own = {&meeting, meeting.op, pause};
  pause = &own, meeting.op = kReturn, self.next = target;
  run_thread();
  pause = own.outer, meeting.op = own.op, self.status = kReady;
  for (u32 k = 0; k < choice[1]; ++k) {
    Value& chosen = self[choice[2 + k]];
    if (state_of(chosen.tag) < kPlainTile) chosen.ideal = -1, chosen.tag = tag;
  }
  return &meeting;
}
