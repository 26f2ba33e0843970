// CUB's device-wide sorts, for lt_cub_algorithms.h.
#pragma once
#pragma clang system_header

namespace lt {

// The arrays of a sort by radix. Either both have an output of their own, or both are double buffers.
template <class Key, class Value = void> struct SortedArrays {
  const Key* keys_in;
  Key* keys_out;
  const Value* values_in = nullptr;
  Value* values_out = nullptr;
  int *key_selector = nullptr, *value_selector = nullptr;

  // A double buffer is its own second copy.
  size_t room(long count) const {
    return key_selector ? 0 : sort_bytes<Key*, std::conditional_t<std::is_void_v<Value>, Absent, Value*>>(count);
  }
  cudaError_t sort(const Algorithm& algorithm, long count, bool is_descending, int begin_bit, int end_bit,
                   Array begins = {}, Array ends = {}) const {
    RadixSort sort = {array_of(keys_in, count), array_of(keys_out, count), {}, {}, begins, ends, is_descending, begin_bit,
                      end_bit};
    if constexpr (!std::is_void_v<Value>) {
      sort.values_in = array_of(values_in, count), sort.values_out = array_of(values_out, count);
    }
    for (int* selector : {key_selector, value_selector}) {
      if (selector && count) *selector ^= 1;
    }
    return radix_sort(algorithm, sort);
  }
};

// Returns the offsets as an array. Those behind another iterator than a pointer are first written into `room`.
template <class Offsets> Array offsets_array(const Algorithm& algorithm, Offsets offsets, long count, long* room) {
  if constexpr (Contiguous<Offsets>::value) {
    return array_of(offsets, count);
  } else {
    for_each_index(algorithm, count, LT_DEVICE_LAMBDA(long i) mutable { room[i] = offsets[i]; });
    return array_of(room, count);
  }
}

}  // namespace lt

// Gives `X` each form of a sort: its name, template parameters, arrays as parameters, and those as SortedArrays.
#define LT_SORT_FORMS(X, group, prefix, suffix, is_descending) \
  X(group, prefix##SortKeys##suffix, is_descending, (class Key), (const Key* keys_in, Key* keys_out), \
    (lt::SortedArrays<Key>{keys_in, keys_out})) \
  X(group, prefix##SortKeys##suffix, is_descending, (class Key), (DoubleBuffer<Key>& keys), \
    (lt::SortedArrays<Key>{keys.Current(), keys.Alternate(), nullptr, nullptr, &keys.selector})) \
  X(group, prefix##SortPairs##suffix, is_descending, (class Key, class Value), \
    (const Key* keys_in, Key* keys_out, const Value* values_in, Value* values_out), \
    (lt::SortedArrays<Key, Value>{keys_in, keys_out, values_in, values_out})) \
  X(group, prefix##SortPairs##suffix, is_descending, (class Key, class Value), \
    (DoubleBuffer<Key>& keys, DoubleBuffer<Value>& values), \
    (lt::SortedArrays<Key, Value>{keys.Current(), keys.Alternate(), values.Current(), values.Alternate(), \
                                  &keys.selector, &values.selector}))
#define LT_BOTH_DIRECTIONS(X, group, prefix) \
  LT_SORT_FORMS(X, group, prefix, , false) LT_SORT_FORMS(X, group, prefix, Descending, true)
#define LT_BITS int begin_bit = 0, int end_bit = 8 * sizeof(Key)

