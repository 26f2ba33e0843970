// Shared-memory races: two threads touch a byte, one of them writes, and no barrier lies between them.
// Any warp operation counts as a barrier within its warp.
#pragma once

#include "interpreter.h"

// `new_bytes` is null for a read.
SLOW inline void Interpreter::watch_shared(const Instruction& in, const Value& pointer, i64 at, i64 bytes,
                                       const void* new_bytes) {
  if (in.flags & kSilenced) return;
  const Access mine = {clock, site(in), uint16_t(thread_number), bool(in.flags & kAtomic)};
  const auto same_warp = [&](const Access& other) { return other.thread / 32 == mine.thread / 32; };
  const auto unordered = [&](const Access& other) {
    if (other.time == kInFlight) return true;
    return other.time >= barrier_time && other.thread != mine.thread &&
           !(same_warp(other) && other.time < warp_times[mine.thread / 32]);
  };
  const auto check = [&](const Access& other) {
    if (!unordered(other) || (other.atomic && mine.atomic)) return;
    const auto describe = [&](Incident& race) {
      race.other_site = other.site, race.other_block = block_number, race.other_thread = other.thread;
      race.is_in_flight = other.time == kInFlight;
    };
    describe(incident);  // in case it ends the launch
    if (Incident* race = fault(in, pointer, bytes, new_bytes, kRace)) describe(*race);
  };
  const bool changes = new_bytes && memcmp(shared + at, new_bytes, bytes);
  for (SharedCell *cell = cells + (at >> shared_grain), *last = cells + ((at + bytes - 1) >> shared_grain);
       cell <= last; ++cell) {
    if (!new_bytes) {
      check(cell->write);
      // Of the earlier readers, one from another warp is the best to remember: only a barrier orders it.
      if (unordered(cell->read) &&
          (!same_warp(cell->read) || !unordered(cell->other_read) || same_warp(cell->other_read))) {
        cell->other_read = cell->read;
      }
      cell->read = mine;
      continue;
    }
    // Threads may all store the same value, such as a flag.
    if (changes) check(cell->write), check(cell->read), check(cell->other_read);
    if (changes || unordered(cell->write)) cell->write = mine;
  }
}
