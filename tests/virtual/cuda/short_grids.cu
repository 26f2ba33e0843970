// Launches that leave part of an output unwritten. Each line that must be reported says so.
#include <cmath>

__global__ void guarded(float* out, long count) {
  const long i = long(blockIdx.x) * blockDim.x + threadIdx.x;
  if (i < count) out[i] = 1;
}

__global__ void looping(float* out, long count) {
  for (long i = long(blockIdx.x) * blockDim.x + threadIdx.x; i < count; i += long(gridDim.x) * blockDim.x) out[i] = 1;
}

__global__ void unguarded(float* out) { out[long(blockIdx.x) * blockDim.x + threadIdx.x] = 1; }

__global__ void by_rows(float* out, long first_row) { out[(first_row + blockIdx.y) * blockDim.x + threadIdx.x] = 1; }

__global__ void looping_by_rows(float* out, long rows) {
  for (long row = blockIdx.y; row < rows; row += gridDim.y) out[row * blockDim.x + threadIdx.x] = 1;
}

float* floats(long count) {
  float* memory;
  cudaMalloc(&memory, count * sizeof(float));
  return memory;
}

int main() {
  const long count = 1L << 28, odd = (1L << 33) + 300;
  guarded<<<65536, 256>>>(floats(count), count);  // finds unwritten
  guarded<<<std::ceil(odd / 256.f), 256>>>(floats(odd), odd);  // finds unwritten
  by_rows<<<dim3(1, 65535), 256>>>(floats(100000 * 256), 0);  // finds unwritten

  guarded<<<count / 256, 256>>>(floats(2 * count), count);
  looping<<<65536, 256>>>(floats(2 * count), count);
  unguarded<<<count / 256, 256>>>(floats(2 * count));
  looping_by_rows<<<dim3(1, 65535), 256>>>(floats(200000 * 256), 100000);
  float* in_two_parts = floats(100000 * 256);
  by_rows<<<dim3(1, 65535), 256>>>(in_two_parts, 0);
  by_rows<<<dim3(1, 100000 - 65535), 256>>>(in_two_parts, 65535);
}
