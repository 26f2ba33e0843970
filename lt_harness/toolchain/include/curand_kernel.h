// cuRAND's device API. Philox gives cuRAND's own numbers, and XORWOW gives others.
#pragma once
#pragma clang system_header

#include <curand.h>
#include <curand_philox4x32_x.h>
#include <lt_sobol.h>

// The real XORWOW reaches a subsequence by powers of a 160 x 160 matrix, which would use up sim's budget in each thread.
// This one has its size and its rules for skipping, and draws from Philox.
struct curandStateXORWOW {
  unsigned long long lt_seed;
  uint lt_draw[2], lt_subsequence[2];
  int boxmuller_flag, boxmuller_flag_double;
  float boxmuller_extra;
  double boxmuller_extra_double;
};
typedef curandStateXORWOW curandStateXORWOW_t, curandState_t, curandState;

LT_LIBRARY_BEGIN
namespace lt::random {
using Philox = curandStatePhilox4_32_10;
using Xorwow = curandStateXORWOW;

LT_INLINE void refill(Philox* state) { state->output = curand_Philox4x32_10(state->ctr, state->key); }

LT_INLINE void advance(Philox* state, ulong draws) {
  const uint spent = state->STATE + uint(draws & 3);
  state->STATE = spent & 3;
  Philox_State_Incr(state, (draws >> 2) + (spent >> 2));
  refill(state);
}

// Each of these lies in (0, 1]. The bits are scaled before they are rounded, or sim would take them for a float index.
LT_INLINE float fraction(uint bits) { return float(bits * 0x1p-32) + 0x1p-33f; }
LT_INLINE double fraction(uint first, uint second) { return (first ^ ulong(second) << 21) * 0x1p-53 + 0x1p-54; }

// Box and Muller's pair of normal numbers.
template <class Pair, class T> LT_INLINE Pair normals(T radial, T turns) {
  const T radius = sqrt(-2 * log(radial)), angle = T(2 * M_PI) * turns;
  return {radius * sin(angle), radius * cos(angle)};
}
LT_INLINE float2 normals(uint radial, uint turns) { return normals<float2>(fraction(radial), fraction(turns)); }
LT_INLINE double2 normals(uint4 bits) { return normals<double2>(fraction(bits.x, bits.y), fraction(bits.z, bits.w)); }
}  // namespace lt::random

LT_INLINE void curand_init(unsigned long long seed, unsigned long long subsequence, unsigned long long offset,
                           curandStatePhilox4_32_10* state) {
  using namespace lt::random;
  *state = {{low(offset >> 2), high(offset >> 2), low(subsequence), high(subsequence)}, {}, {low(seed), high(seed)},
            uint(offset & 3)};
  refill(state);
}

LT_INLINE void skipahead(unsigned long long draws, curandStatePhilox4_32_10* state) {
  lt::random::advance(state, draws);
}

LT_INLINE void skipahead_sequence(unsigned long long subsequences, curandStatePhilox4_32_10* state) {
  Philox_State_Incr_hi(state, subsequences);
  lt::random::refill(state);
}

LT_INLINE uint curand(curandStatePhilox4_32_10* state) {
  const uint4 block = state->output;
  const uint spent = state->STATE;
  if (spent == 3) lt::random::advance(state, 1);
  else state->STATE = spent + 1;
  return spent == 0 ? block.x : spent == 1 ? block.y : spent == 2 ? block.z : block.w;
}

LT_INLINE uint4 curand4(curandStatePhilox4_32_10* state) {
  const uint4 block = state->output;
  lt::random::advance(state, 4);
  const uint4 next = state->output;
  if (state->STATE == 0) return block;
  if (state->STATE == 1) return {block.y, block.z, block.w, next.x};
  if (state->STATE == 2) return {block.z, block.w, next.x, next.y};
  return {block.w, next.x, next.y, next.z};
}

LT_INLINE void curand_init(unsigned long long seed, unsigned long long subsequence, unsigned long long offset,
                           curandStateXORWOW* state) {
  using namespace lt::random;
  *state = {seed, {low(offset), high(offset)}, {low(subsequence), high(subsequence)}};
}

LT_INLINE void skipahead(unsigned long long draws, curandStateXORWOW* state) {
  lt::random::add(state->lt_draw[0], state->lt_draw[1], draws);
}

LT_INLINE void skipahead_sequence(unsigned long long subsequences, curandStateXORWOW* state) {
  lt::random::add(state->lt_subsequence[0], state->lt_subsequence[1], subsequences);
}

