// cuRAND's host API. As with cuBLAS, its work is named as not checked, and what it would write becomes unknown.
#pragma once
#pragma clang system_header

#include_next <curand.h>

#pragma GCC visibility push(hidden)

inline curandStatus_t curandCreateGenerator(curandGenerator_t* generator, curandRngType_t) {
  return curandStatus_t(lt::give(generator, lt::new_handle<curandGenerator_t>()));
}

#define LT_CURAND_SETTING(name) \
  template <class... Setting> curandStatus_t name(curandGenerator_t, Setting...) { return CURAND_STATUS_SUCCESS; }
LT_CURAND_SETTING(curandDestroyGenerator) LT_CURAND_SETTING(curandSetStream) LT_CURAND_SETTING(curandGenerateSeeds)
LT_CURAND_SETTING(curandSetPseudoRandomGeneratorSeed) LT_CURAND_SETTING(curandSetGeneratorOffset)
LT_CURAND_SETTING(curandSetQuasiRandomGeneratorDimensions) LT_CURAND_SETTING(curandSetGeneratorOrdering)

// The first dimension has cuRAND's vectors. Those of the others are as valid, but are drawn at random.
#define LT_DIRECTION_VECTORS(bits) \
  inline curandStatus_t curandGetDirectionVectors##bits(curandDirectionVectors##bits##_t** result, \
                                                        curandDirectionVectorSet_t) { \
    static curandDirectionVectors##bits##_t vectors[20000]; \
    for (ulong number = 0, drawn = 1; number < 20000 * bits; ++number) { \
      const ulong dimension = number / bits, bit = number % bits; \
      drawn = drawn * 48271 % 2147483647; \
      vectors[dimension][bit] = (dimension ? drawn % (2UL << min(bit, 30UL)) | 1 : 1) << (bits - 1 - bit); \
    } \
    lt::ask("not_checked", "cuRAND", __func__, nullptr); \
    return curandStatus_t(lt::give(result, vectors)); \
  }
LT_DIRECTION_VECTORS(32) LT_DIRECTION_VECTORS(64)

#define LT_CURAND_FILL(name, T) \
  template <class... Parameter> curandStatus_t name(curandGenerator_t, T* output, size_t count, Parameter...) { \
    lt::ask("not_checked", "cuRAND", #name, output, count); \
    return CURAND_STATUS_SUCCESS; \
  }
LT_CURAND_FILL(curandGenerate, unsigned)
LT_CURAND_FILL(curandGenerateUniform, float) LT_CURAND_FILL(curandGenerateUniformDouble, double)
LT_CURAND_FILL(curandGenerateNormal, float) LT_CURAND_FILL(curandGenerateNormalDouble, double)
LT_CURAND_FILL(curandGenerateLogNormal, float) LT_CURAND_FILL(curandGenerateLogNormalDouble, double)

#pragma GCC visibility pop
