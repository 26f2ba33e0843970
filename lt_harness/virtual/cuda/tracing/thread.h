// What each thread of host code knows, and how it tells Python of a value that has reached something that matters.
// A null site means that the instruction is a library's, so the user's latest call stands for it.
#pragma once

#include <atomic>
#include <optional>
#include <set>
#include <tuple>
#include <utility>

#include "made_up.h"
#include "shadow_memory.h"

using Callback = Word (*)(const char* name, const Word* words, int count, const Site* call);
inline std::atomic<Callback> python;

constexpr int kMostArguments = 64, kRememberedSplits = 16, kMostPooled = 1 << 12;
constexpr Word kUnloading = 4;  // cudaErrorCudartUnloading

struct Touched {
  uintptr_t pages[64];
  std::pair<uintptr_t, uintptr_t> ranges[16];
  unsigned count;
};

// A wrong value at a sink, as in host_findings.py.
struct Arrival {
  Origin origin;
  Word sink;
  const char* what;  // names the sink, for the finding
  Word bits, path, peak_bits, true_bits, is_low_half, is_through_float;
  uintptr_t pointer;  // to which it is an offset
};

struct Thread {
  using Way = std::tuple<const Site*, const Site*, Sink, int>;  // an origin, a sink's site and kind, and a path

  const Site* call = nullptr;
  const void *callee = nullptr, *returner = nullptr;
  const void* caller = nullptr;  // an address in the code that made the latest call
  uint64_t passed = 0;           // a bit for each of `arguments` that has a trace
  const Trace *arguments[kMostArguments], *result = nullptr;
  TraceRings rings;
  ShadowMemory memory;
  MadeUpMemory made_up;
  std::optional<const Trace*> item;     // of the value that PyTorch has just read from the GPU
  const Trace* made_up_copy = nullptr;  // of the latest such tensor that it has copied to the host
  std::set<Way> reported;
  std::map<Way, Arrival> pooled;
  int pooled_count = 0;
  BySite<int> reduced_bits;  // of the largest true value that each site has reduced
  Touched touched[2] = {};                  // by reads, and by writes
  Word split_values[kRememberedSplits] = {};  // those whose upper half was taken lately
  unsigned splits = 0;
  int last_error = 0;
};

inline Thread& thread() {
  // It is never freed, since the program's destructors may still run.
  static thread_local Thread* state __attribute__((tls_model("initial-exec")));
  return *(state ? state : state = new Thread);
}

inline const Site* or_call(const Site* site) { return site ? site : thread().call; }

extern "C" {
[[gnu::weak]] int PyGILState_Ensure();
[[gnu::weak]] void PyGILState_Release(int state), PyErr_Fetch(void** type, void** value, void** traceback),
    PyErr_Restore(void* type, void* value, void* traceback);
}

// A binding's code may run while it is raising an error in Python, which the call must neither see nor lose.
inline Word call_python(const char* name, const Word* words, int count, const Site* site) {
  const Callback callback = python;
  if (!callback) return kUnloading;
  const int gil = PyGILState_Ensure();
  void *type, *value, *traceback;
  PyErr_Fetch(&type, &value, &traceback);
  const Word answer = callback(name, words, count, site);
  PyErr_Restore(type, value, traceback);
  PyGILState_Release(gil);
  return answer;
}

template <class... Argument> Word tell(const char* name, const Site* site, Argument... arguments) {
  const Word words[] = {Word(arguments)...};
  return call_python(name, words, sizeof...(arguments), site);
}

inline void report_pooled() {
  Thread& state = thread();
  if (state.pooled.empty()) return;
  state.pooled_count = 0;
  for (const auto& [way, arrival] : std::exchange(state.pooled, {})) {
    state.reported.insert(way);
    tell("wrong_value", std::get<1>(way), &arrival);
  }
}

// The first wraps of a loop may be too small to show that it hashes. Where they can wait, the later ones count too.
inline void report(const Site* site, const Operand& operand, Sink sink, const char* what, uintptr_t pointer = 0) {
  Thread& state = thread();
  const Trace& trace = *operand.trace;
  const Thread::Way way{trace.origin.site, or_call(site), sink, trace.path};
  if (state.reported.contains(way)) return;
  const int peak_bits = std::max(trace.peak_bits, trace.reduced_at ? state.reduced_bits[trace.reduced_at] : 0);
  const int true_bits = trace.kind == Kind::kExact ? bit_length(trace.meant) : peak_bits;
  const bool is_low_half = trace.origin.cause == kNarrowing && std::ranges::count(state.split_values, trace.origin.a);
  const Arrival arrival{trace.origin, sink,      what,        operand.bits,                 trace.path,
                        peak_bits,    true_bits, is_low_half, trace.kind == Kind::kDerived, pointer};
  Arrival& pooled = state.pooled.try_emplace(way, arrival).first->second;
  pooled.peak_bits = std::max<Word>(pooled.peak_bits, peak_bits);
  const bool can_wait = trace.origin.cause == kWrap && (sink == kComparison || (sink == kOffset && trace.path));
  if (!can_wait || ++state.pooled_count == kMostPooled) report_pooled();
}

inline void report_made_up(const Site* site, const Trace* made_up, Sink sink, const char* what) {
  if (thread().reported.insert({nullptr, or_call(site), sink, made_up->read}).second) {
    tell("made_up_value", or_call(site), made_up->read, sink, what);
  }
}

inline void reach(const Site* site, const Operand& operand, bool is_signed, Sink sink, const char* what) {
  if (operand.is_wrong(is_signed)) report(site, operand, sink, what);
  if (operand.made_up && (sink == kSize || sink == kKernelArgument)) report_made_up(site, operand.made_up, sink, what);
}

inline const Trace* trace_at(uintptr_t address, size_t bytes) {
  const Thread& state = thread();
  const Trace* trace = state.memory.empty() ? nullptr : state.memory.load(address, bytes);
  return trace || state.made_up.empty() ? trace : state.made_up.find(address, bytes);
}

inline Operand operand_at(const void* place, size_t bytes) {
  const auto address = reinterpret_cast<uintptr_t>(place);
  return Operand(ShadowMemory::value_at(address, bytes), 8 * bytes, trace_at(address, bytes));
}
