// transpose, on words. The host has merged the axes that stay together.
#include "common.cuh"

// The last axis stays last, so whole rows move. `rows` leads from an output row to its place in the input.
template <int kBytes>
__global__ void transpose_rows(Word<kBytes>* __restrict__ out, const Word<kBytes>* __restrict__ data, Tiling tiling,
                               Axes<1> rows) {
  const Tile tile(tiling);
  for (int r = threadIdx.y; r < tile.rows; r += blockDim.y) {
    index_t source[1];
    rows.locate(tile.row + r, source);
    const Word<kBytes>* from = data + source[0] + tile.col;
    Word<kBytes>* to = out + (tile.row + r) * tiling.cols + tile.col;
    copy_words(to, from, tile.cols, tiling.rows * tiling.cols);
  }
}

// Axis x is contiguous in the input and axis y in the output. A tile's sides are powers of two.
struct Plane {
  index_t width, height;        // along x and y
  index_t in_pitch, out_pitch;  // the input's stride along y, and the output's along x
  index_t log_tile_width, log_tile_height;
};

// `blocks` leads from a block to its tile's offset in the input and in the output, and to its x and y.
struct PlaneTile {
  index_t in, out;
  int width, height;
  DEVICE PlaneTile(const Plane& plane, const Axes<4>& blocks) {
    index_t at[4];
    blocks.locate(blockIdx.x, at);
    in = at[0];
    out = at[1];
    width = lesser(1 << plane.log_tile_width, plane.width - at[2]);
    height = lesser(1 << plane.log_tile_height, plane.height - at[3]);
  }
};

// Through shared memory, so that reads and writes both coalesce. One word of padding a row avoids bank conflicts.
template <int kBytes>
__global__ void transpose_tiles(Word<kBytes>* __restrict__ out, const Word<kBytes>* __restrict__ data, Plane plane,
                                Axes<4> blocks) {
  extern __shared__ __align__(16) unsigned char pool[];
  Word<kBytes>* staged = reinterpret_cast<Word<kBytes>*>(pool);
  const PlaneTile tile(plane, blocks);
  const int log_width = plane.log_tile_width, log_height = plane.log_tile_height, pitch = (1 << log_width) + 1;
  const int x_mask = (1 << log_width) - 1, y_mask = (1 << log_height) - 1;
  data += tile.in;
  out += tile.out;
  transfer<8>(
      tile.height << log_width,
      [&](int i) { return data[(i >> log_width) * plane.in_pitch + lesser(i & x_mask, tile.width - 1)]; },
      [&](int i, Word<kBytes> word) { staged[(i >> log_width) * pitch + (i & x_mask)] = word; });
  __syncthreads();
#pragma unroll 4
  for (int i = threadIdx.x; i < tile.width << log_height; i += blockDim.x) {
    const int x = i >> log_height, y = i & y_mask;
    if (y < tile.height) out[x * plane.out_pitch + y] = staged[y * pitch + x];
  }
}

#ifdef LT_SERIAL
// Transposes 16 x 16 words in vector registers: four rounds of zipping row i with row i + 8.
template <class Bits>
DEVICE void transpose_square(Bits* out, index_t out_pitch, const Bits* in, index_t in_pitch) {
  typedef Bits Row __attribute__((vector_size(16 * sizeof(Bits)), aligned(sizeof(Bits))));
  Row rows[16], zipped[16];
  for (int y = 0; y < 16; ++y) rows[y] = *reinterpret_cast<const Row*>(in + y * in_pitch);
#pragma unroll
  for (int round = 0; round < 4; ++round) {
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const Row a = rows[i], b = rows[i + 8];
      zipped[2 * i] = __builtin_shufflevector(a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
      zipped[2 * i + 1] = __builtin_shufflevector(a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31);
    }
    for (int i = 0; i < 16; ++i) rows[i] = zipped[i];
  }
  for (int x = 0; x < 16; ++x) *reinterpret_cast<Row*>(out + x * out_pitch) = rows[x];
}

template <int kBytes>
__global__ void transpose_tiles_on_host(Word<kBytes>* __restrict__ out, const Word<kBytes>* __restrict__ data,
                                        Plane plane, Axes<4> blocks) {
  const PlaneTile tile(plane, blocks);
  for (int x0 = 0; x0 < tile.width; x0 += 16) {
    for (int y0 = 0; y0 < tile.height; y0 += 16) {
      const Word<kBytes>* from = data + tile.in + y0 * plane.in_pitch + x0;
      Word<kBytes>* to = out + tile.out + x0 * plane.out_pitch + y0;
      const int width = lesser(16, tile.width - x0), height = lesser(16, tile.height - y0);
      if constexpr (kBytes <= 8) {
        if (width == 16 && height == 16) {
          transpose_square(&to->bits, plane.out_pitch, &from->bits, plane.in_pitch);
          continue;
        }
      }
      for (int x = 0; x < width; ++x) {
        for (int y = 0; y < height; ++y) to[x * plane.out_pitch + y] = from[y * plane.in_pitch + x];
      }
    }
  }
}
#endif
