// The algorithms that Thrust has kernels for, in terms of lt_algorithms.h. It builds all others from these.
// Each must be for both sides: on the device's, clang would otherwise choose the generic one, and compile other kernels.
#pragma once
#pragma clang system_header

#include <thrust/detail/config.h>
#include <thrust/detail/internal_functional.h>
#include <thrust/detail/raw_pointer_cast.h>
#include <thrust/functional.h>
#include <thrust/pair.h>
#include <thrust/system/cuda/detail/util.h>
#include <thrust/type_traits/is_contiguous_iterator.h>

#include "lt_thrust_algorithms.h"

namespace lt {

template <class Iterator>
struct Contiguous<Iterator, std::enable_if_t<!std::is_pointer_v<Iterator> && thrust::is_contiguous_iterator_v<Iterator>>>
    : std::true_type {
  static const void* address(Iterator first) { return thrust::raw_pointer_cast(&*first); }
};
template <class T> constexpr bool kAdds<thrust::plus<T>> = true;
template <class T> constexpr int kChooses<thrust::minimum<T>> = -1;
template <class T> constexpr int kChooses<thrust::maximum<T>> = 1;
template <class T> constexpr int kDirection<thrust::less<T>> = 1;
template <class T> constexpr int kDirection<thrust::greater<T>> = -1;

// Runs `work`, which is given the Algorithm, and throws its error as Thrust does.
template <class Policy, class Work> void run_for_thrust(Policy& policy, const char* function, Work work) {
  thrust::cuda_cub::throw_on_error(work(Algorithm{"Thrust", function, thrust::cuda_cub::stream(policy)}), function);
}

// The same, where `work` also gets the address of a T on the device. Returns what it left there.
template <class T, class Policy, class Work> T read_for_thrust(Policy& policy, const char* function, Work work) {
  const Scratch<T> result;
  run_for_thrust(policy, function, [&](const Algorithm& algorithm) { return work(algorithm, result.address); });
  return result.read();
}

}  // namespace lt

#define LT_THRUST(Result, name, types, ...) \
  template <class Derived, LT_LIST types> __host__ __device__ Result name(execution_policy<Derived>& policy, __VA_ARGS__)
