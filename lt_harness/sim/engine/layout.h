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
  kMove, kAdd, kSub, kMul, kShl, kLshr, kAshr, kAnd, kOr, kXor, kSdiv, kUdiv, kSrem, kUrem, kMulHigh,
  kAsSigned, kZext, kTrunc, kOffset, kPopCount, kLeadingZeros, kTrailingZeros, kReverseBits,
  kEqual, kLess, kBelow, kIfEqual, kIfLess, kIfBelow, kIf, kJump, kSelect, kLoop,
  kFadd, kFsub, kFmul, kFdiv, kFneg, kFcompare, kToFloat, kToInteger, kConvert, kCall,
  kLoad, kStore, kCopy, kFill, kCount, kUnassigned,
  kBarrier, kBallot, kActiveLanes, kSyncWarp, kShuffle, kTrap, kReturn,
  kToShared, kFromShared, kMarkInFlight, kCommitCopies, kAwaitCopies,
  kNamedBarrier, kArrive, kMultiplyFragments, kDivideWide, kUnknown, kGridBarrier,
  kTile, kAtomicTile,  // prefixes; see tiles.h
  kWiden, kNarrow, kRearrange, kGather, kHistogram, kDot, kPromise,  // these only follow a prefix
};

enum Flag : uint16_t {
  kSigned = 1,  // the operands are signed
  kUndefinedOverflow = 2,  // the language forbids it to overflow, so that is a fault wherever the result goes
  kModular = 4,  // the compiler's or the library's own work on bits, which starts no finding
  kFromData = 8,  // may depend on the elements of a buffer
  kFromPosition = 16,  // may depend on coordinates, sizes or loop counters
  kSilenced = 32,  // by a comment on its line
  kAtomic = 64,  // an access, or the comparison within an atomicMin or the like
  kMakesIndex = 128,  // float arithmetic that leads to an integer; an unsigned difference or a count that may steer
  kChecksEstimate = 256,  // a comparison that multiplies back a quotient or root taken in floats
  kEndsLoop = 512,  // a comparison of a loop's counter with its bound
  kAddsMixedBits = 1024,  // an atomicAdd of amounts that were mixed by an exclusive or, or have wrapped
  kOnlyData = 2048,  // floats of a tile that are only ever stored, and so need no computing once they are made up
  kSumsFloats = 4096,  // has a FloatSum
  kLikeFlag = 8192,  // a load whose value is only tested, or a store of a constant
  kHeeded = 16384,  // an atomic whose result the kernel uses
  kScatters = 32768,  // data decides the address of this access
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
  u32 flags, inductions, sums, tests, controls;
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

// How an integer came to differ from its true value, or a value came to be undefined.
enum Cause {
  kNoCause, kOverflow, kWrap, kNarrowing, kSignChange, kRounding, kUnderflow, kCounter,
  kNeverWritten, kNeverAssigned, kAbsentLane, kZeroDivisor, kBrokenPromise,
};

// Where a wrong integer arrived, or else what stopped the launch.
enum Stop {
  kRunning, kAtAddress, kAtBranch, kAtOutput, kAtFloat, kAtReduction, kNowhere,
  kOutOfBounds, kMisaligned, kReadOnly, kOutsideView, kRace, kDivergence, kDeadlock, kEndless, kTrapped, kOutOfSteps,
  kGlobalRace, kOutOfTickets,
};

// What has happened to a wrong integer since it parted from its true value.
enum Path {
  kMixed = 1,  // an exclusive or with other wide bits; for an undefined value, any arithmetic
  kCut = 2,  // a shift to the right, an unsigned division, or the upper half of a product
  kBounded = 4,  // a remainder, or a mask that clears its upper bits
  kIgnored = 8,  // its origin is silenced, or is a promise that the compiler cannot have acted on
};

// The operation at which an integer parted from its true value.
struct Origin {
  i64 cause, site, a, b, ideal, result, block, thread;
};

// A fault of a block, or the first time that a wrong integer came to a sink.
struct Incident {
  i64 stop, site, block, thread;
  i64 address, true_address, bytes, alignment, writes;  // of an access
  i64 other_site, other_block, other_thread, threads_arrived;  // of a race or barrier
  i64 ticket, ticket_step;  // the value of a work counter, and by how much it moves between a thread's draws
  i64 is_in_flight;  // the other side of the race is a copy that nobody has waited for
  i64 blocks_tallied;  // from which a counter's overflow was projected
  i64 may_be_waiting;  // a loop that ran out of steps may be waiting for a block that has not run
  i64 longest_loop;  // the most iterations that any loop of this block has made since it was entered
  i64 after_skipping;  // the block had skipped loop iterations
  i64 suspected;  // the origin came before the fault, but is not known to have caused it
  Origin origin;
};

// All the wrong integers that came from one origin to one sink by one path. excuses.py judges them.
struct Arrival {
  Incident first;
  i64 path;
  i64 peak_bits;  // of the largest true value on the way
  i64 misses_buffer;  // whether a true address lay further from the real one than the buffer is long
  i64 stored_bits;
  i64 next;  // at the same sink, plus one
};

// The true values at one instruction, of those that did not fit.
struct Extent {
  i64 lowest, highest;
};

// An addition by which a sum of floats grows.
struct FloatSum {
  i64 site, significant_bits, total_operand;
  i64 pointer, half_register, inner_loop, outer_loop;  // registers, or 0: an atomic's address, the sum, and its loops
  i64 address, hits;  // one place that the atomic adds to, and how often a fair sample of blocks did
  double count, terms, sizes, squares, largest;  // of the terms so far
  double meant, gained;  // how far they should have moved the sums away from zero, and how far they did
  double overflow;  // a result that became infinite
  double inner_trips, outer_trips;  // if iterations were skipped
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
  Extent* extents;  // for each instruction
  FloatSum* float_sums;
  i64 float_sum_count;
  i64 ticket_site;  // the atomic by which a loop draws its work from a counter, or 0
  i64* peaks;  // for each instruction, or null; see sites.h
  const u8* is_widened;  // for each instruction, or null: whether it has been made 64-bit to mend an overflow
};

// The draws from one counter; see slot_counters.h. Only the first few counters of a launch are followed.
constexpr int kSlotCounters = 4;
struct SlotCounter {
  i64 address, bytes, first, latest;
  i64 draws, weighted_draws;  // the second also counts those of skipped iterations
};

// How to run a batch of blocks.
struct BatchLimits {
  i64 skip_after;  // steps after which a block skips through its long loops
  i64 pauses;  // places where it then pauses, within a very long one
  i64 block_steps, batch_steps;  // limits
  i64 lines, batch_lines;  // in the launch's buffers; past the first, a block skips and then gives up
  i64 is_fair_sample;  // whether these blocks are a fair sample, from which to project counters
  i64 ticket_steps, tickets;  // past this many steps, a block stops once a thread has drawn this many tickets
  i64 skips_tickets;  // the work counter has been moved on, so some work before it was left out
  i64 is_probe;  // the counter may be past any value that it has on a GPU, so what goes wrong means nothing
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

// An array of zeros that lives as long as its owner.
template <class T> struct Owned {
  T* const items;

  explicit Owned(u64 count) : items(zeroed<T>(count)) {}
  Owned(const Owned&) = delete;
  ~Owned() { free(items); }
  operator T*() const { return items; }
};
