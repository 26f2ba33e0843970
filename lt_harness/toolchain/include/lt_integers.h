// Integer limits, min and max, and bit intrinsics.

#include <limits.h>

#define LT_MIN_MAX(Result, A, B) \
  LT_INLINE Result min(A a, B b) { return __builtin_elementwise_min((Result)a, (Result)b); } \
  LT_INLINE Result max(A a, B b) { return __builtin_elementwise_max((Result)a, (Result)b); }
#define LT_INTEGER(T) \
  LT_MIN_MAX(T, T, T) LT_MIN_MAX(unsigned T, unsigned T, unsigned T) \
  LT_MIN_MAX(unsigned T, T, unsigned T) LT_MIN_MAX(unsigned T, unsigned T, T)
LT_INTEGER(int) LT_INTEGER(long) LT_INTEGER(long long)

#define LT_ABS(name, T) LT_INLINE T name(T a) { return a < 0 ? -a : a; }
LT_UNLESS_LIBC(LT_ABS(abs, int) LT_ABS(labs, long) LT_ABS(llabs, long long))
LT_UNLESS_LIBSTDCXX(LT_ABS(abs, long) LT_ABS(abs, long long))

#define LT_NAMED_MIN_MAX(prefix, T) \
  LT_INLINE T prefix##min(T a, T b) { return min(a, b); } \
  LT_INLINE T prefix##max(T a, T b) { return max(a, b); }
LT_NAMED_MIN_MAX(u, uint) LT_NAMED_MIN_MAX(ll, long long) LT_NAMED_MIN_MAX(ull, unsigned long long)

LT_INLINE int __popc(uint x) { return __builtin_popcount(x); }
LT_INLINE int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
LT_INLINE int __clz(int x) { return x ? __builtin_clz(x) : 32; }
LT_INLINE int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
LT_INLINE int __ffs(int x) { return x ? __builtin_ctz(x) + 1 : 0; }
LT_INLINE int __ffsll(long long x) { return x ? __builtin_ctzll(x) + 1 : 0; }
LT_INLINE uint __brev(uint x) { return __builtin_bitreverse32(x); }
LT_INLINE unsigned long long __brevll(unsigned long long x) { return __builtin_bitreverse64(x); }

#ifdef LT_SIM  // which has no 128-bit registers
extern "C" uint __umulhi(uint a, uint b);
extern "C" unsigned long long __umul64hi(unsigned long long a, unsigned long long b);
#else
LT_INLINE uint __umulhi(uint a, uint b) { return ulong(a) * b >> 32; }
LT_INLINE unsigned long long __umul64hi(unsigned long long a, unsigned long long b) { return __uint128_t(a) * b >> 64; }
#endif
LT_INLINE int __mulhi(int a, int b) { return long(a) * b >> 32; }
LT_INLINE long long __mul64hi(long long a, long long b) { return __umul64hi(a, b) - (a < 0 ? b : 0) - (b < 0 ? a : 0); }
// Macros, so that on sim the bits that they lose are lost on the caller's line.
#define __mul24(a, b) (int((_BitInt(24))(a)) * int((_BitInt(24))(b)))
#define __umul24(a, b) (uint((unsigned _BitInt(24))(a)) * uint((unsigned _BitInt(24))(b)))
LT_INLINE uint __funnelshift_l(uint low, uint high, uint shift) {
  return (ulong(high) << 32 | low) << (shift & 31) >> 32;
}
LT_INLINE uint __funnelshift_r(uint low, uint high, uint shift) {
  return (ulong(high) << 32 | low) >> (shift & 31) & 0xffffffff;
}
LT_INLINE uint __funnelshift_lc(uint low, uint high, uint by) { return by < 32 ? __funnelshift_l(low, high, by) : low; }
LT_INLINE uint __funnelshift_rc(uint low, uint high, uint by) { return by < 32 ? __funnelshift_r(low, high, by) : high; }
LT_INLINE int __hadd(int a, int b) { return (long(a) + b) >> 1; }
LT_INLINE int __rhadd(int a, int b) { return (long(a) + b + 1) >> 1; }
LT_INLINE uint __uhadd(uint a, uint b) { return (ulong(a) + b) >> 1; }
LT_INLINE uint __urhadd(uint a, uint b) { return (ulong(a) + b + 1) >> 1; }
// Counts set bits from `base` on, upwards or downwards, and gives the place of the last.
LT_INLINE uint __fns(uint mask, uint base, int count) {
  for (int place = base, left = count < 0 ? -count : count; place >= 0 && place < 32; place += count < 0 ? -1 : 1) {
    if (mask >> place & 1 && --left <= 0) return place;
    if (count == 0) break;
  }
  return ~0u;
}
LT_INLINE uint __sad(int a, int b, uint sum) { return sum + (a < b ? uint(b) - a : uint(a) - b); }
LT_INLINE uint __usad(uint a, uint b, uint sum) { return sum + (a < b ? b - a : a - b); }
LT_INLINE uint __byte_perm(uint low, uint high, uint selectors) {
  uint result = 0;
  for (int k = 0; k < 4; ++k) result |= uint((ulong(high) << 32 | low) >> 8 * (selectors >> 4 * k & 7) & 0xff) << 8 * k;
  return result;
}
LT_INLINE int __dp4a(int a, int b, int sum) {
  for (int k = 0; k < 32; k += 8) sum += (signed char)(a >> k) * (signed char)(b >> k);
  return sum;
}

LT_INLINE uint __dp4a(uint a, uint b, uint sum) {
  for (int k = 0; k < 32; k += 8) sum += (a >> k & 0xff) * (b >> k & 0xff);
  return sum;
}

#define LT_REINTERPRET(name, To, From) LT_INLINE To name(From x) { return __builtin_bit_cast(To, x); }
LT_REINTERPRET(__float_as_int, int, float) LT_REINTERPRET(__int_as_float, float, int)
LT_REINTERPRET(__float_as_uint, uint, float) LT_REINTERPRET(__uint_as_float, float, uint)
LT_REINTERPRET(__double_as_longlong, long long, double) LT_REINTERPRET(__longlong_as_double, double, long long)
LT_INLINE int __double2hiint(double x) { return __double_as_longlong(x) >> 32; }
LT_INLINE int __double2loint(double x) { return __double_as_longlong(x) & 0xffffffff; }
LT_INLINE double __hiloint2double(int high, int low) {
  return __longlong_as_double(ulong(uint(high)) << 32 | uint(low));
}
