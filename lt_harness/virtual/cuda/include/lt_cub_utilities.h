// CUB's helpers for host code.
#pragma once
#pragma clang system_header

#include <cub/config.cuh>

#define CubDebug(error) (cudaError_t(error))
#define CubDebugExit(error) if (CubDebug(error)) exit(1);
#define _CubLog(...) printf(__VA_ARGS__)

namespace cub {

__host__ __device__ inline cudaError_t SyncStream(cudaStream_t) { return cudaSuccess; }
inline int CurrentDevice() { return 0; }
inline int DeviceCount() { return 1; }
inline cudaError_t SmVersion(int& version, int = 0) {
  return lt::give(&version, 100 * lt::properties().major + 10 * lt::properties().minor);
}
inline cudaError_t PtxVersion(int& version, int = 0) { return SmVersion(version); }

// It keeps nothing, so an access past a block's end or after its release is seen.
struct CachingDeviceAllocator {
  template <class... Setting> CachingDeviceAllocator(Setting...) {}
  cudaError_t DeviceAllocate(void** result, size_t bytes, cudaStream_t = 0) { return cudaMalloc(result, bytes); }
  cudaError_t DeviceAllocate(int, void** result, size_t bytes, cudaStream_t = 0) { return cudaMalloc(result, bytes); }
  cudaError_t DeviceFree(void* pointer) { return cudaFree(pointer); }
  cudaError_t DeviceFree(int, void* pointer) { return cudaFree(pointer); }
  cudaError_t SetMaxCachedBytes(size_t) { return cudaSuccess; }
  cudaError_t FreeAllCached() { return cudaSuccess; }
};

}  // namespace cub
