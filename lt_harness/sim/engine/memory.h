// Loads, stores and copies, each checked against the region that its address belongs to.
#pragma once

#include "detectors.h"

struct Memory : Detectors {
  using Detectors::Detectors;

  // A wrong address that lies within its buffer. Nothing excuses a wrap that came here with no range reduction.
  SLOW void reach_address(const Instruction& in, const Region& region, const Value& pointer, i64 bytes,
                          bool writes) {
    const Cause cause = Cause(origins[site_of(pointer.tag)].cause);
    const bool may_be_excused =
        path_of(pointer.tag) & ~kMixed || in.flags & kSilenced || cause == kNarrowing || cause == kRounding;
    if (!may_be_excused) refuse_access(in, pointer, bytes, writes, kAtAddress);
    Arrival& arrival = arrivals.arrive(in, kAtAddress, pointer.tag);
    const Wide distance = Wide(pointer.ideal) - pointer.bits;
    arrival.misses_buffer |= distance >= region.size || -distance >= region.size;
    Incident& first = arrival.first;
    if (!first.bytes)
      first.address = pointer.bits, first.true_address = pointer.ideal, first.bytes = bytes, first.writes = writes;
  }

  // An address that breaks a promise is still the one that the kernel means, so the launch can go on.
  SLOW void reach_blindly(const Instruction& in, const Value& pointer, i64 bytes, bool writes) {
    if (origins[site_of(pointer.tag)].cause != kBrokenPromise) refuse_access(in, pointer, bytes, writes, kAtAddress);
    arrivals.arrive(in, kAtAddress, pointer.tag);
  }

  SLOW void check_store(const Instruction& in, const Buffer& buffer, const Value& pointer, i64 offset,
                        i64 bytes) {
    if (buffer.read_only) return void(arrivals.fault(in, pointer, bytes, true, kReadOnly));
    for (i64 element = offset >> buffer.element_shift; element << buffer.element_shift < offset + bytes; ++element) {
      if (!buffer.view_has(element)) arrivals.fault(in, pointer, bytes, true, kOutsideView);
    }
  }

