// What kernels do with shared memory besides loads and stores: 32-bit addresses, and copies that end later.
#pragma once

#include "interpreter.h"

// A 32-bit address names its region as a pointer does. An offset that would leave the region stops at its edge.
constexpr int kSharedRegionBits = 21;
constexpr i64 kSharedRegionStart = i64(1) << (kSharedRegionBits - 1);

INLINE Value moved_to(const Value& address, i64 bits) {
  if (is_undefined(address)) return {bits, -1, address.tag};
  return is_off(address) ? Value{bits, i64(u64(address.ideal) - address.bits + bits), address.tag} : Value{bits};
}

// Any other pointer becomes 0.
inline Value Interpreter::to_shared(const Value& pointer) const {
  const i64 number = u64(pointer.bits) >> kRegionBits, offset = as_unsigned(pointer.bits, kRegionBits) - kRegionStart;
  if (number >= region_count || regions[number].space != kShared) return {0};
  const i64 held = offset < -kSharedRegionStart ? -kSharedRegionStart
                   : offset < kSharedRegionStart ? offset
                                                 : kSharedRegionStart - 1;
  return moved_to(pointer, (number << kSharedRegionBits) + kSharedRegionStart + held);
}

// A whole pointer stays as it is. An address in no shared array leads to no region.
inline Value Interpreter::from_shared(const Value& address) const {
  if (address.bits >> kRegionBits > 0) return address;
  const i64 number = u32(address.bits) >> kSharedRegionBits;
  if (number >= region_count || regions[number].space != kShared) return moved_to(address, kRegionStart + u32(address.bits));
  const i64 offset = as_unsigned(address.bits, kSharedRegionBits) - kSharedRegionStart;
  return moved_to(address, (number << kRegionBits) + kRegionStart + offset);
}

// The copy before this instruction has stored its bytes, but a GPU's may not have. Until the thread has waited for it,
// any use of them is a race.
inline void Interpreter::mark_in_flight(const Value& pointer, i64 bytes) {
  const Region& region = regions[u64(pointer.bits) >> kRegionBits];
  if (region.space != kShared) return;
  if (!copy_queues) copy_queues = zeroed<CopyQueue>(thread_count);
  CopyQueue& queue = copy_queues[thread_number];
  if (queue.started - queue.landed == kMostCopies) land_oldest_copy(queue);
  const i64 at = region.start + as_unsigned(pointer.bits, kRegionBits) - kRegionStart;
  const AsyncCopy copy = {u32(at >> shared_grain), u32((at + bytes - 1) >> shared_grain), queue.groups};
  queue.copies[queue.started++ % kMostCopies] = copy;
  for (u32 cell = copy.first_cell; cell <= copy.last_cell; ++cell) {
    Access& write = cells[cell].write;
    if (write.time == clock && write.thread == thread_number) write.time = kInFlight;  // not if it changed nothing
  }
}

inline void Interpreter::land_oldest_copy(CopyQueue& queue) {
  const AsyncCopy& copy = queue.copies[queue.landed++ % kMostCopies];
  for (u32 cell = copy.first_cell; cell <= copy.last_cell; ++cell) {
    Access& write = cells[cell].write;
    if (write.time == kInFlight && write.thread == &queue - copy_queues) write.time = clock;
  }
}

// Ends the thread's copies, except those of its latest `groups_left` groups and those in no group yet; or all, for -1.
inline void Interpreter::await_copies(i64 number, i64 groups_left) {
  if (!copy_queues) return;
  CopyQueue& queue = copy_queues[number];
  while (queue.landed != queue.started && queue.groups - queue.copies[queue.landed % kMostCopies].group > groups_left) {
    land_oldest_copy(queue);
  }
}
