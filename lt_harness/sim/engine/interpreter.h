// The state of a launch. Its methods are defined by topic in the headers beside this one.
#pragma once

#include <setjmp.h>

#include "buffers.h"

// An integer is kept sign-extended. While its tag is 0, that is also its true value: the one that unbounded
// arithmetic would give. Otherwise `ideal` is the true value, and the tag says how and where the two parted.
using Tag = u64;  // from the lowest byte: its State, its Path, the bits of its largest true value, and its origin
struct Value {
  i64 bits, ideal;
  Tag tag;
};

enum State {
  kExact,
  kHigh,  // right if read as unsigned, wrong if read as signed
  kWrong,
  kBitSet,  // a warp's votes: no number until a mask, shift or remainder makes it one
  kUndefined,  // `ideal` has the bits that are; see undefined.h
  kRounded,  // a float that could not hold its integer; `ideal` holds a double
  kInexact,  // a float computed from such a one
  kWeight,  // the same, by way of a fraction: a small integer made from it is a bin, and may fairly be off by one
  kPlainTile,  // the register stands for a tile, in which no lane has a tag; see Lanes
  kTaggedTile,
};
INLINE State state_of(Tag tag) { return State(u8(tag)); }
INLINE int path_of(Tag tag) { return u8(tag >> 8); }
INLINE int peak_bits_of(Tag tag) { return u8(tag >> 16); }
INLINE u32 site_of(Tag tag) { return tag >> 32; }
INLINE Tag make_tag(u64 site, State state, int path = 0, int peak_bits = 0) {
  return site << 32 | peak_bits << 16 | path << 8 | state;
}
INLINE bool has_ideal(const Value& v) { return state_of(v.tag) == kHigh || state_of(v.tag) == kWrong; }
INLINE bool is_off(const Value& v) { return state_of(v.tag) == kWrong; }
INLINE bool is_undefined(const Value& v) { return state_of(v.tag) == kUndefined; }
// A reduced value is in a range of the kernel's choosing, so it counts as a number in its own right too.
INLINE bool is_reduced(const Value& v) { return path_of(v.tag) & (kCut | kBounded); }
// For following loops and counters, where an excusable value counts as what the kernel really holds.
INLINE Value as_held(const Value& v) { return is_off(v) && path_of(v.tag) ? Value{v.bits} : v; }

// Whether it is signed arithmetic that the language lets wrap, as Triton does.
INLINE bool may_overflow(const Instruction& in) { return (in.flags & (kSigned | kUndefinedOverflow)) == kSigned; }

INLINE i64 as_signed(u64 value, int bits) { return i64(value << (64 - bits)) >> (64 - bits); }
INLINE u64 as_unsigned(u64 value, int bits) { return value << (64 - bits) >> (64 - bits); }
INLINE Wide true_value(const Value& v, int bits, bool is_unsigned) {
  return has_ideal(v) && !(is_unsigned && v.ideal < 0) ? Wide(v.ideal)
         : is_unsigned                                 ? Wide(as_unsigned(v.bits, bits))
                                                       : v.bits;
}

// The values of a register, which holds either a scalar or the address and the size of a tile. A tile's memory has the
// bits of all its lanes, then their true values, then their tags; the last two mean nothing in a kPlainTile.
struct Lanes {
  Value& header;
  const i64 step;  // 0 for a scalar, which all lanes share
  i64* const bits;
  const i64 count;
  const bool tagged;

  explicit Lanes(Value& v)
      : header(v), step(state_of(v.tag) >= kPlainTile), bits(step ? reinterpret_cast<i64*>(v.bits) : &v.bits),
        count(step ? v.ideal : 1), tagged(v.tag && v.tag != kPlainTile) {}
  INLINE i64 bits_at(i64 lane) const { return bits[lane * step]; }
  INLINE Value operator[](i64 lane) const {
    const i64* at = bits + lane * step;
    return tagged ? Value{*at, at[count], Tag(at[2 * count])} : Value{*at};
  }
  INLINE void set(i64 lane, const Value& v) const { bits[lane] = v.bits, bits[count + lane] = v.ideal, bits[2 * count + lane] = v.tag; }
  // After writing every lane: says whether their tags were written too.
  INLINE void mark(bool has_tags) const {
    if (step) header.tag = has_tags ? kTaggedTile : kPlainTile;
    else if (!has_tags) header.tag = 0;
  }
};

