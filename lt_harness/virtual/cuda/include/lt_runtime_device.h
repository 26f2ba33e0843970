// What CUDA's runtime says of the one device.
#pragma once
#pragma clang system_header

namespace lt {

inline cudaError_t on_device(int device) { return noted(device == 0 ? cudaSuccess : cudaErrorInvalidDevice); }

// A feature that is not set here is one that the virtual GPU lacks.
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
    p.totalConstMem = 65536, p.textureAlignment = p.surfaceAlignment = 512, p.texturePitchAlignment = 32;
    p.clockRate = 1410000, p.memoryClockRate = 1593000, p.memoryBusWidth = 5120, p.asyncEngineCount = 3;
    p.persistingL2CacheMaxSize = p.l2CacheSize / 2, p.accessPolicyMaxWindowSize = 134213632;
    p.maxTexture1D = p.maxTexture2D[0] = 131072, p.maxTexture2D[1] = 65536, p.maxTexture1DLinear = 1 << 28;
    p.maxTexture3D[0] = p.maxTexture3D[1] = p.maxTexture3D[2] = 16384;
    p.concurrentKernels = p.deviceOverlap = p.unifiedAddressing = p.managedMemory = p.concurrentManagedAccess = 1;
    p.memoryPoolsSupported = p.canMapHostMemory = p.hostRegisterSupported = p.canUseHostPointerForRegisteredMem = 1;
    p.cooperativeLaunch = p.streamPrioritiesSupported = p.globalL1CacheSupported = p.localL1CacheSupported = 1;
    p.computePreemptionSupported = 1;
    return p;
  }();
  return card;
}

// The driver's attributes have the same numbers.
inline int attribute(int which) {
  const cudaDeviceProp& p = properties();
  switch (which) {
#define LT_ATTRIBUTE(name, property) case cudaDevAttr##name: return p.property;
#define LT_AXES(name, property) \
  LT_ATTRIBUTE(name##X, property[0]) LT_ATTRIBUTE(name##Y, property[1]) LT_ATTRIBUTE(name##Z, property[2])
    LT_AXES(MaxBlockDim, maxThreadsDim) LT_AXES(MaxGridDim, maxGridSize)
    LT_ATTRIBUTE(MaxThreadsPerBlock, maxThreadsPerBlock) LT_ATTRIBUTE(WarpSize, warpSize)
    LT_ATTRIBUTE(MaxSharedMemoryPerBlock, sharedMemPerBlock) LT_ATTRIBUTE(TotalConstantMemory, totalConstMem)
    LT_ATTRIBUTE(MaxSharedMemoryPerBlockOptin, sharedMemPerBlockOptin) LT_ATTRIBUTE(MaxPitch, memPitch)
    LT_ATTRIBUTE(MaxSharedMemoryPerMultiprocessor, sharedMemPerMultiprocessor)
    LT_ATTRIBUTE(ReservedSharedMemoryPerBlock, reservedSharedMemPerBlock)
    LT_ATTRIBUTE(MaxRegistersPerBlock, regsPerBlock) LT_ATTRIBUTE(MaxRegistersPerMultiprocessor, regsPerMultiprocessor)
    LT_ATTRIBUTE(MultiProcessorCount, multiProcessorCount) LT_ATTRIBUTE(L2CacheSize, l2CacheSize)
    LT_ATTRIBUTE(MaxThreadsPerMultiProcessor, maxThreadsPerMultiProcessor)
    LT_ATTRIBUTE(MaxBlocksPerMultiprocessor, maxBlocksPerMultiProcessor)
    LT_ATTRIBUTE(ComputeCapabilityMajor, major) LT_ATTRIBUTE(ComputeCapabilityMinor, minor)
    LT_ATTRIBUTE(ClockRate, clockRate) LT_ATTRIBUTE(MemoryClockRate, memoryClockRate)
    LT_ATTRIBUTE(GlobalMemoryBusWidth, memoryBusWidth) LT_ATTRIBUTE(AsyncEngineCount, asyncEngineCount)
    LT_ATTRIBUTE(MaxPersistingL2CacheSize, persistingL2CacheMaxSize)
    LT_ATTRIBUTE(MaxAccessPolicyWindowSize, accessPolicyMaxWindowSize)
    LT_ATTRIBUTE(TextureAlignment, textureAlignment) LT_ATTRIBUTE(TexturePitchAlignment, texturePitchAlignment)
    LT_ATTRIBUTE(SurfaceAlignment, surfaceAlignment) LT_ATTRIBUTE(MaxTexture1DLinearWidth, maxTexture1DLinear)
    LT_ATTRIBUTE(MaxTexture1DWidth, maxTexture1D) LT_ATTRIBUTE(MaxTexture2DWidth, maxTexture2D[0])
    LT_ATTRIBUTE(MaxTexture2DHeight, maxTexture2D[1]) LT_ATTRIBUTE(MaxTexture3DWidth, maxTexture3D[0])
    LT_ATTRIBUTE(MaxTexture3DHeight, maxTexture3D[1]) LT_ATTRIBUTE(MaxTexture3DDepth, maxTexture3D[2])
    LT_ATTRIBUTE(ConcurrentKernels, concurrentKernels) LT_ATTRIBUTE(GpuOverlap, deviceOverlap)
    LT_ATTRIBUTE(UnifiedAddressing, unifiedAddressing) LT_ATTRIBUTE(ManagedMemory, managedMemory)
    LT_ATTRIBUTE(ConcurrentManagedAccess, concurrentManagedAccess) LT_ATTRIBUTE(CanMapHostMemory, canMapHostMemory)
    LT_ATTRIBUTE(MemoryPoolsSupported, memoryPoolsSupported) LT_ATTRIBUTE(HostRegisterSupported, hostRegisterSupported)
    LT_ATTRIBUTE(CanUseHostPointerForRegisteredMem, canUseHostPointerForRegisteredMem)
    LT_ATTRIBUTE(CooperativeLaunch, cooperativeLaunch) LT_ATTRIBUTE(StreamPrioritiesSupported, streamPrioritiesSupported)
    LT_ATTRIBUTE(GlobalL1CacheSupported, globalL1CacheSupported)
    LT_ATTRIBUTE(LocalL1CacheSupported, localL1CacheSupported)
    LT_ATTRIBUTE(ComputePreemptionSupported, computePreemptionSupported)
    LT_ATTRIBUTE(ComputeMode, computeMode) LT_ATTRIBUTE(Integrated, integrated) LT_ATTRIBUTE(EccEnabled, ECCEnabled)
    LT_ATTRIBUTE(KernelExecTimeout, kernelExecTimeoutEnabled) LT_ATTRIBUTE(PageableMemoryAccess, pageableMemoryAccess)
    LT_ATTRIBUTE(PciBusId, pciBusID) LT_ATTRIBUTE(PciDeviceId, pciDeviceID) LT_ATTRIBUTE(PciDomainId, pciDomainID)
  }
  char name[64];
  snprintf(name, sizeof name, "device attribute %d, which always says 0", which);
  ask("not_checked", "CUDA's runtime", name, nullptr);
  return 0;
}

inline size_t limits[16] = {1024, 1 << 20, 8 << 20};  // by cudaLimit

}  // namespace lt

