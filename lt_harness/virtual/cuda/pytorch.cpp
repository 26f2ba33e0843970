// The parts of c10/cuda and ATen/cuda that PyTorch keeps in its CUDA libraries. Every extension is linked to these.
// There is one device, and work is done when it is asked for, so one stream serves for all.

#include <ATen/cuda/CUDAContext.h>
#include <ATen/cuda/CUDAGeneratorImpl.h>
#include <ATen/cuda/EmptyTensor.h>
#include <ATen/ops/empty.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <torch/csrc/Generator.h>
#include <torch/csrc/utils/pybind.h>

#include <map>

namespace c10::cuda {

DeviceIndex device_count() noexcept { return 1; }
DeviceIndex device_count_ensure_non_zero() { return 1; }
DeviceIndex current_device() { return 0; }
cudaError_t GetDeviceCount(int* count) { return cudaGetDeviceCount(count); }
cudaError_t GetDevice(DeviceIndex* device) { return lt::give(device, 0); }
cudaError_t SetDevice(DeviceIndex device, bool) { return cudaSetDevice(device); }
cudaError_t MaybeSetDevice(DeviceIndex device) { return cudaSetDevice(device); }
void set_device(DeviceIndex device, bool) { C10_CUDA_CHECK(cudaSetDevice(device)); }
DeviceIndex ExchangeDevice(DeviceIndex) { return 0; }
DeviceIndex MaybeExchangeDevice(DeviceIndex) { return 0; }
void SetTargetDevice() {}
void device_synchronize() {}
void warn_or_error_on_sync() {}
bool hasPrimaryContext(DeviceIndex) { return true; }

// The line's type, and what follows it, differ between releases.
class CUDAErrorLogCapture;
#define LT_CHECK(Line, ...) \
  void c10_cuda_check_implementation(int32_t error, const char* file, const char* function, Line line, __VA_ARGS__) { \
    if (error == cudaSuccess) return; \
    cudaGetLastError(); \
    throw Error({function, file, uint32_t(line)}, str("CUDA error: ", cudaGetErrorString(cudaError_t(error)))); \
  }
LT_CHECK(int, bool) LT_CHECK(uint32_t, bool) LT_CHECK(uint32_t, bool, CUDAErrorLogCapture*)

CUDAStream getDefaultCUDAStream(DeviceIndex) { return CUDAStream(Stream(Stream::DEFAULT, Device(kCUDA, 0))); }
CUDAStream getCurrentCUDAStream(DeviceIndex) { return getDefaultCUDAStream(); }
CUDAStream getStreamFromPool(bool, DeviceIndex) { return getDefaultCUDAStream(); }
CUDAStream getStreamFromPool(int, DeviceIndex) { return getDefaultCUDAStream(); }
CUDAStream getStreamFromExternal(cudaStream_t, DeviceIndex) { return getDefaultCUDAStream(); }
void setCurrentCUDAStream(CUDAStream) {}
cudaStream_t CUDAStream::stream() const { return nullptr; }
std::ostream& operator<<(std::ostream& out, const CUDAStream& stream) { return out << stream.unwrap(); }

namespace CUDACachingAllocator {
void* raw_alloc(size_t size) { return get()->raw_allocate(size); }
void raw_delete(void* pointer) { get()->raw_deallocate(pointer); }
}  // namespace CUDACachingAllocator
}  // namespace c10::cuda

// Some releases define these two in the header.
#define LT_MEMBER(name) __asm__("_ZNK3c104cuda10CUDAStream" name "Ev") __attribute__((weak))
bool stream_query() LT_MEMBER("5query");
bool stream_query() { return true; }
void stream_synchronize() LT_MEMBER("11synchronize");
void stream_synchronize() {}

// Only later releases declare the class of these two. There is no driver, and so no log of its errors.
void capture_error_log(void*) __asm__("_ZN3c104cuda19CUDAErrorLogCaptureC1Ev");
void capture_error_log(void*) {}
std::string error_log_suffix(void*) __asm__("_ZN3c104cuda19CUDAErrorLogCapture20get_error_log_suffixB5cxx11Ev");
std::string error_log_suffix(void*) { return {}; }

