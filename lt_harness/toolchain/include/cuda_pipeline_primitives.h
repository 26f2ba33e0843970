// Asynchronous copies to shared memory. On cpu they end at once.
#pragma once
#pragma clang system_header

#if defined(LT_SIM) && defined(__CUDA_ARCH__)
#define LT_CP_ASYNC(bytes) \
  asm volatile("cp.async.ca.shared.global [%0], [%1], " #bytes ", %2;" ::"l"(__cvta_generic_to_shared(to)), "l"(from), \
               "r"(uint(size - zeros)) : "memory")
__device__ LT_INLINE void __pipeline_memcpy_async(void* to, const void* from, size_t size, size_t zeros = 0) {
  if (size == 16) LT_CP_ASYNC(16);
  else if (size == 8) LT_CP_ASYNC(8);
  else if (size == 4) LT_CP_ASYNC(4);
  else lt_trap("__pipeline_memcpy_async takes 4, 8 or 16 bytes");
}
#undef LT_CP_ASYNC
__device__ LT_INLINE void __pipeline_commit() { asm volatile("cp.async.commit_group;"); }
__device__ LT_INLINE void __pipeline_wait_prior(size_t left) { asm volatile("cp.async.wait_group %0;" ::"r"(uint(left)) : "memory"); }
#else
__device__ LT_INLINE void __pipeline_memcpy_async(void* to, const void* from, size_t size, size_t zeros = 0) {
  __builtin_memcpy(to, from, size - zeros);
  __builtin_memset(static_cast<char*>(to) + (size - zeros), 0, zeros);
}
__device__ LT_INLINE void __pipeline_commit() {}
__device__ LT_INLINE void __pipeline_wait_prior(size_t) {}
#endif

namespace lt {
// Of `threads` that copy these bytes together, this is the share of one.
__device__ LT_INLINE void copy_async(void* to, const void* from, size_t bytes, unsigned rank, unsigned threads) {
  char* target = static_cast<char*>(to);
  const char* source = static_cast<const char*>(from);
#ifdef LT_SIM
  if (__isShared(to) && !__isShared(from) && ((size_t(to) | size_t(from) | bytes) & 3) == 0) {
    for (size_t at = 4 * rank; at < bytes; at += 4 * threads) __pipeline_memcpy_async(target + at, source + at, 4);
    return;
  }
#endif
  for (size_t at = rank; at < bytes; at += threads) target[at] = source[at];
}
}  // namespace lt
