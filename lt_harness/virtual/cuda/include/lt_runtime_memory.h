// The runtime's allocations and copies, which memory_calls.py answers.
#pragma once
#pragma clang system_header

inline cudaError_t cudaMalloc(void** result, size_t size) { return lt::call("cudaMalloc", result, size); }
inline cudaError_t cudaMallocAsync(void** result, size_t size, cudaStream_t) { return cudaMalloc(result, size); }
inline cudaError_t cudaMallocManaged(void** result, size_t size, unsigned) {
  return lt::call("cudaMallocManaged", result, size);
}
inline cudaError_t cudaMallocPitch(void** result, size_t* pitch, size_t width, size_t height) {
  *pitch = (width + 511) / 512 * 512;
  return cudaMalloc(result, *pitch * height);
}
inline cudaError_t cudaMalloc3D(cudaPitchedPtr* result, cudaExtent extent) {
  result->xsize = extent.width, result->ysize = extent.height;
  return cudaMallocPitch(&result->ptr, &result->pitch, extent.width, extent.height * extent.depth);
}
inline cudaError_t cudaFree(void* pointer) { return lt::call("cudaFree", pointer); }
inline cudaError_t cudaFreeAsync(void* pointer, cudaStream_t stream) {
  return lt::ask("graph_of", stream) ? cudaSuccess : cudaFree(pointer);  // each launch of the graph needs it again
}

inline cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps*) {
  return lt::give(pool, lt::new_handle<cudaMemPool_t>());
}
inline cudaError_t cudaDeviceGetDefaultMemPool(cudaMemPool_t* pool, int) { return lt::give(pool, cudaMemPool_t(1)); }
inline cudaError_t cudaDeviceGetMemPool(cudaMemPool_t* pool, int) { return cudaDeviceGetDefaultMemPool(pool, 0); }
inline cudaError_t cudaMallocFromPoolAsync(void** result, size_t size, cudaMemPool_t, cudaStream_t) {
  return cudaMalloc(result, size);
}
LT_NOTHING_TO_DO(cudaMemPoolSetAttribute, cudaMemPool_t, cudaMemPoolAttr, void*)
LT_NOTHING_TO_DO(cudaMemPoolTrimTo, cudaMemPool_t, size_t) LT_NOTHING_TO_DO(cudaMemPoolDestroy, cudaMemPool_t)
LT_NOTHING_TO_DO(cudaDeviceSetMemPool, int, cudaMemPool_t)

inline cudaError_t cudaMallocHost(void** result, size_t size) { return lt::call("cudaMallocHost", result, size); }
inline cudaError_t cudaHostAlloc(void** result, size_t size, unsigned) { return cudaMallocHost(result, size); }
inline cudaError_t cudaFreeHost(void* pointer) { return lt::call("cudaFreeHost", pointer); }
inline cudaError_t cudaHostRegister(void* start, size_t size, unsigned) {
  return lt::call("cudaHostRegister", start, size);
}
inline cudaError_t cudaHostUnregister(void* start) { return lt::call("cudaHostUnregister", start); }
inline cudaError_t cudaHostGetDevicePointer(void** result, void* host, unsigned) { return lt::give(result, host); }

inline cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  lt::give(free, lt::ask("free_bytes"));
  return lt::give(total, lt::properties().totalGlobalMem);
}
inline cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* pointer) {
  const auto type = cudaMemoryType(lt::ask("memory_type", pointer));
  void* same = const_cast<void*>(pointer);
  *attributes = {type, 0, type ? same : nullptr, type == cudaMemoryTypeDevice ? nullptr : same};
  return cudaSuccess;
}
LT_NOTHING_TO_DO(cudaMemAdvise, const void*, size_t, cudaMemoryAdvise, int)
LT_NOTHING_TO_DO(cudaMemAdvise_v2, const void*, size_t, cudaMemoryAdvise, cudaMemLocation)
LT_NOTHING_TO_DO(cudaMemPrefetchAsync, const void*, size_t, int, cudaStream_t)
LT_NOTHING_TO_DO(cudaMemPrefetchAsync_v2, const void*, size_t, cudaMemLocation, unsigned, cudaStream_t)

