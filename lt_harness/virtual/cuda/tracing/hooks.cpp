// The functions that instrumented host code calls. They follow each wrong or made-up value until it matters.

#include <dlfcn.h>
#include <execinfo.h>

#include <cmath>
#include <string_view>

#include "arithmetic.h"
#include "peaks.h"
#include "thread.h"

#define HOOK extern "C" __attribute__((visibility("default")))

namespace {

constexpr int kPageBits = 12;
constexpr int kPositionBits = 51;  // the most that host_excuses.py allows for
constexpr uintptr_t kDeadStackBytes = 512 << 10;

std::atomic<bool> measures_sites;
Peaks& peaks = *new Peaks;

const Trace* keep(const Site* site, const Result& result) {
  return result ? thread().rings.keep(or_call(site), *result) : nullptr;
}

// A generator's first values are small, so each is judged by the largest that its site has reduced. Returns whether
// that is past every position, so that the rules would excuse the result anywhere.
bool reduces_hash(const Site* site, const Trace& trace) {
  int& largest = thread().reduced_bits[or_call(site)];
  largest = std::max(largest, trace.peak_bits);
  return largest > kPositionBits;
}

const Trace* keep_reduced(const Site* site, Trace trace) {
  trace.reduced_at = or_call(site);
  return thread().rings.keep(or_call(site), trace);
}

// Python is asked when host code first touches some memory, which may be the GPU's. It says how far its answer holds.
void touch(const Site* site, uintptr_t address, bool writes) {
  Touched& touched = thread().touched[writes];
  const uintptr_t page = address >> kPageBits;
  if (std::exchange(touched.pages[page % std::size(touched.pages)], page) == page) return;
  for (const auto& [start, end] : touched.ranges) {
    if (start <= address && address < end) return;
  }
  const uintptr_t end = tell("host_access", or_call(site), address, writes);
  touched.ranges[touched.count++ % std::size(touched.ranges)] = {page << kPageBits, end};
}

const Trace* follow_wrong(const Site* site, Instruction instruction, const Operand& a, const Operand& b) {
  const Operation operation = instruction.operation;
  const auto result_of = [&](const Operand& a, const Operand& b) {
    return trace_arithmetic(or_call(site), !site, instruction, a, b);
  };
  if (!a.trace && !b.trace) return keep(site, result_of(a, b));
  const bool is_first = outranks(a, b, instruction.is_signed);
  const Operand &wrong = is_first ? a : b, &other = is_first ? b : a;
  const int steps = steps_of(instruction, wrong, other, is_first);
  if (steps & (kCut | kBounded) && reduces_hash(site, *wrong.trace) && steps & kBounded) return nullptr;
  if (wrong.is(Kind::kHuge)) return TraceRings::with_steps(wrong.trace, steps);
  if (completes_shift(instruction, wrong, other)) return nullptr;
  if (steps & kBounded && wrong.trace->origin.cause == kBelowZero) return nullptr;  // as in `(i - 1) % slots`

  // So `hash % rows * columns` is checked like any other size.
  if (wrong.trace->path & kBounded && operation <= kShl) {
    if (const Result own = result_of({a.value, a.bits}, {b.value, b.bits})) return keep(site, own);
  }
  Result result = !wrong.is(Kind::kExact) ? *wrong.trace : other.is(Kind::kDerived) ? *other.trace : result_of(a, b);
  if (!result) return nullptr;
  result->path |= steps;
  return steps & (kCut | kBounded) ? keep_reduced(site, *result) : keep(site, result);
}

// A wrap of a made-up value counts only if that is the largest which the real one could be.
const Trace* wrong_or_made_up(const Trace* result, bool was_wrong, const Trace* made_up) {
  return !made_up || (result && (was_wrong || is_largest(made_up))) ? result : made_up;
}

__attribute__((noinline)) const Trace* follow_arithmetic(const Site* site, Instruction instruction, Operand a, Operand b) {
  const Operation operation = instruction.operation;
  if (operation >= kSdiv && operation <= kUrem && b.value == 0) reach(site, b, true, kDivisor, "");
  const Trace* made_up = made_up_result(operation, a.made_up, b.made_up);
  return wrong_or_made_up(follow_wrong(site, instruction, a, b), a.trace || b.trace, made_up);
}

// An operand that is wrong already has an earlier site to answer for it.
__attribute__((noinline)) void measure(const Site* site, Instruction instruction, Operand a, Operand b) {
  const bool is_signed = instruction.is_signed;
  if (a.is_wrong(is_signed) || b.is_wrong(is_signed) || !or_call(site)) return;
  const Operation operation = instruction.operation;
  const Exact meant = operation == kTrunc ? a.value : apply(operation, a.meant(is_signed), b.meant(is_signed));
  peaks.note(or_call(site), instruction, meant, a.made_up || b.made_up);
}

// Whether instrumented code is among the callers, as when an extension has asked PyTorch for a tensor's value.
bool is_called_by_host_code() {
  Dl_info own, other;
  if (!thread().caller || !dladdr(thread().caller, &own)) return false;
  void* frames[128];
  return std::any_of(frames, frames + backtrace(frames, std::size(frames)),
                     [&](void* frame) { return dladdr(frame, &other) && other.dli_fbase == own.dli_fbase; });
}

void forget_touched() { thread().touched[0] = thread().touched[1] = {}; }

}  // namespace

