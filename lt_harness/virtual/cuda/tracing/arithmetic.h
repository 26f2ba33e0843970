// Works out the trace of each result, and tells index arithmetic from hashing by the same signs as sim does.
#pragma once

#include <algorithm>
#include <optional>

#include "traces.h"

// No memory has this many bytes, so an unsigned or narrowed number that is larger was never a size.
constexpr Exact kLargestSize = Exact(1) << 50;
constexpr Exact kLargestMeant = Exact(1) << 100;
constexpr Word kSmallestMixed = 1 << 24;  // a hash that has been reduced below this is a number again

using Result = std::optional<Trace>;

inline Result hash_unless_small(Word value) {
  return magnitude(value) < kSmallestMixed ? Result() : kHashTrace;
}

inline Exact apply(Operation operation, Exact a, Exact b) {
  switch (operation) {
    case kAdd: return a + b;
    case kSub: return a - b;
    case kShl: return apply(kMul, a, Exact(1) << (b & 63));
    case kMul: {
      Exact product;
      return __builtin_mul_overflow(a, b, &product) || magnitude(product) > kLargestMeant ? kLargestMeant : product;
    }
    case kSdiv: case kUdiv: return b ? a / b : 0;
    case kSrem: case kUrem: return b ? a % b : 0;
    case kAshr: case kLshr: return a >> (b & 63);
    case kAnd: return a & b;
    case kOr: return a | b;
    default: return a ^ b;
  }
}

inline Word machine_result(Instruction instruction, const Operand& a, const Operand& b) {
  const Operation operation = instruction.operation;
  if (operation == kMul) return as_signed(uint64_t(a.value) * uint64_t(b.value), a.bits);
  if (operation == kShl) return as_signed(uint64_t(a.value) << (b.value & 63), a.bits);
  return as_signed(apply(operation, a.read(instruction.is_signed), b.read(instruction.is_signed)), a.bits);
}

// A short cut for the arithmetic of ordinary loops, on operands that have no traces.
inline bool is_plainly_right(Instruction instruction, Word a, Word b) {
  if (a < 0 || b < 0) return false;
  const Word largest = instruction.bits == 64 ? Word(kLargestSize) : INT32_MAX;
  switch (instruction.operation) {
    case kAdd: return a <= largest && b < kSmallestMixed && a + b <= largest;
    case kSub: return a >= b;
    case kMul: return std::max(a, b) <= INT32_MAX && std::min(a, b) < kSmallestMixed && a * b <= largest;
    case kSdiv: case kUdiv: case kSrem: case kUrem: case kAnd: return true;
    default: return false;
  }
}

inline uint64_t constant_of(Instruction instruction, const Operand& a, const Operand& b) {
  return magnitude(instruction.b_is_constant ? b.value : instruction.a_is_constant ? a.value : 0);
}

// Sizes and strides are round or small. The constants of hashes and generators are neither.
//   seed * 2654435761u    is a hash
//   rows * 16777216u      is not
inline bool is_hash_step(Instruction instruction, uint64_t constant) {
  if (instruction.operation == kMul) return constant % 2 && constant >= kSmallestMixed;
  const bool is_noise = constant >= 1 << 28 && __builtin_popcountll(constant) >= 8 && constant % 1000;
  return instruction.operation == kAdd && !instruction.is_signed && is_noise;
}

// `h * 31 + c` and `(h << 5) + h` may be hashes or sizes. They count only where they reach a size.
inline bool is_hash_like(Instruction instruction, uint64_t constant) {
  if (instruction.operation == kShl) return !instruction.b_is_constant || constant >= 5;
  return instruction.operation == kMul && !instruction.is_signed && constant % 2 && constant >= 31;
}

inline Result exact(Exact meant, Word value, const Origin& origin) {
  const bool may_be_size = origin.cause == kOverflow || origin.cause == kBelowZero || magnitude(meant) < kLargestSize;
  return may_be_size ? Trace{Kind::kExact, meant, value, origin} : kHashTrace;
}

