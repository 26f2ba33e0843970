// lgamma and tgamma on vectors, which glibc lacks. Both use Stirling's series at x + 8, in double precision.
#pragma once
#include "packs.cuh"

#ifdef HAS_LIBMVEC
template <bool kLogarithm>
DEVICE Vector<double> stirling(Vector<double> x) {
  const Vector<double> z = x + 8, r = 1 / z, s = r * r;
  const Vector<double> series =
      r * (1. / 12 + s * (-1. / 360 + s * (1. / 1260 + s * (-1. / 1680 + s * (1. / 1188 + s * (-691. / 360360 + s * (1. / 156)))))));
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
#endif
