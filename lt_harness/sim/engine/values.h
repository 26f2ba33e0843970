// What a register holds: bits, and the true value where that differs.
#pragma once

#include "layout.h"

// An integer is kept sign-extended. While its tag is 0, that is also its true value: the one that unbounded
// arithmetic would give. Otherwise `ideal` is the true value, and the tag says how and where the two parted.
using Tag = u64;  // from the lowest byte: its State, its Path, the bits of its largest true value, and its origin
struct Value {
  i64 bits, ideal;
  Tag tag;
};

enum State {
  kExact,
  kHigh,  // right if read as unsigned, wrong if read as signed
  kWrong,
  kBitSet,  // a warp's votes: no number until a mask, shift or remainder makes it one
  kUndefined,  // `ideal` has the bits that are; see undefined.h
  kRounded,  // a float that could not hold its integer; `ideal` holds a double
  kInexact,  // a float computed from such a one
  kWeight,  // the same, by way of a fraction: a small integer made from it is a bin, and may fairly be off by one
  kPlainTile,  // the register stands for a tile, in which no lane has a tag; see Lanes
  kTaggedTile,
};
INLINE State state_of(Tag tag) { return State(u8(tag)); }
INLINE int path_of(Tag tag) { return u8(tag >> 8); }
INLINE int peak_bits_of(Tag tag) { return u8(tag >> 16); }
INLINE u32 site_of(Tag tag) { return tag >> 32; }
INLINE Tag make_tag(u64 site, State state, int path = 0, int peak_bits = 0) {
  return site << 32 | peak_bits << 16 | path << 8 | state;
}
INLINE bool has_ideal(const Value& v) { return state_of(v.tag) == kHigh || state_of(v.tag) == kWrong; }
INLINE bool is_off(const Value& v) { return state_of(v.tag) == kWrong; }
INLINE bool is_undefined(const Value& v) { return state_of(v.tag) == kUndefined; }
// A reduced value is in a range of the kernel's choosing, so it counts as a number in its own right too.
INLINE bool is_reduced(const Value& v) { return path_of(v.tag) & (kCut | kBounded); }
// For following loops and counters, where an excusable value counts as what the kernel really holds.
INLINE Value as_held(const Value& v) { return is_off(v) && path_of(v.tag) ? Value{v.bits} : v; }
INLINE i64 held_number(const Value& v) { return has_ideal(as_held(v)) ? v.ideal : v.bits; }

// Whether it is signed arithmetic that the language lets wrap, as Triton does.
INLINE bool may_overflow(const Instruction& in) { return (in.flags & (kSigned | kUndefinedOverflow)) == kSigned; }

INLINE i64 as_signed(u64 value, int bits) { return i64(value << (64 - bits)) >> (64 - bits); }
INLINE u64 as_unsigned(u64 value, int bits) { return value << (64 - bits) >> (64 - bits); }
INLINE Wide true_value(const Value& v, int bits, bool is_unsigned) {
  return has_ideal(v) && !(is_unsigned && v.ideal < 0) ? Wide(v.ideal)
         : is_unsigned                                 ? Wide(as_unsigned(v.bits, bits))
                                                       : v.bits;
}

// The values of a register, which holds either a scalar or the address and the size of a tile. A tile's memory has the
// bits of all its lanes, then their true values, then their tags; the last two mean nothing in a kPlainTile.
struct Lanes {
  Value& header;
  const i64 step;  // 0 for a scalar, which all lanes share
  i64* const bits;
  const i64 count;
  const bool tagged;

  explicit Lanes(Value& v)
      : header(v), step(state_of(v.tag) >= kPlainTile), bits(step ? reinterpret_cast<i64*>(v.bits) : &v.bits),
        count(step ? v.ideal : 1), tagged(v.tag && v.tag != kPlainTile) {}
  INLINE i64 bits_at(i64 lane) const { return bits[lane * step]; }
  INLINE Value operator[](i64 lane) const {
    const i64* at = bits + lane * step;
    return tagged ? Value{*at, at[count], Tag(at[2 * count])} : Value{*at};
  }
  INLINE void set(i64 lane, const Value& v) const {
    bits[lane] = v.bits, bits[count + lane] = v.ideal, bits[2 * count + lane] = v.tag;
  }
  // After writing every lane: says whether their tags were written too.
  INLINE void mark(bool has_tags) const {
    if (step) header.tag = has_tags ? kTaggedTile : kPlainTile;
    else if (!has_tags) header.tag = 0;
  }
};
