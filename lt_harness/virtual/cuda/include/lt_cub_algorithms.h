// CUB's device-wide algorithms, apart from its sorts. Counts and sums have the types that release 2.3.2 gives them,
// since that is where a caller's wide integers are cut.
#pragma once
#pragma clang system_header

#include <cub/iterator/transform_input_iterator.cuh>
#include <cub/thread/thread_operators.cuh>
#include <cub/util_type.cuh>

#include "lt_algorithms.h"
#include "lt_cub_utilities.h"

namespace lt {
template <> inline constexpr bool kAdds<cub::Sum> = true;
template <> inline constexpr int kChooses<cub::Min> = -1;
template <> inline constexpr int kChooses<cub::Max> = 1;

// With no storage, a call only says how much it needs. Returns whether it is to go on, and otherwise sets `status`.
inline bool has_storage(const Algorithm& algorithm, void* storage, size_t& bytes, size_t needed, cudaError_t& status) {
  needed += 256;
  if (!storage) bytes = needed;
  status = storage ? call("check_storage", algorithm.function, storage, bytes, needed) : cudaSuccess;
  return storage && !status;
}
}  // namespace lt

#define LT_STORAGE void* storage, size_t& storage_bytes
#define LT_STREAM cudaStream_t stream = 0, bool = false
// Declares `algorithm`, and `count` as a long.
#define LT_CUB_START(name, given_count, needed) \
  const lt::Algorithm algorithm = {"CUB", "cub::" name, stream}; \
  const long count = lt::checked(algorithm, given_count); \
  if (cudaError_t status; !lt::has_storage(algorithm, storage, storage_bytes, needed, status)) return status;

