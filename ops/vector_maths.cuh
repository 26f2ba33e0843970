// Functions on a CPU's vectors that glibc lacks, or is slow at. Lanes that they do not cover are left to glibc.
#pragma once
#include "packs.cuh"

#ifdef HAS_LIBMVEC
// lgamma or tgamma, from Stirling's series at x + 8.
template <bool kLogarithm>
DEVICE Vector<double> stirling(Vector<double> x) {
  const Vector<double> z = x + 8, r = 1 / z, s = r * r;
  const Vector<double> series =
      r *
      (1. / 12 +
       s * (-1. / 360 + s * (1. / 1260 + s * (-1. / 1680 + s * (1. / 1188 + s * (-691. / 360360 + s * (1. / 156)))))));
  const Vector<double> log_gamma_z = (z - 0.5) * vector_log(z) - z + 0.91893853320467274178 + series;
  const Vector<double> rising = x * (x + 1) * (x + 2) * (x + 3) * ((x + 4) * (x + 5) * (x + 6) * (x + 7));
  if constexpr (kLogarithm) return x == 1 || x == 2 ? 0 : log_gamma_z - vector_log(rising);
  else return vector_exp(log_gamma_z) / rising;
}

template <bool kLogarithm, class M>
DEVICE Vector<M> vector_gamma(Vector<M> x) {
  constexpr int kLanes = kPackLanes<M>, kWide = kPackLanes<double>;
  constexpr M kLowest = 1e-30, kHighest = kLogarithm ? 1e30 : 160;  // beyond these an intermediate overflows
  Vector<M> y;
  for (int first = 0; first < kLanes; first += kWide) {
    Vector<double> wide;
    for (int j = 0; j < kWide; ++j) wide[j] = x[first + j];
    wide = stirling<kLogarithm>(wide >= kLowest && wide <= kHighest ? wide : 1);
    for (int j = 0; j < kWide; ++j) y[first + j] = M(wide[j]);
  }
  if (__builtin_reduce_and(x >= kLowest && x <= kHighest)) return y;
  for (int j = 0; j < kLanes; ++j) {
    if (!(x[j] >= kLowest && x[j] <= kHighest)) y[j] = kLogarithm ? lgamma(x[j]) : tgamma(x[j]);
  }
  return y;
}

template <class V> DEVICE V vector_lgamma(V x) { return vector_gamma<true, __remove_cvref(decltype(x[0]))>(x); }
template <class V> DEVICE V vector_tgamma(V x) { return vector_gamma<false, __remove_cvref(decltype(x[0]))>(x); }

FROM_LIBMVEC(vector_hypot, vv, hypot);
FROM_LIBMVEC(glibc_pow, vv, pow);

DEVICE Vector<double> vector_pow(Vector<double> x, Vector<double> y) { return glibc_pow(x, y); }

// 2^(y log2 x), with the exponent in double precision. log2 of the mantissa m is a series in (m - 1) / (m + 1).
DEVICE Vector<float> vector_pow(Vector<float> x, Vector<float> y) {
  using Wide [[gnu::vector_size(2 * kVectorBytes)]] = double;
  constexpr int kHalfRootTwo = 0x3f3504f3;
  const auto is_normal = x >= 0x1p-126f && x < 0x1p127f;
  const Vector<int> bits = Vector<int>(is_normal ? x : 1), exponent = (bits - kHalfRootTwo) >> 23;
  const Wide m = __builtin_convertvector(Vector<float>(bits - exponent * (1 << 23)), Wide), s = (m - 1) / (m + 1),
             q = s * s;
  const Wide series = (1 + q * (1. / 3)) + q * q * ((1. / 5 + q * (1. / 7)) + q * q * (1. / 9 + q * (1. / 11)));
  const Wide log2_x = __builtin_convertvector(exponent, Wide) + s * series * 2.8853900817779268;
  const Wide power = log2_x * __builtin_convertvector(y, Wide), whole = __builtin_elementwise_rint(power);
  const Vector<float> scale = __builtin_convertvector(whole, Vector<float>);
  const auto covered = is_normal && scale > -120 && scale < 120;
  const Vector<float> t = __builtin_convertvector((power - whole) * M_LN2, Vector<float>), u = t * t;
  const Vector<float> tail =
      (1.f / 2 + t * (1.f / 6)) + u * ((1.f / 24 + t * (1.f / 120)) + u * (1.f / 720 + t * (1.f / 5040)));
  const Vector<float> fraction = 1 + (t + u * tail);
  const Vector<int> shift = __builtin_convertvector(covered ? scale : 0, Vector<int>) * (1 << 23);
  const Vector<float> result = Vector<float>(Vector<int>(fraction) + shift);
  return __builtin_reduce_and(covered) ? result : covered ? result : glibc_pow(x, y);
}
#endif
