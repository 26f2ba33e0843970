// Shared-memory races: two threads touch a byte, one of them writes, and no barrier lies between them.
#pragma once

#include "arrivals.h"

struct Access {
  u32 time, site;
  uint16_t thread;
  bool atomic;
};
struct SharedCell {
  Access write, read, other_read;
};

constexpr u32 kInFlight = ~0u;  // in place of the time of a write
constexpr u32 kMostCopies = 256;  // that one thread has in flight; past that, the oldest is taken to have ended
struct AsyncCopy {
  u32 first_cell, last_cell, group;
};
struct CopyQueue {
  u32 started, landed, groups;
  AsyncCopy copies[kMostCopies];
};

struct SharedRaces {
  Machine& machine;
  Arrivals& arrivals;
  const Owned<SharedCell> cells{u64(machine.shared_bytes >> machine.shared_grain)};
  CopyQueue* copy_queues = nullptr;  // one for each thread, from the first asynchronous copy on

  ~SharedRaces() { free(copy_queues); }

  void start_block() {
    for (i64 each = 0; copy_queues && each < machine.thread_count; ++each) await_copies(each, -1);
  }

  // `new_bytes` is null for a read.
  SLOW void watch(const Instruction& in, const Value& pointer, i64 at, i64 bytes,
                         const void* new_bytes) {
    if (in.flags & kSilenced) return;
    const Access mine = {machine.clock.now, machine.site(in), uint16_t(machine.thread_number), bool(in.flags & kAtomic)};
    const auto same_warp = [&](const Access& other) { return other.thread / 32 == mine.thread / 32; };
    const auto unordered = [&](const Access& other) {
      return other.time == kInFlight || machine.clock.is_unordered(mine.thread, other.thread, other.time);
    };
    const auto check = [&](const Access& other) {
      if (!unordered(other) || (other.atomic && mine.atomic)) return;
      const auto describe = [&](Incident& race) {
        race.other_site = other.site, race.other_block = machine.block_number, race.other_thread = other.thread;
        race.is_in_flight = other.time == kInFlight;
      };
      describe(machine.incident);  // in case it ends the launch
      if (Incident* race = arrivals.fault(in, pointer, bytes, new_bytes, kRace)) describe(*race);
    };
    const bool changes = new_bytes && memcmp(machine.shared + at, new_bytes, bytes);
    for (SharedCell *cell = cells + (at >> machine.shared_grain), *last = cells + ((at + bytes - 1) >> machine.shared_grain);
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

  // The copy before this instruction has stored its bytes, but a GPU's may not have. Until the thread has waited for it,
  // any use of them is a race.
  void mark_in_flight(const Value& pointer, i64 bytes) {
    const Region& region = machine.regions[u64(pointer.bits) >> kRegionBits];
    if (region.space != kShared) return;
    if (!copy_queues) copy_queues = zeroed<CopyQueue>(machine.thread_count);
    CopyQueue& queue = copy_queues[machine.thread_number];
    if (queue.started - queue.landed == kMostCopies) land_oldest_copy(queue);
    const i64 at = region.start + as_unsigned(pointer.bits, kRegionBits) - kRegionStart;
    const AsyncCopy copy = {u32(at >> machine.shared_grain), u32((at + bytes - 1) >> machine.shared_grain), queue.groups};
    queue.copies[queue.started++ % kMostCopies] = copy;
    for (u32 cell = copy.first_cell; cell <= copy.last_cell; ++cell) {
      Access& write = cells[cell].write;
      if (write.time == machine.clock.now && write.thread == machine.thread_number)
        write.time = kInFlight;  // not if it changed nothing
    }
  }

  void land_oldest_copy(CopyQueue& queue) {
    const AsyncCopy& copy = queue.copies[queue.landed++ % kMostCopies];
    for (u32 cell = copy.first_cell; cell <= copy.last_cell; ++cell) {
      Access& write = cells[cell].write;
      if (write.time == kInFlight && write.thread == &queue - copy_queues) write.time = machine.clock.now;
    }
  }

  // Ends the thread's copies, except those of its latest `groups_left` groups and those in no group yet; or all, for -1.
  void await_copies(i64 number, i64 groups_left) {
    if (!copy_queues) return;
    CopyQueue& queue = copy_queues[number];
    while (queue.landed != queue.started && queue.groups - queue.copies[queue.landed % kMostCopies].group > groups_left) {
      land_oldest_copy(queue);
    }
  }

  void commit_copies() {
    if (copy_queues) ++copy_queues[machine.thread_number].groups;
  }
};
