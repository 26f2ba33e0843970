// CUB, cuRAND, 8-bit floats and complex numbers among the system's C++ library, on both sides.
#include <cuComplex.h>
#include <cuda_fp8.h>
#include <curand_kernel.h>
#include <thrust/complex.h>

#include <cassert>
#include <cub/cub.cuh>
#include <cuda/std/complex>

using Z = thrust::complex<float>;

struct Product {
  __device__ Z operator()(const Z& a, const Z& b) const { return a * b; }  // the host cannot call it
};

__global__ void running_product(Z* z, __nv_fp8_e4m3* sizes) {
  using Load = cub::BlockLoad<Z, 32, 2, cub::BLOCK_LOAD_WARP_TRANSPOSE>;
  using Scan = cub::BlockScan<Z, 32>;
  __shared__ union {
    Load::TempStorage load;
    Scan::TempStorage scan;
  } storage;
  Z items[2];
  Load(storage.load).Load(z, items);
  __syncthreads();
  Scan(storage.scan).InclusiveScan(items, items, Product());
  cub::StoreDirectBlocked(threadIdx.x, z, items);
  sizes[threadIdx.x] = __nv_fp8_e4m3(cuda::std::abs(cuda::std::complex<float>(items[1].real(), items[1].imag())));
}

__global__ void seed(curandState* states) { curand_init(1, threadIdx.x, 0, states + threadIdx.x); }
__global__ void draw(curandState* states, float* u) { u[threadIdx.x] = curand_uniform(states + threadIdx.x); }

void draw_twice() {
  curandState* states;
  float* u;
  cudaMalloc(&states, 2 * sizeof(curandState));
  cudaMallocManaged(&u, 4 * sizeof(float));
  seed<<<1, 2>>>(states);
  for (int at : {0, 2}) draw<<<1, 2>>>(states, u + at);
  cudaDeviceSynchronize();
  assert(u[0] != u[1] && u[0] != u[2]);

  curandGenerator_t generator;
  curandCreateGenerator(&generator, CURAND_RNG_PSEUDO_DEFAULT);
  assert(curandGenerateUniform(generator, u, 4) == CURAND_STATUS_SUCCESS);
}

int main() {
  draw_twice();
  Z* z;
  __nv_fp8_e4m3* sizes;
  cudaMallocManaged(&z, 64 * sizeof(Z));
  cudaMallocManaged(&sizes, 32);
  for (int at = 0; at < 64; ++at) z[at] = std::complex<float>(1, 1);
  running_product<<<1, 32>>>(z, sizes);
  cudaDeviceSynchronize();
  assert(std::complex<float>(z[5]) == std::complex<float>(0, -8) && z[63] == 0x1p32f);
  assert(float(sizes[2]) == 8 && float(sizes[31]) == 448 && cuCabsf(make_cuComplex(3, 4)) == 5);
}
