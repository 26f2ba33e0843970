// What Python and the engine exchange. layout.py mirrors it.
#pragma once

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

using i64 = int64_t;
using u64 = uint64_t;
using u32 = uint32_t;
using u8 = uint8_t;
using Wide = __int128;
#define INLINE inline __attribute__((always_inline))
#define SLOW __attribute__((noinline))
#define UNLIKELY(x) __builtin_expect(!!(x), 0)

enum Op : u8 {
  kMove, kAdd, kSub, kMul, kShl, kLShr, kAShr, kAnd, kOr, kXor, kSDiv, kUDiv, kSRem, kURem, kMulHigh,
  kAsSigned, kZExt, kTrunc, kOffset, kPopCount, kLeadingZeros, kTrailingZeros, kReverseBits,
  kEqual, kLess, kBelow, kIfEqual, kIfLess, kIfBelow, kIf, kJump, kSelect, kLoop,
  kFAdd, kFSub, kFMul, kFDiv, kFNeg, kFCompare, kToFloat, kToInteger, kConvert, kCall,
  kLoad, kStore, kCopy, kFill, kCount,
  kBarrier, kBallot, kActiveLanes, kSyncWarp, kShuffle, kTrap, kReturn,
};

enum Flag : uint16_t {
  kSigned = 1,  // the operands are signed
  kModular = 2,  // works on bits, not numbers, so it starts no finding
  kDeliberate = 4,  // its wraps are meant, and yield noise
  kHashLike = 8,  // a product with an odd constant, which the value's further path must explain
  kByParameter = 16,  // a product whose second factor is a kernel parameter or a constant
  kFromData = 32,  // may depend on the elements of a buffer
  kFromPosition = 64,  // may depend on coordinates, sizes or loop counters
  kSilenced = 128,  // by a comment on its line
  kAtomic = 256,  // an access, or the comparison within an atomicMin or the like
  kMakesIndex = 512,  // float arithmetic that leads to an integer; an unsigned difference or a count that may steer
  kChecksEstimate = 1024,  // a comparison that multiplies back a quotient or root taken in floats
};

// Operands are byte offsets into a thread's registers. An instruction's number is its site.
struct Instruction {
  Op op;
  u8 bits;
  uint16_t flags;
  u32 to, a, b, c, extra;
  i64 constant;
};

// The word `kLoop` finds at `extra` in the loop table, which goes on with the lists that it counts.
enum LoopFlag {
  kSkippable = 1,
  kBlockWaits = 2,
  kWarpWaits = 4,
  kIndependent = 8,  // no iteration affects the values of another
  kFillsArray = 16,  // steps through shared or local memory, which must not be left with gaps
  kClosed = 32,  // its control registers alone decide whether it goes on
  kPolls = 64,  // may be waiting for another thread's store
};
struct Loop {
  u32 flags, steppers, sums, tests, controls;
};

enum Space { kUnmapped, kGlobal, kShared, kLocal, kStatic };

// Each region has its own 2^44 addresses and starts in their middle, so a wrong offset never reaches another.
constexpr int kRegionBits = 44;
constexpr i64 kRegionStart = i64(1) << (kRegionBits - 1);

struct Buffer;
struct Region {
  i64 space, size, start;  // start: within the block's shared memory, the thread's frame or the static data
  Buffer* buffer;
  i64 lowest, highest, lowest_stored, highest_stored, stored;  // byte offsets and bytes, for the current block
};

// How an integer came to differ from its true value.
enum Cause { kNoCause, kOverflow, kWrap, kNarrowing, kSignChange, kRounding, kUnderflow, kCounter };

// What stopped the launch. The first four are where a wrong integer arrived.
enum Stop {
  kRunning, kAtAddress, kAtBranch, kAtOutput, kAtFloat, kNowhere,
  kOutOfBounds, kMisaligned, kRace, kDivergence, kDeadlock, kEndless, kTrapped, kOutOfSteps,
};

struct Event {
  i64 cause, site, a, b, ideal, result, block, thread;
};

struct Report {
  i64 stop, site, block, thread;
  i64 address, bytes, writes;  // of an access
  i64 other_site, other_thread, count;  // of a race or barrier
  i64 hurried;
  i64 suspected;  // the origin came before the fault, but is not known to have caused it
  Event origin;
};

struct Setup {
  Instruction* code;
  i64 instructions;
  const u32* loops;
  void* const* functions;
  const struct Value* registers;  // as each thread starts: coordinates, parameters and constants are set
  i64 register_count;
  Region* regions;
  i64 region_count, first_buffer;
  u8* statics;
  i64 shared_bytes, shared_grain, frame_bytes;
  i64 block[3], grid[3];
  i64 waits;  // whether threads may have to wait for each other
  i64 calibrating, calibrated;
};

// How to run a batch of blocks.
struct Pace {
  i64 patience;  // steps after which a block skips through its long loops
  i64 stops;  // places where it then pauses, within a very long one
  i64 block_steps, batch_steps;  // limits
  i64 lines, batch_lines;  // in the launch's buffers; past the first, a block hurries and then gives up
  i64 tallies;  // whether these blocks are a fair sample, from which to project counters
};

INLINE u64 mix(u64 counter, u64 key) {  // as in model/lazy.py
  u64 bits = counter * 0x9E3779B97F4A7C15 + key;
  bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
  return bits ^ bits >> 31;
}

template <class T> T* zeroed(u64 count) {
  T* memory = static_cast<T*>(calloc(count + 1, sizeof(T)));
  if (!memory) abort();
  return memory;
}
