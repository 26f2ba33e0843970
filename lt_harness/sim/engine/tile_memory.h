// A tile's loads, stores and atomics, and the choice among all the tile instructions.
#pragma once

#include "tile_shapes.h"

constexpr i64 kLongestRun = 1024, kStepsPerAccess = 4;

struct TileAccesses : TileShapes {
  using TileShapes::TileShapes;

  // Calls `access` with the first lane and the length of each run of lanes that are not masked off and whose elements
  // lie side by side. A lane with a wrong address is a run of its own.
  template <class Access>
  INLINE void for_each_run(const Instruction& in, const Lanes& pointer, const Lanes& mask, i64 count, Access access) {
    const i64 bytes = in.extra;
    if (UNLIKELY(promises.any)) promises.watch_mask(in, mask);
    const bool is_plain = !pointer.tagged && !mask.tagged && pointer.step;
    for (i64 first = 0, end; first < count; first = end) {
      end = first + 1;
      if (!is_true(in, mask[first])) continue;
      const i64 limit = !is_plain ? end : first + kLongestRun < count ? first + kLongestRun : count;
      while (end < limit && pointer.bits[end] == pointer.bits[end - 1] + bytes && mask.bits_at(end)) ++end;
      access(first, end - first);
      steps += kStepsPerAccess;
    }
  }

  // From the addresses `a`. Where `b` is false, a lane takes `c`.
  template <class Element> void load_tile(const Instruction& in, i64 count) {
    const Lanes to((*thread)[in.to]), pointer((*thread)[in.a]), mask((*thread)[in.b]), other((*thread)[in.c]);
    if (other.tagged) lane_by_lane(to, count, [&](i64 lane) { return mask.bits_at(lane) ? Value{} : other[lane]; });
    else if (!is_idle(in)) for (i64 lane = 0; lane < count; ++lane) to.bits[lane] = other.bits_at(lane);
    bool has_tags = other.tagged;
    to.mark(has_tags);
    for_each_run(in, pointer, mask, count, [&](i64 first, i64 length) {
      i64 offset;
      Buffer& buffer = *locate(in, pointer[first], length * sizeof(Element), in.constant, false, offset).buffer;
      if (buffer.partial && !buffer.line_count) guessing = true;
      if (is_idle(in) && !buffer.may_be_unwritten()) return;
      Element elements[kLongestRun];
      u8 marks[sizeof elements];
      const i64 address = pointer.bits_at(first);
      const bool is_unwritten =
          transfer_global(in, buffer, address, length * sizeof(Element), reinterpret_cast<u8*>(elements), marks, false);
      for (i64 lane = 0; lane < length; ++lane) to.bits[first + lane] = elements[lane];
      if (is_unwritten && !has_tags)
        memset(to.bits + 2 * to.count, 0, to.count * sizeof(Tag)), to.mark(has_tags = undefined.is_in_tile = true);
      for (i64 lane = 0; is_unwritten && lane < length; ++lane) {
        const i64 at = lane * sizeof(Element);
        to.set(first + lane, undefined.with_marks(in, address + at, elements[lane], marks + at, sizeof(Element)));
      }
      steps += length / kLanesPerStep;
    });
  }

  // `b` to the addresses `a`, where `c` is true.
  template <class Element> void store_tile(const Instruction& in, i64 count) {
    const Lanes pointer((*thread)[in.a]), values((*thread)[in.b]), mask((*thread)[in.c]);
    for_each_run(in, pointer, mask, count, [&](i64 first, i64 length) {
      i64 offset;
      Buffer& buffer = *locate(in, pointer[first], length * sizeof(Element), in.constant, true, offset).buffer;
      Element elements[kLongestRun];
      if (is_idle(in)) memset(elements, 0, length * sizeof(Element));
      else for (i64 lane = 0; lane < length; ++lane) elements[lane] = values.bits_at(first + lane);
      for (i64 lane = first; values.tagged && lane < first + length; ++lane) {
        if (values[lane].tag) reach_output(in, buffer, values[lane], sizeof(Element));
      }
      transfer_global(in, buffer, pointer.bits_at(first), length * sizeof(Element), reinterpret_cast<u8*>(elements),
                      nullptr, true);
      steps += buffer.host ? length / kLanesPerStep : length + 4 * kStepsPerAccess;
    });
  }

