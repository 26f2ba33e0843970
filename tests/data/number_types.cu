// Conversions of 8-bit floats, and functions of complex numbers. Each thread takes one input.
#include <cuComplex.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#include <thrust/complex.h>

#include <cuda/std/complex>

template <class One, class Two, class Four, __nv_fp8_interpretation_t Format>
__global__ void float8(const float* x, float* y) {
  const int at = blockIdx.x * blockDim.x + threadIdx.x;
  const float value = x[at];
  y += 8 * at;
  y[0] = float(One(value));
  y[1] = __half(__nv_cvt_fp8_to_halfraw(__nv_cvt_float_to_fp8(value, __NV_NOSAT, Format), Format));
  y[2] = float2(Two(make_double2(1, value))).y;
  y[3] = float4(Four(make_float4(1, 2, value, 3))).z;
  const __nv_fp8x2_storage_t pair = __nv_cvt_halfraw2_to_fp8x2(__floats2half2_rn(1, value), __NV_SATFINITE, Format);
  y[4] = __high2float(__half2(__nv_cvt_fp8x2_to_halfraw2(pair, Format)));
  y[5] = __nv_bfloat16(One(__float2bfloat16(value)));
  One code;
  code.__x = at % 256;
  y[6] = float(code);
  y[7] = float(One(at % 256 - 128));
}

template <class Z> __global__ void complex_functions(const Z* x, Z* y) {
  const Z z = x[threadIdx.x], w = x[threadIdx.x ^ 1];
  Z sum = z;
  sum += w;
  sum *= 2;
  const Z results[] = {sum,     z - w,   z * w,    z / w,    1.0 / z,  conj(z), abs(z),  arg(z),  norm(z),
                       exp(z),  log(z),  log10(z), sqrt(z),  pow(z, w), sin(z), cos(z),  tan(z),  sinh(z),
                       cosh(z), tanh(z), asin(z),  acos(z),  atan(z),  asinh(z), acosh(z), atanh(z)};
  y += threadIdx.x * sizeof(results) / sizeof(Z);
  for (const Z& result : results) *y++ = result;
}

__global__ void complex_in_c(const cuDoubleComplex* x, cuDoubleComplex* y) {
  const cuDoubleComplex z = x[threadIdx.x], w = x[threadIdx.x ^ 1];
  const cuComplex narrow = cuComplexDoubleToFloat(z);
  y += 4 * threadIdx.x;
  y[0] = cuCdiv(cuCsub(z, w), cuCadd(z, w));
  y[1] = cuCfma(z, cuConj(w), w);
  y[2] = make_cuDoubleComplex(cuCabs(z), cuCimag(w));
  y[3] = cuComplexFloatToDouble(cuCmulf(narrow, make_cuComplex(0, 1)));
}
