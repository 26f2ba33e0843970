// The record of a launch: each wrong or undefined value that reached a sink, and each fault that it went on after.
#pragma once

#include "machine.h"

struct Arrivals {
  Machine& machine;
  Arrival* list = nullptr;  // in the order in which they first happened
  i64 count = 0;
  const Owned<u32> latest{u64(machine.instructions)};  // at each sink, plus one
  Arrival unheeded{};  // stands for all those of a probe

  ~Arrivals() { free(list); }

  // Notes that a wrong integer has reached a sink. The launch goes on, since later threads may show it to be a hash.
  SLOW Arrival& arrive(const Instruction& in, Stop sink, Tag tag, int stored_bits = 0) {
    if (machine.limits.is_probe) return unheeded;
    u32 number = latest[machine.site(in)];
    for (; number; number = list[number - 1].next) {
      const Arrival& known = list[number - 1];
      if (known.first.origin.site == site_of(tag) && known.first.stop == sink && known.path == path_of(tag)) break;
    }
    if (!number) {
      const bool is_full = (count & (count - 1)) == 0;
      if (is_full && !(list = static_cast<Arrival*>(realloc(list, (2 * count + 1) * sizeof(Arrival)))))
        abort();
      const Incident first = {.stop = sink,
                              .site = machine.site(in),
                              .block = machine.block_number,
                              .thread = machine.thread_number,
                              .origin = machine.origins[site_of(tag)]};
      list[count] = {first, path_of(tag), 0, false, stored_bits, latest[machine.site(in)]};
      number = latest[machine.site(in)] = ++count;
    }
    Arrival& arrival = list[number - 1];
    if (peak_bits_of(tag) > arrival.peak_bits) arrival.peak_bits = peak_bits_of(tag);
    return arrival;
  }

  // Notes a fault after which the launch can go on. Returns null if this instruction has had it before.
  SLOW Incident* note(const Instruction& in, Stop why, i64 address, i64 bytes, bool writes) {
    const i64 before = count;
    Incident& first = arrive(in, why, 0).first;
    if (count == before) return nullptr;
    first.address = address, first.bytes = bytes, first.writes = writes, first.origin = {};
    return &first;
  }

  // The launch goes on after this one, unless a wrong integer or a skip may be behind it.
  SLOW Incident* fault(const Instruction& in, const Value& pointer, i64 bytes, bool writes, Stop why) {
    if (!is_off(pointer) && !machine.skipped) return note(in, why, pointer.bits, bytes, writes);
    for (i64 number = 0; number < count; ++number) {
      if (list[number].first.stop == why) return nullptr;
    }
    machine.refuse_access(in, pointer, bytes, writes, why);
  }
};
