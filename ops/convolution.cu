// conv2d and both its gradients as one matrix product, out[m, n] = sum over k of a[m, k] * image[k, n], in which the
// image's matrix is never built: n and k each add their share to an offset, a y and an x.
#include "common.cuh"

constexpr int kSide = 64, kDepth = 16;  // a block makes kSide x kSide outputs, kDepth terms at a time

struct Product {
  index_t m, n, k, k_per_part;
  index_t a_per_m, out_per_m, out_per_part;
  index_t height, width, y_origin, x_origin;
  Divisor y_step, x_step;  // for the data's gradient, where only every stride-th place has a term
  Divisor n_tiles, m_tiles;
};

// Where a value of n or of k leads. `other` is its offset in the output, or in a.
struct Lead {
  index_t image, other;
  int y, x;
};

DEVICE Lead lead(const Axes<4>& axes, index_t position, int y_origin, int x_origin) {
  index_t at[4];
  axes.locate(position, at);
  return {at[0], at[1], int(at[2]) + y_origin, int(at[3]) + x_origin};
}

template <class T, bool kStepped>
DEVICE Math<T> pixel(const T* image, const Product& p, const Lead& n, const Lead& k) {
  int y = n.y + k.y, x = n.x + k.x;
  if ((y | x) < 0) return 0;
  if constexpr (kStepped) {
    const int row = p.y_step.quotient(y), col = p.x_step.quotient(x);
    if (row * int(p.y_step.value) != y || col * int(p.x_step.value) != x) return 0;
    y = row, x = col;
  }
  if (y >= int(p.height) || x >= int(p.width)) return 0;
  return image[n.image + k.image + index_t(y) * int(p.width) + x];
}

// 256 threads, each with 4 x 4 outputs. The sum over k may be cut into parts, which the host then adds up.
template <class T, class Out, bool kStepped>
__global__ void __launch_bounds__(256)
    convolve(Out* __restrict__ out, const T* __restrict__ a, const T* __restrict__ image, Product p, Axes<4> n_axes,
             Axes<4> k_axes) {
  using M = Math<T>;
  constexpr int kOwn = kSerial ? kSide : 4, kAcross = kSide / kOwn;
  __shared__ __align__(16) M a_tile[kDepth][kSide + 4], image_tile[kDepth][kSide];
  __shared__ Lead n_leads[kSide], k_leads[kSide];
  const index_t block = blockIdx.x, above = p.n_tiles.quotient(block), part = p.m_tiles.quotient(above);
  const index_t n0 = (block - above * p.n_tiles.value) * kSide, m0 = (above - part * p.m_tiles.value) * kSide;
  const int ms = lesser(kSide, p.m - m0), ns = lesser(kSide, p.n - n0), threads = blockDim.x, mine = threadIdx.x;
  const int row = mine / kAcross * kOwn, col = mine % kAcross * kOwn;
  for (int j = mine; j < kSide; j += threads) n_leads[j] = lead(n_axes, n0 + lesser(j, ns - 1), p.y_origin, p.x_origin);
  a += m0 * p.a_per_m;

  M sum[kOwn][kOwn] = {};
  const index_t k_end = part * p.k_per_part + lesser(p.k_per_part, p.k - part * p.k_per_part);
  for (index_t left = k_end - part * p.k_per_part; left > 0; left -= kSide) {
    const int leads = lesser(kSide, left);
    for (int j = mine; j < leads; j += threads) k_leads[j] = lead(k_axes, k_end - left + j, 0, 0);
    __syncthreads();
    for (int first = 0; first < leads; first += kDepth) {
      const int depth = lesser(kDepth, leads - first);
      for (int i = mine; i < (kSerial ? ms : kSide) * kDepth; i += threads) {
        const int m = i / kDepth, k = i % kDepth;
        a_tile[k][m] = m < ms && k < depth ? M(a[m * p.a_per_m + k_leads[first + k].other]) : 0;
      }
      for (int k = mine / kSide; k < kDepth; k += (threads + kSide - 1) / kSide) {
        for (int n = mine % kSide; n < kSide; n += threads) {
          image_tile[k][n] = k < depth ? pixel<T, kStepped>(image, p, n_leads[n], k_leads[first + k]) : 0;
        }
      }
      __syncthreads();
      if constexpr (kSerial) {
        for (int i = 0; i < ms; ++i) {
#pragma unroll
          for (int k = 0; k < kDepth; ++k) {
            for (int j = 0; j < kOwn; ++j) sum[i][j] += a_tile[k][i] * image_tile[k][j];
          }
        }
      } else if (row < ms && col < ns) {
        UNROLL
        for (int k = 0; k < kDepth; ++k) {
          M from_a[kOwn], from_image[kOwn];
          UNROLL
          for (int i = 0; i < kOwn; ++i) from_a[i] = a_tile[k][row + i], from_image[i] = image_tile[k][col + i];
          UNROLL
          for (int i = 0; i < kOwn; ++i) {
            UNROLL
            for (int j = 0; j < kOwn; ++j) sum[i][j] += from_a[i] * from_image[j];
          }
        }
      }
      __syncthreads();
    }
  }
  out += part * p.out_per_part + m0 * p.out_per_m;
  UNROLL
  for (int i = 0; i < kOwn; ++i) {
    if (row + i >= ms) break;
    UNROLL
    for (int j = 0; j < kOwn; ++j) {
      if (col + j < ns) out[(row + i) * p.out_per_m + n_leads[col + j].other] = Out(sum[i][j]);
    }
  }
}
