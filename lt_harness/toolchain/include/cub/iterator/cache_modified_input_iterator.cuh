// A pointer with a cache hint. CUB's own is built on Thrust.
#pragma once
#pragma clang system_header

#include <cub/thread/thread_load.cuh>
#include <cub/thread/thread_store.cuh>

LT_LIBRARY_BEGIN
CUB_NAMESPACE_BEGIN
template <CacheLoadModifier, class T, class Offset = ptrdiff_t> struct CacheModifiedInputIterator {
  using value_type = T;
  using difference_type = Offset;
  using pointer = T*;
  using reference = T;
  using iterator_category = std::random_access_iterator_tag;
  T* ptr;
  LT_INLINE CacheModifiedInputIterator(const T* first) : ptr(const_cast<T*>(first)) {}
  LT_INLINE T operator*() const { return *ptr; }
  template <class Distance> LT_INLINE T operator[](Distance n) const { return ptr[n]; }
  template <class Distance> LT_INLINE CacheModifiedInputIterator operator+(Distance n) const { return ptr + n; }
};
CUB_NAMESPACE_END
LT_LIBRARY_END
