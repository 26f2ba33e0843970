// Philox4x32-10, from Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3" (2011).
// Sums and products are made in 64 bits and then masked. So nothing here wraps, and any wrap that sim sees is the caller's.
#pragma once
#pragma clang system_header

#include <cuda_runtime.h>

// Kernels allocate states and reach into them, so the size and the names are cuRAND's.
struct curandStatePhilox4_32_10 {
  uint4 ctr;     // the block of four draws in x and y, and the subsequence in z and w
  uint4 output;  // that block
  uint2 key;
  uint STATE;  // how many of its draws are spent
  int boxmuller_flag, boxmuller_flag_double;
  float boxmuller_extra;
  double boxmuller_extra_double;
};
typedef curandStatePhilox4_32_10 curandStatePhilox4_32_10_t;

LT_LIBRARY_BEGIN
namespace lt::random {
LT_INLINE uint low(ulong wide) { return wide & 0xffffffff; }
LT_INLINE uint high(ulong wide) { return wide >> 32; }

// Adds to the number that two words hold, and returns the carry.
LT_INLINE uint add(uint& low_word, uint& high_word, ulong amount) {
  const ulong lower = ulong(low_word) + low(amount), upper = ulong(high_word) + high(amount) + high(lower);
  low_word = low(lower);
  high_word = low(upper);
  return high(upper);
}
}  // namespace lt::random

LT_INLINE uint4 curand_Philox4x32_10(uint4 counter, uint2 key) {
  using lt::random::high, lt::random::low;
  for (int round = 0; round < 10; ++round) {
    const ulong first = counter.x * 0xd2511f53ul, second = counter.z * 0xcd9e8d57ul;
    counter = {high(second) ^ counter.y ^ key.x, low(second), high(first) ^ counter.w ^ key.y, low(first)};
    key = {low(key.x + 0x9e3779b9ul), low(key.y + 0xbb67ae85ul)};
  }
  return counter;
}

LT_INLINE void Philox_State_Incr_hi(curandStatePhilox4_32_10* state, unsigned long long subsequences) {
  lt::random::add(state->ctr.z, state->ctr.w, subsequences);
}

LT_INLINE void Philox_State_Incr(curandStatePhilox4_32_10* state, unsigned long long blocks = 1) {
  if (lt::random::add(state->ctr.x, state->ctr.y, blocks)) Philox_State_Incr_hi(state, 1);
}
LT_LIBRARY_END
