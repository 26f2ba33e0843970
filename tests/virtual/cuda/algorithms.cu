// CUB's device-wide algorithms and Thrust's. The first argument chooses a part.
#include <thrust/binary_search.h>
#include <thrust/count.h>
#include <thrust/device_vector.h>
#include <thrust/extrema.h>
#include <thrust/host_vector.h>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/reverse_iterator.h>
#include <thrust/iterator/zip_iterator.h>
#include <thrust/sequence.h>
#include <thrust/set_operations.h>
#include <thrust/sort.h>
#include <thrust/unique.h>

#include <cassert>
#include <cub/cub.cuh>
#include <string>
#include <vector>

using Ints = thrust::device_vector<int>;

#define CUB(function, ...) \
  do { \
    size_t bytes = 0; \
    function(nullptr, bytes, __VA_ARGS__); \
    function(allocate<char>(bytes), bytes, __VA_ARGS__); \
  } while (false)

template <class T> T* allocate(size_t count) {
  T* address;
  cudaMalloc(&address, count * sizeof(T));
  return address;
}
template <class T> T* filled(size_t count, T value) {
  T* address = allocate<T>(count);
  thrust::fill_n(thrust::device, address, count, value);
  return address;
}
template <class T> T* on_device(std::vector<T> values) {
  T* address = allocate<T>(values.size());
  cudaMemcpy(address, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice);
  return address;
}
template <class T> bool holds(const T* address, std::vector<T> expected) {
  std::vector<T> values(expected.size());
  cudaMemcpy(values.data(), address, values.size() * sizeof(T), cudaMemcpyDeviceToHost);
  return values == expected;
}
bool holds(const Ints& values, std::vector<int> expected) { return holds(values.data().get(), expected); }

struct IsOdd {
  __device__ bool operator()(int value) const { return value % 2; }
};
struct ByLastDigit {
  __device__ bool operator()(int a, int b) const { return a % 10 < b % 10; }
};
struct Row {
  const char* table;
  __device__ long operator()(int row) const { return table[row * 4096]; }  // finds signed-overflow
};

__global__ void gather(const char* table, const long* offsets, char* picked, long count) {
  const long i = blockIdx.x * 256L + threadIdx.x;
  if (i < count) picked[i] = table[int(offsets[i])];  // finds narrowing
}

void cub_values() {
  int *keys = on_device<int>({7, 7, -2, -2, -2, 5}), *out = allocate<int>(6), *other = allocate<int>(6);
  int *offsets = on_device<int>({0, 3, 6}), *total = allocate<int>(1);
  CUB(cub::DeviceScan::ExclusiveSum, keys, out, 6);
  assert(holds(out, {0, 7, 14, 12, 10, 8}));
  const auto backwards = [](int* first) { return thrust::make_reverse_iterator(first + 6); };
  CUB(cub::DeviceScan::InclusiveSumByKey, backwards(keys), backwards(keys), backwards(out), 6);
  assert(holds(out, {14, 7, -6, -4, -2, 5}));
  CUB(cub::DeviceSegmentedReduce::Min, keys, out, 2, offsets, offsets + 1);
  assert(holds(out, {-2, -2}));
  CUB(cub::DevicePartition::If, keys, out, total, 6, IsOdd());
  assert(holds(out, {7, 7, 5, -2, -2, -2}) && holds(total, {3}));
  CUB(cub::DeviceRunLengthEncode::Encode, keys, out, other, total, 6);
  assert(holds(out, {7, -2, 5}) && holds(other, {2, 3, 1}) && holds(total, {3}));
  CUB(cub::DeviceSegmentedSort::SortKeys, keys, out, 6, 2, offsets, offsets + 1);
  assert(holds(out, {-2, 7, 7, -2, -2, 5}));
  CUB(cub::DeviceRadixSort::SortKeys, keys, out, 6, 0, 2);
  assert(holds(out, {5, -2, -2, -2, 7, 7}));

  cub::DoubleBuffer<float> floats(on_device<float>({0.5, -3, 2, -1}), allocate<float>(4));
  cub::DoubleBuffer<int> places(on_device<int>({0, 1, 2, 3}), out);
  CUB(cub::DeviceRadixSort::SortPairsDescending, floats, places, 4);
  assert(holds(places.Current(), {2, 0, 3, 1}));
  auto* best = allocate<cub::KeyValuePair<int, int>>(1);
  CUB(cub::DeviceReduce::ArgMin, keys, best, 6);
  assert(holds(&best->key, {2}));
}