LT_INLINE uint curand(curandStateXORWOW* state) {
  using namespace lt::random;
  const uint4 counter{state->lt_draw[0], state->lt_draw[1], state->lt_subsequence[0], state->lt_subsequence[1]};
  skipahead(1, state);
  // The key is inverted so that the two generators differ.
  return curand_Philox4x32_10(counter, {~low(state->lt_seed), ~high(state->lt_seed)}).x;
}

namespace lt::random {
LT_INLINE uint4 four(Philox* state) { return curand4(state); }
LT_INLINE uint4 four(Xorwow* state) { return {curand(state), curand(state), curand(state), curand(state)}; }
}  // namespace lt::random

// Normal numbers come in pairs, and the state keeps the second for the next call.
#define LT_CURAND_NORMAL(State, T, suffix) \
  LT_INLINE T curand_normal##suffix(State* state) { \
    state->boxmuller_flag##suffix = !state->boxmuller_flag##suffix; \
    if (!state->boxmuller_flag##suffix) return state->boxmuller_extra##suffix; \
    const T##2 pair = curand_normal2##suffix(state); \
    state->boxmuller_extra##suffix = pair.y; \
    return pair.x; \
  } \
  LT_INLINE T curand_log_normal##suffix(State* state, T mean, T deviation) { \
    return exp(mean + deviation * curand_normal##suffix(state)); \
  } \
  LT_INLINE T##2 curand_log_normal2##suffix(State* state, T mean, T deviation) { \
    const T##2 pair = curand_normal2##suffix(state); \
    return {exp(mean + deviation * pair.x), exp(mean + deviation * pair.y)}; \
  }
#define LT_CURAND_DISTRIBUTIONS(State) \
  LT_INLINE float curand_uniform(State* state) { return lt::random::fraction(curand(state)); } \
  LT_INLINE float2 curand_normal2(State* state) { \
    const uint first = curand(state); \
    return lt::random::normals(first, curand(state)); \
  } \
  LT_INLINE double2 curand_normal2_double(State* state) { return lt::random::normals(lt::random::four(state)); } \
  LT_CURAND_NORMAL(State, float, ) LT_CURAND_NORMAL(State, double, _double)
LT_CURAND_DISTRIBUTIONS(curandStatePhilox4_32_10) LT_CURAND_DISTRIBUTIONS(curandStateXORWOW)

LT_INLINE double curand_uniform_double(curandStateXORWOW* state) {
  const uint first = curand(state);
  return lt::random::fraction(first, curand(state));
}

// As in cuRAND, this has 32 random bits, and only Philox has the forms that follow it.
LT_INLINE double curand_uniform_double(curandStatePhilox4_32_10* state) { return curand(state) * 0x1p-32 + 0x1p-32; }

LT_INLINE float4 curand_uniform4(curandStatePhilox4_32_10* state) {
  using lt::random::fraction;
  const uint4 bits = curand4(state);
  return {fraction(bits.x), fraction(bits.y), fraction(bits.z), fraction(bits.w)};
}

LT_INLINE double2 curand_uniform2_double(curandStatePhilox4_32_10* state) {
  const uint4 bits = curand4(state);
  return {lt::random::fraction(bits.x, bits.y), lt::random::fraction(bits.z, bits.w)};
}

LT_INLINE double4 curand_uniform4_double(curandStatePhilox4_32_10* state) {
  const double2 first = curand_uniform2_double(state), second = curand_uniform2_double(state);
  return {first.x, first.y, second.x, second.y};
}

LT_INLINE float4 curand_normal4(curandStatePhilox4_32_10* state) {
  const uint4 bits = curand4(state);
  const float2 first = lt::random::normals(bits.x, bits.y), second = lt::random::normals(bits.z, bits.w);
  return {first.x, first.y, second.x, second.y};
}

LT_INLINE double4 curand_normal4_double(curandStatePhilox4_32_10* state) {
  const double2 first = curand_normal2_double(state), second = curand_normal2_double(state);
  return {first.x, first.y, second.x, second.y};
}

#define LT_CURAND_LOG_NORMAL4(T, suffix) \
  LT_INLINE T##4 curand_log_normal4##suffix(curandStatePhilox4_32_10* state, T mean, T deviation) { \
    const T##4 z = curand_normal4##suffix(state); \
    return {exp(mean + deviation * z.x), exp(mean + deviation * z.y), exp(mean + deviation * z.z), \
            exp(mean + deviation * z.w)}; \
  }
LT_CURAND_LOG_NORMAL4(float, ) LT_CURAND_LOG_NORMAL4(double, _double)
LT_LIBRARY_END
