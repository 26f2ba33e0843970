// The intrinsics that work on each byte, or each half, of a word.

namespace lt {

template <int Bits, bool Signed> LT_INLINE int part_of(uint word, int first) {
  const int part = word >> first & ((1 << Bits) - 1);
  return Signed ? part - (part >> (Bits - 1) << Bits) : part;
}
template <int Bits, bool Signed> LT_INLINE int clamped_part(int value) {
  return min(max(value, Signed ? -(1 << (Bits - 1)) : 0), (1 << (Bits - Signed)) - 1);
}
template <int Bits, bool Signed, class Combine> LT_INLINE uint by_parts(uint x, uint y, Combine combine) {
  uint word = 0;
  for (int first = 0; first < 32; first += Bits) {
    const int part = combine(part_of<Bits, Signed>(x, first), part_of<Bits, Signed>(y, first));
    word |= uint(part & ((1 << Bits) - 1)) << first;
  }
  return word;
}
template <int Bits> LT_INLINE uint sum_of_parts(uint word) {
  uint sum = 0;
  for (int first = 0; first < 32; first += Bits) sum += part_of<Bits, false>(word, first);
  return sum;
}

}  // namespace lt

// These are templates so that their bodies cost nothing until they are used.
#define LT_PACKED_AS(name, bits, is_signed, result) \
  template <int Bits = bits, bool Signed = is_signed> LT_INLINE uint name(uint x, uint y = 0) { \
    return lt::by_parts<Bits, Signed>(x, y, [](int a, int b) { return result; }); \
  }
#define LT_PACKED(name, is_signed, result) \
  LT_PACKED_AS(__v##name##2, 16, is_signed, result) LT_PACKED_AS(__v##name##4, 8, is_signed, result)
#define LT_PACKED_BOTH(name, result) LT_PACKED(name##s, true, result) LT_PACKED(name##u, false, result)
#define LT_SATURATED(result) (lt::clamped_part<Bits, Signed>(result))
#define LT_PACKED_ORDER(name, op) LT_PACKED_BOTH(cmp##name, -int(a op b)) LT_PACKED_BOTH(set##name, int(a op b))
LT_PACKED(add, false, a + b) LT_PACKED(addss, true, LT_SATURATED(a + b)) LT_PACKED(addus, false, LT_SATURATED(a + b))
LT_PACKED(sub, false, a - b) LT_PACKED(subss, true, LT_SATURATED(a - b)) LT_PACKED(subus, false, LT_SATURATED(a - b))
LT_PACKED(neg, true, -a) LT_PACKED(negss, true, LT_SATURATED(-a))
LT_PACKED(abs, true, a < 0 ? -a : a) LT_PACKED(absss, true, LT_SATURATED(a < 0 ? -a : a))
LT_PACKED_BOTH(min, a < b ? a : b) LT_PACKED_BOTH(max, a < b ? b : a) LT_PACKED_BOTH(absdiff, a < b ? b - a : a - b)
LT_PACKED_BOTH(avg, (a + b + (a + b >= 0)) >> 1) LT_PACKED(haddu, false, (a + b) >> 1)
LT_PACKED(cmpeq, false, -int(a == b)) LT_PACKED(cmpne, false, -int(a != b))
LT_PACKED(seteq, false, int(a == b)) LT_PACKED(setne, false, int(a != b))
LT_PACKED_ORDER(lt, <) LT_PACKED_ORDER(le, <=) LT_PACKED_ORDER(gt, >) LT_PACKED_ORDER(ge, >=)
#define LT_PACKED_DISTANCE(suffix, bits) \
  template <int Bits = bits> LT_INLINE uint __vsad##suffix(uint x, uint y) { \
    return lt::sum_of_parts<Bits>(__vabsdiff##suffix<Bits>(x, y)); \
  }
LT_PACKED_DISTANCE(s2, 16) LT_PACKED_DISTANCE(u2, 16) LT_PACKED_DISTANCE(s4, 8) LT_PACKED_DISTANCE(u4, 8)

#define LT_DP2A(name, T, is_signed, first) \
  LT_INLINE T name(T halves, T bytes, T sum) { \
    return sum + lt::part_of<16, is_signed>(halves, 0) * lt::part_of<8, is_signed>(bytes, first) + \
           lt::part_of<16, is_signed>(halves, 16) * lt::part_of<8, is_signed>(bytes, first + 8); \
  }
LT_DP2A(__dp2a_lo, int, true, 0) LT_DP2A(__dp2a_lo, uint, false, 0)
LT_DP2A(__dp2a_hi, int, true, 16) LT_DP2A(__dp2a_hi, uint, false, 16)
