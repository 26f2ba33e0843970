// Global memory of any size. Elements are computed when read, and only what kernels write is stored.
#pragma once

#include "layout.h"

constexpr i64 kLineBytes = 64, kStretch = 4096, kTableSize = 1 << 20;  // the last two as in model/lazy.py
constexpr u8 kPoison = 0xff;

// Each mask has a bit per byte.
struct Line {
  u64 number, written;
  u64 fresh;  // written by this launch, in a way that blocks which did not run cannot have changed
  u64 doubtful;  // may differ from what a GPU would hold
  u8 data[kLineBytes];
};

enum Knowledge { kUnwritten, kKnown, kDoubtful };

// In elements. `reach` is the largest offset that the axes after this one add.
struct Axis {
  i64 extent, stride, reach;
};

struct Buffer {
  // Set by Python.
  i64 size, element_shift, is_signed, is_unsigned;
  const u8* table;  // a LazyArray's, or null for elements made up from `low` to `low + span`
  i64 table_bytes;
  u64 key, low, span;
  i64 step;  // added to `low` for each element, in an arithmetic sequence
  u64 rise;  // from the first element to the last, in uneven steps
  u8* host;  // if not null, the elements themselves, in the caller's memory
  i64 blank;  // holds nothing until a kernel writes it
  i64 partial;  // blocks that did not run may have written it
  i64 read_only;
  i64 may_be_stored;  // by this launch
  u64* host_unwritten;  // if not null, a bit for each byte of `host` that nothing has written
  const struct Axis* axes;  // of a view with gaps, by falling stride, or null
  i64 axis_count;
  i64 line_count;

  Line *lines, *recent;
  u32* slots;  // a line's place in `lines`, plus one
  u64 slot_count, capacity;

  bool view_has(i64 element, i64 first_axis = 0) const {
    if (first_axis == axis_count) return element == 0;
    const Axis& axis = axes[first_axis];
    const i64 last = element / axis.stride < axis.extent ? element / axis.stride : axis.extent - 1;
    for (i64 index = last; index >= 0 && element - index * axis.stride <= axis.reach; --index) {
      if (view_has(element - index * axis.stride, first_axis + 1)) return true;
    }
    return false;
  }

  bool may_be_unwritten() const { return (blank || host_unwritten) && !partial; }
  bool direct() const { return size <= 1 << 28; }

  u32& slot(u64 number) const {
    if (direct()) return slots[number];
    u64 at = number * 0x9E3779B97F4A7C15 >> 32;
    while (slots[at &= slot_count - 1] && lines[slots[at] - 1].number != number) ++at;
    return slots[at];
  }

  INLINE Line* find(u64 number) {
    if (!line_count) return nullptr;
    if (recent->number == number) return recent;
    const u32 place = slot(number);
    return place ? recent = lines + place - 1 : nullptr;
  }

  SLOW Line* add(u64 number) {
    if (u64(line_count) == capacity) {
      capacity = capacity ? 2 * capacity : 64;
      if (!(lines = static_cast<Line*>(realloc(lines, capacity * sizeof(Line))))) abort();
      if (!direct() || !slots) {
        free(slots);
        slots = zeroed<u32>(slot_count = direct() ? size / kLineBytes + 1 : 2 * capacity);
        for (i64 place = 0; place < line_count; ++place) slot(lines[place].number) = place + 1;
      }
    }
    lines[line_count] = {number};
    slot(number) = line_count + 1;
    return recent = lines + line_count++;
  }

  INLINE const u8* in_table(i64 offset) const {
    if (offset < table_bytes) return table + offset;
    const i64 stretch_bytes = kStretch << element_shift;
    const u64 start = (mix(offset >> element_shift >> 12, key) >> 32) * (kTableSize - kStretch) >> 32;
    return table + (start << element_shift) + (offset & (stretch_bytes - 1));
  }

  INLINE u64 made_up_element(i64 element) const {
    u64 value = low + step * element;
    if (rise) value += risen(element);
    if (span) {  // both ends of the range come up often, since that is where offsets go wrong
      const u64 bits = mix(element, key);
      value += bits % 16 == 0 ? 0 : bits % 16 == 1 ? span : (bits >> 4) % span;
    }
    return value;
  }

