// The runtime API at small sizes, where values are real. The first argument names the part to run.
// Each line that must be reported says so.
#include <cassert>
#include <cmath>
#include <cstdio>
#include <string>
#include <vector>

#include <cublas_v2.h>
#include <cuda_bf16.h>

float twice_on_host(float x);  // in helper.cpp

__constant__ float weights[4] = {1, 2, 3, 4};
__device__ unsigned visits;

template <class T> __global__ void weigh(T* data, long count) {
  const long i = long(blockIdx.x) * blockDim.x + threadIdx.x;
  if (i >= count) return;
  data[i] = std::isnan(float(data[i])) ? 0 : std::abs(float(data[i])) * weights[i % 4];
  if (i < 100) atomicAdd(&visits, 1);
}

template <class Function> __global__ void apply(float* data, Function function) {
  data[threadIdx.x] = function(data[threadIdx.x]);
}

namespace {
__global__ void fill_shared(float* out, int count) {
  extern __shared__ float tile[];
  for (int i = threadIdx.x; i < count; i += blockDim.x) tile[i] = i;
  __syncthreads();
  if (threadIdx.x == 0) *out = tile[count - 1];
}
}  // namespace

__global__ void __launch_bounds__(256) bounded(float* out) {
  if (threadIdx.x < 4) out[threadIdx.x] = 1;
}

// Each is computed where it is defined, so the kernel's code has only the result.
constexpr int kRows = 70000, kColumns = 70000;
constexpr unsigned kPlane = unsigned(kRows) * unsigned(kColumns);  // finds unsigned-wrap
constexpr long kWidePlane = long(kRows) * kColumns;
__global__ void mark_planes(char* x) { x[long(blockIdx.x) * kPlane] = 1; }
__global__ void mark_wide_planes(char* x) { x[blockIdx.x * kWidePlane] = 1; }

__global__ void never_launched(long* x) { *x = 70000 * 70000; }

char* two_planes() {
  char* planes;
  cudaMalloc(&planes, 2 * kWidePlane);
  cudaMemset(planes, 0, 2 * kWidePlane);
  return planes;
}

float* on_device(const std::vector<float>& values) {
  float* data;
  assert(cudaMalloc(&data, values.size() * sizeof(float)) == cudaSuccess);
  cudaMemcpy(data, values.data(), values.size() * sizeof(float), cudaMemcpyHostToDevice);
  return data;
}

std::vector<float> on_host(const float* data, size_t count) {
  std::vector<float> values(count);
  cudaMemcpy(values.data(), data, count * sizeof(float), cudaMemcpyDeviceToHost);
  return values;
}

void values() {
  using Floats = std::vector<float>;
  float* data = on_device({-1, 1, 1, 1});
  weigh<<<1, 32>>>(data, 4);
  assert(on_host(data, 4) == Floats({1, 2, 3, 4}));

  const float ten = 10;
  cudaMemcpyToSymbol(weights, &ten, sizeof ten, sizeof(float));
  long count = 4;
  void* arguments[] = {&data, &count};
  assert(cudaLaunchKernel((void*)weigh<float>, 1, 4, arguments, 0, nullptr) == cudaSuccess);
  assert(on_host(data, 4) == Floats({1, 20, 9, 16}));
  unsigned visited;
  cudaMemcpyFromSymbol(&visited, visits, sizeof visited);
  assert(visited == 8);

  cudaStream_t stream;
  cudaStreamCreate(&stream);
  const float step = twice_on_host(STEP);
  apply<<<1, 4, 0, stream>>>(data, [=] __device__(float x) { return x + step; });
  cudaMemsetAsync(data + 3, 0, sizeof(float), stream);
  cudaMemcpy2D(data, 4, data + 1, 8, 4, 1, cudaMemcpyDeviceToDevice);
  assert(on_host(data, 4) == Floats({23, 23, 12, 0}));

  __nv_bfloat16* managed;
  cudaMallocManaged(&managed, 4 * sizeof *managed);
  for (int i = 0; i < 4; ++i) managed[i] = 2;
  weigh<<<1, 4>>>(managed, 4);
  assert(cudaDeviceSynchronize() == cudaSuccess && float(managed[1]) == 20);

  const int bytes = 100 * 1024;
  int resident;
  cudaOccupancyMaxActiveBlocksPerMultiprocessor(&resident, fill_shared, 256, 0);
  assert(resident == 8);
  assert(cudaFuncSetAttribute(fill_shared, cudaFuncAttributeMaxDynamicSharedMemorySize, 2 * bytes) != cudaSuccess);
  assert(cudaGetLastError() == cudaErrorInvalidValue && cudaGetLastError() == cudaSuccess);
  assert(cudaFuncSetAttribute(fill_shared, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes) == cudaSuccess);
  cudaOccupancyMaxActiveBlocksPerMultiprocessor(&resident, fill_shared, 256, bytes);
  assert(resident == 1);
  fill_shared<<<1, 256, bytes>>>(data, bytes / 4);
  assert(on_host(data, 1)[0] == bytes / 4 - 1);

  int blocks, threads;
  cudaFuncAttributes attributes;
  cudaOccupancyMaxPotentialBlockSize(&blocks, &threads, bounded);
  cudaFuncGetAttributes(&attributes, bounded);
  cudaOccupancyMaxActiveBlocksPerMultiprocessor(&resident, bounded, 512, 0);
  assert(threads == 256 && attributes.maxThreadsPerBlock == 256 && resident == 0);
  bounded<<<1, threads>>>(data);
  mark_wide_planes<<<2, 1>>>(two_planes());

  cudaDeviceProp card;
  cudaGetDeviceProperties(&card, 0);
  assert(card.major == 8 && card.maxGridSize[1] == 65535 && cudaSetDevice(1) == cudaErrorInvalidDevice);
  assert(cudaFree(data) == cudaSuccess);
}

