// y = 2 x, or one planted fault.
enum Fault { kNone, kWrongValue, kLastUnwritten, kWritePastEnd, kWildWrite, kHang, kNan };

__global__ void twice(float* y, const float* x, index_t n, int fault) {
  const index_t i = index_t(blockIdx.x) * blockDim.x + threadIdx.x;
  if (fault == kWritePastEnd && i == 0) y[n + 2] = 1;
  if (fault == kWildWrite && i == 0) *reinterpret_cast<volatile float*>(8) = 1;
  while (fault == kHang && *static_cast<const volatile float*>(x) < 2) {}
  if (i >= n || (fault == kLastUnwritten && i == n - 1)) return;
  y[i] = fault == kWrongValue && i >= 37 ? 7 : fault == kNan && i == 5 ? __int_as_float(0x7fc00000) : 2 * x[i];
}

__global__ void touch(signed char* bytes, index_t n) {
  const index_t i = (index_t(blockIdx.x) * blockDim.x + threadIdx.x) * 1024;
  if (i < n) bytes[i] = 1;
}
