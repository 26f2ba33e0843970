// Loads, stores, copies and counters, each checked against the region that its address belongs to.
#pragma once

#include "float_sums.h"
#include "global_races.h"

SLOW inline void Interpreter::refuse_access(const Instruction& in, const Value& pointer, i64 bytes, bool writes, Stop why) {
  incident.address = pointer.bits, incident.bytes = bytes, incident.writes = writes;
  incident.true_address = pointer.ideal;
  // The remainder of a wrapped number may be below zero, and then it has bounded nothing.
  const bool is_before_start = as_unsigned(pointer.bits, kRegionBits) < u64(kRegionStart);
  const bool is_unbounded = is_off(pointer) && is_before_start && may_overflow(code[site_of(pointer.tag)]);
  stop(why, in, is_unbounded ? pointer.tag & ~make_tag(0, kExact, kBounded) : pointer.tag);
}

// The launch goes on after this one, unless a wrong integer or a skip may be behind it.
SLOW inline Incident* Interpreter::fault(const Instruction& in, const Value& pointer, i64 bytes, bool writes, Stop why) {
  if (!is_off(pointer) && !skipped) return note(in, why, pointer.bits, bytes, writes);
  for (i64 number = 0; number < arrival_count; ++number) {
    if (arrivals[number].first.stop == why) return nullptr;
  }
  refuse_access(in, pointer, bytes, writes, why);
}

// A wrong address that lies within its buffer. Nothing excuses a wrap that came here with no range reduction.
SLOW inline void Interpreter::reach_address(const Instruction& in, const Region& region, const Value& pointer, i64 bytes,
                                        bool writes) {
  const Cause cause = Cause(origins[site_of(pointer.tag)].cause);
  const bool may_be_excused =
      path_of(pointer.tag) & ~kMixed || in.flags & kSilenced || cause == kNarrowing || cause == kRounding;
  if (!may_be_excused) refuse_access(in, pointer, bytes, writes, kAtAddress);
  Arrival& arrival = arrive(in, kAtAddress, pointer.tag);
  const Wide distance = Wide(pointer.ideal) - pointer.bits;
  arrival.misses_buffer |= distance >= region.size || -distance >= region.size;
  Incident& first = arrival.first;
  if (!first.bytes) first.address = pointer.bits, first.true_address = pointer.ideal, first.bytes = bytes, first.writes = writes;
}

SLOW inline void Interpreter::check_store(const Instruction& in, const Buffer& buffer, const Value& pointer, i64 offset,
                                      i64 bytes) {
  if (buffer.read_only) return void(fault(in, pointer, bytes, true, kReadOnly));
  for (i64 element = offset >> buffer.element_shift; element << buffer.element_shift < offset + bytes; ++element) {
    if (!buffer.view_has(element)) fault(in, pointer, bytes, true, kOutsideView);
  }
}

INLINE Region& Interpreter::locate(const Instruction& in, const Value& pointer, i64 bytes, i64 alignment, bool writes,
                               i64& offset) {
  const u64 number = u64(pointer.bits) >> kRegionBits;
  Region& region = regions[number < u64(region_count) ? number : 0];
  offset = as_unsigned(pointer.bits, kRegionBits) - kRegionStart;
  if (UNLIKELY(offset < 0 || offset > region.size - bytes)) refuse_access(in, pointer, bytes, writes, kOutOfBounds);
  if (UNLIKELY(is_undefined(pointer))) refuse_access(in, pointer, bytes, writes, kAtAddress);
  if (UNLIKELY(is_off(pointer))) reach_address(in, region, pointer, bytes, writes);
  if (UNLIKELY(offset & (alignment - 1)))
    incident.alignment = alignment, refuse_access(in, pointer, bytes, writes, kMisaligned);
  if (region.space == kGlobal) {
    const i64 last = offset + bytes - 1;
    if (offset < region.lowest) region.lowest = offset;
    if (last > region.highest) region.highest = last;
    if (writes) {
      const Buffer& buffer = *region.buffer;
      if (UNLIKELY(buffer.read_only || buffer.axes)) check_store(in, buffer, pointer, offset, bytes);
      if (offset < region.lowest_stored) region.lowest_stored = offset;
      if (last > region.highest_stored) region.highest_stored = last;
      region.stored += bytes;
    }
    if (UNLIKELY(in.flags & kAtomic)) used_atomics = true;
  } else if (region.space == kStatic) {
    region.highest = offset + bytes;  // shows that the variable was used
    if (UNLIKELY(in.flags & (kAtomic | kLikeFlag))) note_signal(in, writes);
  }
  return region;
}

