// Copies that the threads of a group make together.
#pragma once
#pragma clang system_header

#include <cooperative_groups.h>
#include <cuda_pipeline_primitives.h>

namespace cooperative_groups {

template <class Group, class T, class Size>
__device__ LT_INLINE void memcpy_async(const Group& group, T* to, const T* from, const Size& bytes) {
  lt::copy_async(to, from, bytes, group.thread_rank(), group.size());
  __pipeline_commit();
}
template <class Group, class T, class Room, class Count>
__device__ LT_INLINE void memcpy_async(const Group& group, T* to, const Room& room, const T* from, const Count& count) {
  memcpy_async(group, to, from, min(size_t(room), size_t(count)) * sizeof(T));
}
template <unsigned Left, class Group> __device__ LT_INLINE void wait_prior(const Group& group) {
  __pipeline_wait_prior(Left), group.sync();
}
template <class Group> __device__ LT_INLINE void wait(const Group& group) { wait_prior<0>(group); }

}  // namespace cooperative_groups
