// Runs one thread until it waits or ends. Each instruction has a fast path for exact values.
#pragma once

#include "named_barriers.h"
#include "shared_addresses.h"
#include "tile_memory.h"

struct ThreadRunner : TileAccesses {
  using TileAccesses::TileAccesses;

  NamedBarriers named_barriers{*this};

  void run_thread();

  // A branch on an undefined value. If it only chooses among values, as `a > b ? a : b` does, this runs on to where its
  // ways meet, and what it chose is undefined. `constant` is then a place in the loop table, plus one, which has that
  // meeting point, a count, and the registers. Returns the instruction to go on with.
  SLOW const Instruction* branch_blindly(const Instruction& in, bool outcome, Tag tag) {
    Thread& self = *thread;
    const Instruction* const target = code + (outcome ? in.c : in.extra);
    if (!in.constant) return arrivals.arrive(in, kAtBranch, tag), target;
    const u32* const choice = loops + in.constant - 1;
    Instruction& meeting = code[choice[0]];
    const Pause own = {&meeting, meeting.op, pause};
    pause = &own, meeting.op = kReturn, self.next = target;
    run_thread();
    pause = own.outer, meeting.op = own.op, self.status = kReady;
    for (u32 k = 0; k < choice[1]; ++k) {
      Value& chosen = self[choice[2 + k]];
      if (state_of(chosen.tag) < kPlainTile) chosen.ideal = -1, chosen.tag = tag;
    }
    return &meeting;
  }
};

#define TO (*reinterpret_cast<Value*>(file + in->to))
#define A (*reinterpret_cast<const Value*>(file + in->a))
#define B (*reinterpret_cast<const Value*>(file + in->b))
#define C (*reinterpret_cast<const Value*>(file + in->c))
#define GO(target) { in = (target); ++executed; goto* handlers[in->op]; }
#define NEXT GO(in + 1)
#define EXACT(value) { const i64 result = (value); TO.bits = result, TO.tag = 0; NEXT }
#define FROM_A(value) { TO = spoiled(value, A); NEXT }
#define BRANCH(outcome) { if (outcome) GO(start + in->c) else GO(start + in->extra) }

#define CHECKED(builtin) { \
    i64 sum; \
    if (UNLIKELY(A.tag | B.tag || builtin(A.bits, B.bits, &sum) || sum != as_signed(sum, in->bits))) goto slowly; \
    EXACT(sum) \
  }
#define PLAIN(unusual, value) { if (UNLIKELY(A.tag | B.tag || (unusual))) goto slowly; EXACT(value) }
#define DIVIDE(op) \
  PLAIN(A.bits < 0 || B.bits <= 0, (A.bits | B.bits) >> 32 ? u64(A.bits) op u64(B.bits) : u32(A.bits) op u32(B.bits))
#define TEST(op, plain) { \
    if (UNLIKELY(A.tag | B.tag)) { TO = spoiled(integers.compare(*in, op, A, B) ^ in->extra, A, B); NEXT } \
    EXACT((plain) ^ in->extra) \
  }
#define BRANCH_IF(op, plain) { \
    if (!UNLIKELY(A.tag | B.tag)) BRANCH(plain) \
    if (undefined_tag(A, B)) GO(branch_blindly(*in, plain, undefined_tag(A, B))) \
    BRANCH(integers.compare(*in, op, A, B)) \
  }
#define FLOAT(op) { \
    if (UNLIKELY(A.tag | B.tag || in->flags & (kMakesIndex | kSumsFloats) || in->bits == 16)) goto float_slowly; \
    EXACT(in->bits == 32 ? bits_of(f32(A.bits) op f32(B.bits)) : bits_of(f64(A.bits) op f64(B.bits))) \
  }

