// Works out the trace of each result. It excuses nothing: it gathers what sim's rules ask about.
#pragma once

#include <algorithm>
#include <optional>

#include "traces.h"

constexpr Exact kLargestMeant = Exact(1) << kHugeBits;

using Result = std::optional<Trace>;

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
  if (instruction.operation > kShl) return true;
  if (a < 0 || b < 0) return false;
  const uint64_t largest = instruction.bits == 64 ? INT64_MAX : INT32_MAX;
  switch (instruction.operation) {
    case kAdd: return uint64_t(a) + b <= largest;
    case kSub: return a >= b;
    case kMul: return std::max(a, b) <= INT32_MAX && uint64_t(a * b) <= largest;
    default: return false;
  }
}

// What this operation adds to the path of `wrong`, which is one of its operands.
inline int steps_of(Instruction instruction, const Operand& wrong, const Operand& other, bool is_first) {
  switch (instruction.operation) {
    case kXor: return other.value != -1 && (!instruction.b_is_constant || uint64_t(other.value) >> 16) ? kMixed : 0;
    case kAshr: case kLshr: case kUdiv: return is_first ? kCut : 0;
    case kSrem: case kUrem: return is_first ? kBounded : 0;
    case kAnd: return other.value >= 0 && bit_length(other.value) < wrong.trace->origin.bits ? kBounded : 0;
    default: return 0;
  }
}

// Of two wrong operands, the result follows the one that is harder to excuse.
inline bool outranks(const Operand& a, const Operand& b, bool is_signed) {
  if (!a.trace || !b.trace) return a.trace;
  if (a.is_wrong(is_signed) != b.is_wrong(is_signed)) return a.is_wrong(is_signed);
  if (a.is(Kind::kHuge) || b.is(Kind::kHuge)) return a.is(Kind::kHuge);
  return (a.trace->path & ~kMixed) <= (b.trace->path & ~kMixed);
}

// Whether the bits that a shift to the left lost come back, as in `x << 5 | x >> 27`, or were to go, as in `x << 8 >> 24`.
inline bool completes_shift(Instruction instruction, const Operand& wrong, const Operand& other) {
  const Origin& shift = wrong.trace->origin;
  if (shift.operation != kShl || shift.result != wrong.value) return false;
  const Operation operation = instruction.operation;
  if (operation == kAshr || operation == kLshr) return other.value >= shift.b;
  const bool joins = (operation == kOr || operation == kXor) && !instruction.b_is_constant;
  return joins && other.read(false) == as_unsigned(shift.a, shift.bits) >> (shift.bits - shift.b);
}

inline Trace originated(Exact meant, const Origin& origin) {
  return {meant == kLargestMeant ? Kind::kHuge : Kind::kExact, meant, origin.result, origin, 0, bit_length(meant)};
}

// The trace of a result that is wrong because an operand was.
inline Trace carried(Trace trace, Exact meant, Word value, int bits) {
  trace.meant = meant, trace.value = value;
  if (meant == kLargestMeant) trace.kind = Kind::kHuge;
  // A product in a wider type scales an offset, and is no evidence of a hash.
  if (bits <= trace.origin.bits || bit_length(meant) > 63) trace.peak_bits = std::max(trace.peak_bits, bit_length(meant));
  return trace;
}

// For operands that are right, or exact.
inline Result trace_arithmetic(const Site* site, bool in_library, Instruction instruction, Operand a, Operand b) {
  const Operation operation = instruction.operation;
  const bool is_signed = instruction.is_signed;
  const int bits = instruction.bits;
  const bool is_modular = operation <= kShl || operation >= kAnd;
  if (!is_modular && !a.trace && !b.trace) return {};
  const Word value = machine_result(instruction, a, b);
  const Exact left = a.meant(is_signed), right = b.meant(is_signed), meant = apply(operation, left, right);
  const bool goes_below_zero = !is_signed && meant < 0 && left >= 0 && operation <= kSub;
  const bool stays_below_zero = meant < 0 && !is_signed && a.trace && a.trace->origin.cause == kBelowZero;
  if (meant == value && !goes_below_zero && !stays_below_zero) return {};

  // An operand that fits its unsigned type is to blame only if the result does too.
  const bool fits_unsigned = !is_signed && meant == as_unsigned(value, bits);
  const Operand& blamed = outranks(a, b, is_signed) ? a : b;
  if (blamed.trace && (fits_unsigned || blamed.is_wrong(is_signed))) return carried(*blamed.trace, meant, value, bits);
  if (operation > kShl || bits < 32 || (in_library && !is_signed) || (bits == 64 && fits_unsigned)) return {};
  const Cause cause = is_signed ? kOverflow : goes_below_zero ? kBelowZero : kWrap;
  return originated(meant, {site, cause, operation, bits, Word(left), Word(right), value, in_library});
}

// From one integer type to another, of a value that is right, or exact.
inline Result trace_cast(const Site* site, bool in_library, Instruction instruction, Operand source) {
  const Operation operation = instruction.operation;
  const int bits = instruction.bits;
  const Word value = as_signed(source.read(operation != kZext), bits);
  const Exact meant = source.meant(true);
  const bool stays_below_zero = source.trace && meant < 0 && source.trace->origin.cause == kBelowZero;
  if (meant == value && !stays_below_zero) return {};
  if (operation == kTrunc && bits < 16) return {};  // bytes are data
  if (source.trace) return carried(*source.trace, meant, value, bits);
  if (operation != kTrunc || (in_library && (bits < 32 || source.bits < 64))) return {};
  return originated(meant, {site, kNarrowing, kTrunc, bits, source.value, 0, value, in_library});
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
  // The same bits from elsewhere, as in a GPU's result beside its reference, have wrapped in the same way. Zero has not.
  if (is_equality && origin.cause == kWrap && !other.trace && other.bits == origin.bits && other.value) return false;
  const bool is_summand = other_meant == origin.a || other_meant == origin.b;
  if (origin.cause == kWrap && origin.operation == kAdd && is_summand) return false;  // `a + b < a`
  const Exact left = &wrong == &a ? a.meant(is_signed) : other_meant;
  const Exact right = &wrong == &b ? b.meant(is_signed) : other_meant;
  return holds(comparison.operation, left, right) != holds(comparison.operation, a.read(is_signed), b.read(is_signed));
}
