// Much of what kernels use of C++ and CUDA. Each thread writes kResults numbers, which cpu and sim must agree on.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cuda_bf16.h>
#include <limits>
#include <type_traits>
#include <utility>

constexpr int kResults = 64;
enum class Mode : uint8_t { kAdd, kScale, kNegate };
struct Packed { unsigned low : 5; int middle : 9; bool flag : 1; };
struct Options { short bias[3]; char tag; double scale; };
struct Pair { float value; int64_t index; };
union Bytes { uint32_t word; uint8_t byte[4]; __half halves[2]; };
template <class T, int N> struct alignas(sizeof(T) * N) Vector { T item[N]; };
__constant__ float kTaps[2][3] = {{1, 2, 3}, {0.5f, -1, 4}};
__device__ const int kPrimes[] = {2, 3, 5, 7};

__device__ __noinline__ Pair better(const Pair& a, Pair b) { return b.value > a.value ? b : a; }

__device__ float apply(Mode mode, float x) {
  switch (mode) {
    case Mode::kAdd: return x + 1;
    case Mode::kScale: x *= 3; [[fallthrough]];
    default: return -x;
  }
}

template <class Fold> __device__ float over_warp(float x, Fold fold) {
  for (int d = 16; d; d /= 2) x = fold(x, __shfl_xor_sync(~0u, x, d));
  return x;
}

__global__ void language(const float* x, const int* whole, double* results, Options options, __half gain, bool flip) {
  __shared__ Pair pairs[64];
  __shared__ int total;
  extern __shared__ unsigned char bytes[];
  const int t = threadIdx.y * blockDim.x + threadIdx.x, i = blockIdx.x * 64 + t;
  double* out = results + i * kResults;
  const auto put = [&](double value) { *out++ = value; };
  const float v = x[i];
  const int n = whole[i];
  const unsigned u = n;

  put(n / 7), put(n % 7), put(u / 7), put(u % 7), put(n >> 3), put(u >> 3), put(n & 0x3c0), put(~n | 5), put(n ^ i);
  put(int64_t(n) * n), put(uint64_t(u) * u / 3), put(abs(n / 2)), put(min(n, i)), put(max(u, 77u)), put(u < 1u << 31);
  put(__popc(u) + __clz(n) + __ffs(n)), put(__brev(u)), put(__umulhi(u, 12345)), put(__mulhi(n, -9));
  put(__umul64hi(~0ull - u, u)), put(__byte_perm(u, i, 0x5140)), put(__funnelshift_l(u, i, 7));
  put(int8_t(n & 0xff)), put(float(u)), put(int(v * 1000)), put(__float2int_rn(v * 1e12f)), put(lrintf(v * 9));

  const double tenth = 0.1 * (1 << t % 5);  // the nearest float is above it
  assert(__double2float_rd(tenth) < tenth && __double2float_ru(tenth) == float(tenth));
  assert(__double2float_rz(tenth) == __double2float_rd(tenth) && __double2float_rz(-tenth) == -__double2float_rd(tenth));
  put(expf(v) + tanhf(v)), put(pow(2.0, v)), put(rsqrtf(2 + v)), put(fmaf(v, v, 1)), put(std::fabs(v) < 0.5f && !flip);
  put(std::clamp(v, -0.25f, std::numeric_limits<float>::epsilon())), put(isnan(logf(v))), put(ldexpf(v, t % 5));
  int exponent;
  put(frexpf(v, &exponent)), put(exponent);
  put(__half(v * 1e-5f)), put(__half(v * 70000)), put(__hmul(gain, __float2half(v))), put(__nv_bfloat16(v));
  put(__half22float2(__hadd2(__floats2half2_rn(v, 1), __float2half2_rn(v))).y);

  Packed packed = {};
  packed.low = u & 31, packed.middle = n % 200, packed.flag = v > 0;
  put(packed.low + packed.middle * packed.flag);
  Bytes raw;
  raw.word = u, raw.byte[1] = 7;
  put(raw.word), put(raw.byte[t % 4]);
  const auto four = reinterpret_cast<const Vector<float, 4>*>(x)[i / 4];
  float4 quad = reinterpret_cast<const float4*>(x)[i / 4];
  quad.x = std::make_pair(quad.y, quad.w).second;
  put(four.item[t % 4] + quad.x);
  options.bias[t % 3] += 1;
  put(options.bias[1] * options.scale + options.tag), put(kTaps[t % 2][t % 3] * kPrimes[t % 4]), put(apply(Mode(t % 3), v));
  int a = 1, b = 2, c = 3;
  for (int round = 0; round < t % 5; ++round) {
    const int first = a;
    a = b, b = c, c = first;
  }
  put(100 * a + 10 * b + c);

  pairs[t] = {v, i}, bytes[t] = t;
  if (t == 0) total = 0;
  put(__syncthreads_count(v > 0));
  atomicAdd(&total, n % 100);
  put(better(pairs[63 - t], pairs[t]).index + bytes[63 - t]);
  put(__syncthreads_and(t < 64) + 2 * __syncthreads_or(t > 64)), put(total);
  put(over_warp(v, [](float p, float q) { return fmaxf(p, q); })), put(__ballot_sync(~0u, v > 0));
  put(__shfl_up_sync(~0u, int64_t(n) * 4096, 3, 16)), put(__shfl_sync(~0u, __half(v), 5, 8));
  put(__match_any_sync(~0u, t % 3)), put(__reduce_max_sync(~0u, n));
  if (t % 4) put(__activemask());
  while (out < results + (i + 1) * kResults) put(0);
}
