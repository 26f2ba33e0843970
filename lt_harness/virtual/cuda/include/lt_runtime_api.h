// CUDA's runtime API. Work is done when it is asked for, so streams and events have nothing to wait for.
// Whatever touches memory or kernels goes to the method of that name in runtime.py.
#pragma once
#pragma clang system_header

extern "C" {
long lt_call_python(const char* name, const unsigned long* words, int count);
void lt_note_error(int error);
int lt_last_error();
}

// Hidden, so that a real CUDA runtime in the same process is never mistaken for this one.
#pragma GCC visibility push(hidden)

namespace lt {

inline thread_local cudaLaunchConfig_t pending_launch;

template <class... Argument> long ask(const char* name, Argument... arguments) {
  const unsigned long words[] = {(unsigned long)arguments..., 0};
  return lt_call_python(name, words, sizeof...(arguments));
}
inline cudaError_t noted(long error) {
  if (error) lt_note_error(error);
  return cudaError_t(error);
}
template <class... Argument> cudaError_t call(const char* name, Argument... arguments) {
  return noted(ask(name, arguments...));
}
template <class T, class Value> cudaError_t give(T* result, Value value) {
  if (result) *result = value;
  return cudaSuccess;
}
template <class Handle> Handle new_handle() {
  static unsigned long last = 0x1000;
  return Handle(__atomic_add_fetch(&last, 16, __ATOMIC_RELAXED));
}
inline cudaError_t on_device(int device) { return noted(device == 0 ? cudaSuccess : cudaErrorInvalidDevice); }

inline cudaDeviceProp& properties() {
  static cudaDeviceProp card = [] {
    cudaDeviceProp p = {};
    ask("card_name", p.name);
#define LT_FROM_CARD(property) p.property = ask("card_property", #property);
    LT_FROM_CARD(totalGlobalMem) LT_FROM_CARD(major) LT_FROM_CARD(minor) LT_FROM_CARD(multiProcessorCount)
    LT_FROM_CARD(sharedMemPerBlock) LT_FROM_CARD(sharedMemPerBlockOptin) LT_FROM_CARD(sharedMemPerMultiprocessor)
    LT_FROM_CARD(reservedSharedMemPerBlock) LT_FROM_CARD(regsPerBlock) LT_FROM_CARD(regsPerMultiprocessor)
    LT_FROM_CARD(maxThreadsPerBlock) LT_FROM_CARD(maxThreadsPerMultiProcessor) LT_FROM_CARD(maxBlocksPerMultiProcessor)
    LT_FROM_CARD(maxThreadsDim[0]) LT_FROM_CARD(maxThreadsDim[1]) LT_FROM_CARD(maxThreadsDim[2])
    LT_FROM_CARD(maxGridSize[0]) LT_FROM_CARD(maxGridSize[1]) LT_FROM_CARD(maxGridSize[2])
    LT_FROM_CARD(warpSize) LT_FROM_CARD(l2CacheSize) LT_FROM_CARD(memPitch)
    p.totalConstMem = 65536, p.textureAlignment = 512;
    p.clockRate = 1410000, p.memoryClockRate = 1593000, p.memoryBusWidth = 5120, p.asyncEngineCount = 3;
    p.concurrentKernels = p.unifiedAddressing = p.managedMemory = p.concurrentManagedAccess = 1;
    p.memoryPoolsSupported = 1;
    return p;
  }();
  return card;
}

}  // namespace lt