#define LT_RADIX_SORT(group, name, is_descending, types, parameters, arrays) \
  template <LT_LIST types, class Count> \
  static cudaError_t name(LT_STORAGE, LT_LIST parameters, Count num_items, LT_BITS, LT_STREAM) { \
    LT_CUB_START(#group "::" #name, num_items, arrays.room(count)) \
    return arrays.sort(algorithm, count, is_descending, begin_bit, end_bit); \
  }

#define LT_SORT_SEGMENTS(title, is_descending, arrays, begin_bit, end_bit) \
  const long segments = lt::checked({"CUB", "cub::" title}, num_segments); \
  LT_CUB_START(title, num_items, arrays.room(count) + 2 * segments * sizeof(long)) \
  long* room = reinterpret_cast<long*>(lt::padded(size_t(storage))); \
  return arrays.sort(algorithm, count, is_descending, begin_bit, end_bit, \
                     lt::offsets_array(algorithm, begins, segments, room), \
                     lt::offsets_array(algorithm, ends, segments, room + segments));
#define LT_SORTED_SEGMENTS int num_items, int num_segments, Begins begins, Ends ends
#define LT_SEGMENTED_RADIX_SORT(group, name, is_descending, types, parameters, arrays) \
  template <LT_LIST types, class Begins, class Ends> \
  static cudaError_t name(LT_STORAGE, LT_LIST parameters, LT_SORTED_SEGMENTS, LT_BITS, LT_STREAM) { \
    LT_SORT_SEGMENTS(#group "::" #name, is_descending, arrays, begin_bit, end_bit) \
  }
#define LT_SEGMENTED_SORT(group, name, is_descending, types, parameters, arrays) \
  template <LT_LIST types, class Begins, class Ends> \
  static cudaError_t name(LT_STORAGE, LT_LIST parameters, LT_SORTED_SEGMENTS, LT_STREAM) { \
    LT_SORT_SEGMENTS(#group "::" #name, is_descending, arrays, 0, 8 * sizeof(Key)) \
  }

namespace cub {

struct DeviceRadixSort {
  LT_BOTH_DIRECTIONS(LT_RADIX_SORT, DeviceRadixSort, )
};
struct DeviceSegmentedRadixSort {
  LT_BOTH_DIRECTIONS(LT_SEGMENTED_RADIX_SORT, DeviceSegmentedRadixSort, )
};
struct DeviceSegmentedSort {
  LT_BOTH_DIRECTIONS(LT_SEGMENTED_SORT, DeviceSegmentedSort, )
  LT_BOTH_DIRECTIONS(LT_SEGMENTED_SORT, DeviceSegmentedSort, Stable)
};

struct DeviceMergeSort {
#define LT_MERGE_SORTS(prefix) \
  template <class Keys, class Values, class Count, class Less> \
  static cudaError_t prefix##SortPairs(LT_STORAGE, Keys keys, Values values, Count num_items, Less less, LT_STREAM) { \
    LT_CUB_START("DeviceMergeSort::" #prefix "Sort", num_items, (lt::sort_bytes<Keys, Values>(count))) \
    return lt::sort(algorithm, keys, values, count, less, reinterpret_cast<void*>(lt::padded(size_t(storage)))); \
  } \
  template <class Keys, class Count, class Less> \
  static cudaError_t prefix##SortKeys(LT_STORAGE, Keys keys, Count num_items, Less less, LT_STREAM) { \
    return prefix##SortPairs(storage, storage_bytes, keys, lt::Absent(), num_items, less, stream); \
  } \
  template <class KeysIn, class ValuesIn, class Keys, class Values, class Count, class Less> \
  static cudaError_t prefix##SortPairsCopy(LT_STORAGE, KeysIn keys_in, ValuesIn values_in, Keys keys, Values values, \
                                           Count num_items, Less less, LT_STREAM) { \
    const lt::Algorithm algorithm = {"CUB", "cub::DeviceMergeSort::" #prefix "Sort", stream}; \
    const auto copy = LT_DEVICE_LAMBDA(long i) mutable { \
      keys[i] = lt::ValueOf<KeysIn>(keys_in[i]); \
      if constexpr (!std::is_same_v<Values, lt::Absent>) values[i] = lt::ValueOf<ValuesIn>(values_in[i]); \
    }; \
    if (storage) lt::for_each_index(algorithm, lt::checked(algorithm, num_items), copy); \
    return prefix##SortPairs(storage, storage_bytes, keys, values, num_items, less, stream); \
  } \
  template <class KeysIn, class Keys, class Count, class Less> \
  static cudaError_t prefix##SortKeysCopy(LT_STORAGE, KeysIn keys_in, Keys keys, Count num_items, Less less, LT_STREAM) { \
    return prefix##SortPairsCopy(storage, storage_bytes, keys_in, lt::Absent(), keys, lt::Absent(), num_items, less, \
                                 stream); \
  }
  LT_MERGE_SORTS() LT_MERGE_SORTS(Stable)
};

}  // namespace cub
