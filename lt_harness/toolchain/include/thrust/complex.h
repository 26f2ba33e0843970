// Thrust's complex numbers, which PyTorch's c10::complex also calls on for its functions.
#pragma once
#pragma clang system_header

#include <cuda_runtime.h>
#ifdef LT_HOSTED
#include <complex>
#endif

namespace thrust {
#include "../lt_complex.h"
}
