#include "common.cuh"

// Clears `per_block` words a block; the last block also takes the bytes that make no whole word.
__global__ void clear(void* out, index_t words, int tail_bytes, int per_block) {
  const Share share(words, per_block);
  uint4* to = static_cast<uint4*>(out) + share.first;
#ifdef LT_SERIAL
  const uint4 zeros[16] = {};
  for (int i = 0; i < share.count; i += 16) {
    write_bytes(to + i, zeros, 16 * lesser(16, share.count - i), worth_streaming(16.0 * words));
  }
#else
  for (int i = threadIdx.x; i < share.count; i += blockDim.x) to[i] = make_uint4(0, 0, 0, 0);
#endif
  if (blockIdx.x + 1 < gridDim.x) return;
  char* tail = reinterpret_cast<char*>(to + share.count);
  for (int i = threadIdx.x; i < tail_bytes; i += blockDim.x) tail[i] = 0;
}
