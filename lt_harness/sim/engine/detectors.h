// Composes the detectors. Each has its own state, and is given the machine and those others that it reports to.
#pragma once

#include "counters.h"
#include "floats.h"
#include "global_races.h"
#include "loops.h"
#include "promises.h"
#include "sites.h"
#include "slot_counters.h"
#include "stored_tags.h"
#include "tickets.h"

struct Detectors : Machine {
  using Machine::Machine;

  Arrivals arrivals{*this};
  UndefinedValues undefined{*this, arrivals};
  Integers integers{*this, arrivals, undefined};
  FloatSums float_sums{*this};
  Floats floats{*this, arrivals, integers, float_sums};
  Sites sites{*this};
  Counters counters{*this, arrivals, integers, sites};
  StoredTags stored_tags{*this};
  SharedRaces shared_races{*this, arrivals};
  GlobalRaces global_races{*this, arrivals};
  Promises promises{*this, arrivals, undefined};
  Tickets tickets{*this};
  SlotCounters slot_counters{*this};
  LoopSkipper skipper{*this, integers, float_sums, shared_races};

  void start_block(i64 number) {
    Machine::start_block(number);
    undefined.start_block(), shared_races.start_block(), global_races.start_block(), skipper.start_block();
    stored_tags.any = false;
    clock.pass_barrier();
  }
};