// In the order of Op. SITE is around those that may be sites.
#define HANDLERS(SITE) { \
    &&move, SITE(add), SITE(sub), SITE(mul), SITE(shl), &&shr, &&shr, &&bit_and, &&bit_or, &&bit_xor, \
    &&divide, &&divide, &&remainder, &&remainder, &&slowly, \
    SITE(sign), &&zext, SITE(trunc), &&index, &&popcount, &&leading, &&trailing, &&reverse, \
    &&equal, &&less, &&below, &&if_equal, &&if_less, &&if_below, &&branch, &&jump, &&select, &&loop, \
    &&fadd, &&fsub, &&fmul, &&fdiv, &&fneg, &&fcompare, SITE(floating), &&integer, &&convert, &&function, \
    &&read, &&write, &&block_copy, &&block_copy, &&counter, &&unassigned, \
    &&barrier, &&warp, &&warp, &&warp, &&warp, &&trap, &&done, \
    &&shared_address, &&shared_pointer, &&in_flight, &&commit, &&await, \
    &&barrier, &&arrive_early, &&warp, &&divide_wide, &&unknown, &&grid_barrier, \
    &&tile, &&tile, \
  }
#define DIRECTLY(handler) &&handler
#define MEASURED(handler) &&measure

inline void ThreadRunner::run_thread() {
  static const void *const direct[] = HANDLERS(DIRECTLY), *const measuring[] = HANDLERS(MEASURED);
  static_assert(sizeof direct / sizeof *direct == kAtomicTile + 1);
  const void* const* const handlers = peaks ? measuring : direct;
  char* const file = thread->registers;
  const Instruction *const start = code, *in;
  i64 executed = 0;
  GO(thread->next)

measure:
  if (sites.has(*in)) sites.measure(*in, A, B);
  goto* direct[in->op];
move: TO.bits = A.bits, TO.ideal = A.ideal, TO.tag = A.tag; NEXT
slowly: TO = integers.arithmetic(*in, A, B); NEXT
add: CHECKED(__builtin_add_overflow)
sub:
  if (UNLIKELY(in->flags & kMakesIndex) && u64(A.bits) < u64(B.bits)) {
    integers.record(*in, kUnderflow, A.bits, B.bits, u64(A.bits) - B.bits, as_signed(u64(A.bits) - B.bits, in->bits));
    thread->suspect = site(*in) + 1;
  }
  CHECKED(__builtin_sub_overflow)
mul: CHECKED(__builtin_mul_overflow)
shl:
  PLAIN(u64(B.bits) >= in->bits || as_signed(u64(A.bits) << B.bits, in->bits) >> B.bits != A.bits, A.bits << B.bits)
shr: PLAIN(u64(B.bits) >= in->bits || A.bits < 0, A.bits >> B.bits)
bit_and: PLAIN(false, A.bits & B.bits)
bit_or: PLAIN(false, A.bits | B.bits)
bit_xor: PLAIN(false, A.bits ^ B.bits)
divide: DIVIDE(/)
remainder: DIVIDE(%)
sign:
  if (UNLIKELY(A.tag)) { TO = integers.read_as_signed(*in, A); NEXT }
  EXACT(A.bits)
zext: PLAIN(false, as_unsigned(A.bits, in->extra))
trunc: PLAIN(A.bits != as_signed(A.bits, in->bits), A.bits)
index:
  if (UNLIKELY(A.tag | B.tag)) { TO = integers.offset(*in, A, B); NEXT }
  EXACT(A.bits + u64(B.bits) * in->constant)
popcount: FROM_A(__builtin_popcountll(as_unsigned(A.bits, in->bits)))
leading: FROM_A(A.bits ? __builtin_clzll(u64(A.bits) << (64 - in->bits)) : in->bits)
trailing: FROM_A(A.bits ? __builtin_ctzll(A.bits) : in->bits)
reverse: FROM_A(i64(__builtin_bitreverse64(A.bits)) >> (64 - in->bits))

equal: TEST(kEqual, A.bits == B.bits)
less: TEST(kLess, A.bits < B.bits)
below: TEST(kBelow, u64(A.bits) < u64(B.bits))
if_equal: BRANCH_IF(kEqual, A.bits == B.bits)
if_less: BRANCH_IF(kLess, A.bits < B.bits)
if_below: BRANCH_IF(kBelow, u64(A.bits) < u64(B.bits))
branch:
  if (UNLIKELY(is_undefined(A))) GO(branch_blindly(*in, A.bits, A.tag))
  BRANCH(A.bits)
jump: GO(start + in->c)
select:
  if (UNLIKELY(is_undefined(A))) FROM_A(A.bits ? B.bits : C.bits)
  TO = A.bits ? B : C; NEXT
loop:
  if (++TO.bits < TO.ideal) NEXT
  steps += executed, executed = 0;
  if ((thread->status = skipper.visit(*in)) == kReady) NEXT
  goto leave;

float_slowly: TO = floats.float_arithmetic(*in, A, B); NEXT
fadd: FLOAT(+)
fsub: FLOAT(-)
fmul: FLOAT(*)
fdiv: FLOAT(/)
fneg: TO = floats.negated(*in, A); NEXT
fcompare: {  // `extra` has a bit each for equal, greater, less and unordered
  const double x = widened(A.bits, in->bits), y = widened(B.bits, in->bits);
  TO = spoiled((in->extra & ((x == y) | (x > y) << 1 | (x < y) << 2 | __builtin_isunordered(x, y) << 3)) != 0, A, B);
  NEXT
}
floating:
  if (UNLIKELY(A.tag || u64(A.bits) >> 24 || in->bits == 16)) { TO = floats.to_float(*in, A); NEXT }
  EXACT(narrowed(A.bits, in->bits))
integer: TO = floats.to_integer(*in, A); NEXT
convert: TO = floats.converted(*in, A); NEXT
function: TO = floats.call(*in, A, B, C); NEXT

read:
  switch (in->extra) {  // the size, or 0 for an odd size or alignment
    case 4: load<4>(*in, A, TO); NEXT
    case 8: load<8>(*in, A, TO); NEXT
    case 2: load<2>(*in, A, TO); NEXT
    case 1: load<1>(*in, A, TO); NEXT
  }
  transfer_value(*in, A, TO, false); NEXT
write:
  switch (in->extra) {
    case 4: store<4>(*in, A, B); NEXT
    case 8: store<8>(*in, A, B); NEXT
    case 2: store<2>(*in, A, B); NEXT
    case 1: store<1>(*in, A, B); NEXT
  }
  transfer_value(*in, A, (*thread)[in->b], true); NEXT
block_copy: copy(*in); NEXT
counter: TO = counters.add(*in, A.bits, B, C); NEXT
unassigned: TO = undefined.originate(*in, kNeverAssigned, 0, 0); NEXT
tile: run_tile(*in); GO(in + 2)

shared_address: TO = to_shared(*this, A); NEXT
shared_pointer: TO = from_shared(*this, A); NEXT
in_flight: shared_races.mark_in_flight(A, B.bits); NEXT
commit: shared_races.commit_copies(); NEXT
await: shared_races.await_copies(thread_number, A.bits); NEXT
arrive_early: named_barriers.arrive_early(A.bits); NEXT
divide_wide: EXACT(C.bits ? (__uint128_t(A.bits) << 64 | u64(B.bits)) / u64(C.bits) : -1)
unknown: guessing = true; EXACT(A.bits)
grid_barrier: skipped = guessing = true; NEXT

trap: stop(kTrapped, *in);
barrier: thread->status = kAtBarrier; goto leave;
warp: thread->status = kAtWarpOperation; goto leave;
done: thread->status = kDone;
leave:
  steps += executed + 4;  // about what it costs to switch threads
  thread->next = in + 1;
}

#undef TO
#undef A
#undef B
#undef C
