// The functions that instrumented host code calls. They follow each wrong value until it matters, and then
// tell Python. A null site means that the instruction is a library's, so the user's latest call stands for it.

#include <atomic>
#include <cmath>
#include <set>
#include <tuple>
#include <utility>

#include "arithmetic.h"
#include "shadow_memory.h"

#define HOOK extern "C" __attribute__((visibility("default")))

namespace {

using Callback = Word (*)(const char* name, const Word* words, int count, const Site* call);
std::atomic<Callback> python;

constexpr int kMostArguments = 64, kPageBits = 12, kRememberedSplits = 16;
constexpr Word kUnloading = 4;  // cudaErrorCudartUnloading

struct Touched {
  uintptr_t pages[64];
  std::pair<uintptr_t, uintptr_t> ranges[16];
  unsigned count;
};

struct Thread {
  const Site* call = nullptr;
  const void *callee = nullptr, *returner = nullptr;
  uint64_t passed = 0;  // a bit for each of `arguments` that has a trace
  const Trace *arguments[kMostArguments], *result = nullptr;
  TraceRings rings;
  ShadowMemory memory;
  std::set<std::tuple<const Site*, const Site*, Sink>> reported;  // origins with their sinks
  Touched touched[2] = {};  // by reads, and by writes
  Word split_values[kRememberedSplits] = {};  // those whose upper half was taken lately
  unsigned splits = 0;
  int last_error = 0;
};

Thread& thread() {
  // It is never freed, since the program's destructors may still run.
  static thread_local Thread* state __attribute__((tls_model("initial-exec")));
  return *(state ? state : state = new Thread);
}

template <class... Argument> Word tell(const char* name, const Site* site, Argument... arguments) {
  const Word words[] = {Word(arguments)...};
  const Callback callback = python;
  return callback ? callback(name, words, sizeof...(arguments), site) : kUnloading;
}

const Site* or_call(const Site* site) { return site ? site : thread().call; }

const Trace* keep(const Site* site, const Result& result) {
  if (!result) return nullptr;
  return result->kind == Kind::kHash ? &kHashTrace : thread().rings.keep(or_call(site), *result);
}

// `what` names the sink, for the finding.
void report(const Site* site, const Operand& operand, bool is_signed, Sink sink, const char* what) {
  Thread& state = thread();
  const Origin& origin = operand.trace->origin;
  if (!state.reported.insert({origin.site, or_call(site), sink}).second) return;
  const bool is_low_half = origin.cause == kNarrowing && std::ranges::count(state.split_values, origin.a);
  tell("wrong_value", or_call(site), &origin, sink, what, is_low_half);
}

void reach(const Site* site, const Operand& operand, bool is_signed, Sink sink, const char* what) {
  if (operand.is_wrong(is_signed)) report(site, operand, is_signed, sink, what);
}

Operand operand_at(const void* place, size_t bytes) {
  const auto address = reinterpret_cast<uintptr_t>(place);
  return Operand(ShadowMemory::value_at(address, bytes), 8 * bytes, thread().memory.load(address, bytes));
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

__attribute__((noinline)) const Trace* follow_arithmetic(const Site* site, Instruction instruction, Operand a, Operand b) {
  const Operation operation = instruction.operation;
  if (operation >= kSdiv && operation <= kUrem && b.value == 0) reach(site, b, true, kDivisor, "");
  if ((operation == kLshr || operation == kAshr) && b.value == 32) {
    thread().split_values[thread().splits++ % kRememberedSplits] = a.value;
  }
  return keep(site, trace_arithmetic(or_call(site), !site, instruction, a, b));
}

void forget_touched() { thread().touched[0] = thread().touched[1] = {}; }

}  // namespace

// Arithmetic

HOOK const Trace* lt_arithmetic(const Site* site, Instruction instruction, Word a, const Trace* of_a, Word b,
                                const Trace* of_b) {
  if (!of_a && !of_b && is_plainly_right(instruction, a, b)) return nullptr;
  return follow_arithmetic(site, instruction, Operand(a, instruction.bits, of_a), Operand(b, instruction.bits, of_b));
}

HOOK const Trace* lt_cast(const Site* site, Instruction instruction, Word source, const Trace* trace) {
  if (!trace && (instruction.operation != kTrunc || source == as_signed(source, instruction.bits))) return nullptr;
  return keep(site, trace_cast(or_call(site), !site, instruction, Operand(source, instruction.source_bits, trace)));
}

HOOK const Trace* lt_float_to_integer(const Site* site, Instruction instruction, double source, const Trace* trace) {
  const double limit = std::ldexp(1, instruction.bits - instruction.is_signed);
  if (trace || instruction.bits != 32 || !(source >= limit && source < double(kLargestSize))) return trace;
  const Word result = instruction.is_signed ? INT32_MIN : as_signed(Word(source), 32);  // as on x86
  const Origin origin{or_call(site), kNarrowing, instruction.operation, 32, Word(source), 0, result, !site, false};
  return keep(site, Trace{Kind::kDerived, 0, 0, origin});
}

// For the result of a floating-point operation.
HOOK const Trace* lt_combine(const Trace* a, const Trace* b) {
  for (const Trace* trace : {a, b}) {
    if (trace && !address_in(trace) && trace->kind == Kind::kDerived) return trace;
  }
  return nullptr;
}

HOOK const Trace* lt_member(const Trace* whole, Word offset) {
  return address_in(whole) ? as_trace(address_in(whole) + offset) : nullptr;
}

// Sinks

HOOK void lt_compare(const Site* site, Instruction instruction, Word a, const Trace* of_a, Word b, const Trace* of_b) {
  if (!of_a && !of_b) return;
  const Operand left(a, instruction.bits, of_a), right(b, instruction.bits, of_b);
  for (const Operand* operand : {&left, &right}) {
    if (misleads(instruction, left, right, *operand, !site)) {
      return report(site, *operand, instruction.is_signed, kComparison, "");
    }
  }
}

HOOK void lt_reach(const Site* site, Sink sink, const char* what, int bits, int is_signed, Word value,
                   const Trace* trace) {
  if (trace) reach(site, Operand(value, bits, trace), is_signed, sink, what);
}

HOOK void lt_reach_sizes(const Site* site, const char* what, const Word* const* array_ref) {
  const Word *sizes = array_ref[0], count = Word(array_ref[1]);
  for (Word axis = 0; axis < count && !thread().memory.empty(); ++axis) {
    reach(site, operand_at(sizes + axis, sizeof(Word)), true, kSize, what);
  }
}

HOOK void lt_constant_fault(const Site* site, const char* kind, const char* headline) {
  if (thread().reported.insert({site, nullptr, kSize}).second) tell("constant_fault", site, kind, headline);
}

// Memory

HOOK const Trace* lt_load(const Site* site, uintptr_t address, size_t bytes) {
  touch(site, address, false);
  const ShadowMemory& memory = thread().memory;
  return memory.empty() ? nullptr : memory.load(address, bytes);
}

HOOK void lt_store(const Site* site, uintptr_t address, size_t bytes, const Trace* trace) {
  touch(site, address, true);
  ShadowMemory& memory = thread().memory;
  if (trace || !memory.empty()) memory.store(address, bytes, trace);
}

HOOK void lt_copy(const Site* site, uintptr_t to, uintptr_t from, size_t bytes) {
  if (!bytes) return;
  touch(site, from, false);
  lt_store(site, to, bytes, thread().memory.empty() ? nullptr : as_trace(from));
}

// Calls. A function takes its arguments' traces only if it is the one that instrumented code last called.

HOOK void lt_call(const Site* site, const void* callee) {
  Thread& state = thread();
  state.call = or_call(site), state.callee = callee, state.passed = 0, state.returner = nullptr;
}

HOOK void lt_pass(int number, const Trace* trace) {
  if (!trace || number >= kMostArguments) return;
  thread().arguments[number] = trace;
  thread().passed |= uint64_t(1) << number;
}

HOOK const Trace* lt_by_value(uintptr_t address) { return thread().memory.empty() ? nullptr : as_trace(address); }

// Returns whether the caller is instrumented. If not, Python may have run since the last time.
HOOK int lt_enter(const Site* site, const void* function) {
  Thread& state = thread();
  if (std::exchange(state.callee, nullptr) == function) return true;
  state.passed = 0;
  if (site) forget_touched(), state.reported.clear();
  return false;
}

HOOK const Trace* lt_parameter(int number) {
  return number < kMostArguments && thread().passed >> number & 1 ? thread().arguments[number] : nullptr;
}

HOOK void lt_return(const void* function, const Trace* trace) { thread().returner = function, thread().result = trace; }

// `is_signed` is a guess here, so only a value that is wrong either way counts.
HOOK void lt_leave(const Site* site, int to_instrumented, int bits, Word value, const Trace* trace) {
  const Operand result(value, bits, trace);
  if (!to_instrumented && result.is_wrong(true) && (result.is_wrong(false) || result.trace->origin.cause == kOverflow)) {
    report(site, result, true, kReturned, "");
  }
}

// A function that is not instrumented, such as sqrt, is taken to pass on the trace in `otherwise`.
HOOK const Trace* lt_result(const void* callee, const Trace* otherwise) {
  return thread().returner == callee ? thread().result : otherwise;
}

// The runtime

HOOK Word lt_call_python(const char* name, const Word* words, int count) {
  Thread& state = thread();
  const char* what = std::strcmp(name, "not_checked") ? name : reinterpret_cast<const char*>(words[1]);
  for (int number = 0; number < count && !state.memory.empty(); ++number) {
    reach(nullptr, operand_at(words + number, sizeof(Word)), false, kSize, what);
  }
  forget_touched();
  const Callback callback = python;
  return callback ? callback(name, words, count, state.call) : kUnloading;
}

HOOK void lt_unsupported(const char* symbol) { tell("missing_function", thread().call, symbol); }
HOOK void lt_note_error(int error) { thread().last_error = error; }
HOOK int lt_last_error() { return thread().last_error; }

// For Python

HOOK void lt_connect(Callback callback) { python = callback; }
HOOK uintptr_t lt_next_traced(uintptr_t address) { return thread().memory.next_start(address); }
HOOK void lt_reach_argument(const void* address, size_t bytes, bool is_signed, Sink sink, const char* what) {
  reach(nullptr, operand_at(address, bytes), is_signed, sink, what);
}
