// The parts of a PyTorch device that only C++ can supply. shim.py builds this against the installed PyTorch.
#include <ATen/CPUGeneratorImpl.h>
#include <ATen/EmptyTensor.h>
#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/detail/CUDAHooksInterface.h>
#include <ATen/record_function.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <c10/core/impl/alloc_cpu.h>
#include <torch/csrc/distributed/c10d/reducer_timer.hpp>
#include <torch/library.h>

#include <atomic>
#include <cstring>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#define EXPORT extern "C" __attribute__((visibility("default")))

namespace {

const c10::Device kDevice(c10::kCUDA, 0);

void (*note_second_gpu)() = nullptr;

void check_device(c10::Device device) {
  if (device.index() > 0) note_second_gpu();
  TORCH_CHECK(device.index() <= 0, "CUDA error: invalid device ordinal; the virtual GPU is cuda:0 alone");
}

// Tensors die in any thread, during exceptions and after Python has ended, so Python fetches these later.
struct Freed {
  std::mutex mutex;
  std::vector<void*> addresses;
};
Freed& freed = *new Freed;

// It takes the bytes, and NumPy's kind and size for their elements.
using Reserve = void* (*)(size_t, char, size_t);

char kind_of(at::ScalarType dtype) {
  if (!c10::isIntegralType(dtype, true)) return c10::elementSize(dtype) > 1 ? 'f' : 'u';
  return c10::isSignedType(dtype) ? 'i' : 'u';
}

struct Allocator final : c10::Allocator {
  Reserve reserve = nullptr;
  static inline thread_local at::ScalarType next_dtype = at::kByte;
  static inline thread_local bool is_reserving = false;
  static inline thread_local std::string refusal;  // why `reserve` gave nothing

  static void release(void* address) {
    std::lock_guard lock(freed.mutex);
    if (address) freed.addresses.push_back(address);
  }

  c10::DataPtr allocate(size_t bytes) override {
    const at::ScalarType dtype = c10::toRealValueType(std::exchange(next_dtype, at::kByte));
    is_reserving = true;
    void* address = bytes ? reserve(bytes, kind_of(dtype), c10::elementSize(dtype)) : nullptr;
    is_reserving = false;
    TORCH_CHECK_WITH(OutOfMemoryError, address || !bytes, refusal);
    return {address, address, release, kDevice};
  }

  c10::DeleterFnPtr raw_deleter() const override { return release; }

  void copy_data(void*, const void*, size_t) const override {
    TORCH_CHECK_NOT_IMPLEMENTED(false, "the virtual GPU has no copy-on-write storage");
  }
};
Allocator& allocator = *new Allocator;

// Ordinary host memory, whose ranges are remembered, since a kernel may use it.
struct PinnedAllocator final : c10::Allocator {
  static inline std::mutex& mutex = *new std::mutex;
  static inline auto& sizes = *new std::map<const char*, size_t, std::greater<>>;

  static void release(void* address) {
    std::lock_guard lock(mutex);
    sizes.erase(static_cast<const char*>(address));
    c10::free_cpu(address);
  }

  static bool holds(const char* address) {
    std::lock_guard lock(mutex);
    const auto found = sizes.lower_bound(address);
    return found != sizes.end() && address < found->first + found->second;
  }

  c10::DataPtr allocate(size_t bytes) override {
    void* address = c10::alloc_cpu(bytes);
    std::lock_guard lock(mutex);
    sizes[static_cast<const char*>(address)] = bytes;
    return {address, address, release, c10::kCPU};
  }

  void copy_data(void* to, const void* from, size_t bytes) const override { default_copy_data(to, from, bytes); }
};
PinnedAllocator& pinned_allocator = *new PinnedAllocator;

// Random numbers are drawn on the CPU, so a seed gives other values than on a GPU.
struct Generator final : at::CPUGeneratorImpl {
  // A saved state must stay one that the CPU's generator takes. That has an unused double after its seed, three counters
  // and 624 words, which here holds the offset plus one. So a zero marks a state from the CPU, which leaves the offset.
  static constexpr size_t kSpareByte = 24 + 624 * 8;

  uint64_t offset = 0;  // Philox's, for the kernels of extensions

  Generator() {
    device_ = kDevice;
    key_set_ = c10::DispatchKeySet(c10::DispatchKey::CUDA);
  }

  void set_offset(uint64_t value) override { offset = value; }
  uint64_t get_offset() const override { return offset; }

  void set_current_seed(uint64_t seed) override {
    CPUGeneratorImpl::set_current_seed(seed);
    offset = 0;
  }

