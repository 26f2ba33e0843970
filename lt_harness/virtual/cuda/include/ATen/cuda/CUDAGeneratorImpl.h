// Stands in for PyTorch's header. The virtual GPU's generators are of a class in shim.cpp, so this is only a view of one:
// it has no data, and works through the virtual methods.
#pragma once
#pragma clang system_header

#include <ATen/Context.h>
#include <ATen/core/Generator.h>
#include <ATen/core/TensorBase.h>
#include <ATen/cuda/PhiloxCudaState.h>

#pragma GCC visibility push(hidden)
namespace at {

struct CUDAGeneratorImpl : c10::GeneratorImpl {
  static c10::DeviceType device_type() { return kCUDA; }

  uint64_t philox_offset_per_thread() const { return get_offset(); }
  void set_philox_offset_per_thread(uint64_t offset) { set_offset(offset); }

  // The offset moves by whole blocks of four draws.
  std::pair<uint64_t, uint64_t> philox_engine_inputs(uint64_t draws) {
    const uint64_t offset = get_offset();
    set_offset(offset + (draws + 3) / 4 * 4);
    return {current_seed(), offset};
  }

  PhiloxCudaState philox_cuda_state(uint64_t draws) {
    const auto [seed, offset] = philox_engine_inputs(draws);
    return {seed, offset};
  }
};

namespace cuda::detail {
const Generator& getDefaultCUDAGenerator(DeviceIndex device = -1);
Generator createCUDAGenerator(DeviceIndex device = -1);
}  // namespace cuda::detail
}  // namespace at
#pragma GCC visibility pop
