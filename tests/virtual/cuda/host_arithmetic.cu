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
__global__ void take_state(float* out, unsigned state) { *out = (state + threadIdx.x) * 1664525u >> 8; }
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

// Each wraps as `rows * width` does, whatever its constant looks like.
void sizes_that_look_like_hashes() {
  take_long<<<1, 1>>>(out, unsigned(rows) * 50257u);  // finds unsigned-wrap
  take_long<<<1, 1>>>(out, unsigned(rows) << 16);  // finds unsigned-wrap
  take_long<<<1, 1>>>(out, unsigned(rows / 500) * 33554433u);  // finds unsigned-wrap
  allocate(unsigned(rows) * 16777217u);  // finds unsigned-wrap
}

__global__ void by_pointer(float* out, int n) { *out = n > 0; }
__global__ void by_table(float* out, int n) { *out = n > 0; }
__global__ void by_pointer_with_struct(Shape shape) { *shape.out = shape.total > 0; }
__global__ void by_helper(float* out, int n) { *out = n > 0; }
__global__ void by_function_object(float* out, int n) { *out = n > 0; }
struct Plan { void (*kernel)(float*, int); };
const Plan kPlans[] = {{by_table}};
template <class Kernel, class... Argument> void launch(Kernel kernel, Argument... arguments) {
  kernel<<<1, 1>>>(arguments...);  // finds narrowing
}

void launches_of_every_kind() {
  const int64_t total = rows * columns;
  auto kernel = &by_pointer;
  kernel<<<1, 1>>>(out, total);  // finds narrowing
  kernel<<<1, 1>>>(out, rows);
  kPlans[rows < 0].kernel<<<1, 1>>>(out, total);  // finds narrowing
  Shape shape{out};
  shape.total = total;  // finds narrowing
  (&by_pointer_with_struct)<<<1, 1>>>(shape);
  launch(by_helper, out, total);
  const std::function<void(int)> launcher = [](int n) { by_function_object<<<1, 1>>>(out, n); };
  launcher(total);  // finds narrowing
  int listed = total;  // finds narrowing
  void* arguments[] = {&out, &listed};
  cudaLaunchKernel(take_int, 1, 1, arguments);
  const cudaLaunchConfig_t configuration{1, 1};
  cudaLaunchKernelEx(&configuration, take_int, out, total);  // finds narrowing
}

__global__ void fill(float* x, int64_t count) {
  const int64_t i = int64_t(blockIdx.x) * 256 + threadIdx.x;
  if (i < count) x[i] = 1;
}
unsigned blocks_for(unsigned count) { return (count + 255) / 256; }

void short_grid() {
  const int64_t total = rows * columns;
  float* x;
  cudaMalloc(&x, total * sizeof(float));
  const unsigned blocks = blocks_for(total);  // finds narrowing
  fill<<<blocks, 256>>>(x, total);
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

  take_state<<<1, 1>>>(out, unsigned(rows / 10000) * 2654435761u);
  const uint32_t word = rows * 40000;
  take_unsigned<<<1, 1>>>(out, word << 3 | word >> 29);
  take_unsigned<<<1, 1>>>(out, word << 4 >> 24);
  uint32_t checksum = 0;
  for (uint32_t i = 0; i < 5; ++i) checksum ^= word + i * 200000000u;
  take_unsigned<<<1, 1>>>(out, checksum);
}

// The first steps of each are too small to show that it is a hash.
void generators() {
  int table[256] = {}, chosen = 0, total = 0;
  for (uint32_t i = 0; i < 1000; ++i) {
    ++table[i * 2654435761u >> 24], ++table[i * 2654435761u % 251];
    if (i * 2654435761u < 1u << 30) ++chosen;
  }
  uint32_t state = 12345, other = 12345;
  for (int i = 0; i < 10; ++i) {
    state = state * 1664525u + 1013904223u, other = other * 1664525u + 1013904223u;
    total += 1 + state % 61 + int((other >> 8) / 16777216.f * 100);
  }
  take_unused<<<total / 100, 1>>>(out, 0);
  take_int<<<1, 1>>>(out, total + chosen);
}

// Each site has its name.
extern "C" void sites(int64_t given) {
  const int height = given;  // narrowed
  const int count = height * 50;  // count
  printf("%s", height * 7 ? "" : "empty");
  fprintf(stderr, "%d\n", height * 3);
  const unsigned mixed = unsigned(height) * 31 ^ 0x5bd1e995, scrambled = mixed * 2654435761u;
  cudaMalloc(&out, count * 4u);  // bytes
  for (const int turn : {0, 1}) take_int<<<1, 1>>>(out, count + 1);  // argument
  srand(scrambled);
}

int main(int, char** arguments) {
  rows = atol(arguments[1]), columns = atol(arguments[2]);
  cudaMalloc(&out, sizeof(float));
  faults();
  sizes_that_look_like_hashes();
  launches_of_every_kind();
  harmless();
  hashes();
  short_grid();
  generators();
}
