// Each thread draws from its own subsequence. x holds the seed, the first subsequence and the offset.
#include <curand_kernel.h>

template <class State> __global__ void words(const unsigned long long* x, unsigned long long* y) {
  y += 8 * threadIdx.x;
  State state, skipped;
  curand_init(x[0], x[1] + threadIdx.x, x[2] + threadIdx.x, &state);
  for (int k = 0; k < 6; ++k) y[k] = curand(&state);
  curand_init(x[0], 1, 3, &skipped);
  skipahead_sequence(x[1] + threadIdx.x - 1, &skipped);
  skipahead(x[2] + threadIdx.x + 1, &skipped);
  for (int k = 6; k < 8; ++k) y[k] = curand(&skipped);
}

__global__ void distributions(const double*, double* y) {
  static_assert(sizeof(curandStatePhilox4_32_10_t) == 64 && sizeof(curandState) == 48);
  y += 30 * threadIdx.x;
  const auto put = [&](auto... values) { ((*y++ = values), ...); };
  const auto put2 = [&](auto v) { put(v.x, v.y); };
  const auto put4 = [&](auto v) { put(v.x, v.y, v.z, v.w); };
  curandStatePhilox4_32_10_t state;
  curand_init(7, 0, threadIdx.x, &state);
  put4(curand4(&state));
  put(curand_uniform(&state));
  put4(curand_uniform4(&state));
  put(curand_uniform_double(&state));
  put2(curand_uniform2_double(&state));
  for (int k = 0; k < 2; ++k) put(curand_normal(&state));
  put2(curand_normal2(&state));
  put4(curand_normal4(&state));
  for (int k = 0; k < 2; ++k) put(curand_normal_double(&state));
  put4(curand_normal4_double(&state));
  put4(curand_log_normal4(&state, 1, 2));
}
