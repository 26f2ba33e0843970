// The order that topk and the sorts share: NaN ranks highest, the two zeros tie, and ties go to the lower index.
#pragma once
#include "common.cuh"

template <class T> using Key = typename Choose<sizeof(T) == 8, long long, int>::type;

template <class T> constexpr Key<T> kLowestKey = sizeof(T) == 8 ? Key<T>(-0x7fffffffffffffffLL - 1) : -0x7fffffff - 1;

template <class K> DEVICE K float_key(K bits, K magnitude_mask, K infinity) {
  const K magnitude = bits & magnitude_mask;
  return magnitude > infinity ? magnitude_mask : bits < 0 ? -magnitude : magnitude;
}

// An integer that sorts as the value does.
template <class T> DEVICE Key<T> key_of(T value) { return value; }
DEVICE int key_of(__half value) { return float_key<int>(__half_as_short(value), 0x7fff, 0x7c00); }
DEVICE int key_of(__nv_bfloat16 value) { return float_key<int>(__bfloat16_as_short(value), 0x7fff, 0x7f80); }
DEVICE int key_of(float value) { return float_key(__float_as_int(value), 0x7fffffff, 0x7f800000); }
DEVICE long long key_of(double value) {
  return float_key(__double_as_longlong(value), 0x7fffffffffffffffLL, 0x7ff0000000000000LL);
}

// The larger of two ranks comes first.
template <class T>
struct Ranking {
  Key<T> flip;
  DEVICE explicit Ranking(bool descending) : flip(descending ? 0 : -1) {}
  DEVICE Key<T> operator()(T value) const { return key_of(value) ^ flip; }
};

// What every step of a selection is told.
struct Step {
  Rows from, to;
  index_t mask_length;  // the original axis
  index_t descending;
};

// Where one row's winners go. Any of the three may be absent.
template <class T, class Out>
struct Winners {
  T *values, *mask;
  Out* indices;
  index_t stride;

  DEVICE Winners(T* all_values, Out* all_indices, T* all_masks, const Step& step, index_t row)
      : values(all_values ? all_values + step.to.start(row) : nullptr),
        mask(all_masks ? all_masks + step.to.start(row, step.mask_length) : nullptr),
        indices(all_indices ? all_indices + step.to.start(row) : nullptr),
        stride(step.to.inner.value) {}

  DEVICE void put(index_t place, T value, index_t index) const {
    if (values) values[place * stride] = value;
    if (indices) indices[place * stride] = Out(Math<Out>(index));
    if (mask) mask[index * stride] = T(Math<T>(1));
  }
};
