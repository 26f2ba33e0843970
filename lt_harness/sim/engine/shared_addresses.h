// The 32-bit addresses that PTX has for shared memory.
#pragma once

#include "machine.h"

// A 32-bit address names its region as a pointer does. An offset that would leave the region stops at its edge.
constexpr int kSharedRegionBits = 21;
constexpr i64 kSharedRegionStart = i64(1) << (kSharedRegionBits - 1);

INLINE Value moved_to(const Value& address, i64 bits) {
  if (is_undefined(address)) return {bits, -1, address.tag};
  return is_off(address) ? Value{bits, i64(u64(address.ideal) - address.bits + bits), address.tag} : Value{bits};
}

// Any other pointer becomes 0.
inline Value to_shared(const Machine& machine, const Value& pointer) {
  const i64 number = u64(pointer.bits) >> kRegionBits, offset = as_unsigned(pointer.bits, kRegionBits) - kRegionStart;
  if (number >= machine.region_count || machine.regions[number].space != kShared) return {0};
  const i64 held = offset < -kSharedRegionStart ? -kSharedRegionStart
                   : offset < kSharedRegionStart ? offset
                                                 : kSharedRegionStart - 1;
  return moved_to(pointer, (number << kSharedRegionBits) + kSharedRegionStart + held);
}

// A whole pointer stays as it is. An address in no shared array leads to no region.
inline Value from_shared(const Machine& machine, const Value& address) {
  if (address.bits >> kRegionBits > 0) return address;
  const i64 number = u32(address.bits) >> kSharedRegionBits;
  if (number >= machine.region_count || machine.regions[number].space != kShared)
    return moved_to(address, kRegionStart + u32(address.bits));
  const i64 offset = as_unsigned(address.bits, kSharedRegionBits) - kSharedRegionStart;
  return moved_to(address, (number << kRegionBits) + kRegionStart + offset);
}
