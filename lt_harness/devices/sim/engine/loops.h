// Loops: skipping through long ones when a block is in a hurry, and proving that one never ends.
//
// After its Loop, the table lists steppers (register, bits), which move by a fixed amount in each iteration;
// sums (register, the site that adds to it); tests (a, b, Op, bits, whether it ends the loop), whose operands
// move by a fixed amount too; and controls (register), which decide every branch in a kClosed loop.
// The registers from `to` are the loop's own: three for LoopState, then one per stepper and sum, and two per test.
#pragma once

#include "integers.h"

struct LoopState {
  i64 iteration, next_visit;
  i64 watched, jumps;  // `watched` counts iterations since the marks were set, from -1
  i64 digest, digest_iteration;
  i64 outer_weight, padding[2];  // the thread's weight before a skip, or 0
  Value marks[];
};

constexpr i64 kFirstVisit = 3, kVisitEvery = 16;  // translate.py presets the first
// Over how many iterations a sum must only grow before its growth is extended: usually, and if it nears its limit.
constexpr i64 kSumIterations = 32, kCarefulSumIterations = 1024;
constexpr i64 kTail = 2, kWorthSkipping = 12, kLargestArray = 48 * 1024, kVeryLong = 1 << 16, kEndlessJumps = 4096;

// Returns whether the thread should let the others run.
SLOW inline bool Machine::visit_loop(const Instruction& in) {
  const Thread& self = *thread;
  const Loop& loop = *reinterpret_cast<const Loop*>(loops + in.extra);
  LoopState& state = reinterpret_cast<LoopState&>(self[in.to]);
  if (state.iteration == kFirstVisit)
    state.watched = -1, state.jumps = 0, state.digest_iteration = state.outer_weight = 0;
  if (state.outer_weight) thread->weight = state.outer_weight, state.outer_weight = 0;
  state.next_visit = state.iteration + kVisitEvery;
  const i64 held = lines();
  if (steps > pace.block_steps || held > pace.lines * 3 / 2) report.count = loop.flags & kPolls, stop(kOutOfSteps, in);
  if (steps > pace.patience || held > pace.lines) hurried = true;

  if (loop.flags & kClosed && state.iteration > 64) {  // Brent's cycle detection
    const u32* controls = loops + in.extra + 5 + 2 * (loop.steppers + loop.sums) + 5 * loop.tests;
    u64 digest = 0;
    u32 tag = 0;
    for (u32 k = 0; k < loop.controls; ++k)
      digest = mix(self[controls[k]].bits, digest), tag = tag ? tag : self[controls[k]].tag;
    if (state.jumps > kEndlessJumps || (state.digest_iteration && state.digest == i64(digest))) stop(kEndless, in, tag);
    if (state.iteration >= 2 * state.digest_iteration) state.digest = digest, state.digest_iteration = state.iteration;
  }
  const bool may_skip = loop.flags & kBlockWaits  ? hurried_with_block
                        : loop.flags & kWarpWaits ? self.hurried_with_warp
                                                  : hurried;
  if (may_skip && loop.flags & kSkippable) skip_iterations(in, loop);
  return loop.flags & kPolls && waits;
}

