// conv2d and both its gradients as one matrix product, out[m, n] = sum over k of a[m, k] * image[k, n], in which the
// image's matrix is never built: n and k each add their share to an offset, a y and an x.
#include "packs.cuh"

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

// A block's outputs, and its part of the sum over k. The host adds the parts up.
struct Job {
  index_t m0, n0, k_end, terms, out_start;
  int ms, ns;
  DEVICE explicit Job(const Product& p) {
    const index_t block = blockIdx.x, above = p.n_tiles.quotient(block), part = p.m_tiles.quotient(above);
    n0 = (block - above * p.n_tiles.value) * kSide;
    m0 = (above - part * p.m_tiles.value) * kSide;
    ms = lesser(kSide, p.m - m0);
    ns = lesser(kSide, p.n - n0);
    terms = lesser(p.k_per_part, p.k - part * p.k_per_part);
    k_end = part * p.k_per_part + terms;
    out_start = part * p.out_per_part + m0 * p.out_per_m;
  }
};

// 256 threads, each with 4 x 4 outputs.
template <class T, class Out, bool kStepped>
__global__ void __launch_bounds__(256, 4)
    convolve(Out* __restrict__ out, const T* __restrict__ a, const T* __restrict__ image, Product p, Axes<4> n_axes,
             Axes<4> k_axes) {
  using M = Math<T>;
  constexpr int kOwn = 4, kAcross = kSide / kOwn, kThreads = kAcross * kAcross;
  __shared__ __align__(16) M a_tile[kDepth][kSide + 4], image_tile[kDepth][kSide];
  __shared__ Lead n_leads[kSide], k_leads[kSide];
  const Job job(p);
  const int mine = threadIdx.x, row = mine / kAcross * kOwn, col = mine % kAcross * kOwn;
  if (mine < kSide) n_leads[mine] = lead(n_axes, job.n0 + lesser(mine, job.ns - 1), p.y_origin, p.x_origin);
  a += job.m0 * p.a_per_m;

  M sum[kOwn][kOwn] = {};
  for (index_t left = job.terms; left > 0; left -= kSide) {
    const int leads = lesser(kSide, left);
    if (mine < leads) k_leads[mine] = lead(k_axes, job.k_end - left + mine, 0, 0);
    __syncthreads();
    for (int first = 0; first < leads; first += kDepth) {
      const int depth = lesser(kDepth, leads - first);
      for (int i = mine; i < kSide * kDepth; i += kThreads) {
        const int m = i / kDepth, k = i % kDepth;
        a_tile[k][m] = m < job.ms && k < depth ? M(a[m * p.a_per_m + k_leads[first + k].other]) : 0;
      }
      for (int k = mine / kSide, n = mine % kSide; k < kDepth; k += kThreads / kSide) {
        image_tile[k][n] = k < depth ? pixel<T, kStepped>(image, p, n_leads[n], k_leads[first + k]) : 0;
      }
      __syncthreads();
      if (row < job.ms && col < job.ns) {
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
  out += job.out_start;
  UNROLL
  for (int i = 0; i < kOwn; ++i) {
    if (row + i >= job.ms) break;
    UNROLL
    for (int j = 0; j < kOwn; ++j) {
      if (col + j < job.ns) out[(row + i) * p.out_per_m + n_leads[col + j].other] = Out(sum[i][j]);
    }
  }
}

#ifdef LT_SERIAL
// tile[i * kAlong + j * kAcross] = the pixel of along[i] and across[j], in a tile of zeros. Neighbours in `along`
// that are neighbours in an image's row are copied as a run, so the edges are tested once for all of them.
template <int kAlong, int kAcross, class T>
DEVICE void copy_runs(Math<T>* __restrict__ tile, const T* image, const Product& p, const Lead* along, int count,
                      const Lead* across, int across_count) {
  for (int first = 0, length; first < count; first += length) {
    const Lead run = along[first];
    for (length = 1; first + length < count; ++length) {
      const Lead& next = along[first + length];
      if (next.x != run.x + length || next.y != run.y || next.image != run.image) break;
    }
    for (int j = 0; j < across_count; ++j) {
      const int y = run.y + across[j].y, x = run.x + across[j].x;
      if (y < 0 || y >= p.height) continue;
      const T* row = image + (run.image + across[j].image + y * p.width);
      const long end = lesser(length, long(p.width) - x);
      for (long i = max(0, -x); i < end; ++i) tile[(first + i) * kAlong + j * kAcross] = row[x + i];
    }
  }
}

template <class T, class Out, bool kStepped>
__global__ void convolve_on_host(Out* __restrict__ out, const T* __restrict__ a, const T* __restrict__ image, Product p,
                                 Axes<4> n_axes, Axes<4> k_axes) {
  using M = Math<T>;
  using Row [[gnu::vector_size(kSide * sizeof(M)), gnu::aligned(64)]] = M;
  constexpr int kRows = kVectorBytes / 16;  // of sums, in registers
  const Job job(p);
  const auto run_length = [](const Axes<4>& axes) {
    return axes.axis[0].stride[3] == 1 ? axes.axis[0].extent.value : 1;
  };
  Lead n_leads[kSide], k_leads[kSide];
  Row sums[kSide], rows[kSide];
  for (int n = 0; n < job.ns; ++n) n_leads[n] = lead(n_axes, job.n0 + n, p.y_origin, p.x_origin);
  a += job.m0 * p.a_per_m;

  for (index_t left = job.terms; left > 0; left -= kSide) {
    const int ks = lesser(kSide, left);
    for (int k = 0; k < ks; ++k) k_leads[k] = lead(k_axes, job.k_end - left + k, 0, 0), rows[k] = Row{};
    M* tile = reinterpret_cast<M*>(rows);
    if constexpr (kStepped) {
      for (int k = 0; k < ks; ++k) {
        for (int n = 0; n < job.ns; ++n) tile[k * kSide + n] = pixel<T, true>(image, p, n_leads[n], k_leads[k]);
      }
    } else if (run_length(n_axes) >= run_length(k_axes)) {
      copy_runs<1, kSide>(tile, image, p, n_leads, job.ns, k_leads, ks);
    } else {
      copy_runs<kSide, 1>(tile, image, p, k_leads, ks, n_leads, job.ns);
    }
    for (int m = 0; m < job.ms; m += kRows) {
      Row held[kRows];
      for (int i = 0; i < kRows; ++i) held[i] = left == job.terms ? Row{} : sums[m + i];
      for (int k = 0; k < ks; ++k) {
#pragma unroll
        for (int i = 0; i < kRows; ++i)
          held[i] += M(a[lesser(m + i, job.ms - 1) * p.a_per_m + k_leads[k].other]) * rows[k];
      }
      for (int i = 0; i < kRows; ++i) sums[m + i] = held[i];
    }
  }
  const bool side_by_side = n_leads[job.ns - 1].other - n_leads[0].other == job.ns - 1;
  for (int m = 0; m < job.ms; ++m) {
    Out* to = out + job.out_start + m * p.out_per_m;
    const M* from = reinterpret_cast<const M*>(sums + m);
    if (side_by_side) {
      for (int n = 0; n < job.ns; ++n) (to + n_leads[0].other)[n] = Out(from[n]);
    } else {
      for (int n = 0; n < job.ns; ++n) to[n_leads[n].other] = Out(from[n]);
    }
  }
}
#endif
