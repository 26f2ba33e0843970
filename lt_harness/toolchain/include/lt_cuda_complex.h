// <cuda/std/complex>
#pragma once
#pragma clang system_header

#ifdef LT_HOSTED
#include <complex>
#endif

namespace cuda::std {
#include "lt_complex.h"

// The functions above would hide those for real numbers.
#define LT_USING_REAL(name) using ::std::name;
LT_COMPLEX_NAMES(LT_USING_REAL)
}  // namespace cuda::std
