// The tags of values that lie in shared or local memory, in a cache of fixed size.
#pragma once

#include "machine.h"

constexpr u64 kStoredTags = 1 << 15;

struct StoredTag {
  const u8* address;
  i64 block_serial, bytes;
  Value value;
};

struct StoredTags {
  Machine& machine;
  const Owned<StoredTag> slots{kStoredTags};
  bool any = false;  // in this block

  INLINE StoredTag& at(const u8* address) const {
    // Relative addresses, so that the same tags collide in every run.
    const bool is_shared = address >= machine.shared && address < machine.shared + machine.shared_bytes;
    const bool is_local = address >= machine.thread->frame && address < machine.thread->frame + machine.frame_bytes;
    const u64 place = is_shared  ? address - machine.shared
                      : is_local ? machine.shared_bytes + (address - machine.frames)
                                 : address - machine.statics;
    return slots[place / 2 % kStoredTags];
  }
};