  c10::intrusive_ptr<c10::TensorImpl> get_state() const override {
    auto state = CPUGeneratorImpl::get_state();
    const uint64_t saved = offset + 1;
    std::memcpy(static_cast<char*>(state->mutable_data()) + kSpareByte, &saved, sizeof saved);
    return state;
  }

  void set_state(const c10::TensorImpl& state) override {
    CPUGeneratorImpl::set_state(state);  // which checks its size
    uint64_t saved;
    std::memcpy(&saved, static_cast<const char*>(state.data()) + kSpareByte, sizeof saved);
    if (saved) offset = saved - 1;
  }

  Generator* clone_impl() const override {
    auto* copy = new Generator;
    copy->set_state(*get_state());
    return copy;
  }
};

struct Hooks final : at::CUDAHooksInterface {
  void init() const override {}
  bool isBuilt() const override { return true; }
  bool isAvailable() const override { return true; }
  bool hasCUDA() const override { return true; }
  bool hasPrimaryContext(c10::DeviceIndex) const override { return true; }
  int getNumGPUs() const override { return 1; }
  c10::DeviceIndex deviceCount() const override { return 1; }
  c10::DeviceIndex current_device() const override { return 0; }
  c10::DeviceIndex getCurrentDevice() const override { return 0; }
  c10::Device getDeviceFromPtr(void*) const override { return kDevice; }
  void deviceSynchronize(c10::DeviceIndex) const override {}
  double batchnormMinEpsilonCuDNN() const override { return 0; }
  std::string showConfig() const override { return "  - lt-harness virtual GPU\n"; }
  c10::Allocator* getPinnedMemoryAllocator() const override { return &pinned_allocator; }
  bool isPinnedPtr(const void* data) const override { return PinnedAllocator::holds(static_cast<const char*>(data)); }
  c10::Allocator* getCUDADeviceAllocator() const override { return &allocator; }
  at::Generator getNewGenerator(c10::DeviceIndex) const override { return at::make_generator<Generator>(); }

  const at::Generator& getDefaultGenerator(c10::DeviceIndex) const override {
    static const at::Generator generator = at::make_generator<Generator>();
    return generator;
  }
};

// All work is done by the time its call returns, so streams differ only in their numbers and nothing waits.
struct Guard final : c10::impl::NoOpDeviceGuardImpl<c10::kCUDA> {
  static inline thread_local c10::StreamId current = 0;
  static inline std::atomic<c10::StreamId> newest = 0;

  static c10::Stream stream(c10::StreamId id) { return c10::Stream(c10::Stream::UNSAFE, kDevice, id); }

  c10::Device getDevice() const override { return kDevice; }
  void setDevice(c10::Device device) const override { check_device(device); }

  c10::Device exchangeDevice(c10::Device device) const override {
    check_device(device);
    return kDevice;
  }

  c10::Stream getStream(c10::Device) const noexcept override { return stream(current); }
  c10::Stream getDefaultStream(c10::Device) const override { return stream(0); }
  c10::Stream getNewStream(c10::Device, int) const override { return stream(++newest); }
  c10::Stream getStreamFromGlobalPool(c10::Device, bool) const override { return stream(++newest); }
  c10::Stream exchangeStream(c10::Stream next) const noexcept override { return stream(std::exchange(current, next.id())); }

  void record(void**, const c10::Stream&, c10::DeviceIndex, c10::EventFlag) const override {}
  void block(void*, const c10::Stream&) const override {}
  bool queryEvent(void*) const override { return true; }
  void synchronizeEvent(void*) const override {}
  void synchronizeDevice(c10::DeviceIndex) const override {}
};

// DistributedDataParallel times its steps. A CPU build has no timer for CUDA, and a CUDA build's calls the driver.
struct Timer final : c10d::Timer {
  std::optional<int64_t> measureDifference(Event, Event) override { return std::nullopt; }
};

const c10::DispatchKeySet kKeys(c10::DispatchKey::CUDA);

at::Tensor empty(c10::IntArrayRef size, std::optional<at::ScalarType> dtype, std::optional<at::Layout>,
                 std::optional<at::Device> device, std::optional<bool>, std::optional<at::MemoryFormat> format) {
  check_device(device.value_or(kDevice));
  allocator.next_dtype = c10::dtype_or_default(dtype);
  return at::detail::empty_generic(size, &allocator, kKeys, allocator.next_dtype, format);
}

at::Tensor empty_strided(c10::IntArrayRef size, c10::IntArrayRef stride, std::optional<at::ScalarType> dtype,
                         std::optional<at::Layout>, std::optional<at::Device> device, std::optional<bool>) {
  check_device(device.value_or(kDevice));
  allocator.next_dtype = c10::dtype_or_default(dtype);
  return at::detail::empty_strided_generic(size, stride, &allocator, kKeys, allocator.next_dtype);
}

void call_cpu_kernel(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  op.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), stack);
}

