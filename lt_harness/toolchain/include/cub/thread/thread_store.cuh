// CUB's stores with cache hints, which are plain stores here.
#pragma once
#pragma clang system_header

#include <cub/util_ptx.cuh>

CUB_NAMESPACE_BEGIN
enum CacheStoreModifier { STORE_DEFAULT, STORE_WB, STORE_CG, STORE_CS, STORE_WT, STORE_VOLATILE };

template <CacheStoreModifier, class To, class T> __device__ LT_INLINE void ThreadStore(To to, T value) { *to = value; }
CUB_NAMESPACE_END
