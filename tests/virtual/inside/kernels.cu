#include <cstdint>
#define TID (int64_t(blockIdx.x) * blockDim.x + threadIdx.x)

__global__ void count_up(int64_t* out, int64_t n) {
  if (TID < n) out[TID] = TID;
}

__global__ void count_up_narrowly(int64_t* out, int64_t n) {
  if (TID < n) out[int(blockIdx.x) * 256 + int(threadIdx.x)] = TID;
}

__global__ void hash(uint32_t* out, int64_t n) {
  if (TID < n) out[TID] = uint32_t(TID) * 2654435761u * 2246822519u;
}

__global__ void take_rows(float* out, const float* table, const int* rows, int64_t n) {
  if (TID < n) out[TID] = table[rows[TID] * 1024];
}

__global__ void take_before(float* out, const float* table, const int64_t* ends, int64_t n) {
  if (TID < n) out[TID] = table[ends[TID] - 1];
}

struct Rows {
  int64_t count;
  const int** starts;
};

__global__ void add_rows(int* out, Rows rows, int64_t n) {
  if (TID >= n) return;
  int sum = 0;
  for (int row = 0; row < rows.count; ++row) sum += rows.starts[row][TID];
  out[TID] = sum;
}

struct Padded {
  int* out;
  int value;
};

__global__ void store_value(Padded padded) {
  if (TID == 0) *padded.out = padded.value;
}

__global__ void fill_counted(float* out, const int64_t* count) {
  if (TID <= *count) out[TID] = 1;
}

template <class Count> __device__ void append_some(float* out, Count* count, int64_t every, int64_t capacity) {
  if (TID % every != 0) return;
  const int64_t slot = atomicAdd(count, Count(1));
  if (slot < capacity) out[slot] = 1;
}
__global__ void append(float* out, int* count, int64_t every, int64_t capacity) {
  append_some(out, count, every, capacity);
}
__global__ void append_widely(float* out, unsigned long long* count, int64_t every, int64_t capacity) {
  append_some(out, count, every, capacity);
}

// Each step depends on the one before, so none can be skipped.
__global__ void chase(const int* next, int* last, int64_t rounds, int64_t steps) {
  int at = 0;
  for (int64_t round = 0; round < rounds && at >= 0; ++round) {
    for (int64_t step = 0; step < steps && at >= 0; ++step) at = next[at];
  }
  *last = at;
}

__global__ void reverse_tiles(float* out, const float* in, int64_t tiles, int64_t waits) {
  __shared__ float tile[256];
  for (int64_t t = blockIdx.x; t < tiles; t += gridDim.x) {
    tile[threadIdx.x] = in[t * 256 + threadIdx.x];
    __syncthreads();
    out[t * 256 + threadIdx.x] = tile[255 - threadIdx.x];
    if (waits) __syncthreads();
  }
}

__global__ void add_all(float* total, const float* in, int64_t n) {
  if (TID < n) atomicAdd(total, in[TID]);
}