namespace at::cuda {

cudaDeviceProp* getCurrentDeviceProperties() { return &lt::properties(); }
cudaDeviceProp* getDeviceProperties(c10::DeviceIndex) { return &lt::properties(); }
int warp_size() { return warpSize; }
bool canDeviceAccessPeer(c10::DeviceIndex, c10::DeviceIndex) { return false; }
c10::Allocator* getCUDADeviceAllocator() { return c10::GetAllocator(kCUDA); }

// The parameter came with a later release.
cublasHandle_t getCurrentCUDABlasHandle() { return lt::new_handle<cublasHandle_t>(); }
cublasHandle_t getCurrentCUDABlasHandle(bool) { return lt::new_handle<cublasHandle_t>(); }
cublasLtHandle_t getCurrentCUDABlasLtHandle() { return lt::new_handle<cublasLtHandle_t>(); }

namespace blas {
const char* _cublasGetErrorEnum(cublasStatus_t status) { return cublasGetStatusString(status); }
}

namespace detail {
// This is the one that torch.manual_seed sets, and torch.cuda keeps it alive.
const Generator& getDefaultCUDAGenerator(DeviceIndex) {
  const pybind11::gil_scoped_acquire gil;
  const pybind11::tuple generators = pybind11::module_::import("torch.cuda").attr("default_generators");
  return reinterpret_cast<THPGenerator*>(generators[0].ptr())->cdata;
}

Generator createCUDAGenerator(DeviceIndex) { return at::detail::getCUDAHooks().getNewGenerator(0); }

bool maybeOverlappingIndices(const TensorBase& tensor) {
  std::multimap<int64_t, int64_t> sizes_by_stride;
  for (int64_t axis = 0; axis < tensor.dim(); ++axis) {
    if (tensor.size(axis) > 1) sizes_by_stride.insert({tensor.stride(axis), tensor.size(axis)});
  }
  int64_t spanned = 0;
  for (const auto& [stride, size] : sizes_by_stride) {
    if (stride <= spanned) return true;
    spanned = (size - 1) * stride;
  }
  return false;
}
}  // namespace detail
}  // namespace at::cuda

at::TensorBase at::detail::empty_cuda(IntArrayRef size, const TensorOptions& options) {
  return at::empty(size, options.device(kCUDA));
}

// PyTorch's stable ABI.
extern "C" {
int32_t aoti_torch_get_current_cuda_stream(int32_t, void** stream) { return lt::give(stream, nullptr); }
int32_t torch_get_cuda_stream_from_pool(bool, int32_t, void** stream) { return lt::give(stream, nullptr); }
int32_t torch_set_current_cuda_stream(void*, int32_t) { return 0; }
int32_t torch_cuda_stream_synchronize(void*, int32_t) { return 0; }
int32_t torch_get_current_cuda_blas_handle(void** handle) { return lt::give(handle, lt::new_handle<void*>()); }

int32_t torch_c10_cuda_check_msg(int32_t error, const char*, const char*, uint32_t, bool, char** message) {
  if (error == cudaSuccess) return lt::give(message, nullptr);
  cudaGetLastError();
  return lt::give(message, strdup(c10::str("CUDA error: ", cudaGetErrorString(cudaError_t(error))).c_str()));
}
void torch_c10_cuda_free_error_msg(char* message) { free(message); }
}

// These have labels, since a header may declare them with types of its own.
#define LT_STABLE(name, ...) int32_t lt_##name(__VA_ARGS__) __asm__(#name); int32_t lt_##name(__VA_ARGS__)
LT_STABLE(aoti_torch_create_cuda_guard, int32_t, void** guard) { return lt::give(guard, lt::new_handle<void*>()); }
LT_STABLE(aoti_torch_cuda_guard_set_index, void*, int32_t) { return 0; }
LT_STABLE(aoti_torch_delete_cuda_guard, void*) { return 0; }
LT_STABLE(aoti_torch_create_cuda_stream_guard, void*, int32_t, void** guard) {
  return lt::give(guard, lt::new_handle<void*>());
}
LT_STABLE(aoti_torch_delete_cuda_stream_guard, void*) { return 0; }