void thrust_values() {
  Ints values = std::vector<int>{31, 12, 21, 40, 12}, places(5), kept(5);
  thrust::sequence(places.begin(), places.end());
  thrust::sort_by_key(values.begin(), values.end(), places.begin(), ByLastDigit());
  assert(holds(values, {40, 31, 21, 12, 12}) && holds(places, {3, 0, 2, 1, 4}));
  assert(thrust::count_if(values.begin(), values.end(), IsOdd()) == 2);
  assert(*thrust::max_element(places.begin(), places.end()) == 4);
  const auto pairs = thrust::make_zip_iterator(values.begin(), places.begin());
  thrust::for_each(pairs, pairs + 5, [] __device__(auto pair) { thrust::get<1>(pair) += thrust::get<0>(pair); });
  thrust::sort(places.begin(), places.end());
  assert(holds(places, {13, 16, 23, 31, 43}) && thrust::is_sorted(places.begin(), places.end()));
  assert(thrust::unique(values.begin(), values.end()) - values.begin() == 4);
  const auto teens = thrust::make_counting_iterator(13);
  assert(thrust::set_intersection(places.begin(), places.end(), teens, teens + 7, kept.begin()) - kept.begin() == 2);
  assert(thrust::host_vector<int>(kept)[1] == 16);
}

// `rows` of 2^19 keeps every index within 32 bits, and 2^20 does not.
void large(long rows) {
  const long count = rows * 4000;
  char* table = filled<char>(rows * 4096, 1);
  long *total = allocate<long>(1), *offsets = allocate<long>(rows * 20);
  CUB(cub::DeviceReduce::Sum, table, total, count);
  assert(holds(total, {count}));
  CUB(cub::DeviceSelect::Unique, table, allocate<char>(count), total, count);  // finds narrowing

  CUB(cub::DeviceScan::ExclusiveSum, filled<long>(rows * 20, 200), offsets, rows * 20);
  assert(holds(offsets + rows, {rows * 200, rows * 200 + 200}));
  long* sorted = allocate<long>(rows * 20);
  CUB(cub::DeviceRadixSort::SortKeysDescending, offsets, sorted, rows * 20);
  assert(holds(sorted, {count - 200, count - 400}));
  gather<<<rows * 20 / 256, 256>>>(table, sorted, allocate<char>(rows * 20), rows * 20);

  CUB(cub::DeviceScan::InclusiveSum, filled(rows * 20, 200), offsets, rows * 20);  // finds signed-overflow
  const auto first = thrust::make_counting_iterator(0);
  thrust::transform(thrust::device, first, first + rows, offsets, Row{table});
}

void mistakes() {
  int *values = filled(100, 1), *shorter = allocate<int>(99);
  size_t none = 0;
  CUB(cub::DeviceScan::ExclusiveSum, values, shorter, 100);  // refuses out-of-bounds
  CUB(cub::DeviceRadixSort::SortKeys, values, shorter, 100);  // refuses out-of-bounds
  CUB(cub::DeviceRadixSort::SortKeys, values, values + 49, 50);  // refuses invalid-call
  CUB(cub::DeviceRadixSort::SortKeys, values, values + 50, 50);
  const int many = 1 << 24;
  int *keys = filled(many, 1), *sorted = allocate<int>(many), *ends = on_device<int>({0, many, many + 1});
  CUB(cub::DeviceSegmentedRadixSort::SortKeys, keys, sorted, many, 1, ends, ends + 1);
  CUB(cub::DeviceSegmentedRadixSort::SortKeys, keys, sorted, many, 2, ends, ends + 1);  // refuses out-of-bounds
  cub::DeviceScan::ExclusiveSum(shorter, none, values, values, 100);  // refuses invalid-call
}