// Arithmetic

HOOK const Trace* lt_arithmetic(const Site* site, Instruction instruction, Word a, const Trace* of_a, Word b,
                                const Trace* of_b) {
  const int bits = instruction.bits;
  if (measures_sites && instruction.is_measured) measure(site, instruction, {a, bits, of_a}, {b, bits, of_b});
  if (b == 32 && (instruction.operation == kLshr || instruction.operation == kAshr)) {
    thread().split_values[thread().splits++ % kRememberedSplits] = a;
  }
  if (!of_a && !of_b && is_plainly_right(instruction, a, b)) return nullptr;
  return follow_arithmetic(site, instruction, {a, bits, of_a}, {b, bits, of_b});
}

HOOK const Trace* lt_cast(const Site* site, Instruction instruction, Word value, const Trace* trace) {
  const Operation operation = instruction.operation;
  const int bits = instruction.source_bits;
  if (measures_sites && instruction.is_measured) measure(site, instruction, {value, bits, trace}, {0, bits});
  if (!trace && (operation != kTrunc || value == as_signed(value, instruction.bits))) return nullptr;
  const Operand source(value, bits, trace);
  if (source.is(Kind::kDerived)) return trace;
  if (operation == kSitofp || operation == kUitofp) {
    if (!source.is_wrong(operation == kSitofp)) return source.made_up;
    if (reduces_hash(site, *trace)) return nullptr;
    Trace derived = *trace;
    derived.kind = Kind::kDerived;
    return keep_reduced(site, derived);
  }
  if (source.is(Kind::kHuge)) return instruction.bits < 16 ? nullptr : trace;
  return wrong_or_made_up(keep(site, trace_cast(or_call(site), !site, instruction, source)), false, source.made_up);
}

HOOK const Trace* lt_float_to_integer(const Site* site, Instruction instruction, double source, const Trace* trace) {
  const double limit = std::ldexp(1, instruction.bits - instruction.is_signed);
  if (trace || instruction.bits != 32 || !(source >= limit && source < 0x1p62)) return trace;
  const Word result = instruction.is_signed ? INT32_MIN : as_signed(Word(source), 32);  // as on x86
  const Origin origin{or_call(site), kNarrowing, instruction.operation, 32, Word(source), 0, result, !site};
  return keep(site, Trace{Kind::kDerived, 0, 0, origin, 0, bit_length(Word(source))});
}

// For a truth value, which may be made up but is never wrong.
HOOK const Trace* lt_made_up(const Trace* a, const Trace* b) {
  const Trace* made_up = if_kind(Kind::kMadeUp, a);
  return not_largest(made_up ? made_up : if_kind(Kind::kMadeUp, b));
}

// For the result of a floating-point operation.
HOOK const Trace* lt_combine(const Trace* a, const Trace* b) {
  for (const Kind kind : {Kind::kDerived, Kind::kMadeUp}) {
    if (if_kind(kind, a)) return a;
    if (if_kind(kind, b)) return b;
  }
  return nullptr;
}

HOOK const Trace* lt_member(const Trace* whole, Word offset) {
  return address_in(whole) ? as_trace(address_in(whole) + offset) : nullptr;
}

// Sinks

