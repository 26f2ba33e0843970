// cuRAND's Sobol generators.
#pragma once
#pragma clang system_header

#include <curand.h>

#define LT_SOBOL(bits, Word, Offset) \
  typedef struct curandStateSobol##bits { \
    Word i, x, c, direction_vectors[bits]; \
  } curandStateSobol##bits##_t; \
  LT_INLINE void skipahead(Offset draws, curandStateSobol##bits* state) { \
    state->i += draws, state->x = state->c; \
    const Word gray = state->i ^ state->i >> 1; \
    for (int bit = 0; bit < bits; ++bit) state->x ^= gray >> bit & 1 ? state->direction_vectors[bit] : 0; \
  } \
  LT_INLINE void curand_init(const Word* vectors, Offset offset, curandStateSobol##bits* state) { \
    state->i = state->c = 0; \
    for (int bit = 0; bit < bits; ++bit) state->direction_vectors[bit] = vectors[bit]; \
    skipahead(offset, state); \
  } \
  LT_INLINE Word curand(curandStateSobol##bits* state) { \
    const Word drawn = state->x; \
    state->x ^= state->direction_vectors[__builtin_ctzll(++state->i | 1ULL << (bits - 1))]; \
    return drawn; \
  } \
  LT_INLINE double curand_uniform_double(curandStateSobol##bits* state) { \
    return (curand(state) >> (bits - 32)) * 0x1p-32 + 0x1p-33; \
  } \
  LT_INLINE float curand_uniform(curandStateSobol##bits* state) { return curand_uniform_double(state); } \
  LT_INLINE double curand_normal_double(curandStateSobol##bits* state) { return normcdfinv(curand_uniform_double(state)); } \
  LT_INLINE float curand_normal(curandStateSobol##bits* state) { return curand_normal_double(state); }

LT_LIBRARY_BEGIN
LT_SOBOL(32, uint, uint) LT_SOBOL(64, unsigned long long, unsigned long long)
LT_LIBRARY_END