#define LT_RUN(name, ...) \
  lt::run_for_thrust(policy, "thrust::" #name, [&](const lt::Algorithm& algorithm) { return __VA_ARGS__; })
#define LT_READ(T, name, ...) \
  lt::read_for_thrust<T>(policy, "thrust::" #name, [&](const lt::Algorithm& algorithm, T* result) { return __VA_ARGS__; })
#define LT_COUNT(count) lt::checked(algorithm, count)
#define LT_INT_COUNT(count) lt::checked_as_int(algorithm, count)
#define LT_PAIR thrust::pair<KeysOut, ValuesOut>

namespace thrust::cuda_cub {

LT_THRUST(void, parallel_for, (class Body, class Size), Body body, Size count) {
  LT_RUN(parallel_for, lt::for_each_index(algorithm, LT_COUNT(count), body));
}

#define LT_FILLS(name) \
  LT_THRUST(Output, name##_n, (class Output, class Size, class T), Output first, Size count, const T& value) { \
    LT_RUN(name, lt::fill(algorithm, first, LT_COUNT(count), value)); \
    return first + count; \
  } \
  LT_THRUST(void, name, (class Output, class T), Output first, Output last, const T& value) { \
    cuda_cub::name##_n(policy, first, last - first, value); \
  }
LT_FILLS(fill) LT_FILLS(uninitialized_fill)

LT_THRUST(void, sequence, (class Output, class T), Output first, Output last, T initial, T step) {
  LT_RUN(sequence, lt::sequence(algorithm, first, LT_COUNT(last - first), initial, step));
}

LT_THRUST(T, reduce_n, (class Input, class Size, class T, class Operator), Input first, Size count, T initial, Operator op) {
  return LT_READ(T, reduce, lt::reduce<T>(algorithm, first, result, LT_COUNT(count), op, initial));
}
LT_THRUST(T, reduce, (class Input, class T, class Operator), Input first, Input last, T initial, Operator op) {
  return cuda_cub::reduce_n(policy, first, last - first, initial, op);
}

LT_THRUST(Output, inclusive_scan_n, (class Input, class Size, class Output, class Operator), Input first, Size count,
          Output output, Operator op) {
  LT_RUN(inclusive_scan, lt::scan<lt::ValueOf<Input>>(algorithm, first, output, LT_COUNT(count), op, lt::Inclusive()));
  return output + count;
}
LT_THRUST(Output, exclusive_scan_n, (class Input, class Size, class Output, class T, class Operator), Input first,
          Size count, Output output, T initial, Operator op) {
  LT_RUN(exclusive_scan, lt::scan<T>(algorithm, first, output, LT_COUNT(count), op, initial));
  return output + count;
}
LT_THRUST(Output, inclusive_scan, (class Input, class Output, class Operator), Input first, Input last, Output output,
          Operator op) {
  return cuda_cub::inclusive_scan_n(policy, first, last - first, output, op);
}
LT_THRUST(Output, exclusive_scan, (class Input, class Output, class T, class Operator), Input first, Input last,
          Output output, T initial, Operator op) {
  return cuda_cub::exclusive_scan_n(policy, first, last - first, output, initial, op);
}
LT_THRUST(Output, inclusive_scan_by_key, (class Keys, class Input, class Output, class Equal, class Operator),
          Keys first, Keys last, Input input, Output output, Equal is_equal, Operator op) {
  LT_RUN(inclusive_scan_by_key, lt::scan<lt::ValueOf<Input>>(algorithm, input, output, LT_COUNT(last - first), op,
                                                             lt::Inclusive(), first, is_equal));
  return output + (last - first);
}
LT_THRUST(Output, exclusive_scan_by_key, (class Keys, class Input, class Output, class T, class Equal, class Operator),
          Keys first, Keys last, Input input, Output output, T initial, Equal is_equal, Operator op) {
  LT_RUN(exclusive_scan_by_key, lt::scan<T>(algorithm, input, output, LT_COUNT(last - first), op, initial, first, is_equal));
  return output + (last - first);
}

LT_THRUST(Output, copy_if, (class Input, class Stencil, class Output, class Test), Input first, Input last,
          Stencil stencil, Output output, Test test) {
  return output + LT_READ(long, copy_if, lt::select_by(algorithm, first, stencil, output, result, LT_INT_COUNT(last - first), test));
}
LT_THRUST(Output, copy_if, (class Input, class Output, class Test), Input first, Input last, Output output, Test test) {
  return cuda_cub::copy_if(policy, first, last, first, output, test);
}

LT_THRUST(Input, find_if, (class Input, class Test), Input first, Input last, Test test) {
  return first + LT_READ(long, find, lt::find(algorithm, first, result, LT_COUNT(last - first), test));
}
LT_THRUST(Input, find_if_not, (class Input, class Test), Input first, Input last, Test test) {
  return cuda_cub::find_if(policy, first, last, thrust::detail::not1(test));
}

LT_THRUST(LT_PAIR, reduce_by_key, (class Keys, class Values, class KeysOut, class ValuesOut, class Equal, class Operator),
          Keys first, Keys last, Values values, KeysOut keys_out, ValuesOut values_out, Equal is_equal, Operator op) {
  const long runs = LT_READ(long, reduce_by_key, lt::reduce_by_key<lt::ValueOf<Values>>(
      algorithm, first, values, keys_out, values_out, result, LT_COUNT(last - first), is_equal, op));
  return {keys_out + runs, values_out + runs};
}
LT_THRUST(LT_PAIR, unique_by_key_copy, (class Keys, class Values, class KeysOut, class ValuesOut, class Equal),
          Keys first, Keys last, Values values, KeysOut keys_out, ValuesOut values_out, Equal is_equal) {
  const long runs = LT_READ(long, unique_by_key,
      lt::unique(algorithm, first, values, keys_out, values_out, result, LT_INT_COUNT(last - first), is_equal));
  return {keys_out + runs, values_out + runs};
}
LT_THRUST(Output, unique_copy, (class Input, class Output, class Equal), Input first, Input last, Output output,
          Equal is_equal) {
  return output + LT_READ(long, unique,
      lt::unique(algorithm, first, lt::Absent(), output, lt::Absent(), result, LT_INT_COUNT(last - first), is_equal));
}

LT_THRUST(Output, adjacent_difference, (class Input, class Output, class Operator), Input first, Input last,
          Output output, Operator op) {
  LT_RUN(adjacent_difference, lt::differences<true>(algorithm, first, output, LT_COUNT(last - first), op));
  return output + (last - first);
}

LT_THRUST(void, stable_sort_by_key, (class Keys, class Values, class Less), Keys first, Keys last, Values values,
          Less less) {
  constexpr bool kByRadix = lt::kDirection<Less> != 0 && std::is_arithmetic_v<lt::ValueOf<Keys>>;
  LT_RUN(sort, lt::sort_with_scratch(algorithm, first, values,
                                     kByRadix ? LT_INT_COUNT(last - first) : LT_COUNT(last - first), less));
}
LT_THRUST(void, stable_sort, (class Keys, class Less), Keys first, Keys last, Less less) {
  cuda_cub::stable_sort_by_key(policy, first, last, lt::Absent(), less);
}

#define LT_OF_TWO_SORTED(name, ...) \
  LT_THRUST(Output, name, (class Left, class Right, class Output, class Less), Left left, Left left_end, Right right, \
            Right right_end, Output output, Less less) { \
    return output + LT_READ(long, name, lt::combine_sorted<__VA_ARGS__>(algorithm, left, LT_COUNT(left_end - left), \
                                            right, LT_COUNT(right_end - right), output, less, result)); \
  }
LT_OF_TWO_SORTED(merge, true, true, true, true) LT_OF_TWO_SORTED(set_union, true, true, true, false)
LT_OF_TWO_SORTED(set_intersection, false, false, true, false) LT_OF_TWO_SORTED(set_difference, true, false, false, false)
LT_OF_TWO_SORTED(set_symmetric_difference, true, true, false, false)

}  // namespace thrust::cuda_cub