HOOK const Trace* lt_compare(const Site* site, Instruction instruction, Word a, const Trace* of_a, Word b,
                             const Trace* of_b) {
  const Operand left(a, instruction.bits, of_a), right(b, instruction.bits, of_b);
  if (left.made_up || right.made_up) return lt_made_up(of_a, of_b);
  for (const Operand* operand : {&left, &right}) {
    if (misleads(instruction, left, right, *operand, !site)) return report(site, *operand, kComparison, ""), nullptr;
  }
  return nullptr;
}

// Whether to take two values for the same. One that is made up could be anything, so it may as well be right, and then
// the program's own check of its results lets it go on. The top of a range is kept, since it is meant to be tried.
HOOK const Trace* lt_matches(const Site* site, const Trace* a, const Trace* b) {
  const Trace* made_up = if_kind(Kind::kMadeUp, a) ? a : if_kind(Kind::kMadeUp, b);
  if (!made_up || is_largest(made_up)) return nullptr;
  report_made_up(site, made_up, kReference, "");
  return made_up;
}

// `skips_launch` says whether the way that the branch takes leaves out a launch.
HOOK void lt_branch(const Site* site, int skips_launch, const Trace* condition) {
  if (skips_launch && if_kind(Kind::kMadeUp, condition)) report_made_up(site, condition, kLaunchBranch, "");
}

HOOK void lt_offset(const Site* site, uintptr_t pointer, int bits, Word value, const Trace* trace) {
  if (const Operand index(value, bits, trace); index.is_wrong(true)) report(site, index, kOffset, "", pointer);
}

HOOK void lt_reach(const Site* site, Sink sink, const char* what, int bits, int is_signed, Word value,
                   const Trace* trace) {
  if (trace) reach(site, Operand(value, bits, trace), is_signed, sink, what);
}

HOOK void lt_reach_sizes(const Site* site, const char* what, const Word* const* array_ref) {
  const Word *sizes = array_ref[0], count = Word(array_ref[1]);
  for (Word axis = 0; axis < count; ++axis) {
    reach(site, operand_at(sizes + axis, sizeof(Word)), true, kSize, what);
  }
}

HOOK void lt_constant_fault(const Site* site, const char* kind, const char* headline) {
  if (thread().reported.insert({site, nullptr, kSize, 0}).second) tell("constant_fault", site, kind, headline);
}

// Memory

HOOK const Trace* lt_load(const Site* site, uintptr_t address, size_t bytes) {
  touch(site, address, false);
  return trace_at(address, bytes);
}

HOOK void lt_store(const Site* site, uintptr_t address, size_t bytes, const Trace* trace) {
  touch(site, address, true);
  Thread& state = thread();
  if (trace || !state.memory.empty()) state.memory.store(address, bytes, trace);
  if (state.made_up.empty()) return;
  address_in(trace) ? state.made_up.copy(address, address_in(trace), bytes) : state.made_up.forget(address, bytes);
}

HOOK const Trace* lt_by_value(uintptr_t address) {
  return thread().memory.empty() && thread().made_up.empty() ? nullptr : as_trace(address);
}

HOOK void lt_copy(const Site* site, uintptr_t to, uintptr_t from, size_t bytes) {
  if (!bytes) return;
  touch(site, from, false);
  lt_store(site, to, bytes, lt_by_value(from));
}

// Calls. A function takes its arguments' traces only if it is the one that instrumented code last called.

HOOK void lt_call(const Site* site, const void* callee) {
  Thread& state = thread();
  state.call = or_call(site), state.callee = callee, state.passed = 0, state.returner = nullptr;
  state.caller = __builtin_return_address(0);
  if (!state.made_up.empty()) {  // the callee's variables will lie where those of earlier ones did
    state.made_up.forget(reinterpret_cast<uintptr_t>(__builtin_frame_address(0)) - kDeadStackBytes, kDeadStackBytes);
  }
}

HOOK void lt_pass(int number, const Trace* trace) {
  if (!trace || number >= kMostArguments) return;
  thread().arguments[number] = trace;
  thread().passed |= uint64_t(1) << number;
}

// Returns whether the caller is instrumented. If not, Python may have run since the last time.
HOOK int lt_enter(const Site* site, const void* function) {
  Thread& state = thread();
  if (std::exchange(state.callee, nullptr) == function) return true;
  state.passed = 0;
  if (!site) return false;
  report_pooled(), forget_touched();
  state.reported.clear(), state.reduced_bits.clear(), state.made_up.clear();
  state.item.reset(), state.made_up_copy = nullptr;
  return false;
}