enum { kThreadIdx = 0, kBlockIdx = 3, kBlockDim = 6, kGridDim = 9, kLane = 12 };
enum Status { kReady, kAtBarrier, kAtWarpOperation, kAtSkip, kYielded, kDone };

// How many iterations of a loop may be skipped, and how many are left. Threads that skip together take the least.
struct Skip {
  enum { kWatchLonger = -2, kNotNow = -1 };  // in place of a room
  i64 room, to_exit;
};

struct Thread {
  char* registers;
  u8* frame;
  const Instruction* next;  // while it waits, the instruction that it waits at is the one before
  Status status;
  bool warp_may_skip;
  i64 weight;  // how many iterations this one stands for, just after a skip
  Skip skip;  // its own, while it waits for those of the others
  u32 suspect;  // the site, plus one, of something mostly harmless that may explain a later fault
  i64 tickets, last_ticket;  // how many it has drawn from a work counter, and the latest
  Value& operator[](u32 offset) const { return *reinterpret_cast<Value*>(registers + offset); }
};

struct Access {
  u32 time, site;
  uint16_t thread;
  bool atomic;
};
struct SharedCell {
  Access write, read, other_read;
};

constexpr u32 kInFlight = ~0u;  // in place of the time of a write
constexpr u32 kMostCopies = 256;  // that one thread has in flight; past that, the oldest is taken to have ended
struct AsyncCopy {
  u32 first_cell, last_cell, group;
};
struct CopyQueue {
  u32 started, landed, groups;
  AsyncCopy copies[kMostCopies];
};
constexpr i64 kBarrierNames = 16;

struct GlobalAccess {
  u32 serial, time, site;  // the first is its block's, or 0 if there is no access
  uint16_t thread;
  u8 bytes;  // a bit for each one of the element that it used
  bool changed;
};
struct GlobalCell {
  i64 element;
  GlobalAccess write, atomic_write, read, other_read;
};
struct PastBlock {
  i64 number;
  u32 signal_time;
};

// An instruction that stands in as the end of the kernel, for branch_blindly.
struct Pause {
  Instruction* at;
  Op op;
  const Pause* outer;
};

// The tag of a value that lies in shared or local memory.
struct StoredTag {
  const u8* address;
  i64 block_serial, bytes;
  Value value;
};

struct Tally {
  i64 address, site, block_serial, blocks;
  double this_block, sum, sum_of_squares;
};

constexpr u64 kStoredTags = 1 << 15, kTallies = 1 << 12, kGlobalCells = 1 << 16, kPastBlocks = 1 << 16;

struct Interpreter : Setup {
  BatchLimits limits;
  Incident incident;
  jmp_buf stopped;
  Origin* origins;  // the latest at each site
  Thread *threads, *thread;
  i64 thread_count, thread_number, block_number, block_serial, steps;

  Arrival* arrivals;  // in the order in which they first happened
  i64 arrival_count;
  Arrival unheeded;  // stands for all those of a probe
  u32* latest_arrival;  // at each sink, plus one

  bool may_skip, skipped;  // whether this block may skip loop iterations, and whether it has
  bool block_may_skip;  // changes only at a barrier, so that threads that wait together start to skip together
  bool guessing;  // its values may differ from a GPU's
  bool used_atomics;
  bool has_heeded;  // it has used the result of an atomic on global memory
  bool is_out_of_order;  // some block before this one has not run
  bool read_unwritten;  // a tile has, so its floats must be followed even if they are made up

  u8* shared;
  SharedCell* cells;
  u32 clock, barrier_time, warp_times[32];
  CopyQueue* copy_queues;  // one for each thread, from the first asynchronous copy on
  i64 early_arrivals[kBarrierNames];  // threads that have arrived at each named barrier, and gone on
  StoredTag* stored_tags;
  bool any_stored_tags;
  Tally* tallies;
  i64 tallied_blocks;
  GlobalCell* global_cells;
  PastBlock* past_blocks;  // by serial
  i64 watched_accesses, all_frame_bytes;
  Tag marked_tags[256];
  const Pause* pause;

