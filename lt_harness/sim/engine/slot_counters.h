// Counters from which threads draw the slots that they fill, as in `out[atomicAdd(count, 1)]`. A sample draws too few
// to reach the end of `out`, so slot_counters.py tries the value that the whole grid would take each to.
#pragma once

#include "machine.h"

struct SlotCounters {
  Machine& machine;
  SlotCounter list[kSlotCounters] = {};

  SLOW void draw(i64 address, i64 bytes, i64 slot) {
    for (SlotCounter& counter : list) {
      if (!counter.address) counter = {address, bytes, slot};
      if (counter.address != address) continue;
      counter.latest = slot, ++counter.draws, counter.weighted_draws += machine.thread->weight;
      return;
    }
  }
};