#define LT_NOTHING_TO_DO(name, ...) inline cudaError_t name(__VA_ARGS__) { return cudaSuccess; }
#define LT_UNSUPPORTED(name) \
  template <class... Argument> cudaError_t name(Argument&&...) { return lt::call("unsupported", #name); }

// Errors

#define LT_ERROR_NAME(name, number, text) if (error == name) return #name;
#define LT_ERROR_TEXT(name, number, text) if (error == name) return text;
inline const char* cudaGetErrorName(cudaError_t error) { LT_ERRORS(LT_ERROR_NAME) return "unrecognized error code"; }
inline const char* cudaGetErrorString(cudaError_t error) { LT_ERRORS(LT_ERROR_TEXT) return "unrecognized error code"; }
inline cudaError_t cudaPeekAtLastError() { return cudaError_t(lt_last_error()); }
inline cudaError_t cudaGetLastError() {
  const cudaError_t error = cudaPeekAtLastError();
  lt_note_error(cudaSuccess);
  return error;
}

// The device

inline cudaError_t cudaGetDeviceCount(int* count) { return lt::give(count, 1); }
inline cudaError_t cudaGetDevice(int* device) { return lt::give(device, 0); }
inline cudaError_t cudaSetDevice(int device) { return lt::on_device(device); }
inline cudaError_t cudaDriverGetVersion(int* version) { return lt::give(version, CUDART_VERSION); }
inline cudaError_t cudaRuntimeGetVersion(int* version) { return lt::give(version, CUDART_VERSION); }
inline cudaError_t cudaDeviceCanAccessPeer(int* can, int, int) { return lt::give(can, 0); }
inline cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  *properties = lt::properties();
  return lt::on_device(device);
}
inline cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
#define LT_ATTRIBUTE_VALUE(name, number, property) if (attribute == number) *value = lt::properties().property;
  LT_ATTRIBUTES(LT_ATTRIBUTE_VALUE)
  return lt::on_device(device);
}
LT_NOTHING_TO_DO(cudaDeviceSynchronize) LT_NOTHING_TO_DO(cudaThreadSynchronize) LT_NOTHING_TO_DO(cudaDeviceReset)
LT_NOTHING_TO_DO(cudaSetDeviceFlags, unsigned) LT_NOTHING_TO_DO(cudaDeviceSetLimit, cudaLimit, size_t)
LT_NOTHING_TO_DO(cudaDeviceSetCacheConfig, cudaFuncCache)
LT_NOTHING_TO_DO(cudaProfilerStart) LT_NOTHING_TO_DO(cudaProfilerStop)
LT_UNSUPPORTED(cudaDeviceEnablePeerAccess)

// Streams and events

inline cudaError_t cudaStreamCreate(cudaStream_t* stream) { return lt::give(stream, lt::new_handle<cudaStream_t>()); }
inline cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned) { return cudaStreamCreate(stream); }
inline cudaError_t cudaStreamCreateWithPriority(cudaStream_t* made, unsigned, int) { return cudaStreamCreate(made); }
inline cudaError_t cudaStreamGetPriority(cudaStream_t, int* priority) { return lt::give(priority, 0); }
inline cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  lt::give(least, 0);
  return lt::give(greatest, -5);
}
inline cudaError_t cudaStreamIsCapturing(cudaStream_t, cudaStreamCaptureStatus* status) {
  return lt::give(status, cudaStreamCaptureStatusNone);
}
inline cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus* status, ...) {
  return cudaStreamIsCapturing(stream, status);
}
#define cudaStreamGetCaptureInfo_v2 cudaStreamGetCaptureInfo
inline cudaError_t cudaLaunchHostFunc(cudaStream_t, cudaHostFn_t function, void* data) {
  function(data);
  return cudaSuccess;
}
inline cudaError_t cudaEventCreate(cudaEvent_t* event, unsigned = 0) {
  return lt::give(event, lt::new_handle<cudaEvent_t>());
}
inline cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned) { return cudaEventCreate(event); }
inline cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t, cudaEvent_t) {
  *milliseconds = 1;
  return lt::call("not_checked", "CUDA's timers", "cudaEventElapsedTime, which always says 1 ms", nullptr);
}
LT_NOTHING_TO_DO(cudaStreamDestroy, cudaStream_t) LT_NOTHING_TO_DO(cudaStreamSynchronize, cudaStream_t)
LT_NOTHING_TO_DO(cudaStreamQuery, cudaStream_t)
LT_NOTHING_TO_DO(cudaStreamWaitEvent, cudaStream_t, cudaEvent_t, unsigned = 0)
LT_NOTHING_TO_DO(cudaThreadExchangeStreamCaptureMode, cudaStreamCaptureMode*)
LT_NOTHING_TO_DO(cudaEventRecord, cudaEvent_t, cudaStream_t = 0) LT_NOTHING_TO_DO(cudaEventDestroy, cudaEvent_t)
LT_NOTHING_TO_DO(cudaEventRecordWithFlags, cudaEvent_t, cudaStream_t = 0, unsigned = 0)
LT_NOTHING_TO_DO(cudaEventQuery, cudaEvent_t) LT_NOTHING_TO_DO(cudaEventSynchronize, cudaEvent_t)
LT_UNSUPPORTED(cudaIpcGetEventHandle) LT_UNSUPPORTED(cudaIpcOpenEventHandle)
LT_UNSUPPORTED(cudaStreamBeginCapture) LT_UNSUPPORTED(cudaStreamEndCapture) LT_UNSUPPORTED(cudaGraphCreate)
LT_UNSUPPORTED(cudaGraphInstantiate) LT_UNSUPPORTED(cudaGraphLaunch) LT_UNSUPPORTED(cudaGraphDestroy)
LT_UNSUPPORTED(cudaGraphExecDestroy) LT_UNSUPPORTED(cudaGraphRetainUserObject)
LT_UNSUPPORTED(cudaUserObjectCreate) LT_UNSUPPORTED(cudaUserObjectRelease)

