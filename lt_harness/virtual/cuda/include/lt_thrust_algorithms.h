// The algorithms that Thrust has and CUB lacks, in the manner of lt_algorithms.h.
#pragma once
#pragma clang system_header

#include "lt_algorithms.h"

namespace lt {

// Memory on the device for the length of a call.
template <class T> class Scratch {
 public:
  explicit Scratch(size_t count = 1) {
    if (cudaMalloc(&address, count * sizeof(T))) throw std::bad_alloc();
  }
  ~Scratch() { cudaFree(address); }
  T read() const {
    alignas(T) char bytes[sizeof(T)];
    cudaMemcpy(bytes, address, sizeof(T), cudaMemcpyDeviceToHost);
    return *reinterpret_cast<T*>(bytes);
  }
  T* address;
};

template <class Iterator, class T> cudaError_t fill(const Algorithm& algorithm, Iterator first, long count, T value) {
  if constexpr (Contiguous<Iterator>::value && std::is_arithmetic_v<ValueOf<Iterator>>) {
    const ValueOf<Iterator> element = value;
    return call("fill", algorithm.function, Contiguous<Iterator>::address(first), &element, sizeof element, count,
                algorithm.stream);
  } else {
    return for_each_index(algorithm, count, LT_DEVICE_LAMBDA(long i) mutable { first[i] = value; });
  }
}

template <class Output, class T>
cudaError_t sequence(const Algorithm& algorithm, Output output, long count, T initial, T step) {
  Result steps = result(kUnknown, output, count);
  if constexpr (std::is_integral_v<T>) steps.rule = kEvenSteps, steps.initial = initial, steps.step = step;
  return for_each_index(algorithm, count, LT_DEVICE_LAMBDA(long i) mutable { output[i] = initial + step * T(i); }, {steps});
}

template <class Input, class Stencil, class Output, class Test>
cudaError_t select_by(const Algorithm& algorithm, Input input, Stencil stencil, Output output, long* total, long count,
                      Test test) {
  const auto is_kept = LT_DEVICE_LAMBDA(long i, const ValueOf<Input>&) mutable {
    return bool(test(ValueOf<Stencil>(stencil[i])));
  };
  return select(algorithm, input, output, total, count, is_kept, stencil);
}

// It never stops early, since sim cannot sample a loop that data may end.
template <class Input, class Test>
cudaError_t find(const Algorithm& algorithm, Input input, long* position, long count, Test test) {
  const auto body = LT_DEVICE_LAMBDA(long) mutable {
    long found = count;
    for (long i = 0; i < count; ++i) found = test(ValueOf<Input>(input[i])) ? min(found, i) : found;
    *position = found;
  };
  return for_each_index(algorithm, 1, body, {result(kCount, position, 1, count)});
}

template <class Keys, class Values, class Less>
cudaError_t sort_with_scratch(const Algorithm& algorithm, Keys keys, Values values, long count, Less less) {
  const Scratch<char> room(sort_bytes<Keys, Values>(count));
  return sort(algorithm, keys, values, count, less, room.address);
}

// Walks two sorted ranges together. The flags say what it keeps: values of only the first, of only the second, and of
// both. A merge keeps every value.
template <bool First, bool Second, bool Both, bool Merges, class Left, class Right, class Output, class Less>
cudaError_t combine_sorted(const Algorithm& algorithm, Left left, long lefts, Right right, long rights, Output output,
                           Less less, long* total) {
  const long most = Second ? lefts + rights : First || lefts < rights ? lefts : rights;
  const auto body = LT_DEVICE_LAMBDA(long is_probe) mutable {
    if (most && (is_probe || Merges)) {
      if (lefts) output[most - 1] = ValueOf<Left>(left[0]);
      else if constexpr (Second) output[most - 1] = ValueOf<Right>(right[0]);
    }
    if (is_probe) return;
    long l = 0, r = 0, kept = 0;
    for (long step = 0; step < lefts + rights; ++step) {
      const bool has_left = l < lefts, has_right = r < rights;
      if (has_right && (!has_left || less(ValueOf<Right>(right[r]), ValueOf<Left>(left[l])))) {
        if constexpr (Second) output[kept++] = ValueOf<Right>(right[r]);
        ++r;
      } else if (has_left) {
        const bool is_in_both = !Merges && has_right && !less(ValueOf<Left>(left[l]), ValueOf<Right>(right[r]));
        if (is_in_both ? Both : First) output[kept++] = ValueOf<Left>(left[l]);
        ++l, r += is_in_both;
      }
    }
    *total = kept;
  };
  return for_each_index(algorithm, 1, body, {result(kKept, total, 1, most)});
}

}  // namespace lt
