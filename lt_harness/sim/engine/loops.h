// Loops: skipping through long ones once a block has used its steps, and proving that one never ends.
//
// After its Loop, the table lists inductions (register, bits), which move by a fixed amount in each iteration;
// sums (register, the site that adds to it); tests (a, b, Op, bits, whether it ends the loop), whose operands
// move by a fixed amount too; and controls (register), which decide every branch in a kClosed loop.
// The registers from `to` are the loop's own: three for LoopState, then one per induction variable and sum, and two per test.
#pragma once

#include "float_sums.h"
#include "integers.h"
#include "shared_races.h"

struct LoopState {
  i64 iteration, next_visit;
  i64 watched, jumps;  // `watched` counts iterations since the marks were set, from -1
  i64 digest, digest_iteration;
  i64 outer_weight;  // the thread's weight before a skip, or 0
  i64 jumps_for_others, padding;  // those that another thread cut short
  Value marks[];
};

constexpr i64 kFirstVisit = 3, kVisitEvery = 16;  // translate.py presets the first
// Over how many iterations a sum must only grow before its growth is extended: usually, and if it nears its limit.
constexpr i64 kSumIterations = 32, kCarefulSumIterations = 1024;
constexpr i64 kTail = 2, kWorthSkipping = 12, kLargestArray = 48 * 1024, kVeryLong = 1 << 16, kEndlessJumps = 4096;

// The current thread's view of a loop.
struct LoopView {
  const Thread& self;
  const Loop& loop;
  LoopState& state;
  const u32 *inductions, *sums, *tests, *controls;
  Value *induction_marks, *sum_marks, *test_marks;

  LoopView(const Machine& machine, const Instruction& in)
      : self(*machine.thread), loop(*reinterpret_cast<const Loop*>(machine.loops + in.extra)),
        state(reinterpret_cast<LoopState&>(self[in.to])), inductions(reinterpret_cast<const u32*>(&loop + 1)),
        sums(inductions + 2 * loop.inductions), tests(sums + 2 * loop.sums), controls(tests + 5 * loop.tests),
        induction_marks(state.marks), sum_marks(induction_marks + loop.inductions), test_marks(sum_marks + loop.sums) {}

  i64 now(u32 reg) const { return held_number(Lanes(self[reg])[0]); }  // all the lanes of an induction variable move alike
  // The lanes of a tile of sums are taken to grow alike, so their total stands for them.
  i64 total(u32 reg) const {
    const Lanes lanes(self[reg]);
    Wide sum = 0;
    for (i64 lane = 0; lane < lanes.count; ++lane) sum += held_number(lanes[lane]);
    return clamped(sum);
  }
  i64 step(u32 reg, const Value& mark) const { return i64(u64(now(reg)) - mark.bits) / state.watched; }
  Wide growth(u32 sum, i64 iterations) const {
    return sum_marks[sum].tag ? 0 : (Wide(sum_marks[sum].ideal) - sum_marks[sum].bits) * iterations / state.watched;
  }
};

struct LoopSkipper {
  Machine& machine;
  Integers& integers;
  FloatSums& float_sums;
  SharedRaces& shared_races;
  bool may_skip = false;  // whether this block may skip loop iterations
  bool block_may_skip = false;  // changes only at a barrier, so that threads that wait together start to skip together

  void start_block() { may_skip = block_may_skip = machine.limits.skip_after == 0, machine.incident.longest_loop = 0; }
  void pass_barrier() { block_may_skip = may_skip |= machine.steps > machine.limits.skip_after; }

  SLOW Status visit(const Instruction& in) {
    const LoopView view(machine, in);
    const Loop& loop = view.loop;
    LoopState& state = view.state;
    if (state.iteration == kFirstVisit)
      state.watched = -1, state.jumps = state.jumps_for_others = state.digest_iteration = state.outer_weight = 0;
    if (state.outer_weight) machine.thread->weight = state.outer_weight, state.outer_weight = 0;
    state.next_visit = state.iteration + kVisitEvery;
    const i64 held = machine.lines();
    if (state.iteration > machine.incident.longest_loop) machine.incident.longest_loop = state.iteration;
    if (machine.steps > machine.limits.block_steps || held > machine.limits.lines * 3 / 2)
      machine.incident.may_be_waiting = loop.flags & kPolls, machine.stop(kOutOfSteps, in);
    if (machine.steps > machine.limits.skip_after || held > machine.limits.lines) may_skip = true;

    if (loop.flags & kClosed && state.iteration > 64) {  // Brent's cycle detection
      u64 digest = 0;
      Tag tag = 0;
      for (u32 k = 0; k < loop.controls; ++k) {
        const Lanes control(view.self[view.controls[k]]);
        for (i64 lane = 0; lane < control.count; ++lane)
          digest = mix(control.bits[lane], digest), tag = tag ? tag : control[lane].tag;
      }
      const bool repeats = state.digest_iteration && state.digest == i64(digest);
      if (repeats || state.jumps - state.jumps_for_others > kEndlessJumps) machine.stop(kEndless, in, tag);
      if (state.iteration >= 2 * state.digest_iteration) state.digest = digest, state.digest_iteration = state.iteration;
    }
    const bool is_allowed = loop.flags & kBlockWaits  ? block_may_skip
                          : loop.flags & kWarpWaits ? machine.thread->warp_may_skip
                                                    : may_skip;
    if (is_allowed && loop.flags & kSkippable && watch(in)) {
      machine.thread->skip = plan_skip(in);
      if (loop.flags & (kBlockWaits | kWarpWaits)) return kAtSkip;
      take_skip(in, machine.thread->skip);
    }
    return loop.flags & kPolls && machine.waits ? kYielded : kReady;
  }

