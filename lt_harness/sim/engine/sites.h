// Measures the largest magnitude of the true value at each site, if the launch asks for that. See analysis/sites.py.
#pragma once

#include "integers.h"

constexpr i64 kNoSite = -2;  // in place of a peak; one that nothing has reached is -1

struct Sites {
  Machine& machine;

  INLINE bool has(const Instruction& in) const { return machine.peaks && machine.peaks[machine.site(in)] != kNoSite; }

  INLINE void note(const Instruction& in, Wide value) {
    i64& peak = machine.peaks[machine.site(in)];
    const i64 magnitude = clamped(value < 0 ? -value : value);
    if (magnitude > peak && !machine.limits.is_probe) peak = magnitude;
  }

  static INLINE i64 number(const Value& v) { return !UNLIKELY(v.tag) ? v.bits : is_undefined(v) ? 0 : held_number(v); }

  // Before a scalar instruction runs.
  INLINE void measure(const Instruction& in, const Value& a, const Value& b) {
    const Wide x = number(a), y = number(b);
    note(in, in.op == kAdd ? x + y : in.op == kMul ? x * y : evaluate(in.op, x, y, in.bits));
  }

  // After a tile's instruction has run.
  SLOW void measure_tile(const Instruction& in) {
    const Lanes lanes((*machine.thread)[in.op == kToFloat ? in.a : in.to]);
    i64 lowest = 0, highest = 0;
    for (i64 lane = 0; lane < lanes.count; ++lane) {
      const i64 value = lanes.tagged ? number(lanes[lane]) : lanes.bits[lane];
      lowest = value < lowest ? value : lowest, highest = value > highest ? value : highest;
    }
    note(in, lowest), note(in, highest);
  }
};