  // Each element between the ends lies within a quarter of a step of where even steps would put it.
  u64 risen(i64 element) const {
    const i64 last = (size >> element_shift) - 1;
    const i64 nudge = element == 0 || element == last ? 0 : i64(mix(element, key) % 513) - 256;
    return Wide(rise) * (1024 * element + nudge) / (1024 * last);
  }

  u8 unwritten_byte(i64 offset, bool poisoned) const {
    if (table) return *in_table(offset);
    if (poisoned) return kPoison;
    return made_up_element(offset >> element_shift) >> 8 * (offset & ((1 << element_shift) - 1));
  }

  static INLINE u64 mask(i64 offset, int bytes) { return (~u64(0) >> (64 - bytes)) << offset % kLineBytes; }

  // Within one line, a bit for each byte from `offset` on.
  u64 unwritten_bytes(i64 offset, int bytes) {
    const Line* line = host ? nullptr : find(offset / kLineBytes);
    const u64 unwritten = host ? host_unwritten[offset / kLineBytes] : line ? ~line->written : ~u64(0);
    return (unwritten & mask(offset, bytes)) >> offset % kLineBytes;
  }

  // Reads within one line. `skipped` says that the reader has left out some of its own writes.
  template <int kFixed = 0> INLINE Knowledge read(i64 offset, int bytes, void* out, bool skipped) {
    if (kFixed) bytes = kFixed;
    if (host) {
      memcpy(out, host + offset, bytes);
      if (UNLIKELY(host_unwritten) && !partial && unwritten_bytes(offset, bytes)) return skipped ? kDoubtful : kUnwritten;
      return partial ? kDoubtful : kKnown;
    }
    const Line* line = find(u64(offset) / kLineBytes);
    const u64 wanted = mask(offset, bytes), written = line ? line->written & wanted : 0;
    if (written == wanted) {
      memcpy(out, line->data + u64(offset) % kLineBytes, bytes);
      return line->doubtful & wanted ? kDoubtful : kKnown;
    }
    if (table && !written) memcpy(out, in_table(offset), bytes);
    else read_bytes(line, offset, bytes, static_cast<u8*>(out), blank && !partial && !skipped);
    return partial || (blank && skipped) || (line && line->doubtful & wanted) ? kDoubtful : blank ? kUnwritten : kKnown;
  }

  SLOW void read_bytes(const Line* line, i64 offset, int bytes, u8* out, bool poisoned) const {
    if (!line && !table && !poisoned && bytes >= 8 && (offset | bytes) % (1 << element_shift) == 0) {
      u8 elements[kLineBytes + 8];  // each is written as a whole word, which the next one overlaps
      for (int at = 0; at < bytes; at += 1 << element_shift) {
        const u64 value = made_up_element((offset + at) >> element_shift);
        memcpy(elements + at, &value, sizeof value);
      }
      return void(memcpy(out, elements, bytes));
    }
    for (i64 at = offset; at < offset + bytes; ++at) {
      *out++ = line && line->written & mask(at, 1) ? line->data[at % kLineBytes] : unwritten_byte(at, poisoned);
    }
  }

  template <int kFixed = 0> INLINE void write(i64 offset, int bytes, const void* in, bool doubtful, bool fresh) {
    if (kFixed) bytes = kFixed;
    if (UNLIKELY(host_unwritten)) host_unwritten[offset / kLineBytes] &= ~mask(offset, bytes);
    if (host) return void(memcpy(host + offset, in, bytes));
    Line* line = find(u64(offset) / kLineBytes);
    if (!line) line = add(u64(offset) / kLineBytes);
    const u64 touched = mask(offset, bytes);
    memcpy(line->data + u64(offset) % kLineBytes, in, bytes);
    line->written |= touched;
    line->fresh = fresh ? line->fresh | touched : line->fresh & ~touched;
    line->doubtful = doubtful ? line->doubtful | touched : line->doubtful & ~touched;
  }

  void end_launch(bool sampled) {
    partial |= sampled;
    for (Line* line = lines; line < lines + line_count; ++line) {
      if (sampled) line->doubtful |= line->written & ~line->fresh;
      line->fresh = 0;
    }
  }
};