  // Watches a few iterations to learn each step. Returns whether it has seen enough.
  bool watch(const Instruction& in) {
    const LoopView view(machine, in);
    const Loop& loop = view.loop;
    LoopState& state = view.state;
    state.next_visit = state.iteration + 1;
    if (++state.watched == 0) {
      for (u32 k = 0; k < loop.inductions; ++k) view.induction_marks[k].bits = view.now(view.inductions[2 * k]);
      for (u32 k = 0; k < loop.sums; ++k) view.sum_marks[k] = {view.total(view.sums[2 * k]), view.total(view.sums[2 * k]), 0};
      for (u32 k = 0; k < 2 * loop.tests; ++k) view.test_marks[k].bits = view.now(view.tests[k / 2 * 5 + k % 2]);
      return false;
    }
    for (u32 k = 0; k < loop.sums; ++k) {  // a mark's `ideal` is the latest value, and its tag says that it fell
      const i64 sum = view.total(view.sums[2 * k]);
      view.sum_marks[k].tag |= sum < view.sum_marks[k].ideal;
      view.sum_marks[k].ideal = sum;
    }
    return !loop.sums || state.watched == kSumIterations || state.watched == kCarefulSumIterations;
  }

  // Never past an iteration at which a test changes its outcome or a induction variable wraps, so those are always run.
  Skip plan_skip(const Instruction& in) {
    const LoopView view(machine, in);
    const Loop& loop = view.loop;
    const Thread& self = view.self;
    i64 to_exit = INT64_MAX, room = INT64_MAX;
    for (u32 k = 0; k < loop.tests; ++k) {
      const u32* test = view.tests + 5 * k;
      const bool is_unsigned = test[2] == kBelow;
      const auto value = [&](u32 reg) { return true_value(as_held(self[reg]), test[3], is_unsigned); };
      const Wide gap = value(test[1]) - value(test[0]);
      const Value* marks = view.test_marks + 2 * k;
      const Wide closing = Wide(view.step(test[0], marks[0])) - view.step(test[1], marks[1]);
      if (!closing || (gap > 0) != (closing > 0)) continue;
      const i64 distance = clamped(gap / closing);
      if (distance < room) room = distance;
      if (test[4] && distance < to_exit) to_exit = distance;
    }
    for (u32 k = 0; k < loop.inductions; ++k) {
      const u32 reg = view.inductions[2 * k];
      const Lanes lanes(self[reg]);
      const i64 stride = view.step(reg, view.induction_marks[k]);
      const Wide half = Wide(1) << (view.inductions[2 * k + 1] - 1);
      Wide nearest = -1;  // how far the lane that wraps first is from doing so
      for (i64 lane = 0; stride && lane < lanes.count; ++lane) {
        const Value v = lanes[lane];
        if (v.tag && state_of(v.tag) != kHigh) continue;
        const Wide low = v.tag ? half : -half, high = v.tag ? 2 * half : half;
        const Wide gap = stride > 0 ? high - 1 - held_number(v) : held_number(v) - low;
        if (nearest < 0 || gap < nearest) nearest = gap;
      }
      if (nearest >= 0 && nearest / llabs(stride) < room) room = nearest / llabs(stride);
    }
    if (to_exit == INT64_MAX || (loop.flags & kFillsArray && to_exit <= kLargestArray)) return {Skip::kNotNow};
    for (u32 k = 0; k < loop.sums && view.state.watched == kSumIterations && room > 2 * kCarefulSumIterations; ++k) {
      const Instruction& add = machine.code[view.sums[2 * k + 1]];
      if (state_of(Lanes(self[view.sums[2 * k]])[0].tag) > kHigh) continue;
      if ((view.sum_marks[k].ideal + view.growth(k, to_exit)) >> (add.bits - 3) > 0) return {Skip::kWatchLonger};
    }
    return {room, to_exit};
  }