INLINE u8* Interpreter::host_address(const Region& region, i64 offset) const {
  return (region.space == kShared ? shared : region.space == kLocal ? thread->frame : statics) + region.start + offset;
}

INLINE StoredTag& Interpreter::stored_tag(const u8* address) const {
  // Relative addresses, so that the same tags collide in every run.
  const bool is_shared = address >= shared && address < shared + shared_bytes;
  const bool is_local = address >= thread->frame && address < thread->frame + frame_bytes;
  const u64 place = is_shared  ? address - shared
                    : is_local ? shared_bytes + (address - threads->frame)
                               : address - statics;
  return stored_tags[place / 2 % kStoredTags];
}

SLOW inline void Interpreter::reach_output(const Instruction& in, const Buffer& buffer, Value v, int bytes) {
  const bool is_element = bytes == 1 << buffer.element_shift;
  if (is_undefined(v)) {
    if (bytes <= 1 << buffer.element_shift) return void(arrive(in, kAtOutput, v.tag));
    u8 marks[8];
    return set_marks(marks, v, bytes), reach_output(in, marks, bytes, 1 << buffer.element_shift);
  }
  if (buffer.is_signed && is_element) v = read_as_signed(in, v);
  const Instruction& origin = code[site_of(v.tag)];
  if (state_of(v.tag) == kRounded && origin.flags & kFromPosition) arrive(in, kAtOutput, v.tag, 64);
  if (is_off(v) && (buffer.is_signed || u64(v.ideal) != as_unsigned(v.bits, 8 * bytes)))
    arrive(in, kAtOutput, v.tag, 8 * bytes);
}

template <int kBytes> INLINE void Interpreter::load(const Instruction& in, const Value& pointer, Value& to) {
  i64 offset;
  unsigned _BitInt(8 * kBytes) bits;
  const Region& region = locate(in, pointer, kBytes, in.constant, false, offset);
  Tag tag = 0;
  if (region.space == kGlobal) {
    Buffer& buffer = *region.buffer;
    const Knowledge knowledge = buffer.read<kBytes>(offset, kBytes, &bits, may_have_missed_stores());
    if (knowledge == kDoubtful) guessing = true;
    watch_global(in, buffer, pointer.bits, kBytes, nullptr);
    if (UNLIKELY(knowledge == kUnwritten)) {
      u8 marks[kBytes];
      transfer_global(in, buffer, pointer.bits, kBytes, reinterpret_cast<u8*>(&bits), marks, false);
      return void(to = with_marks(in, pointer.bits, as_signed(bits, 8 * kBytes), marks, kBytes));
    }
    if (kBytes == 4 && UNLIKELY(buffer.is_unsigned && u64(bits) >> 31) && buffer.table && buffer.element_shift == 2) {
      tag = make_tag(site(in), kHigh), to.ideal = bits;
    }
  } else {
    u8* address = host_address(region, offset);
    if (region.space == kShared) watch_shared(in, pointer, region.start + offset, kBytes, nullptr);
    memcpy(&bits, address, kBytes);
    decltype(bits) marks = 0;
    if (region.space != kStatic) memcpy(&marks, marks_at(region, address), kBytes);
    if (UNLIKELY(marks)) return void(to = with_marks(in, pointer.bits, as_signed(bits, 8 * kBytes), marks_at(region, address), kBytes));
    if (UNLIKELY(any_stored_tags)) {
      const StoredTag& kept = stored_tag(address);
      const bool matches = kept.address == address && kept.block_serial == block_serial && kept.bytes == kBytes;
      if (matches && kept.value.bits == as_signed(bits, 8 * kBytes)) tag = kept.value.tag, to.ideal = kept.value.ideal;
    }
  }
  if (UNLIKELY(in.flags & kHeeded) && site(in) == ticket_site) draw_ticket(in, pointer.bits, kBytes, as_signed(bits, 8 * kBytes));
  to.bits = as_signed(bits, 8 * kBytes), to.tag = tag;
}

// A block would go on until it had done the work of the whole grid, so it stops here and tickets.py takes over.
SLOW inline void Interpreter::draw_ticket(const Instruction& in, i64 address, i64 bytes, i64 ticket) {
  Thread& self = *thread;
  const bool has_run_long = steps >= limits.ticket_steps || lines() > limits.lines / 2;
  if (++self.tickets > limits.tickets && has_run_long && ticket != self.last_ticket) {
    incident.address = address, incident.bytes = bytes;
    incident.ticket = ticket, incident.ticket_step = ticket - self.last_ticket;
    stop(kOutOfTickets, in);
  }
  self.last_ticket = ticket;
}

