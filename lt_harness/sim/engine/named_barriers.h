// Barriers for a part of a block. The operands of one are its number `a` and how many threads `b` it waits for.
#pragma once

#include "machine.h"

constexpr i64 kBarrierNames = 16;

struct NamedBarriers {
  Machine& machine;
  i64 early_arrivals[kBarrierNames] = {};  // threads that have arrived at each, and gone on

  void start_block() { memset(early_arrivals, 0, sizeof early_arrivals); }
  void arrive_early(u64 name) { ++early_arrivals[name % kBarrierNames]; }

  // Called when no thread can go on. Returns whether some now can. For races, it counts as a barrier of the whole block.
  bool release() {
    const auto barrier_of = [](const Thread& each) -> i64 {
      const bool is_there = each.status == kAtBarrier && each.next[-1].op == kNamedBarrier;
      return is_there ? u64(each[each.next[-1].a].bits) % kBarrierNames : -1;
    };
    i64 expected[kBarrierNames] = {}, waiting[kBarrierNames] = {};
    for (Thread* each = machine.threads; each < machine.threads + machine.thread_count; ++each) {
      if (const i64 name = barrier_of(*each); name >= 0) expected[name] = (*each)[each->next[-1].b].bits, ++waiting[name];
    }
    bool released = false;
    for (i64 name = 0; name < kBarrierNames; ++name) {
      if (!waiting[name] || waiting[name] + early_arrivals[name] < expected[name]) continue;
      if (waiting[name] < expected[name]) early_arrivals[name] -= expected[name] - waiting[name];
      for (Thread* each = machine.threads; each < machine.threads + machine.thread_count; ++each) {
        if (barrier_of(*each) == name) each->status = kReady;
      }
      released = true, machine.clock.pass_barrier();
    }
    return released;
  }
};
