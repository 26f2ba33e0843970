// Tensor cores: a warp multiplies matrices whose elements are spread over its lanes.
//
// Each lane has its fragments of A, B and C one after another in a local array. Lane 4g + t holds row g of each 8 rows
// of A and C, and column g of each 8 columns of B; t says which part of that row or column.
#pragma once

#include "float_formats.h"
#include "machine.h"

enum FragmentType : u8 { kF16, kBf16, kFp8E4, kFp8E5, kTf32, kF32, kF64, kS32, kS8, kU8, kS4, kU4 };

// C, of m x n elements, gains the product of A, of m x k, and B. The instruction has these bytes in one register.
struct FragmentShape {
  u8 m, n, k;
  FragmentType a, b, c;
  u8 saturates, padding;
};

INLINE int element_bits(FragmentType type) {
  constexpr u8 kBits[] = {16, 16, 8, 8, 32, 32, 64, 32, 8, 8, 4, 4};
  return kBits[type];
}

inline double fragment_element(const u8* fragment, int number, FragmentType type) {
  const int bits = element_bits(type);
  i64 word = 0;
  if (bits == 64) memcpy(&word, fragment + 8 * number, 8);
  else word = *reinterpret_cast<const u32*>(fragment + number * bits / 32 * 4) >> number * bits % 32;
  switch (type) {
    case kF16: return from_half(word);
    case kBf16: return f32(word << 16);
    case kFp8E4: return from_float8(word, kE4M3);
    case kFp8E5: return from_float8(word, kE5M2);
    case kTf32: return f32(word & ~0x1fff);
    case kF32: return f32(word);
    case kF64: return f64(word);
    case kU8: case kU4: return as_unsigned(word, bits);
    default: return as_signed(word, bits);
  }
}

// Unpacks a lane's share of A or of B, either of which is then `rows` of k elements.
inline void unpack_factor(const u8* fragment, int lane, int rows, int k, FragmentType type, bool is_b, double* matrix) {
  const int bits = element_bits(type), run = bits < 32 ? 32 / bits : 1;
  const int row_groups = rows / 8, depth_groups = k / (4 * run);
  for (int word = 0; word < row_groups * depth_groups; ++word) {
    const int row = lane / 4 + 8 * (is_b ? word / depth_groups : word % row_groups);
    const int first = (lane % 4 + 4 * (is_b ? word % depth_groups : word / row_groups)) * run;
    for (int at = 0; at < run; ++at) matrix[row * k + first + at] = fragment_element(fragment, word * run + at, type);
  }
}

// Called once every lane of the warp that is left waits at a kMultiplyFragments.
SLOW inline void multiply_fragments(Machine& machine, Thread* warp, u32 arrived) {
  machine.thread = warp + __builtin_ctz(arrived), machine.thread_number = machine.thread - machine.threads;
  const Instruction& in = machine.thread->next[-1];
  if (arrived != ~0u) machine.stop(kDeadlock, in);
  const auto shape = __builtin_bit_cast(FragmentShape, (*machine.thread)[in.c].bits);
  const int m = shape.m, n = shape.n, k = shape.k;
  const int a_bytes = m * k * element_bits(shape.a) / 256, b_bytes = n * k * element_bits(shape.b) / 256;

  constexpr int kMostElements = 16 * 64;
  double a[kMostElements], b[kMostElements];
  u8* fragments[32];
  for (int lane = 0; lane < 32; ++lane) {
    const i64 address = warp[lane][warp[lane].next[-1].b].bits;
    const i64 offset = as_unsigned(address, kRegionBits) - kRegionStart;
    fragments[lane] = warp[lane].frame + machine.regions[address >> kRegionBits].start + offset;
    unpack_factor(fragments[lane], lane, m, k, shape.a, false, a);
    unpack_factor(fragments[lane] + a_bytes, lane, n, k, shape.b, true, b);
  }
  const int c_bytes = element_bits(shape.c) / 8;
  for (int lane = 0; lane < 32; ++lane) {
    u8* const c = fragments[lane] + a_bytes + b_bytes;
    for (int number = 0; number < m * n / 32; ++number) {
      const int pair = number / 2;
      const int row = lane / 4 + 8 * (pair % (m / 8)), column = lane % 4 * 2 + number % 2 + 8 * (pair / (m / 8));
      double sum = fragment_element(c, number, shape.c);
      for (int depth = 0; depth < k; ++depth) sum += a[row * k + depth] * b[column * k + depth];
      if (shape.c == kS32 && shape.saturates) sum = fmin(fmax(sum, INT32_MIN), INT32_MAX);
      const i64 bits = shape.c == kS32 ? i64(sum) : narrowed(sum, 8 * c_bytes);
      memcpy(c + number * c_bytes, &bits, c_bytes);
    }
  }
  machine.steps += m * n * k / 2 + 2 * (m + n) * k;
}
