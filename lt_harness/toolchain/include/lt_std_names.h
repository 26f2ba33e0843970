// What <cmath>, <cstdint> and their kin put in std. NVRTC reads this file too.
#pragma once

#include "lt_math_names.h"

typedef long ssize_t;

namespace std {
#define LT_USING_BOTH(name) using ::name, ::name##f;
LT_UNARY_NAMES(LT_USING_BOTH)
LT_BINARY_NAMES(LT_USING_BOTH)
using ::abs, ::labs, ::llabs, ::fma, ::ldexp, ::frexp, ::modf, ::lrint, ::lround, ::llrint, ::llround;
using ::isnan, ::isinf, ::isfinite, ::signbit, ::printf, ::memcpy, ::memset;
using ::size_t, ::ptrdiff_t, ::intptr_t, ::uintptr_t, ::intmax_t, ::uintmax_t;
#define LT_USING_WIDTH(n) \
  using ::int##n##_t, ::uint##n##_t, ::int_fast##n##_t, ::uint_fast##n##_t, ::int_least##n##_t, ::uint_least##n##_t;
LT_USING_WIDTH(8) LT_USING_WIDTH(16) LT_USING_WIDTH(32) LT_USING_WIDTH(64)
}  // namespace std