// Only a sample of the iterator is read, so the sums are not known.
void sampled_sums() {
  const long count = 1 << 28;
  long* offsets = allocate<long>(count);
  const auto first = thrust::make_counting_iterator(0L);
  thrust::exclusive_scan(thrust::device, first, first + count, offsets);
  gather<<<count / 256, 256>>>(filled<char>(1, 1), offsets, allocate<char>(count), count);
}

// The first offset is not the scan's, and the rest must still rise.
void offsets_after_a_zero() {
  const long count = 1 << 24;
  long* offsets = filled<long>(count + 1, 0);
  CUB(cub::DeviceScan::InclusiveSum, filled<long>(count, 3), offsets + 1, count);
  gather<<<count / 256, 256>>>(filled<char>(3 * count, 1), offsets, allocate<char>(count), count);
}

// A sample keeps, counts and adds too little to show any of these. With `spare` at 0 each is a fault, and at 1 none is.
void decided_by_data(int spare) {
  const long count = (1L << 31) - spare, rows = (1 << 25) - spare;
  char* ones = filled<char>(count, 1);
  int *bins = allocate<int>(4), *values = filled(rows, 64), *total = allocate<int>(1), *runs = allocate<int>(1);
  thrust::copy_if(thrust::device, values, values + rows, allocate<int>(1), IsOdd());
  int *odd = filled(rows, 1), *kept = allocate<int>(rows - 1 + spare);
  thrust::copy_if(thrust::device, odd, odd + rows, kept, IsOdd());  // counts out-of-bounds
  CUB(cub::DeviceHistogram::HistogramEven, ones, bins, 5, 0, 4, count);  // counts signed-overflow
  CUB(cub::DeviceReduce::ReduceByKey, odd, bins, values, total, runs, cub::Sum(), rows);  // counts signed-overflow
  int* ends = on_device<int>({0, int(rows)});
  CUB(cub::DeviceSegmentedReduce::Sum, values, total, 1, ends, ends + 1);  // counts signed-overflow
  thrust::sort(thrust::device, ones, ones + count);  // counts narrowing
  assert(thrust::reduce(thrust::device, values, values + rows, 70, thrust::maximum<int>()) == 70);
  assert(thrust::reduce(thrust::device, values, values + rows, 70, thrust::minimum<int>()) == 64);
}

void unknown_length() {
  const auto first = thrust::make_counting_iterator(0);
  thrust::copy_if(thrust::device, first, first + (1 << 28), allocate<int>(1 << 28), IsOdd());
  thrust::copy_if(thrust::device, first, first + (1 << 28), allocate<int>(1 << 26), IsOdd());
}

// Only the range of so many values is kept. Half of the largest would fit.
void uneven_sum(int largest) {
  std::vector<int> values(10'000'000, largest);
  values[0] = 0;
  const int* first = on_device(values);
  thrust::reduce(thrust::device, first, first + values.size());
}

int main(int, char** arguments) {
  const std::string part = arguments[1];
  if (part == "values") cub_values(), thrust_values();
  if (part == "large") large(atol(arguments[2])), offsets_after_a_zero();
  if (part == "decided-by-data") decided_by_data(atoi(arguments[2]));
  if (part == "unknown-length") unknown_length();
  if (part == "uneven-sum") uneven_sum(atoi(arguments[2]));
  if (part == "mistakes") mistakes();
  if (part == "sampled-sums") sampled_sums();
}