  u32 site(const Instruction& in) const { return &in - code; }

  i64 lines() const {
    i64 count = 0;
    for (i64 number = first_buffer; number < region_count; ++number) {
      if (regions[number].buffer) count += regions[number].buffer->line_count;
    }
    return count;
  }

  // `cause` is the tag of a wrong integer that led to the stop.
  [[noreturn]] void stop(Stop why, const Instruction& in, Tag cause = 0) {
    incident.stop = why, incident.site = site(in), incident.block = block_number, incident.thread = thread_number;
    incident.after_skipping = skipped;
    const bool may_follow_wrap = why == kOutOfBounds || why == kEndless || why == kOutOfSteps;
    u32 origin = state_of(cause) == kWrong && !(path_of(cause) & (kBounded | kIgnored)) ? site_of(cause) + 1 : 0;
    if (state_of(cause) == kUndefined) origin = site_of(cause) + 1;
    for (; pause; pause = pause->outer) pause->at->op = pause->op;
    incident.suspected = !origin;
    if (!origin && may_follow_wrap) origin = thread->suspect;
    incident.origin = origin ? origins[origin - 1] : Origin{};
    _longjmp(stopped, 1);
  }

  // Whether memory that seems unwritten may have been written by work that did not run.
  bool may_have_missed_stores() const { return skipped || limits.skips_tickets || (has_heeded && is_out_of_order); }

