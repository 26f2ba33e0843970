// Several elements at once: one 16-byte access on a GPU, one vector register on a CPU.
#pragma once
#include "common.cuh"

#if !defined(LT_SERIAL) || !defined(__AVX2__)
constexpr int kVectorBytes = 16;
#elif defined(__AVX512F__)
constexpr int kVectorBytes = 64;
#else
constexpr int kVectorBytes = 32;
#endif

template <class T, int kCount>
struct alignas(kSerial                   ? sizeof(T)
               : sizeof(T) * kCount > 16 ? 16
                                         : sizeof(T) * kCount) Pack {
  T lane[kCount];
};

template <class T> constexpr int kPackLanes = kVectorBytes / (kSerial ? sizeof(Math<T>) : sizeof(T));

template <class To, class From, int kCount>
DEVICE Pack<To, kCount> convert(Pack<From, kCount> from) {
  Pack<To, kCount> to;
  UNROLL
  for (int j = 0; j < kCount; ++j) to.lane[j] = To(from.lane[j]);
  return to;
}

// glibc's vector maths, called by name because the compiler finds only a few of them by itself.
#if defined(LT_SERIAL) && defined(__x86_64__) && LT_GLIBC_MINOR >= 35
#define HAS_LIBMVEC
template <class M> using Vector [[gnu::vector_size(kVectorBytes)]] = M;

#if defined(__AVX512F__)
#define LIBMVEC_F32(arguments, name) _ZGVeN16##arguments##_##name##f
#define LIBMVEC_F64(arguments, name) _ZGVeN8##arguments##_##name
#elif defined(__AVX2__)
#define LIBMVEC_F32(arguments, name) _ZGVdN8##arguments##_##name##f
#define LIBMVEC_F64(arguments, name) _ZGVdN4##arguments##_##name
#else
#define LIBMVEC_F32(arguments, name) _ZGVbN4##arguments##_##name##f
#define LIBMVEC_F64(arguments, name) _ZGVbN2##arguments##_##name
#endif

// Declares `alias` for vectors of floats and of doubles. `arguments` is v for one argument and vv for two.
#define VECTOR_ARGUMENTS_v(M) Vector<M>
#define VECTOR_ARGUMENTS_vv(M) Vector<M>, Vector<M>
#define QUOTED(text) #text
#define SYMBOL(text) __asm__(QUOTED(text))
#define FROM_LIBMVEC(alias, arguments, name)                                                     \
  Vector<float> alias(VECTOR_ARGUMENTS_##arguments(float)) SYMBOL(LIBMVEC_F32(arguments, name)); \
  Vector<double> alias(VECTOR_ARGUMENTS_##arguments(double)) SYMBOL(LIBMVEC_F64(arguments, name))

FROM_LIBMVEC(vector_exp, v, exp);
FROM_LIBMVEC(vector_log, v, log);
#endif
