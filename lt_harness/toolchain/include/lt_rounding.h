// The intrinsics that round down, up or towards zero.

namespace lt {

enum Rounding { k_rd, k_ru, k_rz };

// `error` has the sign of the exact result less `nearest`.
template <Rounding Mode, class T, class Error> LT_INLINE T rounded(T nearest, Error error) {
  const bool goes_down = Mode == k_rd || (Mode == k_rz && nearest > 0);
  const bool goes_up = Mode == k_ru || (Mode == k_rz && nearest < 0);
  return goes_down && error < 0 ? nextafter(nearest, T(-INFINITY))
         : goes_up && error > 0 ? nextafter(nearest, T(INFINITY))
                                : nearest;
}
template <class T> LT_INLINE T error_of_sum(T x, T y) {
  const T sum = x + y, part = sum - x;
  return (x - (sum - part)) + (y - part);
}
template <class T> LT_INLINE T error_of_fma(T x, T y, T z) {
  return (x * y + z - fma(x, y, z)) + (error_of_sum(x * y, z) + fma(x, y, -(x * y)));
}
template <Rounding Mode, class T, class Integer> LT_INLINE T rounded_integer(Integer x) {
  const T nearest = x;
  return rounded<Mode>(nearest, (double(x >> 16 >> 16) * 0x1p32 - nearest) + double(x & 0xffffffffL));
}

}  // namespace lt

// These are templates so that their bodies cost nothing until they are used.
#define LT_ROUNDED(T, name, mode, parameters, nearest, error) \
  template <lt::Rounding Mode = lt::k##mode> LT_INLINE T name##mode parameters(T) { \
    return lt::rounded<Mode>(T(nearest), error); \
  }
#define LT_FROM_INTEGER(T, name, Integer, mode) \
  template <lt::Rounding Mode = lt::k##mode> LT_INLINE T __##name##2##T##mode(Integer x) { \
    return lt::rounded_integer<Mode, T>(x); \
  }
#define LT_ROUNDED_OF(T, prefix, fused, mode) \
  LT_ROUNDED(T, __##prefix##add, mode, LT_XY, x + y, lt::error_of_sum(x, y)) \
  LT_ROUNDED(T, __##prefix##sub, mode, LT_XY, x - y, lt::error_of_sum(x, -y)) \
  LT_ROUNDED(T, __##prefix##mul, mode, LT_XY, x * y, fma(x, y, -(x * y))) \
  LT_ROUNDED(T, __##prefix##div, mode, LT_XY, x / y, fma(-(x / y), y, x) * copysign(T(1), y)) \
  LT_ROUNDED(T, __##prefix##rcp, mode, LT_X, 1 / x, fma(-(1 / x), x, T(1)) * copysign(T(1), x)) \
  LT_ROUNDED(T, __##prefix##sqrt, mode, LT_X, sqrt(x), fma(-sqrt(x), sqrt(x), x)) \
  LT_ROUNDED(T, fused, mode, LT_XYZ, fma(x, y, z), lt::error_of_fma(x, y, z)) \
  LT_FROM_INTEGER(T, ll, long long, mode) LT_FROM_INTEGER(T, ull, unsigned long long, mode)
#define LT_ROUNDING(mode) \
  LT_ROUNDED_OF(float, f, __fmaf, mode) LT_ROUNDED_OF(double, d, __fma, mode) \
  LT_FROM_INTEGER(float, int, int, mode) LT_FROM_INTEGER(float, uint, uint, mode)
LT_ROUNDING(_rd) LT_ROUNDING(_ru) LT_ROUNDING(_rz)
#define __fmaf_ieee_rn __fmaf_rn
#define __fmaf_ieee_rd __fmaf_rd
#define __fmaf_ieee_ru __fmaf_ru
#define __fmaf_ieee_rz __fmaf_rz