HOOK const Trace* lt_parameter(int number) {
  return number < kMostArguments && thread().passed >> number & 1 ? thread().arguments[number] : nullptr;
}

HOOK void lt_return(const void* function, const Trace* trace) { thread().returner = function, thread().result = trace; }

// `is_signed` is a guess here, so only a value that is wrong either way counts.
HOOK void lt_leave(const Site* site, int to_instrumented, int bits, Word value, const Trace* trace) {
  if (to_instrumented) return;
  const Operand result(value, bits, trace);
  if (result.made_up) report_made_up(site, result.made_up, kReturned, "");
  if (result.is_wrong(true) && (result.is_wrong(false) || result.trace->origin.cause == kOverflow)) {
    report(site, result, kReturned, "");
  }
}

// Before host code returns to Python, throws or exits.
HOOK void lt_stop(int goes_on) {
  if (!goes_on) report_pooled();
}

// After PyTorch has given a tensor's value. One on the host may have come from any made-up copy.
HOOK const Trace* lt_item(uintptr_t scalar, size_t bytes) {
  Thread& state = thread();
  const Trace* trace = std::exchange(state.item, {}).value_or(state.made_up_copy);
  if (trace) state.made_up.mark(scalar, bytes, trace);
  return trace;
}

// A function that is not instrumented, such as sqrt, is taken to pass on the trace in `otherwise`.
HOOK const Trace* lt_result(const void* callee, const Trace* otherwise) {
  return thread().returner == callee ? thread().result : otherwise;
}

// The runtime

HOOK Word lt_call_python(const char* name, const Word* words, int count) {
  Thread& state = thread();
  const std::string_view call = name;
  const bool names_a_function = call == "not_checked" || call == "check_count";
  const char* what = names_a_function ? reinterpret_cast<const char*>(words[1]) : name;
  const bool takes_sizes = call == "cudaLaunchKernel" || call == "cudaMalloc" || call == "cudaMallocManaged";
  const Sink sink = takes_sizes || call == "check_count" ? kSize : kCount;
  report_pooled();
  for (int number = 0; number < count; ++number) {
    reach(nullptr, operand_at(words + number, sizeof(Word)), false, sink, what);
  }
  forget_touched();
  return call_python(name, words, count, state.call);
}

HOOK void lt_unsupported(const char* symbol) { tell("missing_function", thread().call, symbol); }
HOOK int lt_missing_call(const char* name) { return thread().last_error = tell("unsupported", thread().call, name); }
HOOK void lt_note_error(int error) { thread().last_error = error; }
HOOK int lt_last_error() { return thread().last_error; }

// For Python

HOOK void lt_connect(Callback callback) { python = callback; }
HOOK void lt_measure_sites(bool measures) { peaks.clear(), measures_sites = measures; }
HOOK bool lt_take_peak(Peak* result) { return peaks.take_changed(result); }
HOOK const Site* lt_calling_site() { return is_called_by_host_code() ? thread().call : nullptr; }
HOOK void lt_mark_real(uintptr_t address, size_t bytes) { thread().made_up.forget(address, bytes); }
HOOK void lt_mark_item(Word read) { thread().item = made_up_by(read); }
HOOK void lt_mark_real_item() { thread().item = nullptr; }
HOOK void lt_mark_made_up(uintptr_t address, size_t bytes, Word read, bool is_tensor) {
  thread().memory.store(address, bytes, nullptr);
  thread().made_up.mark(address, bytes, made_up_by(read));
  if (is_tensor) thread().made_up_copy = made_up_by(read);
}
HOOK uintptr_t lt_next_traced(uintptr_t address) {
  const uintptr_t starts[] = {thread().memory.next_start(address), thread().made_up.next_start(address)};
  return starts[0] && starts[1] ? std::min(starts[0], starts[1]) : starts[0] | starts[1];
}
HOOK void lt_reach_argument(const void* address, size_t bytes, bool is_signed, bool is_float, Sink sink,
                            const char* what) {
  const Operand argument = operand_at(address, bytes);
  if (!is_float || !argument.made_up) reach(nullptr, argument, is_signed, sink, what);
}
