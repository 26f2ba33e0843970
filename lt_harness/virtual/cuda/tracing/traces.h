// What is known about a value of host code. Nearly every value is just what it seems, and has no trace.
#pragma once

#include <array>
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
enum Sink : Word {
  kSize, kCount, kKernelArgument, kSeed, kOffset, kComparison, kDivisor, kReturned, kLaunchBranch, kReference
};

// What has happened to a wrong integer since it went wrong, as in sim's engine.
enum Path { kMixed = 1, kCut = 2, kBounded = 4, kPaths = 8 };

// One instruction, as hooks.py packs it into 32 bits.
struct Instruction {
  Operation operation;
  uint8_t bits, source_bits;
  bool is_signed : 1, b_is_constant : 1;
  bool is_measured : 1, is_read_as_signed : 1;  // see peaks.h
};

// The step at which a value first went wrong.
struct Origin {
  const Site* site;
  Word cause, operation, bits, a, b, result, in_library;
};

enum class Kind {
  kExact,    // `meant` is what it would be if integers had no limits
  kHuge,     // that number is too large to keep
  kDerived,  // it comes from a wrong integer by way of floats
  kMadeUp,   // it comes from a value that the GPU did not compute; see made_up.h
};

constexpr int kHugeBits = 100;

struct Trace {
  Kind kind;
  Exact meant = 0;
  Word value = 0;  // when the trace was made
  Origin origin = {};
  int path = 0;
  int peak_bits = 0;                 // of the largest true value on its way
  const Site* reduced_at = nullptr;  // the latest shift, division, remainder, mask or conversion to a float
  Word read = 0;                     // of a made-up value: Python's number for the read that brought it to the host
};

// A struct that is passed in registers has, in place of a trace, the address that it was loaded from.
constexpr uintptr_t kAddressMark = uintptr_t(1) << 63;
inline const Trace* as_trace(uintptr_t address) { return reinterpret_cast<const Trace*>(address | kAddressMark); }
inline uintptr_t address_in(const Trace* trace) {
  const auto bits = reinterpret_cast<uintptr_t>(trace);
  return bits & kAddressMark ? bits ^ kAddressMark : 0;
}
inline const Trace* if_kind(Kind kind, const Trace* trace) {
  return trace && !address_in(trace) && trace->kind == kind ? trace : nullptr;
}

inline Word as_signed(Exact value, int bits) { return Word(uint64_t(value) << (64 - bits)) >> (64 - bits); }
inline Exact as_unsigned(Exact value, int bits) { return uint64_t(value) << (64 - bits) >> (64 - bits); }
inline Exact magnitude(Exact value) { return value < 0 ? -value : value; }
inline int bit_length(Exact value) {
  const uint64_t high = magnitude(value) >> 64, low = magnitude(value);
  return high ? 128 - __builtin_clzll(high) : low ? 64 - __builtin_clzll(low) : 0;
}

// A value with its trace.
struct Operand {
  Word value;  // sign-extended
  int bits;
  const Trace *made_up, *trace;  // it has at most one of them

  Operand(Word value, int bits, const Trace* any = nullptr)
      : value(value), bits(bits), made_up(if_kind(Kind::kMadeUp, any)), trace(made_up || address_in(any) ? nullptr : any) {}
  bool is(Kind kind) const { return trace && trace->kind == kind; }
  Exact read(bool is_signed) const { return is_signed ? Exact(value) : as_unsigned(value, bits); }

  // The IR does not say whether an integer is signed. Unsigned code adds small negative numbers to subtract, and no
  // size has the top bit of 64.
  Exact meant(bool is_signed) const {
    if (is(Kind::kExact)) return trace->meant + value - trace->value;  // the trace may be of a later iteration
    return read(is_signed || bits == 64 || value > -(1 << 24));
  }
  bool is_wrong(bool is_signed) const { return trace && (!is(Kind::kExact) || meant(is_signed) != read(is_signed)); }
};

// Something for each site. A loop asks for the same few over and over, and finds those without a search.
template <class Value> class BySite {
 public:
  Value& operator[](const Site* site) {
    auto& [cached_site, cached] = latest_[reinterpret_cast<uintptr_t>(site) / sizeof(Site) % latest_.size()];
    if (!cached || cached_site != site) cached_site = site, cached = &values_[site];
    return *cached;
  }
  void clear() {
    if (!values_.empty()) values_.clear(), latest_ = {};
  }

 private:
  std::map<const Site*, Value> values_;
  std::array<std::pair<const Site*, Value*>, 64> latest_ = {};
};

// Traces live in a ring for each site, so that a loop which overflows every time takes no more memory than that.
class TraceRings {
 public:
  const Trace* keep(const Site* site, const Trace& trace) {
    if (trace.kind == Kind::kHuge) return keep_huge(trace);
    Ring& ring = rings_[site];
    return &(ring.traces[ring.count++ % kLength] = trace);
  }

  // The huge traces of one origin lie side by side, one for each path, so a generator's loop looks nothing up.
  static const Trace* with_steps(const Trace* huge, int steps) { return huge - huge->path + (huge->path | steps); }

 private:
  const Trace* keep_huge(const Trace& trace) {
    const auto [found, is_new] = huge_.try_emplace(trace.origin.site);
    for (int path = 0; is_new && path < kPaths; ++path) {
      found->second[path] = {Kind::kHuge, 0, 0, trace.origin, path, kHugeBits};
    }
    return &found->second[trace.path];
  }

  static constexpr int kLength = 64;
  struct Ring { Trace traces[kLength]; uint64_t count; };
  BySite<Ring> rings_;
  std::map<const Site*, std::array<Trace, kPaths>> huge_;
};
