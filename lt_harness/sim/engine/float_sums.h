// Sums of floats that may overflow or stall. The engine measures their terms, and long_sums.py judges them.
#pragma once

#include "float_formats.h"
#include "machine.h"

constexpr i64 kFloat32Terms = 8192;  // enough for their mean; what rounding loses shows only in far more

inline double rounded_as(float x, i64 significant_bits) {
  return significant_bits == 11 ? from_half(to_half(x)) : significant_bits == 8 ? f32(to_bfloat(x) << 16) : x;
}

struct FloatSums {
  Machine& machine;
  FloatSum *const sums = machine.float_sums, *const end = sums + machine.float_sum_count;

  // `in` adds `a` and `b`, or is a fused `a * b + c`. An atomic gives its address.
  SLOW void watch(const Instruction& in, double a, double b, double c = 0, i64 address = 0) {
    FloatSum* sum = sums;
    while (sum->site != machine.site(in)) ++sum;
    const bool is_fused = in.op == kCall;
    const double total = is_fused ? c : sum->total_operand ? b : a, term = is_fused ? a * b : sum->total_operand ? a : b;
    if (!isfinite(total + term)) return;
    const double result = rounded_as(total + term, sum->significant_bits);
    if (isinf(result)) {
      if (!sum->overflow) sum->overflow = total + term;
      return;
    }
    sum->count += 1, sum->terms += term, sum->sizes += fabs(term), sum->squares += term * term;
    sum->largest = fmax(sum->largest, fabs(term));
    sum->meant += total < 0 ? -term : term, sum->gained += total < 0 ? total - result : result - total;
    if (sum->pointer) address = (*machine.thread)[sum->pointer].bits;
    if (address && machine.limits.is_fair_sample && machine.regions[u64(address) >> kRegionBits].space == kGlobal) {
      if (!sum->address) sum->address = address;
      sum->hits += address == sum->address;
    }
    if (!address && sum->significant_bits == 24 && sum->count >= kFloat32Terms)
      machine.code[machine.site(in)].flags &= ~kSumsFloats;
  }

  // Before a skip of `jump` iterations, in a loop that has `trips` in all: notes how long its sums are. A sum in half
  // precision also grows by its mean, so that it may overflow where the threads' sums are joined.
  void before_skip(const Instruction& loop, i64 trips, i64 jump) {
    const Thread& self = *machine.thread;
    for (FloatSum* sum = sums; sum < end; ++sum) {
      const bool is_inner = sum->inner_loop == loop.to;
      if (!is_inner && sum->outer_loop != loop.to) continue;
      double& own = is_inner ? sum->inner_trips : sum->outer_trips;
      own = fmax(own, trips);
      const u32 other_loop = is_inner ? sum->outer_loop : sum->inner_loop;
      double& other = is_inner ? sum->outer_trips : sum->inner_trips;
      other = fmax(other, other_loop ? self[other_loop].bits - 1 : 1);
      if (!is_inner || !sum->half_register || !sum->count) continue;
      if (fabs(sum->terms) < 4 * sqrt(sum->squares) || trips > 1 << 11) continue;  // it wanders, or may stall
      const Lanes lanes(self[sum->half_register]);
      for (i64 lane = 0; lane < lanes.count; ++lane) {
        const float grown = from_half(lanes.bits[lane]) + sum->terms / sum->count * jump;
        lanes.bits[lane] = to_half(grown);
        if (isfinite(grown) && isinf(from_half(to_half(grown))) && !sum->overflow) sum->overflow = grown;
      }
    }
  }
};