  INLINE Region& locate(const Instruction& in, const Value& pointer, i64 bytes, i64 alignment, bool writes,
                        i64& offset) {
    const u64 number = u64(pointer.bits) >> kRegionBits;
    Region& region = regions[number < u64(region_count) ? number : 0];
    offset = as_unsigned(pointer.bits, kRegionBits) - kRegionStart;
    if (UNLIKELY(offset < 0 || offset > region.size - bytes)) refuse_access(in, pointer, bytes, writes, kOutOfBounds);
    if (UNLIKELY(is_undefined(pointer))) reach_blindly(in, pointer, bytes, writes);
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
      if (UNLIKELY(in.flags & (kAtomic | kLikeFlag))) global_races.note_signal(in, writes);
    }
    return region;
  }

  SLOW void reach_output(const Instruction& in, const Buffer& buffer, Value v, int bytes) {
    const bool is_element = bytes == 1 << buffer.element_shift;
    if (is_undefined(v)) {
      if (bytes <= 1 << buffer.element_shift) return void(arrivals.arrive(in, kAtOutput, v.tag));
      u8 marks[8];
      return undefined.set_marks(marks, v, bytes), undefined.reach_output(in, marks, bytes, 1 << buffer.element_shift);
    }
    if (buffer.is_signed && is_element) v = integers.read_as_signed(in, v);
    const Instruction& origin = code[site_of(v.tag)];
    if (state_of(v.tag) == kRounded && origin.flags & kFromPosition) arrivals.arrive(in, kAtOutput, v.tag, 64);
    if (is_off(v) && (buffer.is_signed || u64(v.ideal) != as_unsigned(v.bits, 8 * bytes)))
      arrivals.arrive(in, kAtOutput, v.tag, 8 * bytes);
  }

  template <int kBytes> INLINE void load(const Instruction& in, const Value& pointer, Value& to) {
    i64 offset;
    unsigned _BitInt(8 * kBytes) bits;
    const Region& region = locate(in, pointer, kBytes, in.constant, false, offset);
    Tag tag = 0;
    if (region.space == kGlobal) {
      Buffer& buffer = *region.buffer;
      const Knowledge knowledge = buffer.read<kBytes>(offset, kBytes, &bits, may_have_missed_stores());
      if (knowledge == kDoubtful) guessing = true;
      global_races.watch(in, buffer, pointer.bits, kBytes, nullptr);
      if (UNLIKELY(knowledge == kUnwritten)) {
        u8 marks[kBytes];
        transfer_global(in, buffer, pointer.bits, kBytes, reinterpret_cast<u8*>(&bits), marks, false);
        return void(to = undefined.with_marks(in, pointer.bits, as_signed(bits, 8 * kBytes), marks, kBytes));
      }
      if (kBytes == 4 && UNLIKELY(buffer.is_unsigned && u64(bits) >> 31) && buffer.table && buffer.element_shift == 2) {
        tag = make_tag(site(in), kHigh), to.ideal = bits;
      }
    } else {
      u8* address = host_address(region, offset);
      if (region.space == kShared) shared_races.watch(in, pointer, region.start + offset, kBytes, nullptr);
      memcpy(&bits, address, kBytes);
      decltype(bits) marks = 0;
      if (region.space != kStatic) memcpy(&marks, undefined.marks_at(region, address), kBytes);
      if (UNLIKELY(marks))
        return void(to = undefined.with_marks(in, pointer.bits, as_signed(bits, 8 * kBytes),
                                              undefined.marks_at(region, address), kBytes));
      if (UNLIKELY(stored_tags.any)) {
        const StoredTag& kept = stored_tags.at(address);
        const bool matches = kept.address == address && kept.block_serial == block_serial && kept.bytes == kBytes;
        if (matches && kept.value.bits == as_signed(bits, 8 * kBytes)) tag = kept.value.tag, to.ideal = kept.value.ideal;
      }
    }
    if (UNLIKELY(in.flags & kHeeded)) {
      const i64 drawn = as_signed(bits, 8 * kBytes);
      if (site(in) == ticket_site) tickets.draw(in, pointer.bits, kBytes, drawn);
      else if (region.space == kGlobal || region.space == kStatic) slot_counters.draw(pointer.bits, kBytes, drawn);
    }
    to.bits = as_signed(bits, 8 * kBytes), to.tag = tag;
  }

  template <int kBytes> INLINE void store(const Instruction& in, const Value& pointer, const Value& v) {
    i64 offset;
    const Region& region = locate(in, pointer, kBytes, in.constant, true, offset);
    if (region.space == kGlobal) {
      if (UNLIKELY(v.tag)) reach_output(in, *region.buffer, v, kBytes);
      global_races.watch(in, *region.buffer, pointer.bits, kBytes, &v.bits);
      region.buffer->write<kBytes>(offset, kBytes, &v.bits, guessing, !used_atomics);
      return;
    }
    u8* address = host_address(region, offset);
    if (region.space == kShared) shared_races.watch(in, pointer, region.start + offset, kBytes, &v.bits);
    memcpy(address, &v.bits, kBytes);
    if (region.space != kStatic) memset(undefined.marks_at(region, address), 0, kBytes);
    if (UNLIKELY(v.tag || stored_tags.any)) {
      if (is_undefined(v) && region.space != kStatic) undefined.set_marks(undefined.marks_at(region, address), v, kBytes);
      const Value held = is_undefined(v) ? Value{v.bits} : v;
      StoredTag& kept = stored_tags.at(address);
      if (held.tag || kept.address == address) kept = {address, block_serial, kBytes, held}, stored_tags.any = true;
    }
  }

  // Any number of bytes at any alignment, to or from `data`. `marks` says which are undefined.
  SLOW void transfer(const Instruction& in, const Value& pointer, i64 bytes, i64 alignment, u8* data,
                     u8* marks, bool writes) {
    i64 offset;
    const Region& region = locate(in, pointer, bytes, alignment, writes, offset);
    if (!writes) memset(marks, 0, bytes);
    if (region.space == kGlobal) {
      const i64 element = 1 << region.buffer->element_shift;
      if (writes) undefined.reach_output(in, marks, bytes, alignment > element && alignment < 16 ? alignment : element);
      if (!transfer_global(in, *region.buffer, pointer.bits, bytes, data, marks, writes)) return;
    } else {
      if (region.space == kShared) shared_races.watch(in, pointer, region.start + offset, bytes, writes ? data : nullptr);
      u8* address = host_address(region, offset);
      writes ? memcpy(address, data, bytes) : memcpy(data, address, bytes);
      if (region.space == kStatic) return;
      writes ? memcpy(undefined.marks_at(region, address), marks, bytes)
             : memcpy(marks, undefined.marks_at(region, address), bytes);
    }
    u8* const first = writes ? nullptr : static_cast<u8*>(memchr(marks, kNeverSet, bytes));
    if (!first) return;
    const u8 mark = undefined.mark_for(undefined.never_written(in, pointer.bits + (first - marks)));
    for (u8* each = first; each < marks + bytes; ++each) *each = *each == kNeverSet ? mark : *each;
  }

  // A load or store of an odd size or alignment.
  SLOW void transfer_value(const Instruction& in, const Value& pointer, Value& v, bool writes) {
    const int bytes = (in.bits + 7) / 8;
    u8 marks[8];
    i64 bits = v.bits;
    if (writes) undefined.set_marks(marks, v, bytes);
    transfer(in, pointer, bytes, in.constant, reinterpret_cast<u8*>(&bits), marks, writes);
    if (!writes) v = undefined.with_marks(in, pointer.bits, as_signed(bits, in.bits), marks, bytes);
  }

  // Returns whether it read bytes that were never written. Only then has it set `marks`.
  bool transfer_global(const Instruction& in, Buffer& buffer, i64 address, i64 bytes, u8* data, u8* marks,
                       bool writes) {
    const i64 start = as_unsigned(address, kRegionBits) - kRegionStart;
    bool any_unwritten = false;
    for (i64 at = 0, piece; at < bytes; at += piece) {
      const i64 offset = start + at, rest_of_line = kLineBytes - offset % kLineBytes;
      piece = rest_of_line < bytes - at ? rest_of_line : bytes - at;
      const Knowledge knowledge = writes ? kKnown : buffer.read(offset, piece, data + at, may_have_missed_stores());
      if (knowledge == kDoubtful) guessing = true;
      global_races.watch(in, buffer, address + at, piece, writes ? data + at : nullptr);
      if (writes) buffer.write(offset, piece, data + at, guessing, !used_atomics);
      if (knowledge != kUnwritten) continue;
      if (!any_unwritten) memset(marks, 0, bytes), any_unwritten = true;
      for (u64 left = buffer.unwritten_bytes(offset, piece); left; left &= left - 1)
        marks[at + __builtin_ctzll(left)] = kNeverSet;
    }
    return any_unwritten;
  }

  // kCopy and kFill: `c` bytes to `a`, from `b` or equal to it. `constant` and `extra` are the two alignments.
  SLOW void copy(const Instruction& in) {
    constexpr i64 kPiece = 1024;
    const Thread& self = *thread;
    Value to = self[in.a], from = self[in.b];
    const Value& length = self[in.c];
    if (is_off(length) && !path_of(length.tag) && !(in.flags & kSilenced)) stop(kAtAddress, in, length.tag);
    if (is_off(length)) arrivals.arrive(in, kAtAddress, length.tag);
    if (is_undefined(length)) stop(kAtAddress, in, length.tag);
    u8 data[kPiece], marks[kPiece];
    for (u64 left = self[in.c].bits, bytes; left; left -= bytes, to.bits += bytes, from.bits += bytes) {
      bytes = left < kPiece ? left : kPiece;
      steps += bytes / 8;
      if (steps > limits.block_steps) stop(kOutOfSteps, in);
      if (in.op == kFill) memset(data, self[in.b].bits, bytes), memset(marks, 0, bytes);
      else transfer(in, from, bytes, in.extra, data, marks, false);
      transfer(in, to, bytes, in.constant, data, marks, true);
      if (!stored_tags.any) continue;
      const auto region_of = [&](const Value& pointer) -> Region& { return regions[u64(pointer.bits) >> kRegionBits]; };
      const auto address_of = [&](const Value& pointer) {
        const Region& region = region_of(pointer);
        return region.space == kGlobal ? nullptr
                                       : host_address(region, as_unsigned(pointer.bits, kRegionBits) - kRegionStart);
      };
      const u8 *source = in.op == kFill ? nullptr : address_of(from), *target = address_of(to);
      for (u64 at = 0; at < bytes; at += 2) {
        StoredTag kept = source ? stored_tags.at(source + at) : StoredTag{};
        if (!source || kept.address != source + at || kept.block_serial != block_serial) kept.value.tag = 0;
        kept.address = target + at;
        if (!target && kept.value.tag) reach_output(in, *region_of(to).buffer, kept.value, kept.bytes);
        if (target && (kept.value.tag || stored_tags.at(kept.address).address == kept.address))
          stored_tags.at(kept.address) = kept;
      }
    }
  }
};
