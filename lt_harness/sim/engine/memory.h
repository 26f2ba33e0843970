// Loads, stores, copies and counters, each checked against the region that its address belongs to.
#pragma once

#include "floats.h"
#include "races.h"

SLOW inline void Interpreter::refuse_access(const Instruction& in, const Value& pointer, i64 bytes, bool writes, Stop why) {
  incident.address = pointer.bits, incident.bytes = bytes, incident.writes = writes;
  incident.true_address = pointer.ideal;
  // The remainder of a wrapped number may be below zero, and then it has bounded nothing.
  const bool is_before_start = as_unsigned(pointer.bits, kRegionBits) < u64(kRegionStart);
  const bool is_unbounded = is_off(pointer) && is_before_start && may_overflow(code[site_of(pointer.tag)]);
  stop(why, in, is_unbounded ? pointer.tag & ~make_tag(0, kExact, kBounded) : pointer.tag);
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
  if (buffer.read_only) refuse_access(in, pointer, bytes, true, kReadOnly);
  for (i64 element = offset >> buffer.element_shift; element << buffer.element_shift < offset + bytes; ++element) {
    if (!buffer.view_has(element)) refuse_access(in, pointer, bytes, true, kOutsideView);
  }
}

INLINE Region& Interpreter::locate(const Instruction& in, const Value& pointer, i64 bytes, i64 alignment, bool writes,
                               i64& offset) {
  const u64 number = u64(pointer.bits) >> kRegionBits;
  Region& region = regions[number < u64(region_count) ? number : 0];
  offset = as_unsigned(pointer.bits, kRegionBits) - kRegionStart;
  if (UNLIKELY(offset < 0 || offset > region.size - bytes)) refuse_access(in, pointer, bytes, writes, kOutOfBounds);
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
    if (buffer.read<kBytes>(offset, kBytes, &bits, skipped) == kDoubtful) guessing = true;
    if (kBytes == 4 && UNLIKELY(buffer.is_unsigned && u64(bits) >> 31) && buffer.table && buffer.element_shift == 2) {
      tag = make_tag(site(in), kHigh), to.ideal = bits;
    }
  } else {
    const u8* address = host_address(region, offset);
    if (region.space == kShared) watch_shared(in, pointer, region.start + offset, kBytes, nullptr);
    memcpy(&bits, address, kBytes);
    if (UNLIKELY(any_stored_tags)) {
      const StoredTag& kept = stored_tag(address);
      const bool matches = kept.address == address && kept.block_serial == block_serial && kept.bytes == kBytes;
      if (matches && kept.value.bits == as_signed(bits, 8 * kBytes)) tag = kept.value.tag, to.ideal = kept.value.ideal;
    }
  }
  to.bits = as_signed(bits, 8 * kBytes), to.tag = tag;
}

template <int kBytes> INLINE void Interpreter::store(const Instruction& in, const Value& pointer, const Value& v) {
  i64 offset;
  const Region& region = locate(in, pointer, kBytes, in.constant, true, offset);
  if (region.space == kGlobal) {
    if (UNLIKELY(v.tag)) reach_output(in, *region.buffer, v, kBytes);
    region.buffer->write<kBytes>(offset, kBytes, &v.bits, guessing, !used_atomics);
    return;
  }
  u8* address = host_address(region, offset);
  if (region.space == kShared) watch_shared(in, pointer, region.start + offset, kBytes, &v.bits);
  memcpy(address, &v.bits, kBytes);
  if (UNLIKELY(v.tag || any_stored_tags)) {
    StoredTag& kept = stored_tag(address);
    if (v.tag || kept.address == address) kept = {address, block_serial, kBytes, v}, any_stored_tags = true;
  }
}

// Any number of bytes at any alignment, to or from `data`.
SLOW inline void Interpreter::transfer(const Instruction& in, const Value& pointer, i64 bytes, i64 alignment, u8* data,
                                   bool writes) {
  i64 offset;
  const Region& region = locate(in, pointer, bytes, alignment, writes, offset);
  if (region.space != kGlobal) {
    if (region.space == kShared) watch_shared(in, pointer, region.start + offset, bytes, writes ? data : nullptr);
    u8* address = host_address(region, offset);
    writes ? memcpy(address, data, bytes) : memcpy(data, address, bytes);
    return;
  }
  transfer_global(*region.buffer, offset, bytes, data, writes);
}

inline void Interpreter::transfer_global(Buffer& buffer, i64 offset, i64 bytes, u8* data, bool writes) {
  for (i64 piece; bytes; offset += piece, data += piece, bytes -= piece) {
    piece = kLineBytes - offset % kLineBytes < bytes ? kLineBytes - offset % kLineBytes : bytes;
    if (writes) buffer.write(offset, piece, data, guessing, !used_atomics);
    else if (buffer.read(offset, piece, data, skipped) == kDoubtful) guessing = true;
  }
}

// kCopy and kFill: `c` bytes to `a`, from `b` or equal to it. `constant` and `extra` are the two alignments.
SLOW inline void Interpreter::copy(const Instruction& in) {
  constexpr i64 kPiece = 1024;
  const Thread& self = *thread;
  Value to = self[in.a], from = self[in.b];
  const Value& length = self[in.c];
  if (is_off(length) && !path_of(length.tag) && !(in.flags & kSilenced)) stop(kAtAddress, in, length.tag);
  if (is_off(length)) arrive(in, kAtAddress, length.tag);
  u8 data[kPiece];
  for (u64 left = self[in.c].bits, bytes; left; left -= bytes, to.bits += bytes, from.bits += bytes) {
    bytes = left < kPiece ? left : kPiece;
    steps += bytes / 8;
    if (steps > limits.block_steps) stop(kOutOfSteps, in);
    if (in.op == kFill) memset(data, self[in.b].bits, bytes);
    else transfer(in, from, bytes, in.extra, data, false);
    transfer(in, to, bytes, in.constant, data, true);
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
SLOW inline Value Interpreter::count(const Instruction& in, i64 address, i64 bits, Value amount) {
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
