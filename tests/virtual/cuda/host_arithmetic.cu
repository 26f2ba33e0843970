// Host code at a size past 2^32. Each line that must be reported says so; every other line must stay silent.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <functional>
#include <numeric>
#include <random>
#include <string>
#include <vector>

#include <cublas_v2.h>

struct Shape { float* out; int rows, columns; long padding[4]; int total; };
struct Pair { int first, second; };

const size_t kCapacity = 4 * 1024 * 1024 * 1024;  // finds signed-overflow

float* out;
int64_t rows, columns;  // 100,000 and 50,000, which the compiler does not know

__global__ void take_int(float* out, int n) { *out = n > 0; }
__global__ void take_unsigned(float* out, unsigned n) { *out = n > 0; }
__global__ void take_long(float* out, int64_t n) { *out = n > 0; }
__global__ void take_float(float* out, float x) { *out = x; }
__global__ void take_shape(Shape shape) { *shape.out = shape.total > 0; }
__global__ void take_pair(float* out, Pair pair) { *out = pair.second > 0; }
__global__ void take_seed(float* out, unsigned seed) { *out = ((seed + 1) ^ threadIdx.x) & 255; }
__global__ void take_unused(float* out, int) { *out = 1; }

void allocate(size_t bytes) {
  void* memory;
  if (cudaMalloc(&memory, bytes) == cudaSuccess) cudaFree(memory);
}
template <class T> T ceil_div(T a, T b) { return (a + b - 1) / b; }
Pair pair_of(int first, int second) { return {first, second}; }

void faults() {
  const int r = rows, c = columns;
  const int64_t product = r * c;  // finds signed-overflow
  take_long<<<1, 1>>>(out, product);
  take_int<<<1, 1>>>(out, rows * columns);  // finds narrowing
  take_int<<<1, 1>>>(out, static_cast<int>(rows * columns / 2));  // finds narrowing
  const unsigned wrapped = unsigned(r) * c;  // finds unsigned-wrap
  allocate(wrapped * sizeof(float));
  const int fits_unsigned = unsigned(r) * (c / 2);  // finds narrowing
  take_long<<<1, 1>>>(out, fits_unsigned);
  const size_t left = size_t(columns) - size_t(rows);  // finds unsigned-wrap
  take_long<<<1, 1>>>(out, left / 4);

  const int count = rows * columns;  // finds narrowing
  take_unused<<<ceil_div(count, 1 << 28), 1>>>(out, 0);
  const int for_float = rows * columns;  // finds narrowing
  take_unused<<<(int)std::ceil(for_float / 3e8f), 1>>>(out, 0);
  const int for_scale = rows * columns;  // finds narrowing
  take_float<<<1, 1>>>(out, 1.f / for_scale);
  const int capped = rows * columns;  // finds narrowing
  take_int<<<1, 1>>>(out, std::min(capped, 1 << 30));
  const int for_choice = rows * columns;  // finds narrowing
  if (for_choice < 1000000000) puts("the 32-bit path");
  const int offset = rows * columns;  // finds narrowing
  printf("%p\n", out + offset);
  const int shifted = r << 15;  // finds narrowing
  allocate(shifted + (1L << 32));

  Shape shape{out, r, c};
  shape.total = rows * columns;  // finds narrowing
  take_shape<<<1, 1>>>(shape);
  take_pair<<<1, 1>>>(out, pair_of(1, rows * columns));  // finds narrowing
  std::vector<int> sizes{r, c};
  take_long<<<1, 1>>>(out, std::accumulate(sizes.begin(), sizes.end(), 1, std::multiplies<int>()));  // finds signed-overflow
  sizes.push_back(rows * columns);  // finds narrowing
  sizes.resize(100);
  take_int<<<1, 1>>>(out, sizes[2]);
  const int kRows = 100000, kColumns = 50000;
  const long folded = kRows * kColumns;  // finds signed-overflow
  take_long<<<1, 1>>>(out, folded);
  take_int<<<1, 1>>>(out, long(kRows) * kColumns);  // finds narrowing
  const float one = 1;
  cublasSscal(nullptr, rows * columns, &one, out, 1);  // finds narrowing
}

void harmless() {
  if (rows < 0) take_int<<<1, 1>>>(out, 100000 * 50000);
  const int64_t total = rows * columns;
  printf("%d\n", int(total));
  take_long<<<1, 1>>>(out, total);
  take_unsigned<<<1, 1>>>(out, total / 2);
  take_unused<<<1, 1>>>(out, total);
  take_int<<<1, 1>>>(out, int(total) == total ? int(total) : -1);
  take_int<<<1, 1>>>(out, int(total) & 255);
  take_int<<<1, 1>>>(out, std::min<int64_t>(total, 1 << 30));
  take_unsigned<<<1, 1>>>(out, unsigned(rows) * unsigned(columns) - unsigned(rows) * unsigned(columns - 1));
  take_int<<<1, 1>>>(out, size_t(columns) - size_t(rows));
  take_int<<<1, 1>>>(out, total);  // lt-harness: ignore
  for (size_t i = 3; i-- > 0;) take_long<<<1, 1>>>(out, i);
  if (unsigned(columns) - unsigned(rows) < 10u) puts("in range");
  const unsigned large = total / 2;
  if (large + large < large) puts("the sum would wrap");
  int reused = total;
  reused = rows;
  take_int<<<1, 1>>>(out, reused);
}

void hashes() {
  const int64_t total = rows * columns;
  take_seed<<<1, 1>>>(out, total);
  take_unsigned<<<1, 1>>>(out, uint32_t(total) * 2654435761u + 12345);
  uint32_t fnv = 2166136261u, polynomial = 0, djb = 5381;
  for (const char letter : std::string("a kernel")) {
    fnv = (fnv ^ letter) * 16777619u;
    polynomial = polynomial * 31 + letter;
    djb = (djb << 5) + djb + letter;
  }
  for (const uint32_t hash : {fnv, polynomial, djb}) take_int<<<hash % 4 + 1, 1>>>(out, hash);
  uint64_t mixed = total + 0x9e3779b97f4a7c15;
  mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9;
  take_int<<<1, 1>>>(out, mixed >> 32);
  take_pair<<<1, 1>>>(out, {int(total + 7), int((total + 7) >> 32)});
  take_int<<<1, 1>>>(out, std::hash<std::string>()("a kernel"));
  std::mt19937 generator(1);
  take_int<<<1, 1>>>(out, generator());
}

int main(int, char** arguments) {
  rows = atol(arguments[1]), columns = atol(arguments[2]);
  cudaMalloc(&out, sizeof(float));
  faults();
  harmless();
  hashes();
}