// Memory. CUDA has each of these for void**, and again as a template.

#define LT_ALLOCATION(name, method, ...) \
  inline cudaError_t name(void** result, size_t size, ##__VA_ARGS__) { return lt::call(method, result, size); } \
  template <class T> cudaError_t name(T** result, size_t size, ##__VA_ARGS__) { return lt::call(method, result, size); }
LT_ALLOCATION(cudaMalloc, "cudaMalloc") LT_ALLOCATION(cudaMallocAsync, "cudaMalloc", cudaStream_t)
LT_ALLOCATION(cudaMallocManaged, "cudaMallocManaged", unsigned = cudaMemAttachGlobal)
LT_ALLOCATION(cudaMallocHost, "cudaMallocHost", unsigned = 0) LT_ALLOCATION(cudaHostAlloc, "cudaMallocHost", unsigned)
template <class T> cudaError_t cudaMallocPitch(T** result, size_t* pitch, size_t width, size_t height) {
  *pitch = (width + 511) / 512 * 512;
  return cudaMalloc(result, *pitch * height);
}
inline cudaError_t cudaFree(void* pointer) { return lt::call("cudaFree", pointer); }
inline cudaError_t cudaFreeAsync(void* pointer, cudaStream_t) { return cudaFree(pointer); }
inline cudaError_t cudaFreeHost(void* pointer) { return lt::call("cudaFreeHost", pointer); }
inline cudaError_t cudaHostRegister(void* start, size_t size, unsigned) {
  return lt::call("cudaHostRegister", start, size);
}
inline cudaError_t cudaHostUnregister(void* start) { return lt::call("cudaHostUnregister", start); }
template <class T> cudaError_t cudaHostGetDevicePointer(T** result, void* host, unsigned) {
  return lt::give(result, (T*)host);
}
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
LT_NOTHING_TO_DO(cudaMemPrefetchAsync, const void*, size_t, int, cudaStream_t = 0)

inline cudaError_t cudaMemcpy(void* to, const void* from, size_t count, cudaMemcpyKind kind) {
  return lt::call("cudaMemcpy", to, from, count, kind);
}
inline cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t count, cudaMemcpyKind kind, cudaStream_t = 0) {
  return cudaMemcpy(to, from, count, kind);
}
inline cudaError_t cudaMemcpy2D(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width,
                                size_t height, cudaMemcpyKind kind, cudaStream_t = 0) {
  return lt::call("cudaMemcpy2D", to, to_pitch, from, from_pitch, width, height, kind);
}
#define cudaMemcpy2DAsync cudaMemcpy2D
inline cudaError_t cudaMemset(void* to, int byte, size_t count) {
  return lt::call("cudaMemset", to, (unsigned char)byte, count);
}
inline cudaError_t cudaMemsetAsync(void* to, int byte, size_t count, cudaStream_t = 0) {
  return cudaMemset(to, byte, count);
}

// A __device__ or __constant__ variable is named by the host's own copy of it.
inline cudaError_t cudaGetSymbolAddress(void** address, const void* symbol) {
  return lt::call("cudaGetSymbolAddress", address, symbol);
}
template <class T> cudaError_t cudaGetSymbolAddress(void** address, const T& symbol) {
  return lt::call("cudaGetSymbolAddress", address, &symbol);
}
template <class T> cudaError_t cudaGetSymbolSize(size_t* size, const T&) { return lt::give(size, sizeof(T)); }
template <class T>
cudaError_t cudaMemcpyToSymbol(const T& symbol, const void* from, size_t count, size_t offset = 0,
                               cudaMemcpyKind kind = cudaMemcpyHostToDevice, cudaStream_t = 0) {
  void* address;
  const cudaError_t error = cudaGetSymbolAddress(&address, symbol);
  return error ? error : cudaMemcpy((char*)address + offset, from, count, kind);
}
template <class T>
cudaError_t cudaMemcpyFromSymbol(void* to, const T& symbol, size_t count, size_t offset = 0,
                                 cudaMemcpyKind kind = cudaMemcpyDeviceToHost, cudaStream_t = 0) {
  void* address;
  const cudaError_t error = cudaGetSymbolAddress(&address, symbol);
  return error ? error : cudaMemcpy(to, (char*)address + offset, count, kind);
}
#define cudaMemcpyToSymbolAsync cudaMemcpyToSymbol
#define cudaMemcpyFromSymbolAsync cudaMemcpyFromSymbol

// Kernels

template <class Kernel> cudaError_t cudaFuncSetAttribute(Kernel* kernel, cudaFuncAttribute attribute, int value) {
  if (attribute != cudaFuncAttributeMaxDynamicSharedMemorySize) return cudaSuccess;
  return lt::call("cudaFuncSetAttribute", kernel, value);
}
template <class Kernel> cudaError_t cudaFuncSetCacheConfig(Kernel*, cudaFuncCache) { return cudaSuccess; }
template <class Kernel> cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, Kernel* kernel) {
  const cudaDeviceProp& card = lt::properties();
  const int architecture = 10 * card.major + card.minor, registers = 32;  // the most that never limit occupancy
  *attributes = {size_t(lt::ask("static_shared_bytes", kernel)), 0, 0, int(lt::ask("most_threads", kernel)), registers,
                 architecture, architecture, int(lt::ask("most_dynamic_shared_bytes", kernel))};
  return cudaSuccess;
}
template <class Kernel>
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, Kernel kernel, int threads, size_t shared,
                                                          unsigned = 0) {
  return lt::give(blocks, lt::ask("resident_blocks", kernel, threads, shared));
}
#define cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags cudaOccupancyMaxActiveBlocksPerMultiprocessor
template <class Kernel>
cudaError_t cudaOccupancyMaxPotentialBlockSize(int* blocks, int* threads, Kernel kernel, size_t shared = 0,
                                               int most_threads = 0) {
  const cudaDeviceProp& card = lt::properties();
  const int allowed = lt::ask("most_threads", kernel);
  *threads = most_threads ? min(most_threads, allowed) : allowed;
  return lt::give(blocks, card.multiProcessorCount * lt::ask("resident_blocks", kernel, *threads, shared));
}

