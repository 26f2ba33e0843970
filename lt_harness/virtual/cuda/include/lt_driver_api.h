// <cuda.h>: the driver's calls, in terms of the runtime's. The two give their errors and attributes the same numbers.
#pragma once
#pragma clang system_header

#pragma GCC visibility push(hidden)

#pragma push_macro("CUDA_VERSION")
#undef CUDA_VERSION
#include <lt_nvidia/cuda.h>
#pragma pop_macro("CUDA_VERSION")

namespace lt {
// The driver has no last error, so the runtime's stays as it was.
template <class Call> CUresult as_driver(Call call) {
  const int before = lt_last_error();
  const cudaError_t error = call();
  lt_note_error(before);
  return CUresult(error);
}
inline CUcontext the_context() { return CUcontext(0x10); }
inline const char* driver_error_name(CUresult error) {
  LT_DRIVER_ERRORS(LT_ERROR_NAME)
  return nullptr;
}
}  // namespace lt

#define LT_DRIVER(name, parameters, ...) \
  inline CUresult name parameters { return lt::as_driver([&] { return __VA_ARGS__; }); }

LT_DRIVER(cuInit, (unsigned), cudaSuccess)
LT_DRIVER(cuDriverGetVersion, (int* version), cudaDriverGetVersion(version))
inline CUresult cuGetErrorName(CUresult error, const char** name) {
  *name = lt::driver_error_name(error);
  return *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}
inline CUresult cuGetErrorString(CUresult error, const char** text) { return cuGetErrorName(error, text); }

// The device and its one context

LT_DRIVER(cuDeviceGetCount, (int* count), cudaGetDeviceCount(count))
LT_DRIVER(cuDeviceGet, (CUdevice* device, int number), lt::give(device, number), lt::on_device(number))
LT_DRIVER(cuDeviceGetName, (char* name, int length, CUdevice device),
          snprintf(name, length, "%s", lt::properties().name), lt::on_device(device))
LT_DRIVER(cuDeviceTotalMem, (size_t* bytes, CUdevice), lt::give(bytes, lt::properties().totalGlobalMem))
LT_DRIVER(cuDeviceGetAttribute, (int* value, CUdevice_attribute attribute, CUdevice device),
          cudaDeviceGetAttribute(value, cudaDeviceAttr(attribute), device))
LT_DRIVER(cuDeviceCanAccessPeer, (int* can, CUdevice, CUdevice), lt::give(can, 0))
LT_DRIVER(cuDevicePrimaryCtxRetain, (CUcontext* context, CUdevice), lt::give(context, lt::the_context()))
LT_DRIVER(cuDevicePrimaryCtxRelease, (CUdevice), cudaSuccess)
LT_DRIVER(cuDevicePrimaryCtxGetState, (CUdevice, unsigned* flags, int* is_active),
          lt::give(flags, 0), lt::give(is_active, 1))
LT_DRIVER(cuCtxCreate, (CUcontext* context, unsigned, CUdevice), lt::give(context, lt::the_context()))
LT_DRIVER(cuCtxCreate, (CUcontext* context, const void*, unsigned, CUdevice),  // as CUDA 13 has it
          lt::give(context, lt::the_context()))
LT_DRIVER(cuCtxGetCurrent, (CUcontext* context), lt::give(context, lt::the_context()))
LT_DRIVER(cuCtxPopCurrent, (CUcontext* context), lt::give(context, lt::the_context()))
LT_DRIVER(cuCtxGetDevice, (CUdevice* device), cudaGetDevice(device))
LT_DRIVER(cuCtxGetApiVersion, (CUcontext, unsigned* version), lt::give(version, 3020))
LT_DRIVER(cuCtxSetCurrent, (CUcontext), cudaSuccess) LT_DRIVER(cuCtxPushCurrent, (CUcontext), cudaSuccess)
LT_DRIVER(cuCtxDestroy, (CUcontext), cudaSuccess) LT_DRIVER(cuCtxSynchronize, (), cudaSuccess)

