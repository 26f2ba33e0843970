// y[r, c] = x[r, c] * gain[r], with a block per row. The build defines index_t as int or long long.
template <class T>
__global__ void scale_rows(T* y, const T* x, const T* gain, int cols) {
  const index_t start = index_t(blockIdx.x) * cols;
  for (int c = threadIdx.x; c < cols; c += blockDim.x) y[start + c] = x[start + c] * gain[blockIdx.x];
}