  // What an atomic leaves in memory. `in` is the operation that combines the two values: kMove exchanges, kEqual
  // compares and swaps, and kLess and kBelow keep the smaller value or, with `extra`, the larger.
  Value updated(const Instruction& in, const Value& pointer, Value old, Value v, i64 expected) {
    if (in.op == kCount) return counters.add(in, pointer.bits, old, v);
    if (in.flags & kSumsFloats) {
      const auto number = [&](i64 bits) { return in.extra == kBfloat ? f32(bits << 16) : widened(bits, in.bits); };
      float_sums.watch(in, number(old.bits), number(v.bits), 0, pointer.bits);
    }
    if (in.op == kFadd && in.bits == 16 && in.extra == kBfloat) return {to_bfloat(f32(old.bits << 16) + f32(v.bits << 16))};
    if (in.op == kFadd) return {narrowed(widened(old.bits, in.bits) + widened(v.bits, in.bits), in.bits)};
    if (is_off(v)) arrivals.arrive(in, kAtOutput, v.tag, in.bits);  // in some order of the blocks, it is what stays
    switch (in.op) {
      case kMove: return {v.bits};
      case kEqual: return {old.bits == expected ? v.bits : old.bits};
      case kLess: return {(v.bits < old.bits) != bool(in.extra) ? v.bits : old.bits};
      case kBelow: return {(u64(v.bits) < u64(old.bits)) != bool(in.extra) ? v.bits : old.bits};
      default: return {as_signed(evaluate(in.op, old.bits, v.bits, in.bits), in.bits)};
    }
  }

  // Combines `b` with what is at the addresses `a`, where `c` is true, one lane after another.
  template <class Element> void update_tile(const Instruction& in, i64 count, const Lanes& expected) {
    const Lanes to((*thread)[in.to]), pointer((*thread)[in.a]), values((*thread)[in.b]), mask((*thread)[in.c]);
    for (i64 lane = 0; lane < count; ++lane) {
      Value old = {};
      if (is_true(in, mask[lane])) {
        const Value address = pointer[lane];
        i64 offset;
        locate(in, address, sizeof(Element), in.constant, true, offset);  // so that a fault is told as a write
        load<sizeof(Element)>(in, address, old);
        const Value result = is_idle(in) ? old : updated(in, address, old, values[lane], expected.bits_at(lane));
        if (const Tag tag = undefined_tag(in.op == kMove ? Value{} : old, values[lane])) arrivals.arrive(in, kAtOutput, tag);
        Buffer& buffer = *regions[u64(address.bits) >> kRegionBits].buffer;
        global_races.watch(in, buffer, address.bits, sizeof(Element), &result.bits);
        buffer.write<sizeof(Element)>(offset, 0, &result.bits, guessing, false);
      }
      to.bits[lane] = old.bits;
    }
    to.mark(false), steps += count * kStepsPerSlowLane;
  }

  template <class Element> INLINE void access_tile(const Instruction& prefix, const Instruction& in) {
    if (prefix.op == kAtomicTile) update_tile<Element>(in, prefix.constant, Lanes((*thread)[prefix.a]));
    else if (in.op == kLoad) load_tile<Element>(in, prefix.constant);
    else store_tile<Element>(in, prefix.constant);
  }

  // The prefix has the number of lanes in `constant`, and in `a` an operand that the instruction has no room for.
  SLOW void run_tile(const Instruction& prefix) {
    const Instruction& in = (&prefix)[1];
    const i64 count = prefix.constant;
    const bool is_access = prefix.op == kAtomicTile || in.op == kLoad || in.op == kStore;
    const bool has_wrong_choice = in.op == kSelect && Lanes((*thread)[in.a]).tagged;
    if (is_idle(in) && !is_access && !has_wrong_choice) return Lanes((*thread)[in.to]).mark(false);
    steps += kStepsPerAccess + count / kLanesPerStep;
    if (is_access) {
      switch (in.bits) {
        case 64: return access_tile<i64>(prefix, in);
        case 32: return access_tile<int32_t>(prefix, in);
        case 16: return access_tile<int16_t>(prefix, in);
        default: return access_tile<int8_t>(prefix, in);
      }
    }
    const Lanes shape((*thread)[prefix.a]), a((*thread)[in.a]);
    switch (in.op) {
      case kRearrange: return rearrange(in, shape);
      case kPromise: return promises.check(in, shape);
      case kGather: return gather(in, count);
      case kHistogram: return histogram(in, count);
      case kDot: return !in.extra ? dot<u32>(in, shape) : in.bits == 32 ? dot<float>(in, shape) : dot<double>(in, shape);
      case kTrap:
        for (i64 lane = 0; lane < count; ++lane) {
          if (!a.bits_at(lane) && !(in.flags & kSilenced)) stop(kTrapped, in, a[lane].tag);
        }
        return;
      default:
        elementwise_tile(in, count);
        if (UNLIKELY(sites.has(in))) sites.measure_tile(in);
    }
  }
};