// Memory

LT_DRIVER(cuMemAlloc, (CUdeviceptr* result, size_t size), cudaMalloc((void**)result, size))
LT_DRIVER(cuMemAllocManaged, (CUdeviceptr* result, size_t size, unsigned), cudaMallocManaged((void**)result, size))
LT_DRIVER(cuMemAllocPitch, (CUdeviceptr* result, size_t* pitch, size_t width, size_t height, unsigned),
          cudaMallocPitch((void**)result, pitch, width, height))
LT_DRIVER(cuMemFree, (CUdeviceptr pointer), cudaFree((void*)pointer))
LT_DRIVER(cuMemAllocHost, (void** result, size_t size), cudaMallocHost(result, size))
LT_DRIVER(cuMemHostAlloc, (void** result, size_t size, unsigned), cudaMallocHost(result, size))
LT_DRIVER(cuMemFreeHost, (void* pointer), cudaFreeHost(pointer))
LT_DRIVER(cuMemGetInfo, (size_t* free, size_t* total), cudaMemGetInfo(free, total))
#define LT_DRIVER_COPY(name, async_name, To, From, kind) \
  LT_DRIVER(name, (To to, From from, size_t count), cudaMemcpy((void*)to, (const void*)from, count, kind)) \
  LT_DRIVER(async_name, (To to, From from, size_t count, CUstream stream), \
            cudaMemcpyAsync((void*)to, (const void*)from, count, kind, stream))
LT_DRIVER_COPY(cuMemcpy, cuMemcpyAsync, CUdeviceptr, CUdeviceptr, cudaMemcpyDefault)
LT_DRIVER_COPY(cuMemcpyHtoD, cuMemcpyHtoDAsync, CUdeviceptr, const void*, cudaMemcpyHostToDevice)
LT_DRIVER_COPY(cuMemcpyDtoH, cuMemcpyDtoHAsync, void*, CUdeviceptr, cudaMemcpyDeviceToHost)
LT_DRIVER_COPY(cuMemcpyDtoD, cuMemcpyDtoDAsync, CUdeviceptr, CUdeviceptr, cudaMemcpyDeviceToDevice)
#define LT_DRIVER_FILL(name, async_name, T) \
  LT_DRIVER(async_name, (CUdeviceptr to, T value, size_t count, CUstream stream), \
            lt::call("fill", #name, to, &value, sizeof(T), count, stream)) \
  inline CUresult name(CUdeviceptr to, T value, size_t count) { return async_name(to, value, count, nullptr); }
LT_DRIVER_FILL(cuMemsetD8, cuMemsetD8Async, unsigned char) LT_DRIVER_FILL(cuMemsetD16, cuMemsetD16Async, ushort)
LT_DRIVER_FILL(cuMemsetD32, cuMemsetD32Async, unsigned)

// Streams and events

LT_DRIVER(cuStreamCreate, (CUstream* stream, unsigned), cudaStreamCreate(stream))
LT_DRIVER(cuStreamWaitEvent, (CUstream stream, CUevent event, unsigned), cudaStreamWaitEvent(stream, event))
LT_DRIVER(cuStreamDestroy, (CUstream), cudaSuccess) LT_DRIVER(cuStreamSynchronize, (CUstream), cudaSuccess)
LT_DRIVER(cuEventCreate, (CUevent* event, unsigned), cudaEventCreate(event))
LT_DRIVER(cuEventRecord, (CUevent event, CUstream stream), cudaEventRecord(event, stream))
LT_DRIVER(cuEventElapsedTime, (float* time, CUevent start, CUevent end), cudaEventElapsedTime(time, start, end))
LT_DRIVER(cuEventDestroy, (CUevent), cudaSuccess) LT_DRIVER(cuEventSynchronize, (CUevent), cudaSuccess)

#pragma GCC visibility pop
