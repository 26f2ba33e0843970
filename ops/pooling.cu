// max_pool2d and its gradient. Padding never wins, NaN ranks highest, and the first maximum takes the gradient.
#include "ordering.cuh"

constexpr int kWidestTile = 2048;

struct Pooling {
  Divisor height, out_height, y_stride, x_stride;
  index_t width, out_width, kernel_height, kernel_width, y_pad, x_pad;
};

// The output as a matrix with a row for each of its images' rows. `winners` gets each maximum's place in its window.
template <class T>
__global__ void pool(T* __restrict__ out, int* __restrict__ winners, const T* __restrict__ data, Tiling tiling,
                     Pooling p) {
  const Tile tile(tiling);
  const int height = p.height.value, width = p.width, kernel_height = p.kernel_height, kernel_width = p.kernel_width;
  for (int r = threadIdx.y; r < tile.rows; r += blockDim.y) {
    const index_t row = tile.row + r, plane = p.out_height.quotient(row), to = row * tiling.cols + tile.col;
    const int top = int(row - plane * p.out_height.value) * int(p.y_stride.value) - int(p.y_pad);
    const int first_y = max(top, 0), rows = min(top + kernel_height, height) - first_y;
    const T* lines = data + (plane * height + first_y) * width;
    for (int c = threadIdx.x; c < tile.cols; c += blockDim.x) {
      const int left = (int(tile.col) + c) * int(p.x_stride.value) - int(p.x_pad);
      const int first_x = max(left, 0), cols = min(left + kernel_width, width) - first_x;
      const T* line = lines + first_x;
      const T* best = line;
      Key<T> best_key = key_of(*best);
      int place = 0;
      for (int y = 0; y < rows; ++y, line += width) {
        for (int x = 0; x < cols; ++x) {
          const Key<T> key = key_of(line[x]);
          const bool better = key > best_key;
          best = better ? line + x : best;
          place = better ? y * kernel_width + x : place;
          best_key = better ? key : best_key;
        }
      }
      if (out) out[to + c] = *best;
      if (winners) winners[to + c] = place + (first_y - top) * kernel_width + (first_x - left);
    }
  }
}

// The first and the last window that cover a padded coordinate.
DEVICE int2 covering(int at, int kernel, Divisor stride, int windows) {
  return make_int2(at < kernel ? 0 : int(stride.quotient(at - kernel)) + 1, lesser(windows - 1, stride.quotient(at)));
}

// Each input element gathers from the windows that it won, so no atomics are needed.
template <class T>
__global__ void unpool(T* __restrict__ out, const T* __restrict__ grad, const int* __restrict__ winners, Tiling tiling,
                       Pooling p) {
  const Tile tile(tiling);
  const int kernel_width = p.kernel_width, out_width = p.out_width, y_stride = p.y_stride.value,
            x_stride = p.x_stride.value;
  for (int r = threadIdx.y; r < tile.rows; r += blockDim.y) {
    const index_t row = tile.row + r, plane = p.height.quotient(row);
    const int y = int(row - plane * p.height.value + p.y_pad);
    const int2 down = covering(y, p.kernel_height, p.y_stride, p.out_height.value);
    if constexpr (kSerial) {
      // One thread has the whole row, so it can go by window, which is far less work than by element.
      const int first = int(tile.col + p.x_pad);
      const int begin = covering(first, kernel_width, p.x_stride, out_width).x;
      const int last = covering(first + tile.cols - 1, kernel_width, p.x_stride, out_width).y;
      Math<T> sums[kWidestTile];
      for (int c = 0; c < tile.cols; ++c) sums[c] = 0;
      for (int i = down.x; i <= down.y; ++i) {
        const index_t line = (plane * p.out_height.value + i) * out_width;
        for (int j = begin; j <= last; ++j) {
          const int x = winners[line + j] - (y - i * y_stride) * kernel_width;
          const int c = j * x_stride - first + (unsigned(x) < unsigned(kernel_width) ? x : 0);
          const bool won = (unsigned(x) < unsigned(kernel_width)) & (unsigned(c) < unsigned(tile.cols));
          const Math<T> terms[2] = {0, grad[line + j]};  // a table, since a branch on `won` is unpredictable
          sums[max(0, min(c, tile.cols - 1))] += terms[won];
        }
      }
      for (int c = 0; c < tile.cols; ++c) out[row * tiling.cols + tile.col + c] = T(sums[c]);
      continue;
    }
    for (int c = threadIdx.x; c < tile.cols; c += blockDim.x) {
      const int x = int(tile.col + p.x_pad) + c;
      const int2 across = covering(x, kernel_width, p.x_stride, out_width);
      Math<T> sum = 0;
      for (int i = down.x; i <= down.y; ++i) {
        const index_t line = (plane * p.out_height.value + i) * out_width;
        for (int j = across.x; j <= across.y; ++j) {
          const Math<T> term = grad[line + j];
          sum += winners[line + j] == (y - i * y_stride) * kernel_width + (x - j * x_stride) ? term : 0;
        }
      }
      out[row * tiling.cols + tile.col + c] = T(sum);
    }
  }
}