template <int kBytes> INLINE void Interpreter::store(const Instruction& in, const Value& pointer, const Value& v) {
  i64 offset;
  const Region& region = locate(in, pointer, kBytes, in.constant, true, offset);
  if (region.space == kGlobal) {
    if (UNLIKELY(v.tag)) reach_output(in, *region.buffer, v, kBytes);
    watch_global(in, *region.buffer, pointer.bits, kBytes, &v.bits);
    region.buffer->write<kBytes>(offset, kBytes, &v.bits, guessing, !used_atomics);
    return;
  }
  u8* address = host_address(region, offset);
  if (region.space == kShared) watch_shared(in, pointer, region.start + offset, kBytes, &v.bits);
  memcpy(address, &v.bits, kBytes);
  if (region.space != kStatic) memset(marks_at(region, address), 0, kBytes);
  if (UNLIKELY(v.tag || any_stored_tags)) {
    if (is_undefined(v) && region.space != kStatic) set_marks(marks_at(region, address), v, kBytes);
    const Value held = is_undefined(v) ? Value{v.bits} : v;
    StoredTag& kept = stored_tag(address);
    if (held.tag || kept.address == address) kept = {address, block_serial, kBytes, held}, any_stored_tags = true;
  }
}

// Any number of bytes at any alignment, to or from `data`. `marks` says which are undefined.
SLOW inline void Interpreter::transfer(const Instruction& in, const Value& pointer, i64 bytes, i64 alignment, u8* data,
                                   u8* marks, bool writes) {
  i64 offset;
  const Region& region = locate(in, pointer, bytes, alignment, writes, offset);
  if (!writes) memset(marks, 0, bytes);
  if (region.space == kGlobal) {
    const i64 element = 1 << region.buffer->element_shift;
    if (writes) reach_output(in, marks, bytes, alignment > element && alignment < 16 ? alignment : element);
    if (!transfer_global(in, *region.buffer, pointer.bits, bytes, data, marks, writes)) return;
  } else {
    if (region.space == kShared) watch_shared(in, pointer, region.start + offset, bytes, writes ? data : nullptr);
    u8* address = host_address(region, offset);
    writes ? memcpy(address, data, bytes) : memcpy(data, address, bytes);
    if (region.space == kStatic) return;
    writes ? memcpy(marks_at(region, address), marks, bytes) : memcpy(marks, marks_at(region, address), bytes);
  }
  u8* const first = writes ? nullptr : static_cast<u8*>(memchr(marks, kNeverSet, bytes));
  if (!first) return;
  const u8 mark = mark_for(never_written(in, pointer.bits + (first - marks)));
  for (u8* each = first; each < marks + bytes; ++each) *each = *each == kNeverSet ? mark : *each;
}

// A load or store of an odd size or alignment.
SLOW inline void Interpreter::transfer_value(const Instruction& in, const Value& pointer, Value& v, bool writes) {
  const int bytes = (in.bits + 7) / 8;
  u8 marks[8];
  i64 bits = v.bits;
  if (writes) set_marks(marks, v, bytes);
  transfer(in, pointer, bytes, in.constant, reinterpret_cast<u8*>(&bits), marks, writes);
  if (!writes) v = with_marks(in, pointer.bits, as_signed(bits, in.bits), marks, bytes);
}

// Returns whether it read bytes that were never written. Only then has it set `marks`.
inline bool Interpreter::transfer_global(const Instruction& in, Buffer& buffer, i64 address, i64 bytes, u8* data, u8* marks,
                                         bool writes) {
  const i64 start = as_unsigned(address, kRegionBits) - kRegionStart;
  bool any_unwritten = false;
  for (i64 at = 0, piece; at < bytes; at += piece) {
    const i64 offset = start + at, rest_of_line = kLineBytes - offset % kLineBytes;
    piece = rest_of_line < bytes - at ? rest_of_line : bytes - at;
    const Knowledge knowledge = writes ? kKnown : buffer.read(offset, piece, data + at, may_have_missed_stores());
    if (knowledge == kDoubtful) guessing = true;
    watch_global(in, buffer, address + at, piece, writes ? data + at : nullptr);
    if (writes) buffer.write(offset, piece, data + at, guessing, !used_atomics);
    if (knowledge != kUnwritten) continue;
    if (!any_unwritten) memset(marks, 0, bytes), any_unwritten = true;
    for (u64 left = buffer.unwritten_bytes(offset, piece); left; left &= left - 1) marks[at + __builtin_ctzll(left)] = kNeverSet;
  }
  return any_unwritten;
}

