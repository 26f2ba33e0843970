// What is known about a value of host code. Nearly every value is just what it seems, and has no trace.
#pragma once

#include <cstdint>
#include <map>

using Word = int64_t;
using Exact = __int128;

struct Site { const char* file; Word line, column; };  // in the user's code

// These three are repeated in host_findings.py.
enum Operation : uint8_t {
  kAdd, kSub, kMul, kShl, kSdiv, kUdiv, kSrem, kUrem, kAshr, kLshr, kAnd, kOr, kXor,
  kTrunc, kSext, kZext, kSitofp, kUitofp, kFptosi, kFptoui,
  kEq, kNe, kSlt, kSle, kSgt, kSge, kUlt, kUle, kUgt, kUge,
};
enum Cause : Word { kOverflow, kWrap, kBelowZero, kNarrowing };
enum Sink : Word { kSize, kKernelArgument, kSeed, kOffset, kComparison, kDivisor, kReturned };

// One instruction, as instrumenting.py packs it into 32 bits.
struct Instruction {
  Operation operation;
  uint8_t bits, source_bits;
  bool is_signed : 1, a_is_constant : 1, b_is_constant : 1;
};

// The step at which a value first went wrong.
struct Origin {
  const Site* site;
  Word cause, operation, bits, a, b, result;
  Word in_library, is_hash_like;
};

enum class Kind {
  kExact,    // `meant` is what it would be if integers had no limits
  kDerived,  // it comes from a wrong integer by way of floats
  kHash,     // its bits are meant to be mixed and lost
};

struct Trace {
  Kind kind;
  Exact meant = 0;
  Word value = 0;  // when the trace was made
  Origin origin = {};
};

inline const Trace kHashTrace{Kind::kHash};

// A struct that is passed in registers has, in place of a trace, the address that it was loaded from.
constexpr uintptr_t kAddressMark = uintptr_t(1) << 63;
inline const Trace* as_trace(uintptr_t address) { return reinterpret_cast<const Trace*>(address | kAddressMark); }
inline uintptr_t address_in(const Trace* trace) {
  const auto bits = reinterpret_cast<uintptr_t>(trace);
  return bits & kAddressMark ? bits ^ kAddressMark : 0;
}

inline Word as_signed(Exact value, int bits) { return Word(uint64_t(value) << (64 - bits)) >> (64 - bits); }
inline Exact as_unsigned(Exact value, int bits) { return uint64_t(value) << (64 - bits) >> (64 - bits); }
inline Exact magnitude(Exact value) { return value < 0 ? -value : value; }

// A value with its trace.
struct Operand {
  Word value;  // sign-extended
  int bits;
  const Trace* trace;

  Operand(Word value, int bits, const Trace* trace)
      : value(value), bits(bits), trace(address_in(trace) ? nullptr : trace) {}
  bool is(Kind kind) const { return trace && trace->kind == kind; }
  Exact read(bool is_signed) const { return is_signed ? Exact(value) : as_unsigned(value, bits); }

  // The IR does not say whether an integer is signed. Unsigned code adds small negative numbers to subtract, and no
  // size has the top bit of 64.
  Exact meant(bool is_signed) const {
    if (is(Kind::kExact)) return trace->meant + value - trace->value;  // the trace may be of a later iteration
    return read(is_signed || bits == 64 || value > -(1 << 24));
  }
  bool is_wrong(bool is_signed) const {
    return is(Kind::kDerived) || (is(Kind::kExact) && meant(is_signed) != read(is_signed));
  }
};

// Traces live in a ring for each site, so that a loop which overflows every time takes no more memory than that.
class TraceRings {
 public:
  const Trace* keep(const Site* site, const Trace& trace) {
    Ring& ring = rings_[site];
    return &(ring.traces[ring.count++ % kLength] = trace);
  }

 private:
  static constexpr int kLength = 64;
  struct Ring { Trace traces[kLength]; uint64_t count; };
  std::map<const Site*, Ring> rings_;
};
