extern "C" __global__ void count_to(int* out, int count) {
  if (threadIdx.x < count) out[threadIdx.x] = threadIdx.x;
}
