// The constants and function names of <math.h>. NVRTC reads this file too.
#pragma once

#define M_E 2.7182818284590452354
#define M_LOG2E 1.4426950408889634074
#define M_LOG10E 0.43429448190325182765
#define M_LN2 0.69314718055994530942
#define M_LN10 2.30258509299404568402
#define M_PI 3.14159265358979323846
#define M_PI_2 1.57079632679489661923
#define M_PI_4 0.78539816339744830962
#define M_1_PI 0.31830988618379067154
#define M_2_PI 0.63661977236758134308
#define M_2_SQRTPI 1.12837916709551257390
#define M_SQRT2 1.41421356237309504880
#define M_SQRT1_2 0.70710678118654752440

#define LT_UNARY_NAMES(X) \
  X(acos) X(acosh) X(asin) X(asinh) X(atan) X(atanh) X(cbrt) X(ceil) X(cos) X(cosh) X(erf) X(erfc) X(exp) X(exp2) \
  X(exp10) X(expm1) X(fabs) X(floor) X(lgamma) X(log) X(log10) X(log1p) X(log2) X(logb) X(nearbyint) X(rint) X(round) \
  X(sin) X(sinh) X(sqrt) X(tan) X(tanh) X(tgamma) X(trunc) X(j0) X(j1)
#define LT_BINARY_NAMES(X) \
  X(atan2) X(copysign) X(fdim) X(fmax) X(fmin) X(fmod) X(hypot) X(nextafter) X(pow) X(remainder)

namespace lt {
template <class T> constexpr bool kNumber = false;
#define LT_NUMBER(T) template <> inline constexpr bool kNumber<T> = true;
#define LT_INTEGER_PAIR(T) LT_NUMBER(signed T) LT_NUMBER(unsigned T)
LT_NUMBER(bool) LT_NUMBER(char) LT_NUMBER(float) LT_NUMBER(double) LT_NUMBER(long double)
LT_INTEGER_PAIR(char) LT_INTEGER_PAIR(short) LT_INTEGER_PAIR(int) LT_INTEGER_PAIR(long) LT_INTEGER_PAIR(long long)
template <bool> struct DoubleIf {};
template <> struct DoubleIf<true> { using type = double; };
template <class... T> using Promoted = typename DoubleIf<(kNumber<T> && ...)>::type;
}  // namespace lt

// Mixed and integer arguments are computed in double, as in <cmath>.
#define LT_PROMOTE_ONE(name) template <class T> LT_INLINE lt::Promoted<T> name(T x) { return name(double(x)); }
#define LT_PROMOTE_TWO(name) \
  template <class A, class B> LT_INLINE lt::Promoted<A, B> name(A x, B y) { return name(double(x), double(y)); }
#define LT_PROMOTING_OVERLOADS LT_UNARY_NAMES(LT_PROMOTE_ONE) LT_BINARY_NAMES(LT_PROMOTE_TWO)
