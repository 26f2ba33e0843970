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

inline CUresult cuMemcpy2D(const CUDA_MEMCPY2D* copy) {
  const auto rows_of = [](CUmemorytype type, const void* host, CUdeviceptr device, CUarray array, size_t pitch) {
    if (type == CU_MEMORYTYPE_ARRAY) return cudaArray_t(array)->rows;
    return cudaPitchedPtr{type == CU_MEMORYTYPE_HOST ? const_cast<void*>(host) : (void*)device, pitch};
  };
  const auto to = rows_of(copy->dstMemoryType, copy->dstHost, copy->dstDevice, copy->dstArray, copy->dstPitch);
  const auto from = rows_of(copy->srcMemoryType, copy->srcHost, copy->srcDevice, copy->srcArray, copy->srcPitch);
  const int kind = (copy->dstMemoryType != CU_MEMORYTYPE_HOST) + 2 * (copy->srcMemoryType != CU_MEMORYTYPE_HOST);
  const bool is_unified = copy->dstMemoryType == CU_MEMORYTYPE_UNIFIED || copy->srcMemoryType == CU_MEMORYTYPE_UNIFIED;
  return lt::as_driver([&] {
    return cudaMemcpy2D(lt::within(to, copy->dstXInBytes, copy->dstY), to.pitch,
                        lt::within(from, copy->srcXInBytes, copy->srcY), from.pitch, copy->WidthInBytes, copy->Height,
                        is_unified ? cudaMemcpyDefault : cudaMemcpyKind(kind));
  });
}

// Arrays, and textures over them

inline CUresult cuArrayCreate(CUarray* made, const CUDA_ARRAY_DESCRIPTOR* array) {
  const int format = array->Format, channels = array->NumChannels;
  if (format > CU_AD_FORMAT_FLOAT) return CUresult(lt::ask("unsupported", "this format of an array"));
  const bool is_float = format >= CU_AD_FORMAT_HALF, is_signed = format >= CU_AD_FORMAT_SIGNED_INT8;
  const int bits = is_float ? format : 8 << (format - (is_signed ? CU_AD_FORMAT_SIGNED_INT8 : CU_AD_FORMAT_UNSIGNED_INT8));
  const cudaChannelFormatDesc texel = {
      bits, bits * (channels > 1), bits * (channels > 2), bits * (channels > 3),
      is_float ? cudaChannelFormatKindFloat : is_signed ? cudaChannelFormatKindSigned : cudaChannelFormatKindUnsigned};
  return lt::as_driver([&] { return cudaMallocArray((cudaArray_t*)made, &texel, array->Width, array->Height); });
}
LT_DRIVER(cuArrayDestroy, (CUarray array), cudaFreeArray(cudaArray_t(array)))
inline CUresult cuTexObjectCreate(CUtexObject* made, const CUDA_RESOURCE_DESC* resource, const CUDA_TEXTURE_DESC* given,
                                  const CUDA_RESOURCE_VIEW_DESC* view) {
  if (view || resource->resType != CU_RESOURCE_TYPE_ARRAY) {
    return CUresult(lt::ask("unsupported", "cuTexObjectCreate for anything but a whole array"));
  }
  cudaTextureDesc reading = {};
  memcpy(reading.addressMode, given->addressMode, sizeof reading.addressMode);
  memcpy(reading.borderColor, given->borderColor, sizeof reading.borderColor);
  reading.filterMode = cudaTextureFilterMode(given->filterMode), reading.sRGB = given->flags & CU_TRSF_SRGB;
  reading.normalizedCoords = (given->flags & CU_TRSF_NORMALIZED_COORDINATES) != 0;
  const cudaResourceDesc array = {cudaResourceTypeArray, {{cudaArray_t(resource->res.array.hArray)}}};
  return lt::as_driver([&] { return lt::make_texture(made, array, reading); });
}
LT_DRIVER(cuTexObjectDestroy, (CUtexObject texture), cudaDestroyTextureObject(texture))

