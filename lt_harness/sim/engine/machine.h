// The state of a launch that every detector may see: its threads, its memory and which of them runs now.
#pragma once

#include <setjmp.h>

#include "buffers.h"
#include "values.h"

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
  Value& operator[](u32 offset) const { return *reinterpret_cast<Value*>(registers + offset); }
};

// Orders the accesses of a block. Any warp operation counts as a barrier within its warp.
struct Clock {
  u32 now, barrier_time, warp_times[32];

  void pass_barrier() { barrier_time = ++now; }
  void pass_warp_operation(i64 warp) { warp_times[warp] = ++now; }
  // Whether nothing orders what `other` did at `time` before what `thread` does now.
  bool is_unordered(i64 thread, i64 other, u32 time) const {
    return other != thread && time >= barrier_time && !(other / 32 == thread / 32 && time < warp_times[thread / 32]);
  }
};

// An instruction that stands in as the end of the kernel, for branch_blindly.
struct Pause {
  Instruction* at;
  Op op;
  const Pause* outer;
};

struct Machine : Setup {
  const i64 thread_count = block[0] * block[1] * block[2];
  const i64 live_threads = waits ? thread_count : 1;  // threads that never wait take turns in one set of registers
  const i64 all_frame_bytes = live_threads * frame_bytes;
  const i64 register_stride = register_count | 1;  // odd, to spread the threads over the cache's sets
  Value* const all_registers = static_cast<Value*>(malloc(live_threads * register_stride * sizeof(Value)));
  const Owned<Thread> threads{u64(live_threads)};
  const Owned<u8> frames{u64(2 * all_frame_bytes)}, shared{u64(2 * shared_bytes)};  // the marks of undefined.h follow the bytes
  const Owned<Origin> origins{u64(instructions)};  // the latest at each site

  BatchLimits limits{};
  Thread* thread = nullptr;
  i64 thread_number = 0, block_number = 0, block_serial = 0, steps = 0;
  Clock clock{};

  bool skipped = false;  // this block has skipped loop iterations
  bool guessing = false;  // its values may differ from a GPU's
  bool used_atomics = false;
  bool has_heeded = false;  // it has used the result of an atomic on global memory
  bool is_out_of_order = false;  // some block before this one has not run

  Incident incident{};
  jmp_buf stopped;
  const Pause* pause = nullptr;

  explicit Machine(const Setup& setup) : Setup(setup) {
    if (!all_registers) abort();
    for (i64 number = 0; number < live_threads; ++number) {
      Value* const own = all_registers + number * register_stride;
      memcpy(own, registers, register_count * sizeof(Value));
      threads[number] = {reinterpret_cast<char*>(own), frames + number * frame_bytes};
    }
  }
  ~Machine() { free(all_registers); }

  void start_block(i64 number) {
    block_number = number, ++block_serial, steps = 0;
    skipped = used_atomics = has_heeded = false;
    guessing = limits.skips_tickets;
    is_out_of_order |= number != block_serial - 1;
  }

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

  [[noreturn]] SLOW void refuse_access(const Instruction& in, const Value& pointer, i64 bytes, bool writes, Stop why) {
    incident.address = pointer.bits, incident.bytes = bytes, incident.writes = writes;
    incident.true_address = pointer.ideal;
    // The remainder of a wrapped number may be below zero, and then it has bounded nothing.
    const bool is_before_start = as_unsigned(pointer.bits, kRegionBits) < u64(kRegionStart);
    const bool is_unbounded = is_off(pointer) && is_before_start && may_overflow(code[site_of(pointer.tag)]);
    stop(why, in, is_unbounded ? pointer.tag & ~make_tag(0, kExact, kBounded) : pointer.tag);
  }

  INLINE u8* host_address(const Region& region, i64 offset) const {
    return (region.space == kShared ? shared : region.space == kLocal ? thread->frame : statics) + region.start + offset;
  }
};
