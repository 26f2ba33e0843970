// CUDA's complex numbers for C.
#pragma once
#pragma clang system_header

#include <cuda_runtime.h>

typedef float2 cuFloatComplex, cuComplex;
typedef double2 cuDoubleComplex;

#define LT_CU_COMPLEX(Z, T, f) \
  LT_INLINE Z make_##Z(T re, T im) { return {re, im}; } \
  LT_INLINE T cuCreal##f(Z z) { return z.x; } \
  LT_INLINE T cuCimag##f(Z z) { return z.y; } \
  LT_INLINE T cuCabs##f(Z z) { return hypot##f(z.x, z.y); } \
  LT_INLINE Z cuConj##f(Z z) { return {z.x, -z.y}; } \
  LT_INLINE Z cuCadd##f(Z a, Z b) { return {a.x + b.x, a.y + b.y}; } \
  LT_INLINE Z cuCsub##f(Z a, Z b) { return {a.x - b.x, a.y - b.y}; } \
  LT_INLINE Z cuCmul##f(Z a, Z b) { return {a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x}; } \
  LT_INLINE Z cuCfma##f(Z a, Z b, Z c) { return cuCadd##f(cuCmul##f(a, b), c); } \
  LT_INLINE Z cuCdiv##f(Z a, Z b) { \
    const T size = cuCabs##f(b); \
    const Z turned = cuCmul##f(a, {b.x / size, -b.y / size}); \
    return {turned.x / size, turned.y / size}; \
  }

LT_LIBRARY_BEGIN
LT_CU_COMPLEX(cuFloatComplex, float, f)
LT_CU_COMPLEX(cuDoubleComplex, double, )
LT_INLINE cuComplex make_cuComplex(float re, float im) { return {re, im}; }
LT_INLINE cuDoubleComplex cuComplexFloatToDouble(cuFloatComplex z) { return {z.x, z.y}; }
LT_INLINE cuFloatComplex cuComplexDoubleToFloat(cuDoubleComplex z) { return {float(z.x), float(z.y)}; }
LT_LIBRARY_END