// Modules, which module_calls.py loads, and their kernels

LT_DRIVER(cuModuleLoad, (CUmodule* made, const char* file), lt::call("cuModuleLoad", made, file))
LT_DRIVER(cuModuleLoadData, (CUmodule* made, const void* image), lt::call("cuModuleLoadData", made, image))
inline CUresult cuModuleLoadFatBinary(CUmodule* made, const void* image) { return cuModuleLoadData(made, image); }
inline CUresult cuModuleLoadDataEx(CUmodule* made, const void* image, unsigned, CUjit_option*, void**) {
  return cuModuleLoadData(made, image);
}
LT_DRIVER(cuModuleUnload, (CUmodule), cudaSuccess)
LT_DRIVER(cuModuleGetFunction, (CUfunction* kernel, CUmodule module, const char* name),
          lt::call("cuModuleGetFunction", kernel, module, name))
inline CUresult cuModuleGetGlobal(CUdeviceptr* address, size_t* bytes, CUmodule module, const char* name) {
  CUdeviceptr found = 0;
  const long error = lt::ask("cuModuleGetGlobal", &found, module, name);
  lt::give(address, found), lt::give(bytes, lt::ask("allocation_bytes", found));
  return CUresult(error);
}
LT_DRIVER(cuFuncSetAttribute, (CUfunction kernel, CUfunction_attribute attribute, int value),
          cudaFuncSetAttribute((const void*)kernel, cudaFuncAttribute(attribute), value))
LT_DRIVER(cuFuncSetCacheConfig, (CUfunction, CUfunc_cache), cudaSuccess)
LT_DRIVER(cuOccupancyMaxActiveBlocksPerMultiprocessor, (int* blocks, CUfunction kernel, int threads, size_t shared),
          lt::give(blocks, lt::ask("resident_blocks", kernel, threads, shared)))
inline CUresult cuOccupancyMaxPotentialBlockSize(int* blocks, int* threads, CUfunction kernel,
                                                 CUoccupancyB2DSize shared_for, size_t shared, int most_threads) {
  const int allowed = lt::ask("most_threads", kernel);
  *blocks = *threads = 0;
  for (int size = most_threads ? min(most_threads, allowed) : allowed; size > 0; size = (size - 1) / 32 * 32) {
    const int resident = lt::ask("resident_blocks", kernel, size, shared_for ? shared_for(size) : shared);
    const int all = resident * lt::properties().multiProcessorCount;
    if (all * size > *blocks * *threads) *blocks = all, *threads = size;
  }
  return CUDA_SUCCESS;
}
LT_DRIVER(cuLaunchKernel, (CUfunction kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                           unsigned block_y, unsigned block_z, unsigned shared, CUstream stream, void** arguments,
                           void** extra),
          extra ? lt::call("unsupported", "cuLaunchKernel with its arguments in one buffer")
                : cudaLaunchKernel((const void*)kernel, {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, arguments,
                                   shared, stream))

// Streams and events

LT_DRIVER(cuStreamCreate, (CUstream* stream, unsigned), cudaStreamCreate(stream))
LT_DRIVER(cuStreamWaitEvent, (CUstream stream, CUevent event, unsigned), cudaStreamWaitEvent(stream, event))
LT_DRIVER(cuStreamDestroy, (CUstream), cudaSuccess) LT_DRIVER(cuStreamSynchronize, (CUstream), cudaSuccess)
LT_DRIVER(cuEventCreate, (CUevent* event, unsigned), cudaEventCreate(event))
LT_DRIVER(cuEventRecord, (CUevent event, CUstream stream), cudaEventRecord(event, stream))
LT_DRIVER(cuEventElapsedTime, (float* time, CUevent start, CUevent end), cudaEventElapsedTime(time, start, end))
LT_DRIVER(cuEventDestroy, (CUevent), cudaSuccess) LT_DRIVER(cuEventSynchronize, (CUevent), cudaSuccess)

#pragma GCC visibility pop
