// Tile instructions that move values between lanes or combine them. Their shapes are in a constant tile.
#pragma once

#include "tiles.h"

// `axes` has an extent and a stride for each axis of the result. Returns the end of what it wrote.
inline i64* copy_strided(i64* __restrict out, const i64* from, const i64* axes, i64 axis_count) {
  const i64 extent = axes[0], stride = axes[1];
  if (axis_count > 1) {
    for (i64 index = 0; index < extent; ++index) out = copy_strided(out, from + index * stride, axes + 2, axis_count - 1);
    return out;
  }
  if (stride == 0) for (i64 index = 0; index < extent; ++index) out[index] = *from;
  else for (i64 index = 0; index < extent; ++index) out[index] = from[index * stride];
  return out + extent;
}

// Adds a row of `a` times `b` to `sums`, `kWidth` columns at a time so that they stay in the processor's registers.
template <class T, int kWidth> void multiply_row(T* sums, const T* a, const T* b, i64 columns, i64 depth) {
  for (i64 first = 0; first < columns; first += kWidth) {
    T part[kWidth];
    memcpy(part, sums + first, sizeof part);
    for (i64 k = 0; k < depth; ++k) {
#pragma unroll
      for (int column = 0; column < kWidth; ++column) part[column] += a[k] * b[k * columns + first + column];
    }
    memcpy(sums + first, part, sizeof part);
  }
}

struct TileShapes : Tiles {
  using Tiles::Tiles;

  // `shape` has the first lane to read, and then the axes.
  void rearrange(const Instruction& in, const Lanes& shape) {
    const Lanes to((*thread)[in.to]), a((*thread)[in.a]);
    for (int plane = 0; plane < (a.tagged ? 3 : 1); ++plane) {
      copy_strided(to.bits + plane * to.count, a.bits + plane * a.count + shape.bits[0], shape.bits + 1, shape.count / 2);
    }
    to.mark(a.tagged);
    if (!to.step && in.bits == 1) to.header = {is_true(in, to.header)};  // a scalar condition carries no true outcome
  }

  // Each lane takes the one of `a` that `b` names.
  void gather(const Instruction& in, i64 count) {
    const Lanes to((*thread)[in.to]), a((*thread)[in.a]), index((*thread)[in.b]);
    const i64 last = a.count - 1;  // a tile's size is a power of two
    if (!a.tagged && !index.tagged) {
      for (i64 lane = 0; lane < count; ++lane) to.bits[lane] = a.bits[index.bits_at(lane) & last];
      return to.mark(false);
    }
    lane_by_lane(to, count, [&](i64 lane) {
      if (is_undefined(index[lane])) return spoiled(0, index[lane]);
      if (is_off(index[lane])) arrivals.arrive(in, kAtBranch, index[lane].tag);
      return a[index.bits_at(lane) & last];
    });
  }

  // Counts the values of `a`, where `b` is true, in `count` bins.
  void histogram(const Instruction& in, i64 count) {
    const Lanes to((*thread)[in.to]), a((*thread)[in.a]), mask((*thread)[in.b]);
    memset(to.bits, 0, count * sizeof(i64));
    for (i64 lane = 0; lane < a.count; ++lane) {
      if (!is_true(in, mask[lane])) continue;
      if (is_off(a[lane]) || is_undefined(a[lane])) arrivals.arrive(in, kAtBranch, a[lane].tag);
      if (u64(a.bits[lane]) < u64(count)) ++to.bits[a.bits[lane]];
    }
    to.mark(false), steps += a.count;
  }

  // `a` times `b` plus `c`. `shape` has the number of matrices, then the rows, columns and depth of each product.
  template <class T> void dot(const Instruction& in, const Lanes& shape) {
    const Lanes to((*thread)[in.to]), a((*thread)[in.a]), b((*thread)[in.b]), c((*thread)[in.c]);
    const i64 matrices = shape.bits[0], rows = shape.bits[1], columns = shape.bits[2], depth = shape.bits[3];
    T *const right = zeroed<T>(depth * columns + depth + columns), *const left = right + depth * columns,
             *const sums = left + depth;
    const auto unpack = [](T* out, const Lanes& from, i64 first, i64 count) {
      for (i64 lane = 0; lane < count; ++lane) {
        const i64 word = from.bits_at(first + lane);
        memcpy(out + lane, &word, sizeof(T));
      }
    };
    const auto multiply = columns % 32 == 0 ? multiply_row<T, 32> : columns % 16 == 0 ? multiply_row<T, 16> : multiply_row<T, 1>;
    for (i64 row = 0; row < matrices * rows; ++row) {
      if (row % rows == 0) unpack(right, b, row / rows * depth * columns, depth * columns);
      unpack(left, a, row * depth, depth), unpack(sums, c, row * columns, columns);
      multiply(sums, left, right, columns, depth);
      for (i64 column = 0; column < columns; ++column) {
        u64 word = 0;
        memcpy(&word, sums + column, sizeof(T));
        to.bits[row * columns + column] = as_signed(word, 8 * sizeof(T));
      }
    }
    free(right);
    to.mark(false), steps += matrices * rows * columns * depth / 16;
    if (!a.tagged && !b.tagged && !c.tagged) return;
    lane_by_lane(to, matrices * rows * columns, [&](i64 lane) {
      const i64 row = lane / columns, first_of_column = row / rows * depth * columns + lane % columns;
      Value result = spoiled(to.bits[lane], c[lane]);
      for (i64 k = 0; k < depth && !result.tag; ++k)
        result.tag = undefined_tag(a[row * depth + k], b[first_of_column + k * columns]);
      return result;
    });
  }
};