// kCopy and kFill: `c` bytes to `a`, from `b` or equal to it. `constant` and `extra` are the two alignments.
SLOW inline void Interpreter::copy(const Instruction& in) {
  constexpr i64 kPiece = 1024;
  const Thread& self = *thread;
  Value to = self[in.a], from = self[in.b];
  const Value& length = self[in.c];
  if (is_off(length) && !path_of(length.tag) && !(in.flags & kSilenced)) stop(kAtAddress, in, length.tag);
  if (is_off(length)) arrive(in, kAtAddress, length.tag);
  if (is_undefined(length)) stop(kAtAddress, in, length.tag);
  u8 data[kPiece], marks[kPiece];
  for (u64 left = self[in.c].bits, bytes; left; left -= bytes, to.bits += bytes, from.bits += bytes) {
    bytes = left < kPiece ? left : kPiece;
    steps += bytes / 8;
    if (steps > limits.block_steps) stop(kOutOfSteps, in);
    if (in.op == kFill) memset(data, self[in.b].bits, bytes), memset(marks, 0, bytes);
    else transfer(in, from, bytes, in.extra, data, marks, false);
    transfer(in, to, bytes, in.constant, data, marks, true);
    if (!any_stored_tags) continue;
    const auto region_of = [&](const Value& pointer) -> Region& { return regions[u64(pointer.bits) >> kRegionBits]; };
    const auto address_of = [&](const Value& pointer) {
      const Region& region = region_of(pointer);
      return region.space == kGlobal ? nullptr
                                     : host_address(region, as_unsigned(pointer.bits, kRegionBits) - kRegionStart);
    };
    const u8 *source = in.op == kFill ? nullptr : address_of(from), *target = address_of(to);
    for (u64 at = 0; at < bytes; at += 2) {
      StoredTag kept = source ? stored_tag(source + at) : StoredTag{};
      if (!source || kept.address != source + at || kept.block_serial != block_serial) kept.value.tag = 0;
      kept.address = target + at;
      if (!target && kept.value.tag) reach_output(in, *region_of(to).buffer, kept.value, kept.bytes);
      if (target && (kept.value.tag || stored_tag(kept.address).address == kept.address))
        stored_tag(kept.address) = kept;
    }
  }
}

// The sum of a 32-bit atomicAdd, at an address that held `bits`. With `extra`, those are a float, to which it adds 1.
SLOW inline Value Interpreter::count(const Instruction& in, i64 address, const Value& before, Value amount) {
  const i64 bits = before.bits;
  if (undefined_tag(before, amount)) return spoiled(as_signed(bits + amount.bits, 32), before, amount);
  const Thread& self = *thread;
  const bool is_signed = in.flags & kSigned, is_float = in.extra;
  amount = is_float ? Value{1} : is_signed ? read_as_signed(in, amount) : amount;
  const i64 old = is_float ? i64(fmin(fmax(f32(bits), 0), 0x1p62)) : is_signed ? bits : as_unsigned(bits, 32);
  const bool is_global = regions[u64(address) >> kRegionBits].space == kGlobal;
  const i64 single = is_off(amount) ? amount.bits : true_value(amount, 32, false);
  const double added = double(single) * self.weight;
  // A block's own histogram takes the counts of skipped iterations too, since it is what the block will pass on.
  const bool is_scaled =
      !is_global && !(in.flags & kMakesIndex) && added > 0 && old + added < (is_float ? 0x1p23 : 0x1p30);
  const i64 sum = old + (is_scaled ? i64(added) : single);
  const i64 result =
      is_float ? bits_of(f32(bits) + (sum - old)) : as_signed(sum, 32);
  if (is_off(amount)) {
    arrive(in, kAtOutput, amount.tag, 32);
    if (!is_reduced(amount)) code[site(in)].flags |= kAddsMixedBits;
  }
  if (state_of(amount.tag) == kBitSet) return {result};
  if (is_float ? sum > 1 << 24 : is_signed ? sum != result : sum >> 32 > 0) {
    record(in, kCounter, old, single, sum, result);
    Incident& first = arrive(in, kAtOutput, make_tag(site(in), kWrong), 32).first;
    if (!first.address) first.address = address;
    return {result};
  }
  Tally& tally = tallies[mix(address, 0) % kTallies];
  if (!limits.is_fair_sample || !is_global) return {result};
  if (!tally.address || (tally.blocks == 1 && tally.block_serial + 64 < block_serial)) tally = {address, site(in)};
  if (tally.address != address) return {result};
  if (tally.block_serial != block_serial) tally.block_serial = block_serial, tally.this_block = 0, ++tally.blocks;
  tally.sum_of_squares += added * (2 * tally.this_block + added);
  tally.this_block += added, tally.sum += added;
  return {result};
}
