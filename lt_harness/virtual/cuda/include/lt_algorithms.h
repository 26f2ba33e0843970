// The algorithms behind CUB's device-wide calls and Thrust's. Each is a plain loop in a kernel, so sim runs the
// user's functors and iterators, and samples a long loop as it does any other. algorithm_calls.py then replaces what
// such a sample leaves in the outputs by what is known of them.
#pragma once
#pragma clang system_header

#include <functional>
#include <iterator>
#include <type_traits>

#ifdef __CUDA__
#define LT_DEVICE_LAMBDA [=] __device__
#else  // a C++ file may name these algorithms, but cannot run them
#define LT_DEVICE_LAMBDA [=]
#endif

namespace lt {

template <class Iterator> using ValueOf = std::remove_cv_t<typename std::iterator_traits<Iterator>::value_type>;

// Stands for keys or values where a call has none.
struct Absent {
  using value_type = int;
  using difference_type = long;
  using pointer = void;
  using reference = int;
  using iterator_category = std::input_iterator_tag;
  __host__ __device__ int operator[](long) const { return 0; }
};

struct Algorithm {
  const char *library, *function;
  cudaStream_t stream;
};

// These three are as in arrays.py and algorithm_results.py.
struct Array {
  const void* address;  // null behind any iterator but a pointer
  long count, kind, item_bytes;
};
enum Rule : long {
  kUnknown, kSameValues, kSum, kInclusiveSums, kExclusiveSums, kCount, kPosition, kEvenSteps, kNotSorted,
  kKept, kPartSums, kChosen
};
struct Result {
  Rule rule;
  Array output, input;
  Array accumulator;  // only its type counts
  long initial, step;
  Array keys, ends;  // of the parts that are summed. With `ends`, the keys are where segments begin.
};

// Each library says which of its iterators are pointers in disguise, and what its operators do.
template <class Iterator, class = void> struct Contiguous : std::false_type {};
template <class T> struct Contiguous<T*> : std::true_type {
  static const void* address(T* pointer) { return (const void*)pointer; }
};
template <class Operator> constexpr bool kAdds = false;
template <class Operator> constexpr int kChooses = 0;       // 1 for the larger operand, and -1 for the smaller
template <class Order> constexpr int kDirection = 0;        // 1 for `<`, and -1 for `>`
template <class T> constexpr bool kAdds<std::plus<T>> = true;
template <class T> constexpr int kDirection<std::less<T>> = 1;
template <class T> constexpr int kDirection<std::greater<T>> = -1;

template <class T> constexpr bool kFloat = std::is_floating_point_v<T> || (kSmallFloat<T> && sizeof(T) == 2);

template <class T> Array type_of() {
  return {nullptr, 0, kFloat<T> ? 'f' : !std::is_integral_v<T> ? 0 : std::is_signed_v<T> ? 'i' : 'u', sizeof(T)};
}
template <class Iterator> Array array_of(Iterator first, long count) {
  if constexpr (Contiguous<Iterator>::value) {
    const Array type = type_of<ValueOf<Iterator>>();
    return {Contiguous<Iterator>::address(first), count, type.kind, type.item_bytes};
  } else return {nullptr, count};
}
template <class Output> Result result(Rule rule, Output output, long count, long input_count = 0) {
  return {rule, array_of(output, count), {nullptr, input_count}};
}
template <class Output, class Input> Result same_values(Output output, Input input, long count) {
  return {kSameValues, array_of(output, count), array_of(input, count)};
}

// `deciders` are the values that decide the count.
template <class Output, class Input> Result count_of(Rule rule, Output output, long outputs, Input deciders, long count) {
  return {rule, array_of(output, outputs), array_of(deciders, count)};
}

// A count that went wrong on its way here is a finding. Returns 0 for one that is below it.
template <class Count> long checked(const Algorithm& algorithm, Count count) {
  ask("check_count", algorithm.library, algorithm.function, count);
  return long(count) < 0 ? 0 : long(count);
}

// The same, where the library keeps the count in an int, whatever type it is given.
inline long checked_as_int(const Algorithm& algorithm, long count) {
  ask("check_int_count", algorithm.library, algorithm.function, checked(algorithm, count));
  return count < 0 ? 0 : count;
}

#ifdef __CUDA__
template <class Body> __global__ void __launch_bounds__(256) algorithm_kernel(long count, Body arguments) {
  const long index = long(blockIdx.x) * blockDim.x + threadIdx.x;
  Body body = arguments;  // in registers, its counts cannot seem to change, so sim can sample its loops
  if (index < count) body(index);
}
#endif

}  // namespace lt

