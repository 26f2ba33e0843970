// CUB's loads with cache hints, which are plain loads here.
#pragma once
#pragma clang system_header

#include <cub/util_ptx.cuh>

CUB_NAMESPACE_BEGIN
enum CacheLoadModifier { LOAD_DEFAULT, LOAD_CA, LOAD_CG, LOAD_CS, LOAD_CV, LOAD_LDG, LOAD_VOLATILE };

template <CacheLoadModifier, class From> __device__ LT_INLINE detail::value_t<From> ThreadLoad(From from) {
  return *from;
}
CUB_NAMESPACE_END