void mistakes() {
  float* data = on_device({1, 2, 3, 4});
  weigh<<<dim3(1, 65536), 4>>>(data, 4);  // finds launch-limit
  assert(cudaPeekAtLastError() == cudaErrorInvalidConfiguration);
  fill_shared<<<1, 32, 64 * 1024>>>(data, 1);  // finds launch-limit
  assert(cudaGetLastError() == cudaErrorInvalidValue);
  assert(cudaMemset(data + 1, 0, 16) == cudaErrorInvalidValue);  // finds out-of-bounds
  assert(cudaMemcpyToSymbol(weights, data, 20, 0, cudaMemcpyDefault) != cudaSuccess);  // finds out-of-bounds
  bounded<<<1, 257>>>(data);  // finds launch-limit
  assert(cudaGetLastError() == cudaErrorInvalidValue);
  char* planes = two_planes();
  mark_planes<<<2, 1>>>(planes);
  assert(cudaMemcpy2D(data, 8, planes, INT_MAX, 8, 2, cudaMemcpyDefault) == cudaSuccess);
  assert(cudaMemcpy2D(data, 8, planes, 1L << 31, 8, 2, cudaMemcpyDefault) == cudaErrorInvalidPitchValue);  // finds invalid-call
  printf("%f\n", data[0]);  // finds host-access
  cudaFree(data);
  assert(cudaFree(data) == cudaErrorInvalidValue);  // finds invalid-call
}

float large_result() {
  const long count = 3L << 30;
  float* data;
  cudaMalloc(&data, count * sizeof(float));
  cudaMemset(data, 0, count * sizeof(float));
  weigh<<<count / 256, 256>>>(data, count);
  return on_host(data + 12345678, 8)[5];
}

__global__ void gather(const float* table, const int* rows, int width, float* out) {
  out[blockIdx.x] = table[rows[blockIdx.x] * width];  // overflows, for rows from 2^19 on
}

void large_indices() {
  const std::vector<int> rows(10 << 20, 600000);
  int* on_gpu;
  float *table, *out;
  cudaMalloc(&on_gpu, rows.size() * sizeof(int));
  cudaMalloc(&out, rows.size() * sizeof(float));
  cudaMalloc(&table, 600001L * 4096 * sizeof(float));
  cudaMemcpy(on_gpu, rows.data(), rows.size() * sizeof(int), cudaMemcpyHostToDevice);
  gather<<<rows.size(), 1>>>(table, on_gpu, 4096, out);
}

float product() {
  float *data = on_device({1}), one = 1;
  weigh<<<1, 1>>>(data, 1);
  cublasSgemm(nullptr, CUBLAS_OP_N, CUBLAS_OP_N, 1, 1, 1, &one, data, 1, data, 1, &one, data, 1);
  return on_host(data, 1)[0];
}

__global__ void hungry(volatile float* y) {
  float held[96];
#pragma unroll
  for (int j = 0; j < 96; ++j) held[j] = y[threadIdx.x * 96 + j];
  __syncthreads();
  assert(threadIdx.x < INFINITY);
#pragma unroll
  for (int j = 0; j < 96; ++j) y[threadIdx.x * 96 + j] = held[95 - j];
}

void registers() {
  float* data = on_device(std::vector<float>(1024 * 96));
  int blocks, threads;
  cudaOccupancyMaxPotentialBlockSize(&blocks, &threads, hungry);
  hungry<<<1, threads>>>(data);
  weigh<<<1, 1024>>>(data, 1024);
  apply<<<1, 512>>>(data, [] __device__(float x) { return x; });
  hungry<<<1, 1024>>>(data);
  assert(cudaGetLastError() == cudaErrorLaunchOutOfResources);
}

// The program is not to blame for a pointer that the call never gave.
void missing_call() {
  void* shared = nullptr;
  assert(cudaIpcOpenMemHandle(&shared, {}, 0) == cudaErrorNotSupported);
  cudaMemset(shared, 0, 4);
}

int main(int, char** arguments) {
  const std::string part = arguments[1];
  if (part == "values") values();
  if (part == "mistakes") mistakes();
  if (part == "large") printf("%f\n", large_result());
  if (part == "product") printf("%f\n", product());
  if (part == "made-up-grid") weigh<float><<<unsigned(large_result()), 1>>>(nullptr, 0);
  if (part == "large-indices") large_indices();
  if (part == "registers") registers();
  if (part == "missing-call") missing_call();
  if (part == "fail") values(), exit(7);
}
