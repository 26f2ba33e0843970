// Triton's hints, such as tl.multiple_of, which its compiler acts on without a check.
//
// A lane that breaks one becomes undefined, so it does harm only if it reaches an access that is not masked off.
// Even there it is harmless if the mask keeps the compiler to accesses so narrow that the promise holds for them.
#pragma once

#include "undefined.h"

enum Promise { kAssumed, kMultiple, kContiguous, kConstant };

// One axis of a tile, whose extent is a power of two.
struct PromisedAxis {
  i64 extent, stride, size;  // `size` is the divisor, or the length of each group of lanes
  i64 group;  // for kMultiple: if above 1, only the first lane of each such group is promised

  i64 index(i64 lane) const { return lane >> __builtin_ctzll(stride) & (extent - 1); }
};

struct Promises {
  Machine& machine;
  Arrivals& arrivals;
  UndefinedValues& undefined;
  // For each instruction, lane counts joined by `|`, so that the lowest bit divides them all. For a promise they say
  // how far from a group's start it broke, and for an access where its mask changed.
  const Owned<i64> edges{u64(machine.instructions)};
  bool any = false;  // has been checked

  SLOW void watch_mask(const Instruction& access, const Lanes& mask) {
    i64 changes = 0;
    for (i64 lane = 1; lane < mask.count; ++lane) changes |= mask.bits[lane] != mask.bits[lane - 1] ? lane : 0;
    edges[machine.site(access)] |= changes;
  }

  // Whether a broken promise can have changed the code at this sink.
  bool is_acted_on(const Incident& arrival) const {
    const i64 promise = machine.code[arrival.origin.site].extra, changes = edges[arrival.site];
    if (promise == kAssumed || promise == kConstant) return true;
    const i64 widest_access = changes & -changes;  // in lanes, or 0 if no mask limits it
    return arrival.stop == kAtAddress && edges[arrival.origin.site] & (widest_access - 1);
  }

  // `extra` is the Promise about `a`, and `constant` the step between contiguous values. `shape` has the axes.
  SLOW void check(const Instruction& in, const Lanes& shape) {
    const Lanes values((*machine.thread)[in.a]);
    const bool is_made_up = machine.guessing && (in.flags & kFromData || machine.skipped);
    if (values.tagged || is_made_up || in.flags & kSilenced) return;
    if (in.extra == kAssumed) {
      if (!values.bits[0]) arrivals.arrive(in, kAtBranch, broken(in, 0, 0).tag);
      return;
    }
    const PromisedAxis *const axes = reinterpret_cast<const PromisedAxis*>(shape.bits), *const end = axes + shape.count / 4;
    bool has_tags = false;
    any = true;
    for (i64 lane = values.count - 1; lane >= 0; --lane) {  // backwards, to leave the first on record
      const i64* const at = values.bits + lane;
      const i64 size = in.extra == kMultiple ? missed_divisor(at, lane, in.constant, axes, end)
                                             : broken_group(in, at, lane, axes, end);
      if (!size) continue;
      edges[machine.site(in)] |= in.extra == kMultiple ? *at / in.constant : lane;
      if (!has_tags) memset(values.bits + 2 * values.count, 0, values.count * sizeof(Tag));
      values.set(lane, broken(in, *at, size)), values.mark(has_tags = true);
    }
  }

  Value broken(const Instruction& in, i64 value, i64 size) {
    const Value result = undefined.originate(in, kBrokenPromise, value, value);
    machine.origins[machine.site(in)].b = size;
    return result;
  }

  // Only the first value of each contiguous run is promised. Returns the divisor that it lacks, or 0.
  static i64 missed_divisor(const i64* at, i64 lane, i64 step, const PromisedAxis* axes, const PromisedAxis* end) {
    i64 least = axes->size, along_run = 0;
    for (const PromisedAxis* axis = axes; axis < end; ++axis) {
      const i64 index = axis->index(lane);
      if (index & (axis->group - 1)) return 0;
      if (index && (*at == at[-axis->stride] + step || *at == at[-axis->stride])) return 0;
      if (index + 1 < axis->extent && at[axis->stride] == *at + step)  // no access is wider than its axis
        along_run = axis->size < axis->extent * step ? axis->size : axis->extent * step;
      if (axis->size < least) least = axis->size;
    }
    const i64 divisor = along_run ? along_run : least;
    return *at & (divisor - 1) ? divisor : 0;
  }

  // Returns the length of the group that this lane does not fit in, or 0. Kernels clamp or wrap the offsets past the
  // end of a tensor and never store what those lanes load, so a run may stall, or fall back once.
  static i64 broken_group(const Instruction& in, const i64* at, i64 lane, const PromisedAxis* axes, const PromisedAxis* end) {
    for (const PromisedAxis* axis = axes; axis < end; ++axis) {
      const i64 place = axis->index(lane) & (axis->size - 1);
      if (!place) continue;
      const i64 before = at[-axis->stride];
      const bool keeps_falling = *at < before && place > 1 && before < at[-2 * axis->stride];
      if (in.extra == kConstant ? *at != before : *at > before + in.constant || keeps_falling) return axis->size;
    }
    return 0;
  }
};
