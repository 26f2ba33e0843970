// CUDA's maths. The names that C has are the host's libm; the fast intrinsics are computed in full precision.

#include <float.h>

#include "lt_math_names.h"

#define INFINITY __builtin_inff()
#define NAN __builtin_nanf("")
#define HUGE_VALF __builtin_inff()
#define HUGE_VAL __builtin_inf()

#ifndef LT_HOSTED
#define LT_UNARY(name) \
  extern "C" float name##f(float) noexcept; \
  extern "C" double name(double) noexcept; \
  LT_INLINE float name(float x) { return name##f(x); }
#define LT_BINARY(name) \
  extern "C" float name##f(float, float) noexcept; \
  extern "C" double name(double, double) noexcept; \
  LT_INLINE float name(float x, float y) { return name##f(x, y); }
LT_UNARY_NAMES(LT_UNARY)
LT_BINARY_NAMES(LT_BINARY)
LT_PROMOTING_OVERLOADS

extern "C" {
float fmaf(float, float, float) noexcept;
double fma(double, double, double) noexcept;
float ldexpf(float, int) noexcept;
double ldexp(double, int) noexcept;
}
LT_INLINE float fma(float x, float y, float z) { return fmaf(x, y, z); }
LT_INLINE float ldexp(float x, int exponent) { return ldexpf(x, exponent); }
#endif
LT_INLINE float pow(float x, int y) { return powf(x, y); }

namespace lt {
// Newton's method on erfc, from Winitzki's approximation.
inline double inverse_erfc(double y) {
  if (!(y > 0 && y < 2)) return y == 0 ? HUGE_VAL : y == 2 ? -HUGE_VAL : NAN;
  const double tail = y > 1 ? 2 - y : y, l = log(tail * (2 - tail)), t = 2 / (M_PI * 0.147) + l / 2;
  double x = sqrt(fmax(sqrt(t * t - l / 0.147) - t, 0.0));
  for (int step = 0; step < 6; ++step) x += log(erfc(x) / tail) * erfc(x) / (M_2_SQRTPI * exp(-x * x));
  return y > 1 ? -x : x;
}
inline double inverse_erf(double y) {
  const double x = copysign(inverse_erfc(1 - fabs(y)), y);
  return fabs(y) < 0.5 ? x - (erf(x) - y) / (M_2_SQRTPI * exp(-x * x)) : x;  // 1 - y lost the digits of a small y
}
// Where erfc itself is too small for a double, the start of its asymptotic series serves.
inline double scaled_erfc(double x) {
  if (x < 25) return exp(x * x) * erfc(x);
  double sum = 1;
  for (int odd = 13; odd > 0; odd -= 2) sum = 1 - sum * odd / (2 * x * x);
  return sum * M_2_SQRTPI / (2 * x);
}
inline double modified_bessel(int order, double x) {
  double term = order ? x / 2 : 1, sum = term;
  for (int k = 1; fabs(term) > 1e-17 * fabs(sum); ++k) sum += term *= x * x / 4 / k / (k + order);
  return sum;
}
}  // namespace lt

// One definition for both widths: T is the type, and the call inside picks the overload.
#define LT_DEFINE(Result, name, parameters, ...) \
  LT_INLINE Result(float) name##f parameters(float) { using T = float; __VA_ARGS__; } \
  LT_INLINE Result(float) name parameters(float) { using T = float; __VA_ARGS__; } \
  LT_INLINE Result(double) name parameters(double) { using T = double; __VA_ARGS__; }
#define LT_DEFINE_STANDARD(Result, name, parameters, ...) \
  LT_UNLESS_LIBC(LT_INLINE Result(float) name##f parameters(float) { using T = float; __VA_ARGS__; }) \
  LT_UNLESS_LIBSTDCXX(LT_INLINE Result(float) name parameters(float) { using T = float; __VA_ARGS__; }) \
  LT_UNLESS_LIBC(LT_INLINE Result(double) name parameters(double) { using T = double; __VA_ARGS__; })
#define LT_SAME(T) T
#define LT_VOID(T) void
#define LT_LONG(T) long
#define LT_LONG_LONG(T) long long
#define LT_INT(T) int
#define LT_X(T) (T x)
#define LT_XY(T) (T x, T y)
#define LT_XYZ(T) (T x, T y, T z)
#define LT_XYZW(T) (T x, T y, T z, T w)
#define LT_N_VALUES(T) (int n, const T* values)
#define LT_X_N(T) (T x, int n)
#define LT_X_EXPONENT(T) (T x, int* exponent)
#define LT_X_WHOLE(T) (T x, T* whole)
#define LT_X_SIN_COS(T) (T x, T* sine, T* cosine)
LT_DEFINE(LT_SAME, rsqrt, LT_X, return 1 / sqrt(x))
LT_DEFINE(LT_SAME, rcbrt, LT_X, return 1 / cbrt(x))
LT_DEFINE(LT_SAME, rhypot, LT_XY, return 1 / hypot(x, y))
LT_DEFINE(LT_SAME, norm3d, LT_XYZ, return hypot(hypot(x, y), z))
LT_DEFINE(LT_SAME, rnorm3d, LT_XYZ, return 1 / norm3d(x, y, z))
LT_DEFINE(LT_SAME, norm4d, LT_XYZW, return hypot(hypot(x, y), hypot(z, w)))
LT_DEFINE(LT_SAME, rnorm4d, LT_XYZW, return 1 / norm4d(x, y, z, w))
LT_DEFINE(LT_SAME, norm, LT_N_VALUES, T length = 0; while (n--) length = hypot(length, values[n]); return length)
LT_DEFINE(LT_SAME, rnorm, LT_N_VALUES, return 1 / norm(n, values))
LT_DEFINE(LT_SAME, erfcx, LT_X, return lt::scaled_erfc(x))
LT_DEFINE(LT_SAME, cyl_bessel_i0, LT_X, return lt::modified_bessel(0, x))
LT_DEFINE(LT_SAME, cyl_bessel_i1, LT_X, return lt::modified_bessel(1, x))
LT_DEFINE(LT_SAME, sinpi, LT_X, return x == rint(x) ? 0 * x : T(sin(M_PI * remainder(double(x), 2.0))))
LT_DEFINE(LT_SAME, cospi, LT_X, return sinpi(0.5 - fabs(remainder(double(x), 2.0))))
LT_DEFINE(LT_SAME, normcdf, LT_X, return erfc(-x * M_SQRT1_2) / 2)
LT_DEFINE(LT_SAME, normcdfinv, LT_X, return -M_SQRT2 * lt::inverse_erfc(2.0 * x))
LT_DEFINE(LT_SAME, erfinv, LT_X, return lt::inverse_erf(x))
LT_DEFINE(LT_SAME, erfcinv, LT_X, return lt::inverse_erfc(x))
LT_DEFINE_STANDARD(LT_SAME, scalbn, LT_X_N, return ldexp(x, n))
LT_DEFINE_STANDARD(LT_LONG, lrint, LT_X, return rint(x))
LT_DEFINE_STANDARD(LT_LONG, lround, LT_X, return round(x))
LT_DEFINE_STANDARD(LT_LONG_LONG, llrint, LT_X, return rint(x))
LT_DEFINE_STANDARD(LT_LONG_LONG, llround, LT_X, return round(x))
LT_DEFINE_STANDARD(LT_INT, ilogb, LT_X, return logb(x))
LT_DEFINE_STANDARD(LT_SAME, frexp, LT_X_EXPONENT,
                   *exponent = x != 0 && x - x == 0 ? ilogb(x) + 1 : 0; return ldexp(x, -*exponent))
LT_DEFINE_STANDARD(LT_SAME, modf, LT_X_WHOLE,
                   *whole = trunc(x); return copysign(x == *whole ? T(0) : x - *whole, x))
LT_DEFINE(LT_VOID, sincos, LT_X_SIN_COS, *sine = sin(x); *cosine = cos(x))
LT_DEFINE(LT_VOID, sincospi, LT_X_SIN_COS, *sine = sinpi(x); *cosine = cospi(x))

LT_UNLESS_LIBC(
LT_INLINE float nanf(const char*) { return NAN; }
LT_INLINE double nan(const char*) { return NAN; }
)

#define LT_FLOATING(T, Bits) \
  LT_INLINE T abs(T x) { return fabs(x); } \
  LT_INLINE bool isnan(T x) { return x != x; } \
  LT_INLINE bool isinf(T x) { return fabs(x) == T(INFINITY); } \
  LT_INLINE bool isfinite(T x) { return fabs(x) < T(INFINITY); } \
  LT_INLINE bool signbit(T x) { return __builtin_bit_cast(Bits, x) < 0; }
LT_UNLESS_LIBSTDCXX(LT_FLOATING(float, int) LT_FLOATING(double, long))
LT_INLINE float min(float x, float y) { return fmin(x, y); }
LT_INLINE float max(float x, float y) { return fmax(x, y); }
LT_INLINE double min(double x, double y) { return fmin(x, y); }
LT_INLINE double max(double x, double y) { return fmax(x, y); }
LT_INLINE double min(float x, double y) { return fmin(x, y); }
LT_INLINE double min(double x, float y) { return fmin(x, y); }
LT_INLINE double max(float x, double y) { return fmax(x, y); }
LT_INLINE double max(double x, float y) { return fmax(x, y); }

#define LT_FAST(name) LT_INLINE float __##name(float x) { return name(x); }
LT_FAST(expf) LT_FAST(exp10f) LT_FAST(logf) LT_FAST(log2f) LT_FAST(log10f) LT_FAST(sinf) LT_FAST(cosf) LT_FAST(tanf)
LT_FAST(tanhf)
LT_INLINE float __powf(float x, float y) { return powf(x, y); }
LT_INLINE void __sincosf(float x, float* sine, float* cosine) { sincosf(x, sine, cosine); }
LT_INLINE float __fdividef(float x, float y) { return x / y; }
LT_INLINE float fdividef(float x, float y) { return x / y; }
LT_INLINE float __saturatef(float x) { return fminf(fmaxf(x, 0), 1); }
LT_INLINE float __frsqrt_rn(float x) { return rsqrtf(x); }
LT_INLINE float __fmaf_rn(float x, float y, float z) { return fmaf(x, y, z); }
LT_INLINE double __fma_rn(double x, double y, double z) { return fma(x, y, z); }
LT_INLINE float __double2float_rn(double x) { return x; }
LT_INLINE float __double2float_rd(double x) { return float(x) > x ? nextafterf(x, -__builtin_inff()) : float(x); }
LT_INLINE float __double2float_ru(double x) { return float(x) < x ? nextafterf(x, __builtin_inff()) : float(x); }
LT_INLINE float __double2float_rz(double x) { return x < 0 ? __double2float_ru(x) : __double2float_rd(x); }

#define LT_TO_NEAREST(prefix, T) \
  LT_INLINE T __##prefix##add_rn(T x, T y) { return x + y; } \
  LT_INLINE T __##prefix##sub_rn(T x, T y) { return x - y; } \
  LT_INLINE T __##prefix##mul_rn(T x, T y) { return x * y; } \
  LT_INLINE T __##prefix##div_rn(T x, T y) { return x / y; } \
  LT_INLINE T __##prefix##rcp_rn(T x) { return 1 / x; } \
  LT_INLINE T __##prefix##sqrt_rn(T x) { return sqrt(x); }
LT_TO_NEAREST(f, float) LT_TO_NEAREST(d, double)

namespace lt {
// A GPU saturates where C++ leaves the result undefined. sim does so for every cast.
template <class Integer, class T> LT_INLINE Integer saturated(T x) {
#ifndef LT_SIM
  constexpr Integer low = Integer(-1) < 0 ? Integer(1) << (8 * sizeof(Integer) - 1) : 0, high = ~low;
  if (!(x > T(low) && x < T(high))) return x != x ? 0 : x > 0 ? high : low;
#endif
  return Integer(x);
}
}  // namespace lt

#define LT_CONVERT(T, name, Integer) \
  LT_INLINE Integer __##T##2##name##_rn(T x) { return lt::saturated<Integer>(rint(x)); } \
  LT_INLINE Integer __##T##2##name##_rz(T x) { return lt::saturated<Integer>(x); } \
  LT_INLINE Integer __##T##2##name##_rd(T x) { return lt::saturated<Integer>(floor(x)); } \
  LT_INLINE Integer __##T##2##name##_ru(T x) { return lt::saturated<Integer>(ceil(x)); } \
  LT_INLINE T __##name##2##T##_rn(Integer x) { return x; }
#define LT_CONVERSIONS(T) \
  LT_CONVERT(T, int, int) LT_CONVERT(T, uint, uint) LT_CONVERT(T, ll, long long) LT_CONVERT(T, ull, unsigned long long)
LT_CONVERSIONS(float) LT_CONVERSIONS(double)