// clang turns <<<>>> and the registration of a file's kernels into calls of these.
#define LT_FOR_CLANG inline __attribute__((used))
extern "C" {
LT_FOR_CLANG cudaError_t cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** arguments,
                                          size_t shared = 0, cudaStream_t = 0) {
  return lt::call("cudaLaunchKernel", kernel, grid.x, grid.y, grid.z, block.x, block.y, block.z, shared, arguments);
}
LT_FOR_CLANG unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared = 0, cudaStream_t stream = 0) {
  lt::pending_launch = {grid, block, shared, stream};
  return 0;
}
LT_FOR_CLANG unsigned __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared, cudaStream_t* stream) {
  const cudaLaunchConfig_t& launch = lt::pending_launch;
  *grid = launch.gridDim, *block = launch.blockDim, *shared = launch.dynamicSmemBytes, *stream = launch.stream;
  return 0;
}
LT_FOR_CLANG void* __cudaRegisterFatBinary(void** wrapper) { return wrapper[1]; }  // the device code itself
LT_FOR_CLANG void __cudaRegisterFatBinaryEnd(void*) {}
LT_FOR_CLANG void __cudaUnregisterFatBinary(void*) {}
LT_FOR_CLANG int __cudaRegisterFunction(void* code, void* kernel, char* name, char*, int, void*, void*, void*, void*,
                                        void*) {
  return lt::ask("register_kernel", code, kernel, name);
}
LT_FOR_CLANG void __cudaRegisterVar(void* code, void* variable, char* name, char*, int, size_t, int, int) {
  lt::ask("register_variable", code, variable, name);
}
}

template <class Kernel>
cudaError_t cudaLaunchKernel(Kernel* kernel, dim3 grid, dim3 block, void** arguments, size_t shared = 0,
                             cudaStream_t stream = 0) {
  return cudaLaunchKernel((const void*)kernel, grid, block, arguments, shared, stream);
}
template <class... Parameter, class... Argument>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* launch, void (*kernel)(Parameter...), Argument&&... given) {
  for (unsigned i = 0; i < launch->numAttrs; ++i) {
    if (launch->attrs[i].id == cudaLaunchAttributeClusterDimension) return lt::call("unsupported", "clusters");
  }
  return [&](Parameter... converted) {
    void* arguments[] = {(void*)&converted..., nullptr};
    return cudaLaunchKernel(kernel, launch->gridDim, launch->blockDim, arguments, launch->dynamicSmemBytes);
  }(std::forward<Argument>(given)...);
}
LT_UNSUPPORTED(cudaLaunchCooperativeKernel)

#pragma GCC visibility pop
