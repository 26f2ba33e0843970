#include "threads.h"

__global__ void halve(float* x, long count) {
  const long i = long(blockIdx.x) * THREADS + threadIdx.x;
  if (i < count) x[i] /= 2;
}

__global__ void exotic(float* x) { *x = __from_a_later_cuda(*x); }

void filter(float* x);

extern "C" {
float* allocate(long count) {
  float* x;
  cudaMalloc(&x, count * sizeof(float));
  cudaMemset(x, 0, count * sizeof(float));
  return x;
}
void halve_all(float* x, long count) { halve<<<(count + THREADS - 1) / THREADS, THREADS>>>(x, count); }
void halve_some(float* x, int count, int unused) { halve_all(x, count); }
void run_exotic(float* x) { exotic<<<1, 1>>>(x); }
void run_filter(float* x) { filter(x); }
void run_later(float* x) {
#if 1
  cudaFromALaterRelease(x);
#endif
}
}