inline cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t count, cudaMemcpyKind kind, cudaStream_t stream) {
  return lt::call("cudaMemcpy", to, from, count, kind, stream);
}
inline cudaError_t cudaMemcpy(void* to, const void* from, size_t count, cudaMemcpyKind kind) {
  return cudaMemcpyAsync(to, from, count, kind);
}
inline cudaError_t cudaMemcpyPeerAsync(void* to, int, const void* from, int, size_t count, cudaStream_t stream) {
  return cudaMemcpyAsync(to, from, count, cudaMemcpyDeviceToDevice, stream);
}
inline cudaError_t cudaMemcpyPeer(void* to, int, const void* from, int, size_t count) {
  return cudaMemcpy(to, from, count, cudaMemcpyDeviceToDevice);
}
inline cudaError_t cudaMemcpy2DAsync(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width,
                                     size_t height, cudaMemcpyKind kind, cudaStream_t stream) {
  return lt::call("cudaMemcpy2D", to, to_pitch, from, from_pitch, width, height, kind, stream);
}
inline cudaError_t cudaMemcpy2D(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width,
                                size_t height, cudaMemcpyKind kind) {
  return cudaMemcpy2DAsync(to, to_pitch, from, from_pitch, width, height, kind);
}
inline cudaError_t cudaMemsetAsync(void* to, int byte, size_t count, cudaStream_t stream) {
  return lt::call("cudaMemset", to, (unsigned char)byte, count, stream);
}
inline cudaError_t cudaMemset(void* to, int byte, size_t count) { return cudaMemsetAsync(to, byte, count); }
inline cudaError_t cudaMemset2DAsync(void* to, size_t pitch, int byte, size_t width, size_t height,
                                     cudaStream_t stream) {
  return lt::call("cudaMemset2D", to, pitch, (unsigned char)byte, width, height, stream);
}
inline cudaError_t cudaMemset2D(void* to, size_t pitch, int byte, size_t width, size_t height) {
  return cudaMemset2DAsync(to, pitch, byte, width, height);
}

// A __device__ or __constant__ variable is named by the host's own copy of it.
inline cudaError_t cudaGetSymbolAddress(void** address, const void* symbol) {
  return lt::call("cudaGetSymbolAddress", address, symbol);
}
inline cudaError_t cudaGetSymbolSize(size_t* size, const void* symbol) {
  void* address;
  const cudaError_t error = cudaGetSymbolAddress(&address, symbol);
  return error ? error : lt::give(size, lt::ask("allocation_bytes", address));
}
inline cudaError_t cudaMemcpyToSymbolAsync(const void* symbol, const void* from, size_t count, size_t offset,
                                           cudaMemcpyKind kind, cudaStream_t stream) {
  void* address;
  const cudaError_t error = cudaGetSymbolAddress(&address, symbol);
  return error ? error : cudaMemcpyAsync((char*)address + offset, from, count, kind, stream);
}
inline cudaError_t cudaMemcpyFromSymbolAsync(void* to, const void* symbol, size_t count, size_t offset,
                                             cudaMemcpyKind kind, cudaStream_t stream) {
  void* address;
  const cudaError_t error = cudaGetSymbolAddress(&address, symbol);
  return error ? error : cudaMemcpyAsync(to, (char*)address + offset, count, kind, stream);
}
inline cudaError_t cudaMemcpyToSymbol(const void* symbol, const void* from, size_t count, size_t offset,
                                      cudaMemcpyKind kind) {
  return cudaMemcpyToSymbolAsync(symbol, from, count, offset, kind);
}
inline cudaError_t cudaMemcpyFromSymbol(void* to, const void* symbol, size_t count, size_t offset, cudaMemcpyKind kind) {
  return cudaMemcpyFromSymbolAsync(to, symbol, count, offset, kind);
}
