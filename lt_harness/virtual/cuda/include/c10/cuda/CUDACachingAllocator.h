// Stands in for PyTorch's header, whose allocator has dozens of methods that change with each release.
#pragma once
#pragma clang system_header

#include <c10/core/Allocator.h>
#include <c10/cuda/CUDAGraphsC10Utils.h>
#include <c10/cuda/CUDAStream.h>

namespace c10::cuda {
using c10::CaptureId_t, c10::MempoolId_t;
}

#pragma GCC visibility push(hidden)
namespace c10::cuda::CUDACachingAllocator {
inline Allocator* get() { return GetAllocator(kCUDA); }
void* raw_alloc(size_t size);
void raw_delete(void* pointer);
inline void* raw_alloc_with_stream(size_t size, cudaStream_t) { return raw_alloc(size); }
inline void recordStream(const DataPtr&, CUDAStream) {}
inline void emptyCache() {}
}  // namespace c10::cuda::CUDACachingAllocator
#pragma GCC visibility pop