inline cudaError_t cudaGetDeviceCount(int* count) { return lt::give(count, 1); }
inline cudaError_t cudaGetDevice(int* device) { return lt::give(device, 0); }
inline cudaError_t cudaChooseDevice(int* device, const cudaDeviceProp*) { return lt::give(device, 0); }
inline cudaError_t cudaSetDevice(int device) { return lt::on_device(device); }
inline cudaError_t cudaInitDevice(int device, unsigned, unsigned) { return lt::on_device(device); }
inline cudaError_t cudaGetDeviceFlags(unsigned* flags) { return lt::give(flags, cudaDeviceMapHost); }
inline cudaError_t cudaDriverGetVersion(int* version) { return lt::give(version, CUDART_VERSION); }
inline cudaError_t cudaRuntimeGetVersion(int* version) { return lt::give(version, CUDART_VERSION); }
inline cudaError_t cudaDeviceCanAccessPeer(int* can, int, int) { return lt::give(can, 0); }
inline cudaError_t cudaDeviceEnablePeerAccess(int, unsigned) { return lt::noted(cudaErrorInvalidDevice); }
inline cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  *properties = lt::properties();
  return lt::on_device(device);
}
inline cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  *value = lt::attribute(attribute);
  return lt::on_device(device);
}
inline cudaError_t cudaDeviceGetPCIBusId(char* text, int length, int device) {
  snprintf(text, length, "0000:00:00.0");
  return lt::on_device(device);
}
inline cudaError_t cudaDeviceSetLimit(cudaLimit limit, size_t value) { return lt::give(lt::limits + limit, value); }
inline cudaError_t cudaDeviceGetLimit(size_t* value, cudaLimit limit) { return lt::give(value, lt::limits[limit]); }
inline cudaError_t cudaDeviceGetCacheConfig(cudaFuncCache* choice) { return lt::give(choice, cudaFuncCachePreferNone); }
LT_NOTHING_TO_DO(cudaDeviceSynchronize) LT_NOTHING_TO_DO(cudaThreadSynchronize)
LT_NOTHING_TO_DO(cudaDeviceReset) LT_NOTHING_TO_DO(cudaThreadExit) LT_NOTHING_TO_DO(cudaCtxResetPersistingL2Cache)
LT_NOTHING_TO_DO(cudaSetDeviceFlags, unsigned) LT_NOTHING_TO_DO(cudaDeviceSetCacheConfig, cudaFuncCache)
LT_NOTHING_TO_DO(cudaDeviceSetSharedMemConfig, cudaSharedMemConfig)
LT_NOTHING_TO_DO(cudaProfilerStart) LT_NOTHING_TO_DO(cudaProfilerStop)