// Watches a few iterations to learn each step, then jumps: never past an iteration at which a test changes its
// outcome or a stepper wraps, so those are always run.
inline void Machine::skip_iterations(const Instruction& in, const Loop& loop) {
  const Thread& self = *thread;
  LoopState& state = reinterpret_cast<LoopState&>(self[in.to]);
  const u32 *steppers = loops + in.extra + 5, *sums = steppers + 2 * loop.steppers, *tests = sums + 2 * loop.sums;
  Value *stepper_marks = state.marks, *sum_marks = stepper_marks + loop.steppers, *test_marks = sum_marks + loop.sums;
  const auto now = [&](u32 reg) { return has_ideal(self[reg]) ? self[reg].ideal : self[reg].bits; };

  state.next_visit = state.iteration + 1;
  if (++state.watched == 0) {
    for (u32 k = 0; k < loop.steppers; ++k) stepper_marks[k].bits = now(steppers[2 * k]);
    for (u32 k = 0; k < loop.sums; ++k) sum_marks[k] = {now(sums[2 * k]), now(sums[2 * k]), 0};
    for (u32 k = 0; k < 2 * loop.tests; ++k) test_marks[k].bits = now(tests[k / 2 * 5 + k % 2]);
    return;
  }
  for (u32 k = 0; k < loop.sums; ++k) {  // a mark's `ideal` is the latest value, and its tag says that it fell
    sum_marks[k].tag |= now(sums[2 * k]) < sum_marks[k].ideal;
    sum_marks[k].ideal = now(sums[2 * k]);
  }
  const i64 watched = state.watched;
  if (loop.sums && watched != kSumIterations && watched != kCarefulSumIterations) return;
  state.watched = -1;
  const auto step = [&](u32 reg, const Value& mark) { return i64(u64(now(reg)) - mark.bits) / watched; };

  i64 to_exit = INT64_MAX, room = INT64_MAX;
  for (const u32* test = tests; test < tests + 5 * loop.tests; test += 5, test_marks += 2) {
    const bool is_unsigned = test[2] == kBelow;
    const Wide gap = true_value(self[test[1]], test[3], is_unsigned) - true_value(self[test[0]], test[3], is_unsigned);
    const Wide closing = Wide(step(test[0], test_marks[0])) - step(test[1], test_marks[1]);
    if (!closing || (gap > 0) != (closing > 0)) continue;
    const i64 distance = clamped(gap / closing);
    if (distance < room) room = distance;
    if (test[4] && distance < to_exit) to_exit = distance;
  }
  for (u32 k = 0; k < loop.steppers; ++k) {
    const Value& v = self[steppers[2 * k]];
    const i64 stride = step(steppers[2 * k], stepper_marks[k]);
    if (!stride || (v.tag && state_of(v.tag) != kHigh)) continue;
    const Wide half = Wide(1) << (steppers[2 * k + 1] - 1), low = v.tag ? half : -half, high = v.tag ? 2 * half : half;
    const i64 distance = clamped(((stride > 0 ? high - 1 : low) - now(steppers[2 * k])) / stride);
    if (distance < room) room = distance;
  }
  if (to_exit == INT64_MAX || (loop.flags & kFillsArray && to_exit <= kLargestArray)) {
    state.next_visit = state.iteration + kVisitEvery;
    return;
  }
  if (room < kWorthSkipping) return;
  const auto growth_of = [&](u32 k, i64 iterations) {
    return sum_marks[k].tag ? 0 : (Wide(sum_marks[k].ideal) - sum_marks[k].bits) * iterations / watched;
  };
  for (u32 k = 0; k < loop.sums && watched == kSumIterations && room > 2 * kCarefulSumIterations; ++k) {
    const Instruction& add = code[sums[2 * k + 1]];
    if (add.flags & kDeliberate || state_of(self[sums[2 * k]].tag) > kHigh) continue;
    if ((sum_marks[k].ideal + growth_of(k, to_exit)) >> (add.bits - 3) > 0) return void(state.watched = watched);
  }

  i64 jump = room - kTail;
  const i64 stops_left = (to_exit > kVeryLong ? pace.stops : 1) - state.jumps++;
  if (stops_left > 0) jump = 1 + mix(block_number, site(in) + state.jumps) % (2 * Wide(jump) / (stops_left + 1));
  for (u32 k = 0; k < loop.steppers; ++k) {
    Value& v = self[steppers[2 * k]];
    const u64 distance = u64(step(steppers[2 * k], stepper_marks[k])) * jump;
    v.bits = as_signed(v.bits + distance, steppers[2 * k + 1]), v.ideal += distance;
  }
  for (u32 k = 0; k < loop.sums; ++k) {
    Value& v = self[sums[2 * k]];
    const Instruction& add = code[sums[2 * k + 1]];
    if (sum_marks[k].tag || (v.tag && state_of(v.tag) != kHigh)) continue;
    const Wide growth = growth_of(k, watched == kSumIterations ? jump : jump - jump / 16);  // low, near a limit
    if (growth >> 62) continue;
    v = {as_signed(v.bits + u64(growth), add.bits)};
    const i64 before = sum_marks[k].ideal, ideal = clamped(before + growth);
    if (add.bits < 64 && ideal != v.bits) {
      const bool is_high = !(add.flags & kSigned) && u64(ideal) == as_unsigned(v.bits, add.bits);
      v = is_high ? Value{v.bits, ideal, make_tag(site(add), kHigh)}
                  : originate(add, add.flags & kSigned ? kOverflow : kWrap, before, growth, ideal, v.bits);
    }
  }
  skipped = true;
  state.outer_weight = self.weight, thread->weight = clamped(Wide(self.weight) * (jump + 1));
  if (!(loop.flags & kIndependent)) guessing = true;
}
