// Runs a block: warp by warp, each thread until it waits, in the same order every time.
#pragma once

#include "dispatch.h"
#include "fragments.h"

INLINE Value& coordinate(const Thread& thread, int which) { return thread[which * sizeof(Value)]; }

struct Interpreter : ThreadRunner {
  using ThreadRunner::ThreadRunner;

  // The engine is not linked with a C++ library.
  static void* operator new(size_t bytes) { return zeroed<u8>(bytes); }
  static void operator delete(void* memory) { free(memory); }

  // Completes each warp operation that all its lanes have reached; lanes that have exited do not count.
  // Its operands are the mask `a`, the vote or value `b`, and the source lane `c`.
  bool release_lanes(Thread* warp, int lanes) {
    bool released = false;
    for (int first = 0; first < lanes; ++first) {
      if (warp[first].status != kAtWarpOperation) continue;
      const Op op = warp[first].next[-1].op;
      const u32 mask = warp[first][warp[first].next[-1].a].bits;
      u32 arrived = 0, absent = 0, votes = 0, undefined_votes = 0;
      Tag vote_tag = kBitSet;
      for (int lane = 0; lane < lanes; ++lane) {
        const Thread& other = warp[lane];
        const Instruction& in = other.next[-1];
        const bool joins = other.status == kAtWarpOperation && in.op == op && u32(other[in.a].bits) == mask;
        if (joins && (op != kActiveLanes || other.next == warp[first].next)) {
          arrived |= 1u << lane, votes |= u32(other[in.b].bits & 1) << lane;
          if (is_undefined(other[in.b])) undefined_votes |= 1u << lane, vote_tag = other[in.b].tag;
        } else if (other.status != kDone) {
          absent |= 1u << lane;
        }
      }
      if (absent & mask) continue;
      if (op == kMultiplyFragments) multiply_fragments(*this, warp, arrived);
      Value received[32];
      for (u32 left = arrived; left; left &= left - 1) {
        const int lane = __builtin_ctz(left);
        const u64 source = warp[lane][warp[lane].next[-1].c].bits & 31;
        const Thread& giver = warp[arrived >> source & 1 ? source : lane];
        received[lane] = op == kShuffle ? giver[giver.next[-1].b] : Value{int32_t(votes), int32_t(undefined_votes), vote_tag};
        if (op != kShuffle) continue;
        const Instruction& in = warp[lane].next[-1];
        thread_number = warp + lane - threads;
        if (is_undefined(warp[lane][in.c])) received[lane] = spoiled(received[lane].bits, warp[lane][in.c]);
        else if (!(arrived >> source & 1)) received[lane] = undefined.originate(in, kAbsentLane, source, received[lane].bits);
      }
      for (u32 left = arrived; left; left &= left - 1) {
        Thread& lane = warp[__builtin_ctz(left)];
        lane[lane.next[-1].to] = received[__builtin_ctz(left)];
        lane.status = kReady, lane.warp_may_skip = skipper.may_skip;
      }
      if (op != kActiveLanes) clock.pass_warp_operation((warp - threads) / 32);
      released = true;
    }
    return released;
  }

  void run_warp(i64 first) {
    const int lanes = thread_count - first < 32 ? thread_count - first : 32;
    do {
      for (thread_number = first; thread_number < first + lanes; ++thread_number) {
        thread = threads + thread_number;
        if (thread->status == kReady) run_thread();
      }
    } while (release_lanes(threads + first, lanes) || skipper.skip_together(threads + first, threads + first + lanes, false));
  }

  // Called when no thread can go on. Returns whether the block has more to do.
  bool release_barrier() {
    Thread *const end = threads + thread_count, *waiting = nullptr;
    if (skipper.skip_together(threads, end, true) || named_barriers.release()) return true;
    bool yielded = false;
    for (Thread* each = threads; each < end; ++each) {
      if (each->status == kYielded) each->status = kReady, yielded = true;
      if (each->status != kDone && (!waiting || each->status > waiting->status)) waiting = each;
    }
    if (yielded || !waiting) return yielded;
    thread = waiting, thread_number = waiting - threads;
    const Instruction& in = waiting->next[-1];
    if (waiting->status == kAtWarpOperation) stop(kDeadlock, in);
    u32 live_warps = 0;  // a GPU does not wait for a warp whose threads have all returned
    for (Thread* each = threads; each < end; ++each) live_warps |= u32(each->status != kDone) << (each - threads) / 32;
    i64 arrived = 0, excused = 0, votes = 0;
    for (Thread* each = end - 1; each >= threads; --each) {
      if (each->next == waiting->next) ++arrived;
      else if (!(live_warps >> (each - threads) / 32 & 1)) ++excused;
      else
        incident.other_thread = each - threads, incident.other_site = each->status == kDone ? -1 : i64(site(each->next[-1]));
      if (each->status != kDone) votes += (*each)[each->next[-1].a].bits;
    }
    if (arrived + excused < thread_count && !(in.flags & kSilenced)) incident.threads_arrived = arrived, stop(kDivergence, in);
    skipper.pass_barrier();
    for (Thread* each = threads; each < end; ++each) {
      if (each->status != kDone)
        (*each)[each->next[-1].to] = {votes}, each->status = kReady, each->warp_may_skip = skipper.may_skip;
    }
    clock.pass_barrier();
    return true;
  }

  void run_block(i64 number) {
    start_block(number), named_barriers.start_block();
    steps += shared_bytes / 256;
    const i64 index[] = {number % grid[0], number / grid[0] % grid[1], number / grid[0] / grid[1]};
    i64 position[3] = {};
    for (thread_number = 0; thread_number < thread_count; ++thread_number) {
      thread = threads + (waits ? thread_number : 0);
      for (int axis = 0; axis < 3; ++axis) {
        coordinate(*thread, kThreadIdx + axis).bits = position[axis];
        coordinate(*thread, kBlockIdx + axis).bits = index[axis];
      }
      coordinate(*thread, kLane).bits = thread_number % 32;
      for (int axis = 0; axis < 3 && ++position[axis] == block[axis]; ++axis) position[axis] = 0;
      thread->next = code, thread->status = kReady, thread->warp_may_skip = skipper.may_skip, thread->suspect = 0,
      thread->weight = 1;
      if (frame_bytes) memset(thread->frame + all_frame_bytes, kNeverSet, frame_bytes), steps += frame_bytes / 256;
      if (!waits) run_thread();
    }
    if (waits) {
      do {
        for (i64 first = 0; first < thread_count; first += 32) run_warp(first);
      } while (release_barrier());
    }
  }
};
