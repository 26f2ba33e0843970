// Graphs, textures, groups, the driver and the rest of the toolkit. The first argument chooses a part.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cuda.h>
#include <cuda_fp16.h>
#include <nvrtc.h>

#include <cassert>
#include <cmath>
#include <cuda/atomic>
#include <cuda/cmath>
#include <cuda/pipeline>
#include <string>

namespace cg = cooperative_groups;

template <class T> T* zeros(size_t count) {
  T* address;
  cudaMalloc(&address, count * sizeof(T)), cudaMemset(address, 0, count * sizeof(T));
  return address;
}
template <class T> T fetch(const T* address) {
  T value;
  cudaMemcpy(&value, address, sizeof value, cudaMemcpyDeviceToHost);
  return value;
}

__global__ void add(float* x, int at, float amount) { x[at] += amount; }  // finds out-of-bounds
__global__ void copy(float* to, const float* from) { *to = *from; }

__global__ void names(const float* x, cudaTextureObject_t texture, int* counts) {
  cudaGridDependencySynchronize();
  const auto block = cg::this_thread_block();
  const auto alike = cg::labeled_partition(cg::tiled_partition<32>(block), threadIdx.x % 3);
  const int sum = cg::reduce(alike, 1, cg::plus<int>());
  if (alike.thread_rank() == 0) cuda::atomic_ref<int>(counts[threadIdx.x % 3]) += sum;
  assert(cg::reduce(cg::tiled_partition<64>(block), int(threadIdx.x), cg::greater<int>()) == (threadIdx.x | 63));

  __shared__ float staged[128];
  auto pipeline = cuda::make_pipeline();
  cuda::memcpy_async(staged + threadIdx.x, x + 1, sizeof(float), pipeline);
  pipeline.producer_commit(), pipeline.consumer_wait();
  const float two = staged[threadIdx.x];
  assert(tex2D<float>(texture, 1, 0.5) == 1 && tex2D<float>(texture, 9, 0.5) == two);

  float whole;
  assert(std::modf(two + 0.5f, &whole) == 0.5f && rnorm3df(0, whole, 0) == 0.5f);
  assert(__fadd_ru(two, 1e-30f) > 2 && __fadd_rz(two, 1e-30f) == 2 && __fdiv_rd(two, 3) < __fdiv_ru(two, 3));
  assert(__vsubss4(0x80017f05, 0x0102ff03) == 0x80ff7f02 && __vcmpne4(0x01020304, 0x01000300) == 0x00ff00ff);
  assert(__half2int_rd(__float2half_ru(two + 1e-4f)) == 2 && __hgt2_mask({1, 3}, {two, two}) == 0xffff0000);
  assert(cuda::ceil_div(INT_MAX, int(two)) == 1 << 30);
  for (const clock_t start = clock(); clock() - start < 5000;) {}
}

__global__ void sum_blocks(float* parts, float* total) {
  parts[blockIdx.x] = 1;
  cg::this_grid().sync();
  if (blockIdx.x == 0) *total = parts[0] + parts[gridDim.x - 1];
}
__global__ void pass_index(int* index, float* x) {
  if (blockIdx.x == 1) *index = 1;
  cg::this_grid().sync();
  x[*index] = 1;
}

cudaGraphExec_t captured_add(float* x, int at) {
  cudaStream_t stream, other;
  cudaEvent_t event;
  cudaGraph_t graph;
  cudaGraphExec_t ready;
  cudaStreamCreate(&stream), cudaStreamCreate(&other), cudaEventCreate(&event);
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  cudaEventRecord(event, stream), cudaStreamWaitEvent(other, event);
  add<<<1, 1, 0, other>>>(x, at, 1);
  cudaEventRecord(event, other), cudaStreamWaitEvent(stream, event);
  cudaStreamEndCapture(stream, &graph), cudaGraphInstantiate(&ready, graph), cudaGraphDestroy(graph);
  return ready;
}

