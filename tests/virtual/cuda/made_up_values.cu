// Values that were not computed come back to the host. Each line that must leave a doubt says so.
#include <algorithm>
#include <cassert>
#include <cmath>
#include <cstdio>
#include <vector>

#include <cublas_v2.h>

struct Totals { int count; float sum; };
struct Job { float* out; long count; long padding[4]; };

float* out;

__global__ void touch(float* out) { *out = 1; }
__global__ void take_int(float* out, int n) { *out = n > 0; }
__global__ void take_float(float* out, float x) { *out = x; }
__global__ void take_job(Job job) { *job.out = job.count > 0; }

// What cuBLAS writes is made up, and reads as zeros.
template <class T> T* made_up(int count = 1, bool is_managed = false) {
  T* memory;
  is_managed ? cudaMallocManaged(&memory, count * sizeof(T)) : cudaMalloc(&memory, count * sizeof(T));
  const float one = 1;
  cublasSscal(nullptr, count, &one, (float*)memory, 1);
  return memory;
}

#define FETCH(Type, name) \
  Type name; \
  cudaMemcpy(&name, made_up<Type>(), sizeof name, cudaMemcpyDeviceToHost)

void sizes() {
  FETCH(int, for_allocation);  // doubts made-up-size
  void* memory;
  cudaMalloc(&memory, 4 * (for_allocation + 1));
  FETCH(float, for_grid);  // doubts made-up-size
  touch<<<int(std::ceil(for_grid / 256)) + 1, 1>>>(out);
  FETCH(Totals, totals);  // doubts made-up-size
  const Totals copy = totals;
  take_job<<<1, 1>>>({out, copy.count});
  const int* managed = made_up<int>(1, true);
  const int count = *managed;  // doubts made-up-size
  take_int<<<1, 1>>>(out, count);
}

void launch_it() { touch<<<1, 1>>>(out); }

bool has_changed() {
  FETCH(int, changed);
  return changed != 0;
}

void branches() {
  FETCH(int, count);
  if (count > 0) touch<<<1, 1>>>(out);  // doubts made-up-branch
  for (int step = 0; step < 2; ++step) {
    if (count) launch_it();  // doubts made-up-branch
  }
  int turns = 0;
  while (has_changed() && ++turns < 10) launch_it();  // doubts made-up-branch
  FETCH(float, error);
  while (true) {
    launch_it();
    if (error < 1e-3f) break;  // doubts made-up-branch
  }
  if (count == 0) return;  // doubts made-up-branch
  launch_it();
}

// A large copy keeps its range, and one element of that reads as the top of it.
void largest() {
  std::vector<int> lengths(10 << 20, 70000);
  lengths[0] = 1;
  int *all, *one, longest;
  cudaMalloc(&all, lengths.size() * sizeof(int)), cudaMalloc(&one, sizeof(int));
  cudaMemcpy(all, lengths.data(), lengths.size() * sizeof(int), cudaMemcpyHostToDevice);
  cudaMemcpy(one, all, sizeof(int), cudaMemcpyDeviceToDevice);
  cudaMemcpy(&longest, one, sizeof(int), cudaMemcpyDeviceToHost);  // doubts largest-size
  take_int<<<1, 1>>>(out, 2 * longest + 1);
  take_int<<<1, 1>>>(out, longest * 50000);  // finds signed-overflow
}

int fill_own(int n) {
  int own[8] = {};
  sscanf("0", "%d", own + 1);
  return own[1] + n;
}

void verify() {
  for (int step = 0; step < 2; ++step) {
    launch_it();
    std::vector<float> results(100);
    cudaMemcpy(results.data(), made_up<float>(100), 100 * sizeof(float), cudaMemcpyDeviceToHost);
    float worst = 0;
    for (const float result : results) {
      worst = std::max(worst, std::fabs(result - 1));
      if (result != 1) {
        printf("%f is wrong\n", result);
        break;
      }
    }
    assert(worst < 2);
    if (worst > 2) return;
    take_float<<<1, 1>>>(out, worst);
  }
  FETCH(int, count);
  std::vector<float> kept(count + 1);
  cudaMemcpy(kept.data(), out, kept.size() * sizeof(float), cudaMemcpyDeviceToHost);
  if (count == 0) launch_it();
  count = 3;
  has_changed();
  take_int<<<1, 1>>>(out, fill_own(count));
}

int main(int count, char**) {
  cudaMalloc(&out, sizeof(float));
  verify();
  if (count == 1) sizes(), branches(), largest();
}