inline Result trace_arithmetic(const Site* site, bool in_library, Instruction instruction, Operand a, Operand b) {
  const Operation operation = instruction.operation;
  const bool is_signed = instruction.is_signed;
  const int bits = instruction.bits;
  const Word value = machine_result(instruction, a, b);
  const uint64_t constant = constant_of(instruction, a, b);
  if (operation == kSrem || operation == kUrem) return {};  // a bucket; a wrong size has other uses to be found by
  if (operation == kXor || a.is(Kind::kHash) || b.is(Kind::kHash) || is_hash_step(instruction, constant)) {
    return hash_unless_small(value);
  }
  if (a.is(Kind::kDerived) || b.is(Kind::kDerived)) return *(a.is(Kind::kDerived) ? a : b).trace;

  const bool is_modular = operation <= kShl || operation >= kAnd;
  if (!is_modular && !a.trace && !b.trace) return {};
  const Exact left = a.meant(is_signed), right = b.meant(is_signed), meant = apply(operation, left, right);
  const bool goes_below_zero = !is_signed && meant < 0 && left >= 0 && operation <= kSub;
  const bool stays_below_zero = meant < 0 && !is_signed && a.trace && a.trace->origin.cause == kBelowZero;
  if (meant == value && !goes_below_zero && !stays_below_zero) return {};

  // An operand that fits its unsigned type is to blame only if the result does too.
  const bool fits_unsigned = !is_signed && meant == as_unsigned(value, bits);
  for (const Operand& operand : {a, b}) {
    if (operand.trace && (fits_unsigned || operand.is_wrong(is_signed))) return exact(meant, value, operand.trace->origin);
  }
  if (operation > kShl || bits < 32 || (in_library && !is_signed)) return {};
  const Cause cause = is_signed ? kOverflow : goes_below_zero ? kBelowZero : kWrap;
  const bool hash_like = is_hash_like(instruction, constant);
  return exact(meant, value, {site, cause, operation, bits, Word(left), Word(right), value, in_library, hash_like});
}

inline Result trace_cast(const Site* site, bool in_library, Instruction instruction, Operand source) {
  const Operation operation = instruction.operation;
  if (source.trace && !source.is(Kind::kExact)) return *source.trace;
  if (operation == kSitofp || operation == kUitofp) {
    if (!source.is_wrong(operation == kSitofp)) return {};
    return Trace{Kind::kDerived, 0, 0, source.trace->origin};
  }
  const int bits = instruction.bits;
  const Word value = as_signed(source.read(operation != kZext), bits);
  const Exact meant = source.meant(true);
  const bool stays_below_zero = source.trace && meant < 0 && source.trace->origin.cause == kBelowZero;
  if (meant == value && !stays_below_zero) return {};
  if (operation != kTrunc) return source.trace ? exact(meant, value, source.trace->origin) : Result();
  if (bits < 16) return {};  // bytes are data
  if (source.trace) return exact(meant, value, source.trace->origin);
  if (in_library && (bits < 32 || source.bits < 64)) return {};
  return exact(meant, value, {site, kNarrowing, kTrunc, bits, source.value, 0, value, in_library, false});
}

inline bool holds(Operation comparison, Exact a, Exact b) {
  switch (comparison) {
    case kEq: return a == b;
    case kNe: return a != b;
    case kSlt: case kUlt: return a < b;
    case kSle: case kUle: return a <= b;
    case kSgt: case kUgt: return a > b;
    default: return a >= b;
  }
}

// Whether `wrong`, one of the two operands, makes the comparison come out other than it was meant to.
inline bool misleads(Instruction comparison, const Operand& a, const Operand& b, const Operand& wrong, bool in_library) {
  const bool is_signed = comparison.is_signed, is_equality = comparison.operation <= kNe;
  if (!wrong.is(Kind::kExact) || !wrong.is_wrong(is_signed) || (is_equality && !wrong.is_wrong(true))) return false;
  const Origin& origin = wrong.trace->origin;
  if (origin.bits < 32 || (in_library && origin.in_library)) return false;
  if (origin.cause == kBelowZero) return false;  // as in `unsigned(x - low) < count`
  const Operand& other = &wrong == &a ? b : a;
  const Exact other_meant = other.trace ? other.meant(is_signed) : other.read(is_signed || is_equality);
  if (!other.trace && other_meant == wrong.meant(is_signed) && origin.cause != kOverflow) return false;  // `int(n) == n`
  const bool is_summand = other_meant == origin.a || other_meant == origin.b;
  if (origin.cause == kWrap && origin.operation == kAdd && is_summand) return false;  // `a + b < a`
  const Exact left = &wrong == &a ? a.meant(is_signed) : other_meant;
  const Exact right = &wrong == &b ? b.meant(is_signed) : other_meant;
  return holds(comparison.operation, left, right) != holds(comparison.operation, a.read(is_signed), b.read(is_signed));
}
