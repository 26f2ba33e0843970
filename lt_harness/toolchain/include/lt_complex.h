// A complex number as the C++ library has it. It is included within a namespace, once each for Thrust, libcu++ and c10,
// whose types must stay distinct. Infinite and NaN parts get no special treatment.
#pragma clang system_header

LT_LIBRARY_BEGIN

template <class T> struct alignas(2 * sizeof(T)) complex {
  using value_type = T;
  T real_, imag_;
  constexpr complex(const T& re = T(), const T& im = T()) : real_(re), imag_(im) {}
  // From any library's complex number.
  template <template <class> class Other, class U, class = decltype(Other<U>().imag())>
  constexpr complex(const Other<U>& z) : real_(z.real()), imag_(z.imag()) {}
#ifdef LT_HOSTED
  constexpr operator ::std::complex<T>() const { return {real_, imag_}; }
#endif
  constexpr T real() const { return real_; }
  constexpr T imag() const { return imag_; }
  constexpr void real(T re) { real_ = re; }
  constexpr void imag(T im) { imag_ = im; }
  template <class U> constexpr complex& operator+=(const U& z) { return *this = *this + z; }
  template <class U> constexpr complex& operator-=(const U& z) { return *this = *this - z; }
  template <class U> constexpr complex& operator*=(const U& z) { return *this = *this * z; }
  template <class U> constexpr complex& operator/=(const U& z) { return *this = *this / z; }
  constexpr complex operator+() const { return *this; }
  constexpr complex operator-() const { return {-real_, -imag_}; }
};

#define LT_Z const complex<T>& z
#define LT_OF_COMPLEX(Result, name, ...) template <class T> LT_INLINE Result name(LT_Z) { __VA_ARGS__; }
#define LT_COMPLEX_AND_REAL(name) \
  template <class T, class U, class = lt::Promoted<U>> constexpr auto name(LT_Z, U x) { return name(z, complex<T>(x)); } \
  template <class T, class U, class = lt::Promoted<U>> constexpr auto name(U x, LT_Z) { return name(complex<T>(x), z); }
#define LT_OF_TWO_COMPLEX(Result, name, ...) \
  template <class T, class U, class R = decltype(T() * U())> \
  constexpr Result name(LT_Z, const complex<U>& w) { __VA_ARGS__; } \
  LT_COMPLEX_AND_REAL(name)

LT_OF_COMPLEX(T, real, return z.real_)
LT_OF_COMPLEX(T, imag, return z.imag_)
LT_OF_COMPLEX(T, abs, return ::hypot(z.real_, z.imag_))
LT_OF_COMPLEX(T, arg, return ::atan2(z.imag_, z.real_))
LT_OF_COMPLEX(T, norm, return z.real_ * z.real_ + z.imag_ * z.imag_)
LT_OF_COMPLEX(complex<T>, conj, return {z.real_, -z.imag_})
template <class T> LT_INLINE complex<T> polar(T size, lt::Exactly<T> angle = 0) {
  return {size * ::cos(angle), size * ::sin(angle)};
}

LT_OF_TWO_COMPLEX(bool, operator==, return z.real_ == w.real_ && z.imag_ == w.imag_)
LT_OF_TWO_COMPLEX(bool, operator!=, return z.real_ != w.real_ || z.imag_ != w.imag_)
LT_OF_TWO_COMPLEX(complex<R>, operator+, return {z.real_ + w.real_, z.imag_ + w.imag_})
LT_OF_TWO_COMPLEX(complex<R>, operator-, return {z.real_ - w.real_, z.imag_ - w.imag_})
LT_OF_TWO_COMPLEX(complex<R>, operator*,
                  return {z.real_ * w.real_ - z.imag_ * w.imag_, z.real_ * w.imag_ + z.imag_ * w.real_})
// Dividing by the size twice keeps its square from overflowing.
LT_OF_TWO_COMPLEX(complex<R>, operator/, const R size = ::hypot(w.real_, w.imag_);
                  const complex<R> turned = z * complex<R>(w.real_ / size, -w.imag_ / size);
                  return {turned.real_ / size, turned.imag_ / size})

LT_OF_COMPLEX(complex<T>, exp, return (polar<T>)(::exp(z.real_), z.imag_))
LT_OF_COMPLEX(complex<T>, log, return {::log((abs)(z)), (arg)(z)})
LT_OF_COMPLEX(complex<T>, log10, return (log)(z) * M_LOG10E)
LT_OF_COMPLEX(complex<T>, sqrt, return (polar<T>)(::sqrt((abs)(z)), (arg)(z) / 2))
LT_OF_TWO_COMPLEX(complex<R>, pow, return z == 0 ? complex<R>(w == 0) : (exp)(w * (log)(z)))
LT_OF_COMPLEX(complex<T>, sinh, return {::sinh(z.real_) * ::cos(z.imag_), ::cosh(z.real_) * ::sin(z.imag_)})
LT_OF_COMPLEX(complex<T>, cosh, return {::cosh(z.real_) * ::cos(z.imag_), ::sinh(z.real_) * ::sin(z.imag_)})
LT_OF_COMPLEX(complex<T>, tanh, const T h = ::tanh(z.real_), t = ::tan(z.imag_);
              return complex<T>(h, t) / complex<T>(1, h * t))
LT_OF_COMPLEX(complex<T>, asinh, const T sign = ::copysign(T(1), z.real_);
              return sign * (log)(sign * z + (sqrt)(z * z + 1)))
LT_OF_COMPLEX(complex<T>, acosh, return (log)(z + (sqrt)(z + 1) * (sqrt)(z - 1)))
LT_OF_COMPLEX(complex<T>, atanh, return ((log)(1 + z) - (log)(1 - z)) / 2)
// These are the hyperbolic ones, turned by a right angle.
#define LT_TURNED(name) \
  LT_OF_COMPLEX(complex<T>, name, const complex<T> w = (name##h)(complex<T>(-z.imag_, z.real_)); \
                return {w.imag_, -w.real_})
LT_TURNED(sin) LT_TURNED(tan) LT_TURNED(asin) LT_TURNED(atan)
LT_OF_COMPLEX(complex<T>, cos, return (cosh)(complex<T>(-z.imag_, z.real_)))
LT_OF_COMPLEX(complex<T>, acos, return M_PI_2 - (asin)(z))

LT_LIBRARY_END

#define LT_COMPLEX_NAMES(X) \
  X(abs) X(exp) X(log) X(log10) X(sqrt) X(pow) X(sin) X(cos) X(tan) X(asin) X(acos) X(atan) X(sinh) X(cosh) X(tanh) \
  X(asinh) X(acosh) X(atanh)
