// What PyTorch's c10::complex asks of Thrust whenever it is compiled as CUDA. The functions have no device code,
// so a kernel that reaches one is named as unsupported.
#pragma once
#pragma clang system_header

#include <complex>

namespace thrust {

template <class T> struct alignas(2 * sizeof(T)) complex {
  T re, im;
  constexpr complex(T re = 0, T im = 0) : re(re), im(im) {}
  template <class U> constexpr complex(const complex<U>& z) : re(z.re), im(z.im) {}
  constexpr complex(const std::complex<T>& z) : re(z.real()), im(z.imag()) {}
  constexpr T real() const { return re; }
  constexpr T imag() const { return im; }
};

template <class T> constexpr std::complex<T> as_standard(const complex<T>& z) { return {z.re, z.im}; }
template <class T> constexpr std::complex<T> as_standard(T x) { return x; }
template <class T> __host__ __device__ T abs(const complex<T>& z) { return ::hypot(z.re, z.im); }
template <class T> __host__ __device__ complex<T> polar(T r, T angle) { return {r * ::cos(angle), r * ::sin(angle)}; }

#ifdef __CUDA_ARCH__
#define LT_ON_HOST(...) ;
#else
#define LT_ON_HOST(...) { return __VA_ARGS__; }
#endif
#define LT_COMPLEX(name) \
  template <class T> __host__ __device__ complex<T> name(const complex<T>& z) LT_ON_HOST(std::name(as_standard(z)))
LT_COMPLEX(exp) LT_COMPLEX(log) LT_COMPLEX(log10) LT_COMPLEX(sqrt)
LT_COMPLEX(sin) LT_COMPLEX(cos) LT_COMPLEX(tan) LT_COMPLEX(asin) LT_COMPLEX(acos) LT_COMPLEX(atan)
LT_COMPLEX(sinh) LT_COMPLEX(cosh) LT_COMPLEX(tanh) LT_COMPLEX(asinh) LT_COMPLEX(acosh) LT_COMPLEX(atanh)
template <class A, class B>
__host__ __device__ auto pow(const A& a, const B& b) -> complex<decltype(as_standard(a).real() * as_standard(b).real())>
LT_ON_HOST(std::pow(as_standard(a), as_standard(b)))

}  // namespace thrust
