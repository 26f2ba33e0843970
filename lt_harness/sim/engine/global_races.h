// Races in global memory: two threads use an element, one of them changes it, and nothing orders the two.
//
// Barriers order the threads of a block. Beyond that, an access comes before another if its block has signalled since,
// by an atomic or a flag, and the other's block has acted on the result of an atomic. Which atomics is not asked.
// The cells are a cache: one that is taken over forgets its accesses, which can hide a race but never makes one.
#pragma once

#include "arrivals.h"

constexpr i64 kAlwaysWatched = 1 << 20;  // accesses in a launch; after those, one line in 16 is watched
constexpr u64 kGlobalCells = 1 << 16, kPastBlocks = 1 << 16;

struct GlobalAccess {
  u32 serial, time, site;  // the first is its block's, or 0 if there is no access
  uint16_t thread;
  u8 bytes;  // a bit for each one of the element that it used
  bool changed;
};
struct GlobalCell {
  i64 element;
  GlobalAccess write, atomic_write, read, other_read;
};
struct PastBlock {
  i64 number;
  u32 signal_time;
};

struct GlobalRaces {
  Machine& machine;
  Arrivals& arrivals;
  const Owned<GlobalCell> cells{kGlobalCells};
  const Owned<PastBlock> past_blocks{kPastBlocks};  // by serial
  i64 watched_accesses = 0;

  void start_block() { past_blocks[machine.block_serial % kPastBlocks] = {machine.block_number}; }

  INLINE void watch(const Instruction& in, Buffer& buffer, i64 address, i64 bytes, const void* new_bytes) {
    if (UNLIKELY(in.flags & (kAtomic | kLikeFlag))) return synchronise(in, buffer, address, bytes, new_bytes);
    if (!buffer.may_be_stored || machine.guessing) return;
    if (watched_accesses < kAlwaysWatched || (address / kLineBytes * 0x9E3779B97F4A7C15) >> 60 == 0)
      watch_elements(in, buffer, address, bytes, new_bytes);
  }

  SLOW void synchronise(const Instruction& in, Buffer& buffer, i64 address, i64 bytes, const void* new_bytes) {
    if (buffer.may_be_stored && !machine.guessing) watch_elements(in, buffer, address, bytes, new_bytes);
    note_signal(in, new_bytes);
  }

  void note_signal(const Instruction& in, bool writes) {
    if (writes && !machine.guessing) past_blocks[machine.block_serial % kPastBlocks].signal_time = machine.clock.now++;
    if (in.flags & kHeeded) machine.has_heeded = true;
  }

  bool is_unordered(const GlobalAccess& other) const {
    if (!other.serial || u32(machine.block_serial) - other.serial >= kPastBlocks) return false;
    const PastBlock& theirs = past_blocks[other.serial % kPastBlocks];
    if (machine.has_heeded && other.time <= theirs.signal_time) return false;
    if (other.serial != u32(machine.block_serial)) return theirs.number != machine.block_number;
    return machine.clock.is_unordered(machine.thread_number, other.thread, other.time);
  }

  SLOW void watch_elements(const Instruction& in, Buffer& buffer, i64 address, i64 bytes,
                           const void* new_bytes) {
    if (in.flags & kSilenced) return;
    const int shift = buffer.element_shift;
    const u64 first_cell = (u64(address) >> kRegionBits) * 0x9E3779B9;
    for (i64 at = address, end = address + bytes, size; at < end; at += size, ++watched_accesses) {
      const i64 element = at >> shift, next = (element + 1) << shift;
      size = (next < end ? next : end) - at;
      GlobalCell& cell = cells[(first_cell + element) % kGlobalCells];
      if (cell.element != element) cell = {element};
      const u8 used = ((1 << size) - 1) << (at - (element << shift));
      GlobalAccess mine = {u32(machine.block_serial), machine.clock.now, machine.site(in), uint16_t(machine.thread_number), used};
      const auto meets = [&](const GlobalAccess& other) { return other.bytes & used && is_unordered(other); };
      const auto check = [&](const GlobalAccess& other, bool other_writes) {
        if (meets(other)) judge_race(in, at, size, new_bytes, other, other_writes);
      };
      if (!new_bytes) {
        if (cell.write.changed) check(cell.write, true);
        if (in.flags & kAtomic) continue;
        check(cell.atomic_write, true);
        if (is_unordered(cell.read)) cell.other_read = cell.read;
        cell.read = mine;
        continue;
      }
      // Threads may all store the same value, such as a flag.
      u64 old;
      const i64 offset = as_unsigned(at, kRegionBits) - kRegionStart;
      mine.changed = (buffer.blank && !cell.write.serial) || buffer.read(offset, size, &old, false) == kUnwritten ||
                     memcmp(&old, static_cast<const u8*>(new_bytes) + (at - address), size);
      if (mine.changed) check(cell.read, false), check(cell.other_read, false), check(cell.write, true);
      if (mine.changed && !(in.flags & kAtomic)) check(cell.atomic_write, true);
      if (!(in.flags & kAtomic)) cell.write = mine;
      else if (mine.changed) cell.atomic_write = mine;
    }
  }

  SLOW void judge_race(const Instruction& in, i64 address, i64 bytes, bool writes, const GlobalAccess& other,
                       bool other_writes) {
    const int my_flags = in.flags, their_flags = machine.code[other.site].flags;
    if (writes && other_writes) {
      if ((my_flags | their_flags) & kScatters) return;  // of equal indices, any one may win
    } else {
      const int reader = writes ? their_flags : my_flags, writer = writes ? my_flags : their_flags;
      if (reader & kLikeFlag && writer & (kLikeFlag | kAtomic)) return;  // a peek, which may fairly be stale
    }
    Incident* const race = arrivals.note(in, kGlobalRace, address, bytes, writes);
    if (!race) return;
    race->other_site = other.site, race->other_thread = other.thread;
    race->other_block = past_blocks[other.serial % kPastBlocks].number;
  }
};