  // undefined.h
  Value undefined(const Instruction&, Cause, i64 detail, i64 result, u64 bits = -1);
  u8* marks_at(const Region&, u8* address) const;
  u8 mark_for(Tag);
  Tag never_written(const Instruction&, i64 address);
  Value with_marks(const Instruction&, i64 address, i64 result, const u8* marks, int bytes);
  void set_marks(u8* marks, const Value&, int bytes);
  void reach_output(const Instruction&, const u8* marks, i64 bytes, i64 shortest);
  const Instruction* branch_blindly(const Instruction&, bool outcome, Tag);
  // integers.h
  void record(const Instruction&, Cause, i64 a, i64 b, i64 ideal, i64 result);
  Value originate(const Instruction&, Cause, i64 a, i64 b, Wide ideal, i64 result);
  Value read_as_signed(const Instruction&, Value);
  Value arithmetic(const Instruction&, Value a, Value b);
  Value carry(const Instruction&, Value a, Value b, Wide ideal, i64 result);
  Value offset(const Instruction&, Value pointer, Value index);
  bool compare(const Instruction&, Op, Value a, Value b);
  Arrival& arrive(const Instruction&, Stop sink, Tag, int stored_bits = 0);
  Incident* note(const Instruction&, Stop, i64 address, i64 bytes, bool writes);
  // floats.h
  Value float_arithmetic(const Instruction&, Value a, Value b);
  Value rounded(const Instruction&, double exact, i64 result);
  Value negated(const Instruction&, Value);
  Value converted(const Instruction&, Value);
  Value to_float(const Instruction&, Value);
  Value to_integer(const Instruction&, Value);
  Value call(const Instruction&, Value a, Value b, Value c);
  // memory.h
  Region& locate(const Instruction&, const Value& pointer, i64 bytes, i64 alignment, bool writes, i64& offset);
  [[noreturn]] void refuse_access(const Instruction&, const Value& pointer, i64 bytes, bool writes, Stop);
  Incident* fault(const Instruction&, const Value& pointer, i64 bytes, bool writes, Stop);
  void reach_address(const Instruction&, const Region&, const Value& pointer, i64 bytes, bool writes);
  void check_store(const Instruction&, const Buffer&, const Value& pointer, i64 offset, i64 bytes);
  u8* host_address(const Region&, i64 offset) const;
  template <int kBytes> void load(const Instruction&, const Value& pointer, Value& to);
  template <int kBytes> void store(const Instruction&, const Value& pointer, const Value&);
  void transfer(const Instruction&, const Value& pointer, i64 bytes, i64 alignment, u8* data, u8* marks, bool writes);
  void transfer_value(const Instruction&, const Value& pointer, Value&, bool writes);
  bool transfer_global(const Instruction&, Buffer&, i64 address, i64 bytes, u8* data, u8* marks, bool writes);
  void draw_ticket(const Instruction&, i64 address, i64 bytes, i64 ticket);
  void copy(const Instruction&);
  void reach_output(const Instruction&, const Buffer&, Value, int bytes);
  StoredTag& stored_tag(const u8* address) const;
  Value count(const Instruction&, i64 address, const Value& before, Value amount);
  // tiles.h, tile_shapes.h and tile_memory.h
  bool is_idle(const Instruction& in) const { return guessing && in.flags & kOnlyData && !read_unwritten; }
  bool is_true(const Instruction& in, const Value& condition) {
    if (UNLIKELY(is_off(condition) || is_undefined(condition))) arrive(in, kAtBranch, condition.tag);
    return condition.bits;
  }
  template <class Careful> void lane_by_lane(const Lanes& to, i64 count, Careful);
  template <class Plain, class Careful> void map_lanes(const Instruction&, i64 count, Plain, Careful);
  void integer_tile(const Instruction&, i64 count);
  void compare_tile(const Instruction&, i64 count);
  void select_tile(const Instruction&, i64 count);
  template <class T> void float_tile(const Instruction&, i64 count);
  void recode_tile(const Instruction&, i64 count);
  void elementwise_tile(const Instruction&, i64 count);
  void rearrange(const Instruction&, const Lanes& shape);
  void gather(const Instruction&, i64 count);
  void histogram(const Instruction&, i64 count);
  template <class T> void dot(const Instruction&, const Lanes& shape);
  template <class Access> void for_each_run(const Instruction&, const Lanes& pointer, const Lanes& mask, i64 count, Access);
  template <class Element> void load_tile(const Instruction&, i64 count);
  template <class Element> void store_tile(const Instruction&, i64 count);
  Value updated(const Instruction&, const Value& pointer, Value old, Value, i64 expected);
  template <class Element> void update_tile(const Instruction&, i64 count, const Lanes& expected);
  template <class Element> void access_tile(const Instruction& prefix, const Instruction&);
  void run_tile(const Instruction& prefix);
  // races.h
  void watch_shared(const Instruction&, const Value& pointer, i64 at, i64 bytes, const void* new_bytes);
  // shared_memory.h, named_barriers.h and fragments.h
  Value to_shared(const Value& pointer) const;
  Value from_shared(const Value& address) const;
  void mark_in_flight(const Value& pointer, i64 bytes);
  void land_oldest_copy(CopyQueue&);
  void await_copies(i64 thread_number, i64 groups_left);
  bool release_named_barriers();
  void multiply_fragments(Thread* warp, u32 arrived);
  // global_races.h
  void watch_global(const Instruction&, Buffer&, i64 address, i64 bytes, const void* new_bytes);
  void synchronise(const Instruction&, Buffer&, i64 address, i64 bytes, const void* new_bytes);
  void note_signal(const Instruction&, bool writes);
  bool is_unordered(const GlobalAccess&) const;
  void watch_elements(const Instruction&, Buffer&, i64 address, i64 bytes, const void* new_bytes);
  void judge_race(const Instruction&, i64 address, i64 bytes, bool writes, const GlobalAccess& other, bool other_writes);
  // float_sums.h
  void watch_sum(const Instruction&, double a, double b, double c = 0, i64 address = 0);
  void skip_float_sums(const Instruction& loop, i64 trips, i64 jump);
  // loops.h
  Status visit_loop(const Instruction&);
  bool watch_loop(const Instruction&);
  Skip plan_skip(const Instruction&);
  Value grown(const Instruction& add, Value sum, i64 growth);
  void take_skip(const Instruction&, Skip);
  bool skip_together(Thread* first, Thread* end, bool whole_block);
  // dispatch.h and blocks.h
  void run_thread();
  bool release_lanes(Thread* warp, int lanes);
  void run_warp(i64 first);
  bool release_barrier();
  void run_block(i64 number);
};
