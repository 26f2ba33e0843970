// The sorts of lt_algorithms.h. All are stable.
#pragma once
#pragma clang system_header

namespace lt {

// As in sorts.py. There are no values if they have no bytes, and no segments if `begins` has no type.
struct RadixSort {
  Array keys_in, keys_out, values_in, values_out, begins, ends;
  long is_descending, begin_bit, end_bit;
  long is_in_place;  // or else no output may overlap its input
};

template <class Values> constexpr size_t kValueBytes = sizeof(ValueOf<Values>);
template <> inline constexpr size_t kValueBytes<Absent> = 0;

inline size_t padded(size_t bytes) { return (bytes + 255) / 256 * 256; }

// The room for a second copy of all that is sorted.
template <class Keys, class Values> size_t sort_bytes(long count) {
  return padded(count * sizeof(ValueOf<Keys>)) + padded(count * kValueBytes<Values>);
}

inline cudaError_t radix_sort(const Algorithm& algorithm, const RadixSort& sort) {
  if (sort.keys_in.count == 0) return cudaSuccess;
  return call("radix_sort", algorithm.library, algorithm.function, &sort, algorithm.stream);
}

constexpr long kMostMerged = 1 << 21;  // more would outlast a launch's budget

template <class Keys, class Values, class Less>
cudaError_t merge_sort(const Algorithm& algorithm, Keys keys, Values values, long count, Less less, void* room) {
  using Key = ValueOf<Keys>;
  constexpr bool kHasValues = kValueBytes<Values> != 0;
  using Value = ValueOf<std::conditional_t<kHasValues, Values, char*>>;
  Key* old_keys = static_cast<Key*>(room);
  Value* old_values = reinterpret_cast<Value*>(static_cast<char*>(room) + padded(count * sizeof(Key)));
  const auto body = LT_DEVICE_LAMBDA(long) mutable {
    if (count > kMostMerged) {  // one pass of a bubble sort tries the order and the iterators at every index
      for (long i = 1; i < count; ++i) {
        const Key earlier = keys[i - 1], later = keys[i];
        const bool swaps = less(later, earlier);
        keys[i - 1] = swaps ? later : earlier, keys[i] = swaps ? earlier : later;
        if constexpr (kHasValues) values[i] = Value(values[i - swaps]);
      }
      return;
    }
    for (long width = 1; width < count; width *= 2) {
      for (long i = 0; i < count; ++i) {
        old_keys[i] = keys[i];
        if constexpr (kHasValues) old_values[i] = values[i];
      }
      for (long start = 0; start < count; start += 2 * width) {
        const long middle = min(start + width, count), end = min(middle + width, count);
        for (long i = start, left = start, right = middle; i < end; ++i) {
          const bool takes_right = right < end && (left == middle || less(old_keys[right], old_keys[left]));
          const long from = takes_right ? right++ : left++;
          keys[i] = old_keys[from];
          if constexpr (kHasValues) values[i] = old_values[from];
        }
      }
    }
  };
  Result moved = {};
  if constexpr (kHasValues) moved = same_values(values, values, count);
  return for_each_index(algorithm, count > 1, body,
                        {same_values(keys, keys, count), moved, {count > kMostMerged ? kNotSorted : kUnknown}});
}

// Sorts in place. `room` has sort_bytes.
template <class Keys, class Values, class Less>
cudaError_t sort(const Algorithm& algorithm, Keys keys, Values values, long count, Less less, void* room) {
  constexpr bool kHasValues = kValueBytes<Values> != 0;
  constexpr bool kArePointers = Contiguous<Keys>::value && (!kHasValues || Contiguous<Values>::value);
  if constexpr (kArePointers && kDirection<Less> != 0 && std::is_arithmetic_v<ValueOf<Keys>>) {
    const Array all_keys = array_of(keys, count), all_values = array_of(values, count);
    return radix_sort(algorithm, {all_keys, all_keys, all_values, all_values, {}, {}, kDirection<Less> < 0, 0,
                                  8 * all_keys.item_bytes, true});
  } else {
    return merge_sort(algorithm, keys, values, count, less, room);
  }
}

}  // namespace lt