namespace cub {

template <class Operator, class Initial, class Input>
using lt_Accumulator = detail::accumulator_t<Operator, Initial, lt::ValueOf<Input>>;
template <class Output, class Input> using lt_Result = detail::non_void_value_t<Output, lt::ValueOf<Input>>;

// The reductions that have names of their own, and the value that each gives for no input.
#define LT_NAMED_REDUCTIONS(X) \
  X(Sum, (lt_Result<Output, Input>{})) X(Min, Traits<lt::ValueOf<Input>>::Max()) X(Max, Traits<lt::ValueOf<Input>>::Lowest())
#define LT_ARG_REDUCTIONS(X) X(ArgMin, Max) X(ArgMax, Lowest)

// Gives the first of the best values from `first` on, with its position among them.
template <class Operator, class Input, class T>
__device__ KeyValuePair<int, T> lt_best(Input input, long first, long end, T of_none) {
  if (first >= end) return {1, of_none};
  KeyValuePair<int, T> best(0, input[first]);
  for (long i = first + 1; i < end; ++i) best = Operator()(best, KeyValuePair<int, T>(i - first, input[i]));
  return best;
}

struct DeviceReduce {
#define LT_REDUCE(name, Operator, op, initial) \
  LT_CUB_START("DeviceReduce::" #name, num_items, 0) \
  return lt::reduce<lt_Accumulator<Operator, decltype(initial), Input>>(algorithm, input, output, count, op, initial);

  template <class Input, class Output, class Operator, class T, class Count>
  static cudaError_t Reduce(LT_STORAGE, Input input, Output output, Count num_items, Operator op, T init, LT_STREAM) {
    LT_REDUCE(Reduce, Operator, op, init)
  }
  template <class Input, class Output, class Operator, class Change, class T, class Count>
  static cudaError_t TransformReduce(LT_STORAGE, Input input, Output output, Count num_items, Operator op,
                                     Change change, T init, LT_STREAM) {
    using Changed = std::decay_t<decltype(change(input[0]))>;
    const TransformInputIterator<Changed, Change, Input> changed(input, change);
    return Reduce(storage, storage_bytes, changed, output, num_items, op, init, stream);
  }
#define LT_NAMED(name, of_none) \
  template <class Input, class Output, class Count> \
  static cudaError_t name(LT_STORAGE, Input input, Output output, Count num_items, LT_STREAM) { \
    const auto initial = of_none; \
    LT_REDUCE(name, cub::name, cub::name(), initial) \
  }
  LT_NAMED_REDUCTIONS(LT_NAMED)
#undef LT_NAMED
#define LT_NAMED(name, of_none) \
  template <class Input, class Output> \
  static cudaError_t name(LT_STORAGE, Input input, Output output, int num_items, LT_STREAM) { \
    LT_CUB_START("DeviceReduce::" #name, num_items, 0) \
    const auto none = Traits<lt::ValueOf<Input>>::of_none(); \
    const auto body = LT_DEVICE_LAMBDA(long) mutable { *output = lt_best<cub::name>(input, 0, count, none); }; \
    return lt::for_each_index(algorithm, 1, body, {lt::Result{}}); \
  }
  LT_ARG_REDUCTIONS(LT_NAMED)
#undef LT_NAMED

  template <class Keys, class KeysOut, class Values, class ValuesOut, class Runs, class Operator, class Count>
  static cudaError_t ReduceByKey(LT_STORAGE, Keys keys, KeysOut keys_out, Values values, ValuesOut values_out,
                                 Runs runs, Operator op, Count num_items, LT_STREAM) {
    LT_CUB_START("DeviceReduce::ReduceByKey", num_items, 0)
    using Accumulator = lt_Accumulator<Operator, lt::ValueOf<Values>, Values>;
    return lt::reduce_by_key<Accumulator>(algorithm, keys, values, keys_out, values_out, runs, count, Equality(), op);
  }
};

struct DeviceSegmentedReduce {
#define LT_SEGMENTS LT_STORAGE, Input input, Output output, int num_segments, Begins begins, Ends ends
  template <class Input, class Output, class Begins, class Ends, class Operator, class T>
  static cudaError_t Reduce(LT_SEGMENTS, Operator op, T init, LT_STREAM) {
    LT_CUB_START("DeviceSegmentedReduce::Reduce", num_segments, 0)
    using Accumulator = lt_Accumulator<Operator, T, Input>;
    lt::Fold<Accumulator, Operator> fold{op};
    const auto body = LT_DEVICE_LAMBDA(long segment) mutable {
      auto total = fold.start(init);
      // CUB keeps each offset in an int.
      const int first = begins[segment], end = ends[segment];
      for (long i = first; i < end; ++i) total = fold(total, lt::ValueOf<Input>(input[i]));
      output[segment] = Accumulator(total);
    };
    const lt::Result sums = lt::part_sums<Accumulator, Operator>(output, input, INT_MAX, init,
                                                                 lt::array_of(begins, count), lt::array_of(ends, count));
    return lt::for_each_index(algorithm, count, body, {sums});
  }
#define LT_NAMED(name, of_none) \
  template <class Input, class Output, class Begins, class Ends> static cudaError_t name(LT_SEGMENTS, LT_STREAM) { \
    return Reduce(storage, storage_bytes, input, output, num_segments, begins, ends, cub::name(), of_none, stream); \
  }
  LT_NAMED_REDUCTIONS(LT_NAMED)
#undef LT_NAMED
#define LT_NAMED(name, of_none) \
  template <class Input, class Output, class Begins, class Ends> static cudaError_t name(LT_SEGMENTS, LT_STREAM) { \
    LT_CUB_START("DeviceSegmentedReduce::" #name, num_segments, 0) \
    const auto none = Traits<lt::ValueOf<Input>>::of_none(); \
    const auto body = LT_DEVICE_LAMBDA(long segment) mutable { \
      output[segment] = lt_best<cub::name>(input, int(begins[segment]), int(ends[segment]), none); \
    }; \
    return lt::for_each_index(algorithm, count, body, {lt::Result{}}); \
  }
  LT_ARG_REDUCTIONS(LT_NAMED)
#undef LT_NAMED
};

struct DeviceScan {
#define LT_SCAN(name, Operator, Initial, ...) \
  LT_CUB_START("DeviceScan::" #name, num_items, 0) \
  return lt::scan<lt_Accumulator<Operator, Initial, Input>>(algorithm, input, output, count, __VA_ARGS__);

  template <class Input, class Output>
  static cudaError_t InclusiveSum(LT_STORAGE, Input input, Output output, int num_items, LT_STREAM) {
    LT_SCAN(InclusiveSum, Sum, lt::ValueOf<Input>, Sum(), lt::Inclusive())
  }
  template <class Input, class Output>
  static cudaError_t ExclusiveSum(LT_STORAGE, Input input, Output output, int num_items, LT_STREAM) {
    LT_SCAN(ExclusiveSum, Sum, lt::ValueOf<Input>, Sum(), lt::ValueOf<Input>{})
  }
  template <class Input, class Output, class Operator>
  static cudaError_t InclusiveScan(LT_STORAGE, Input input, Output output, Operator op, int num_items, LT_STREAM) {
    LT_SCAN(InclusiveScan, Operator, lt::ValueOf<Input>, op, lt::Inclusive())
  }
  template <class Input, class Output, class Operator, class T>
  static cudaError_t ExclusiveScan(LT_STORAGE, Input input, Output output, Operator op, T init, int num_items,
                                   LT_STREAM) {
    LT_SCAN(ExclusiveScan, Operator, T, op, init)
  }

  template <class Data> static cudaError_t InclusiveSum(LT_STORAGE, Data data, int num_items, LT_STREAM) {
    return InclusiveSum(storage, storage_bytes, data, data, num_items, stream);
  }
  template <class Data> static cudaError_t ExclusiveSum(LT_STORAGE, Data data, int num_items, LT_STREAM) {
    return ExclusiveSum(storage, storage_bytes, data, data, num_items, stream);
  }
  template <class Data, class Operator>
  static cudaError_t InclusiveScan(LT_STORAGE, Data data, Operator op, int num_items, LT_STREAM) {
    return InclusiveScan(storage, storage_bytes, data, data, op, num_items, stream);
  }
  template <class Data, class Operator, class T>
  static cudaError_t ExclusiveScan(LT_STORAGE, Data data, Operator op, T init, int num_items, LT_STREAM) {
    return ExclusiveScan(storage, storage_bytes, data, data, op, init, num_items, stream);
  }

#define LT_BY_KEY LT_STORAGE, Keys keys, Input input, Output output
  template <class Keys, class Input, class Output, class Equal = Equality>
  static cudaError_t InclusiveSumByKey(LT_BY_KEY, int num_items, Equal is_equal = {}, LT_STREAM) {
    LT_SCAN(InclusiveSumByKey, Sum, lt::ValueOf<Input>, Sum(), lt::Inclusive(), keys, is_equal)
  }
  template <class Keys, class Input, class Output, class Equal = Equality>
  static cudaError_t ExclusiveSumByKey(LT_BY_KEY, int num_items, Equal is_equal = {}, LT_STREAM) {
    LT_SCAN(ExclusiveSumByKey, Sum, lt::ValueOf<Input>, Sum(), lt::ValueOf<Input>{}, keys, is_equal)
  }
  template <class Keys, class Input, class Output, class Operator, class Equal = Equality>
  static cudaError_t InclusiveScanByKey(LT_BY_KEY, Operator op, int num_items, Equal is_equal = {}, LT_STREAM) {
    LT_SCAN(InclusiveScanByKey, Operator, lt::ValueOf<Input>, op, lt::Inclusive(), keys, is_equal)
  }
  template <class Keys, class Input, class Output, class Operator, class T, class Equal = Equality>
  static cudaError_t ExclusiveScanByKey(LT_BY_KEY, Operator op, T init, int num_items, Equal is_equal = {}, LT_STREAM) {
    LT_SCAN(ExclusiveScanByKey, Operator, T, op, init, keys, is_equal)
  }
};

#define LT_SELECTIONS(group, partitions) \
  template <class Input, class Flags, class Output, class Total> \
  static cudaError_t Flagged(LT_STORAGE, Input input, Flags flags, Output output, Total total, int num_items, \
                             LT_STREAM) { \
    LT_CUB_START(#group "::Flagged", num_items, 0) \
    const auto is_kept = LT_DEVICE_LAMBDA(long i, const lt::ValueOf<Input>&) mutable { return bool(flags[i]); }; \
    return lt::select<partitions>(algorithm, input, output, total, count, is_kept, flags); \
  } \
  template <class Input, class Output, class Total, class Test> \
  static cudaError_t If(LT_STORAGE, Input input, Output output, Total total, int num_items, Test test, LT_STREAM) { \
    LT_CUB_START(#group "::If", num_items, 0) \
    const auto is_kept = LT_DEVICE_LAMBDA(long, const lt::ValueOf<Input>& value) mutable { return bool(test(value)); }; \
    return lt::select<partitions>(algorithm, input, output, total, count, is_kept, input); \
  }

struct DevicePartition {
  LT_SELECTIONS(DevicePartition, true)
};

struct DeviceSelect {
  LT_SELECTIONS(DeviceSelect, false)
  template <class Data, class Flags, class Total>
  static cudaError_t Flagged(LT_STORAGE, Data data, Flags flags, Total total, int num_items, LT_STREAM) {
    return Flagged(storage, storage_bytes, data, flags, data, total, num_items, stream);
  }
  template <class Data, class Total, class Test>
  static cudaError_t If(LT_STORAGE, Data data, Total total, int num_items, Test test, LT_STREAM) {
    return If(storage, storage_bytes, data, data, total, num_items, test, stream);
  }
  template <class Input, class Output, class Total>
  static cudaError_t Unique(LT_STORAGE, Input input, Output output, Total total, int num_items, LT_STREAM) {
    LT_CUB_START("DeviceSelect::Unique", num_items, 0)
    return lt::unique(algorithm, input, lt::Absent(), output, lt::Absent(), total, count, Equality());
  }
  template <class Keys, class Values, class KeysOut, class ValuesOut, class Total>
  static cudaError_t UniqueByKey(LT_STORAGE, Keys keys, Values values, KeysOut keys_out, ValuesOut values_out,
                                 Total total, int num_items, LT_STREAM) {
    LT_CUB_START("DeviceSelect::UniqueByKey", num_items, 0)
    return lt::unique(algorithm, keys, values, keys_out, values_out, total, count, Equality());
  }
};

struct DeviceRunLengthEncode {
  template <class Input, class Output, class Lengths, class Runs>
  static cudaError_t Encode(LT_STORAGE, Input input, Output output, Lengths lengths, Runs runs, int num_items,
                            LT_STREAM) {
    LT_CUB_START("DeviceRunLengthEncode::Encode", num_items, 0)
    const auto take = LT_DEVICE_LAMBDA(long run, long first, long end) mutable {
      output[run] = lt::ValueOf<Input>(input[first]), lengths[run] = end - first;
      return true;
    };
    return lt::for_each_run(algorithm, input, runs, count, Equality(), take, lt::same_values(output, input, count),
                            lt::result(lt::kCount, lengths, count, count));
  }
  template <class Input, class Offsets, class Lengths, class Runs>
  static cudaError_t NonTrivialRuns(LT_STORAGE, Input input, Offsets offsets, Lengths lengths, Runs runs,
                                    int num_items, LT_STREAM) {
    LT_CUB_START("DeviceRunLengthEncode::NonTrivialRuns", num_items, 0)
    const auto take = LT_DEVICE_LAMBDA(long run, long first, long end) mutable {
      if (end - first > 1) offsets[run] = first, lengths[run] = end - first;
      return end - first > 1;
    };
    return lt::for_each_run(algorithm, input, runs, count, Equality(), take,
                            lt::result(lt::kPosition, offsets, count, count), lt::result(lt::kCount, lengths, count, count), 2);
  }
};

struct DeviceAdjacentDifference {
#define LT_DIFFERENCES(name, from_left) \
  template <class Input, class Output, class Operator = Difference, class Count> \
  static cudaError_t name##Copy(LT_STORAGE, Input input, Output output, Count num_items, Operator op = {}, LT_STREAM) { \
    LT_CUB_START("DeviceAdjacentDifference::" #name, num_items, 0) \
    return lt::differences<from_left>(algorithm, input, output, count, op); \
  } \
  template <class Data, class Operator = Difference, class Count> \
  static cudaError_t name(LT_STORAGE, Data data, Count num_items, Operator op = {}, LT_STREAM) { \
    return name##Copy(storage, storage_bytes, data, data, num_items, op, stream); \
  }
  LT_DIFFERENCES(SubtractLeft, true) LT_DIFFERENCES(SubtractRight, false)
};

struct DeviceHistogram {
  template <class Samples, class Counter, class Level, class Count>
  static cudaError_t HistogramEven(LT_STORAGE, Samples samples, Counter* bins, int num_levels, Level lower, Level upper,
                                   Count num_samples, LT_STREAM) {
    LT_CUB_START("DeviceHistogram::HistogramEven", num_samples, 0)
    using Wide = std::conditional_t<std::is_integral_v<Level> && std::is_integral_v<lt::ValueOf<Samples>>, long, double>;
    const auto bin_of = LT_DEVICE_LAMBDA(Wide sample) -> long {
      const bool is_inside = sample >= Wide(lower) && sample < Wide(upper);
      return is_inside ? long((sample - Wide(lower)) * (num_levels - 1) / (Wide(upper) - Wide(lower))) : -1;
    };
    return lt::histogram(algorithm, samples, bins, num_levels - 1, count, bin_of);
  }
  template <class Samples, class Counter, class Level, class Count>
  static cudaError_t HistogramRange(LT_STORAGE, Samples samples, Counter* bins, int num_levels, Level* levels,
                                    Count num_samples, LT_STREAM) {
    LT_CUB_START("DeviceHistogram::HistogramRange", num_samples, 0)
    const auto bin_of = LT_DEVICE_LAMBDA(Level sample) -> long {
      long low = 0, high = num_levels;
      while (low < high) {
        const long middle = (low + high) / 2;
        sample < levels[middle] ? high = middle : low = middle + 1;
      }
      return low < num_levels ? low - 1 : -1;
    };
    return lt::histogram(algorithm, samples, bins, num_levels - 1, count, bin_of);
  }
};

}  // namespace cub

#include "lt_cub_sorts.h"