  // A running sum, after the iterations that were skipped have added this much.
  Value grown(const Instruction& add, Value sum, i64 growth) {
    if (sum.tag && state_of(sum.tag) != kHigh) return sum;
    const i64 before = held_number(sum), ideal = clamped(Wide(before) + growth);
    const i64 result = as_signed(u64(sum.bits) + growth, add.bits);
    if (add.bits == 64 || ideal == result) return {result};
    const bool is_high = !(add.flags & kSigned) && u64(ideal) == as_unsigned(result, add.bits);
    return is_high ? Value{result, ideal, make_tag(machine.site(add), kHigh)}
                   : integers.originate(add, add.flags & kSigned ? kOverflow : kWrap, before, growth, ideal, result);
  }

  void take_skip(const Instruction& in, Skip skip) {
    const LoopView view(machine, in);
    const Thread& self = view.self;
    LoopState& state = view.state;
    if (skip.room == Skip::kWatchLonger && state.watched == kSumIterations) return;
    if (skip.room == Skip::kNotNow) state.next_visit = state.iteration + kVisitEvery;
    if (skip.room < kWorthSkipping) return void(state.watched = -1);

    i64 jump = skip.room - kTail;
    const i64 pauses_left = (skip.to_exit > kVeryLong ? machine.limits.pauses : 1) - state.jumps++;
    if (pauses_left > 0)
      jump = 1 + mix(machine.block_number, machine.site(in) + state.jumps) % (2 * Wide(jump) / (pauses_left + 1));
    state.jumps_for_others += skip.room < self.skip.room;
    float_sums.before_skip(in, clamped(Wide(state.iteration) + skip.to_exit), jump);
    for (u32 k = 0; k < view.loop.inductions; ++k) {
      const Lanes lanes(self[view.inductions[2 * k]]);
      const u64 distance = u64(view.step(view.inductions[2 * k], view.induction_marks[k])) * jump;
      for (i64 lane = 0; lane < lanes.count; ++lane) {
        lanes.bits[lane] = as_signed(lanes.bits[lane] + distance, view.inductions[2 * k + 1]);
        if (lanes.tagged) lanes.bits[lanes.count + lane] += distance;
      }
    }
    for (u32 k = 0; k < view.loop.sums; ++k) {
      const Lanes lanes(self[view.sums[2 * k]]);
      const Instruction& add = machine.code[view.sums[2 * k + 1]];
      if (view.sum_marks[k].tag) continue;
      const Wide growth = view.growth(k, state.watched == kSumIterations ? jump : jump - jump / 16);  // low, near a limit
      if (growth >> 62) continue;
      Tag any = 0;
      for (i64 lane = 0; lane < lanes.count; ++lane) {
        const Value sum = grown(add, lanes[lane], i64(growth) / lanes.count);
        lanes.set(lane, sum), any |= sum.tag;
      }
      lanes.mark(any);
    }
    shared_races.await_copies(machine.thread_number, -1);  // the iterations that were skipped would have
    // The barriers that were skipped order what came before, as when iterations use two buffers in turn.
    if (view.loop.flags & kBlockWaits) machine.clock.pass_barrier();
    if (view.loop.flags & kWarpWaits) machine.clock.pass_warp_operation(machine.thread_number / 32);
    state.watched = -1, machine.skipped = true;
    state.outer_weight = self.weight, machine.thread->weight = clamped(Wide(self.weight) * (jump + 1));
    if (!(view.loop.flags & kIndependent)) machine.guessing = true;
  }

  // Threads that wait for each other within a loop must skip the same iterations, or they would part at its end.
  // Called for a warp, or for the whole block, when none of its threads can go on. Returns whether any now can.
  bool skip_together(Thread* first, Thread* end, bool whole_block) {
    bool released = false;
    for (; first < end; ++first) {
      if (first->status != kAtSkip) continue;
      const Instruction& in = first->next[-1];
      if (!whole_block && reinterpret_cast<const Loop*>(machine.loops + in.extra)->flags & kBlockWaits) continue;
      const auto joins = [&](const Thread* other) { return other->status == kAtSkip && other->next == &in + 1; };
      Skip least = first->skip;
      for (const Thread* other = first; other < end; ++other) {
        if (joins(other) && other->skip.room < least.room) least.room = other->skip.room;
        if (joins(other) && other->skip.to_exit < least.to_exit) least.to_exit = other->skip.to_exit;
      }
      for (machine.thread = first; machine.thread < end; ++machine.thread) {
        if (joins(machine.thread))
          machine.thread_number = machine.thread - machine.threads, take_skip(in, least),
          machine.thread->status = kReady;
      }
      released = true;
    }
    return released;
  }
};