void launch_from_source(float* x) {
  nvrtcProgram program;
  const char *source = "template <int N> __global__ void set(float* x) { *x = N * STEP; }", *option = "-DSTEP=2", *name;
  nvrtcCreateProgram(&program, source, "set.cu", 0, nullptr, nullptr), nvrtcAddNameExpression(program, "set<4>");
  assert(nvrtcCompileProgram(program, 1, &option) == NVRTC_SUCCESS);
  size_t size;
  nvrtcGetPTXSize(program, &size), nvrtcGetLoweredName(program, "set<4>", &name);
  std::string ptx(size, 0);
  nvrtcGetPTX(program, ptx.data());
  CUmodule module;
  CUfunction kernel;
  cuModuleLoadData(&module, ptx.c_str());
  assert(cuModuleGetFunction(&kernel, module, "other") == CUDA_ERROR_NOT_FOUND);
  cuModuleGetFunction(&kernel, module, name);
  void* arguments[] = {&x};
  cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, nullptr, arguments, nullptr);
}

void values() {
  float *x = zeros<float>(2), *pinned;
  const cudaGraphExec_t graph = captured_add(x, 1);
  assert(fetch(x + 1) == 0);
  cudaGraphLaunch(graph, nullptr), cudaGraphLaunch(graph, nullptr);
  cudaMallocHost(&pinned, sizeof(float));
  copy<<<1, 1>>>(pinned, x + 1);
  assert(*pinned == 2);

  cudaResourceDesc resource = {cudaResourceTypePitch2D};
  resource.res.pitch2D = {x, cudaCreateChannelDesc<float>(), 2, 1, 2 * sizeof(float)};
  cudaTextureDesc reading = {{cudaAddressModeClamp, cudaAddressModeClamp}, cudaFilterModeLinear};
  cudaTextureObject_t texture;
  cudaCreateTextureObject(&texture, &resource, &reading, nullptr);
  int* counts = zeros<int>(3);
  names<<<1, 128>>>(x, texture, counts);
  assert(fetch(counts) == 43 && fetch(counts + 2) == 42);
  launch_from_source(x);
  assert(fetch(x) == 8);
}

// A repeat is left out only while its memory stays as it was.
void repeats() {
  float *x = zeros<float>(1), *y = zeros<float>(1);
  for (int step = 1; step <= 12; ++step) {
    if (step % 4 == 0) add<<<1, 1>>>(x, 0, 1);
    copy<<<1, 1>>>(y, x);
    assert(fetch(y) == step / 4);
  }
  for (int step = 1; step <= 6; ++step) {  // each launch undoes the other, so a repeat has values to put back
    add<<<1, 1>>>(x, 0, 2);
    assert(fetch(x) == 5);
    add<<<1, 1>>>(x, 0, -2);
    assert(fetch(x) == 3);
  }
}

template <class... Argument> void launch_together(void (*kernel)(Argument...), int blocks, Argument... given) {
  void* arguments[] = {&given...};
  cudaLaunchCooperativeKernel(kernel, blocks, 1, arguments);  // finds launch-limit
}

// Past the barrier the total is made up, so the program's own check of it does not end the program.
void grid_barrier() {
  float *parts, *total = zeros<float>(1);
  cudaMalloc(&parts, 4 * sizeof(float));
  launch_together(sum_blocks, 4, parts, total);
  if (std::fabs(fetch(total) - 2) > 1e-3f) exit(1);
}

// The reference wraps as the device's sum would have.
void compare_with_wrapped_sum(unsigned half) {
  unsigned* sum = zeros<unsigned>(1);
  cudaMemset(sum, 0x22, sizeof half);
  assert(fetch(sum) == half + half);
}

int main(int, char** arguments) {
  const std::string part = arguments[1];
  if (part == "values") values(), repeats(), compare_with_wrapped_sum(0x91111111);
  if (part == "grid-barrier") grid_barrier();
  if (part == "index-between-blocks") launch_together(pass_index, 2, zeros<int>(1), zeros<float>(1));
  if (part == "wrong-result") {
    float* x = zeros<float>(1);
    add<<<1, 1>>>(x, 0, 1);
    if (std::fabs(fetch(x) - 2) > 1e-3f) exit(1);
  }
  if (part == "mistakes") {
    cudaGraphLaunch(captured_add(zeros<float>(2), 2), nullptr);
    const unsigned side = part.size() << 13, area = side * side;  // finds unsigned-wrap
    if (area == 0) puts("empty");
    launch_together(sum_blocks, 100000, zeros<float>(100000), zeros<float>(1));
  }
}
