// The runtime's launches, and its questions about kernels, which kernel_calls.py answers.
#pragma once
#pragma clang system_header

inline cudaError_t cudaFuncSetAttribute(const void* kernel, cudaFuncAttribute attribute, int value) {
  if (attribute != cudaFuncAttributeMaxDynamicSharedMemorySize) return cudaSuccess;
  return lt::call("cudaFuncSetAttribute", kernel, value);
}
LT_NOTHING_TO_DO(cudaFuncSetCacheConfig, const void*, cudaFuncCache)
LT_NOTHING_TO_DO(cudaFuncSetSharedMemConfig, const void*, cudaSharedMemConfig)
inline cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* kernel) {
  const cudaDeviceProp& card = lt::properties();
  *attributes = {};
  attributes->sharedSizeBytes = lt::ask("static_shared_bytes", kernel);
  attributes->maxDynamicSharedSizeBytes = lt::ask("most_dynamic_shared_bytes", kernel);
  attributes->maxThreadsPerBlock = lt::ask("most_threads", kernel);
  attributes->numRegs = 32;  // the most that never limit occupancy
  attributes->ptxVersion = attributes->binaryVersion = 10 * card.major + card.minor;
  return cudaSuccess;
}
inline cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* kernel, int threads,
                                                                 size_t shared) {
  return lt::give(blocks, lt::ask("resident_blocks", kernel, threads, shared));
}
inline cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, const void* kernel, int threads,
                                                                          size_t shared, unsigned) {
  return cudaOccupancyMaxActiveBlocksPerMultiprocessor(blocks, kernel, threads, shared);
}

namespace lt {
inline thread_local cudaLaunchConfig_t pending_launch;
}

// clang turns <<<>>> and the registration of a file's kernels into calls of these.
#define LT_FOR_CLANG inline __attribute__((used))
extern "C" {
LT_FOR_CLANG cudaError_t cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** arguments, size_t shared,
                                          cudaStream_t stream) {
  return lt::call("cudaLaunchKernel", kernel, grid.x, grid.y, grid.z, block.x, block.y, block.z, shared, arguments,
                  stream);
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

inline cudaError_t cudaLaunchCooperativeKernel(const void* kernel, dim3 grid, dim3 block, void** arguments,
                                               size_t shared, cudaStream_t stream) {
  const size_t blocks = size_t(grid.x) * grid.y * grid.z, threads = size_t(block.x) * block.y * block.z;
  const cudaError_t error = lt::call("cudaLaunchCooperativeKernel", kernel, blocks, threads, shared);
  return error ? error : cudaLaunchKernel(kernel, grid, block, arguments, shared, stream);
}

// A launch that may overlap the one before it simply follows it here.
inline cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* launch, const void* kernel, void** arguments) {
  bool is_cooperative = false;
  for (unsigned number = 0; number < launch->numAttrs; ++number) {
    const cudaLaunchAttribute& attribute = launch->attrs[number];
    const auto& cluster = attribute.val.clusterDim;
    if (attribute.id == cudaLaunchAttributeClusterDimension && cluster.x * cluster.y * cluster.z > 1) {
      return lt::call("unsupported", "clusters");
    }
    is_cooperative |= attribute.id == cudaLaunchAttributeCooperative && attribute.val.cooperative;
  }
  const auto& [grid, block, shared, stream, attributes, count] = *launch;
  return is_cooperative ? cudaLaunchCooperativeKernel(kernel, grid, block, arguments, shared, stream)
                        : cudaLaunchKernel(kernel, grid, block, arguments, shared, stream);
}