// A CUDA build of PyTorch warns, once, that its kernels are being replaced.
struct Silence final : c10::WarningHandler {
  void process(const c10::Warning&) override {}
};

// The operator that the program itself called, as opposed to those that it is made of.
struct Calls {
  const at::RecordFunction* outermost = nullptr;
  int backward_depth = 0;
};
thread_local Calls calls;

std::unique_ptr<at::ObserverContext> enter_call(const at::RecordFunction& call) {
  if (call.scope() == at::RecordScope::BACKWARD_FUNCTION) {
    ++calls.backward_depth;
  } else if (!calls.outermost && std::strncmp(call.name(), "aten::", 6) == 0) {
    calls.outermost = &call;
  }
  return nullptr;
}

void leave_call(const at::RecordFunction& call, at::ObserverContext*) {
  if (call.scope() == at::RecordScope::BACKWARD_FUNCTION) --calls.backward_depth;
  if (calls.outermost == &call) calls.outermost = nullptr;
}

torch::Library& kernels() {
  static auto* library = new torch::Library(torch::Library::IMPL, "aten", c10::DispatchKey::CUDA, __FILE__, __LINE__);
  return *library;
}

}  // namespace

// PyTorch keeps the first hooks that it looks up, so this must come before torch._C starts.
EXPORT void lt_install_hooks() {
  const auto make = [](at::CUDAHooksArgs) { return std::unique_ptr<at::CUDAHooksInterface>(new Hooks); };
  at::CUDAHooksRegistry()->Register("CUDAHooks", make, c10::REGISTRY_PREFERRED);
}

EXPORT void lt_silence_warnings(int is_silent) {
  static Silence silence;
  c10::WarningUtils::set_warning_handler(is_silent ? &silence : nullptr);
}

EXPORT void lt_install_device(Reserve reserve, void (*on_second_gpu)()) {
  note_second_gpu = on_second_gpu;
  allocator.reserve = reserve;
  c10::SetAllocator(c10::kCUDA, &allocator, UINT8_MAX);
  c10::impl::DeviceGuardImplRegistrar(c10::kCUDA, new Guard);
  const auto make_timer = [](c10::Device) { return std::unique_ptr<c10d::Timer>(new Timer); };
  c10d::TimerRegistry()->Register(c10::kCUDA, make_timer, c10::REGISTRY_PREFERRED);
  kernels().impl("empty.memory_format", TORCH_FN(empty));
  kernels().impl("empty_strided", TORCH_FN(empty_strided));
}

// For an operator whose CPU kernel never touches elements itself.
EXPORT void lt_use_cpu_kernel(const char* name) {
  kernels().impl(name, torch::CppFunction::makeFromBoxedFunction<call_cpu_kernel>());
}

EXPORT void lt_follow_operators() {
  at::addGlobalCallback(at::RecordFunctionCallback(enter_call, leave_call)
                            .scopes({at::RecordScope::FUNCTION, at::RecordScope::BACKWARD_FUNCTION}));
}

EXPORT const char* lt_current_operator() {
  static thread_local std::string name;
  name = calls.outermost ? calls.outermost->name() : "";
  if (calls.backward_depth) name += " (backward)";
  return name.c_str();
}

EXPORT int lt_is_in_backward() { return calls.backward_depth; }
EXPORT int lt_is_allocating() { return allocator.is_reserving; }
EXPORT int lt_current_stream() { return Guard::current; }
EXPORT void lt_refuse(const char* reason) { allocator.refusal = reason; }

EXPORT void* lt_take_freed() {
  std::lock_guard lock(freed.mutex);
  if (freed.addresses.empty()) return nullptr;
  void* address = freed.addresses.back();
  freed.addresses.pop_back();
  return address;
}

EXPORT void lt_swap_storages(c10::StorageImpl* first, c10::StorageImpl* second) {
  const size_t first_bytes = first->nbytes();
  first->set_nbytes(second->nbytes());
  second->set_nbytes(first_bytes);
  std::swap(first->mutable_data_ptr(), second->mutable_data_ptr());
}