// launch_branches.py knows a launch by this name.
extern "C" inline __attribute__((visibility("hidden"))) cudaError_t lt_launch_algorithm(
    const lt::Algorithm& algorithm, const void* kernel, long threads, void** arguments, const lt::Result* results,
    long result_count) {
  return lt::call("run_algorithm", algorithm.library, algorithm.function, kernel, threads, arguments, results,
                  result_count, algorithm.stream);
}

namespace lt {

// Calls `body` with each index. With no `results`, those calls must not depend on each other.
// With a kKept among them, it may be tried with the index 1, and must then write the last output that it could have.
template <class Body>
cudaError_t for_each_index(const Algorithm& algorithm, long count, Body body,
                           std::initializer_list<Result> results = {}) {
#ifdef __CUDA__
  void* arguments[] = {&count, &body};
  if (count == 0) return cudaSuccess;
  return lt_launch_algorithm(algorithm, (const void*)algorithm_kernel<Body>, count, arguments, results.begin(),
                             results.size());
#else
  static_assert(!sizeof(Body), "an algorithm that runs on the device must be compiled as CUDA, in a .cu file");
#endif
}

// A GPU adds floats in a tree, which loses little. One long sum loses as little if it is kept in a double.
template <class Accumulator, class Operator> struct Fold {
  static constexpr bool kWidens = kAdds<Operator> && kFloat<Accumulator>;
  using Total = std::conditional_t<kWidens, double, Accumulator>;
  Operator combine;

  template <class T> __device__ static Total start(const T& value) { return Total(Accumulator(value)); }
  template <class T> __device__ Total operator()(const Total& total, const T& value) {
    if constexpr (kWidens) return total + start(value);
    else return Total(combine(total, value));
  }
};

template <class Accumulator, class Operator, class Output, class Input, class Initial>
Result fold_result(Rule if_added, Output output, long outputs, Input input, long count, const Initial& initial) {
  Result folded = {kUnknown, array_of(output, outputs), array_of(input, count), type_of<Accumulator>()};
  if constexpr (std::is_integral_v<Initial>) {
    const Rule if_chosen = if_added == kInclusiveSums ? kSameValues : kChosen;
    folded.rule = kAdds<Operator> ? if_added : kChooses<Operator> ? if_chosen : kUnknown;
    folded.step = if_added == kSum ? kChooses<Operator> : 0;
    folded.initial = __builtin_bit_cast(long, std::conditional_t<std::is_signed_v<Initial>, long, ulong>(initial));
  }
  return folded;
}

template <class Accumulator, class Operator, class Output, class Input, class Initial>
Result part_sums(Output output, Input input, long count, const Initial& initial, Array keys, Array ends = {}) {
  if (!kAdds<Operator>) return {};
  Result sums = fold_result<Accumulator, Operator>(kPartSums, output, 0, input, count, initial);
  sums.keys = keys, sums.ends = ends;
  return sums;
}

template <class Accumulator, class Input, class Output, class Operator, class Initial>
cudaError_t reduce(const Algorithm& algorithm, Input input, Output output, long count, Operator op, Initial initial) {
  Fold<Accumulator, Operator> fold{op};
  const auto body = LT_DEVICE_LAMBDA(long) mutable {
    auto total = fold.start(initial);
    for (long i = 0; i < count; ++i) total = fold(total, ValueOf<Input>(input[i]));
    *output = Accumulator(total);
  };
  return for_each_index(algorithm, 1, body, {fold_result<Accumulator, Operator>(kSum, output, 1, input, count, initial)});
}

// A plain scan is one by keys that are all the same. An inclusive one has no initial value.
struct Inclusive {};

template <class Accumulator, class Input, class Output, class Operator, class Initial, class Keys = Absent,
          class Equal = std::equal_to<>>
cudaError_t scan(const Algorithm& algorithm, Input input, Output output, long count, Operator op, Initial initial,
                 Keys keys = {}, Equal is_equal = {}) {
  constexpr bool kInclusive = std::is_same_v<Initial, Inclusive>;
  Fold<Accumulator, Operator> fold{op};
  const auto inclusive = [&](auto) {
    return LT_DEVICE_LAMBDA(long) mutable {
      ValueOf<Keys> previous = keys[0];
      auto total = fold.start(ValueOf<Input>(input[0]));
      output[0] = Accumulator(total);
      for (long i = 1; i < count; ++i) {
        const ValueOf<Keys> key = keys[i];
        const ValueOf<Input> value = input[i];
        total = is_equal(previous, key) ? fold(total, value) : fold.start(value);
        output[i] = Accumulator(total), previous = key;
      }
    };
  };
  // The last value is never added, since that sum is not an output and may not fit.
  const auto exclusive = [&](auto first) {
    return LT_DEVICE_LAMBDA(long) mutable {
      ValueOf<Keys> previous = keys[0];
      ValueOf<Input> waiting = input[0];
      auto total = fold.start(first);
      output[0] = Accumulator(total);
      for (long i = 1; i < count; ++i) {
        const ValueOf<Keys> key = keys[i];
        total = is_equal(previous, key) ? fold(total, waiting) : fold.start(first);
        waiting = input[i], previous = key;
        output[i] = Accumulator(total);
      }
    };
  };
  const Rule rule = !std::is_same_v<Keys, Absent> ? kUnknown : kInclusive ? kInclusiveSums : kExclusiveSums;
  const Result by_key = std::is_same_v<Keys, Absent> ? Result{} :
      part_sums<Accumulator, Operator>(output, input, count - !kInclusive, 0, array_of(keys, count));
  if constexpr (kInclusive) {
    const Result sums = fold_result<Accumulator, Operator>(rule, output, count, input, count, 0);
    return for_each_index(algorithm, count > 0, inclusive(0), {sums, by_key});
  } else {
    const Result sums = fold_result<Accumulator, Operator>(rule, output, count, input, count, initial);
    return for_each_index(algorithm, count > 0, exclusive(initial), {sums, by_key});
  }
}

// Keeps the values at the indices for which `is_kept` holds. A partition has the others at its end, last first.
template <bool Partitions = false, class Input, class Output, class Total, class Test, class Deciders>
cudaError_t select(const Algorithm& algorithm, Input input, Output output, Total total, long count, Test is_kept,
                   Deciders deciders) {
  const auto body = LT_DEVICE_LAMBDA(long is_probe) mutable {
    if (is_probe || (Partitions && count)) output[count - 1] = ValueOf<Input>(input[count - 1]);
    if (is_probe) return;
    long kept = 0, others = 0;
    for (long i = 0; i < count; ++i) {
      const ValueOf<Input> value = input[i];
      if (is_kept(i, value)) output[kept++] = value;
      else if constexpr (Partitions) output[count - ++others] = value;
    }
    *total = kept;
  };
  return for_each_index(algorithm, 1, body, {same_values(output, input, count), count_of(kKept, total, 1, deciders, count)});
}

// Calls `take(run, first, end)` for each run of equal keys, and counts those for which it returns true.
template <class Keys, class Total, class Equal, class Take>
cudaError_t for_each_run(const Algorithm& algorithm, Keys keys, Total total, long count, Equal is_equal, Take take,
                         Result first_result, Result second_result = {}, long shortest_taken = 1) {
  const auto body = LT_DEVICE_LAMBDA(long is_probe) mutable {
    if (is_probe) return void(take(count / shortest_taken - 1, 0, shortest_taken));
    long runs = 0, first = 0;
    for (long i = 1; i < count; ++i) {
      if (is_equal(ValueOf<Keys>(keys[i - 1]), ValueOf<Keys>(keys[i]))) continue;
      runs += take(runs, first, i), first = i;
    }
    *total = count ? runs + take(runs, first, count) : 0;
  };
  return for_each_index(algorithm, 1, body, {first_result, second_result, count_of(kKept, total, 1, keys, count)});
}

template <class Accumulator, class Keys, class Values, class KeysOut, class ValuesOut, class Total, class Equal,
          class Operator>
cudaError_t reduce_by_key(const Algorithm& algorithm, Keys keys, Values values, KeysOut keys_out, ValuesOut values_out,
                          Total runs, long count, Equal is_equal, Operator op) {
  Fold<Accumulator, Operator> fold{op};
  const auto take = LT_DEVICE_LAMBDA(long run, long first, long end) mutable {
    auto total = fold.start(ValueOf<Values>(values[first]));
    for (long i = first + 1; i < end; ++i) total = fold(total, ValueOf<Values>(values[i]));
    keys_out[run] = ValueOf<Keys>(keys[first]), values_out[run] = Accumulator(total);
    return true;
  };
  return for_each_run(algorithm, keys, runs, count, is_equal, take, same_values(keys_out, keys, count),
                      part_sums<Accumulator, Operator>(values_out, values, count, 0, array_of(keys, count)));
}

// Keeps the first of each run of equal keys, and its value if there are any.
template <class Keys, class Values, class KeysOut, class ValuesOut, class Total, class Equal>
cudaError_t unique(const Algorithm& algorithm, Keys keys, Values values, KeysOut keys_out, ValuesOut values_out,
                   Total runs, long count, Equal is_equal) {
  const auto take = LT_DEVICE_LAMBDA(long run, long first, long) mutable {
    keys_out[run] = ValueOf<Keys>(keys[first]);
    if constexpr (!std::is_same_v<Values, Absent>) values_out[run] = ValueOf<Values>(values[first]);
    return true;
  };
  return for_each_run(algorithm, keys, runs, count, is_equal, take, same_values(keys_out, keys, count),
                      same_values(values_out, values, count));
}

// Combines each value with its left or right neighbour. The one that has none is copied.
template <bool FromLeft, class Input, class Output, class Operator>
cudaError_t differences(const Algorithm& algorithm, Input input, Output output, long count, Operator op) {
  const auto body = LT_DEVICE_LAMBDA(long) mutable {
    using T = ValueOf<Input>;
    for (long i = 1; i < count; ++i) {  // in this order, the output may be the input
      const long at = FromLeft ? count - i : i - 1;
      output[at] = op(T(input[at]), T(input[FromLeft ? at - 1 : at + 1]));
    }
    output[FromLeft ? 0 : count - 1] = T(input[FromLeft ? 0 : count - 1]);
  };
  return for_each_index(algorithm, count > 0, body, {Result{}});
}

// `bin_of` gives -1 for a sample that is in none.
template <class Samples, class Counter, class BinOf>
cudaError_t histogram(const Algorithm& algorithm, Samples samples, Counter* bins, long bin_count, long count,
                      BinOf bin_of) {
  const auto body = LT_DEVICE_LAMBDA(long) mutable {
    for (long bin = 0; bin < bin_count; ++bin) bins[bin] = 0;
    for (long i = 0; i < count; ++i) {
      if (const long bin = bin_of(ValueOf<Samples>(samples[i])); bin >= 0) bins[bin] += 1;
    }
  };
  return for_each_index(algorithm, 1, body, {count_of(kCount, bins, bin_count, samples, count)});
}

}  // namespace lt

#include "lt_sorts.h"
