// The host memory that holds values which the GPU did not compute.
#pragma once

#include <algorithm>
#include <cstring>
#include <memory>
#include <vector>

#include "traces.h"

// Python numbers each read. A number that is even says that the value is still the largest that it could be.
inline const Trace* made_up_by(Word read) {
  static thread_local auto* traces = new std::map<Word, Trace>;
  return &traces->try_emplace(read, Trace{.kind = Kind::kMadeUp, .read = read}).first->second;
}
inline bool is_largest(const Trace* made_up) { return made_up->read % 2 == 0; }
inline const Trace* not_largest(const Trace* made_up) {
  return made_up && is_largest(made_up) ? made_up_by(made_up->read + 1) : made_up;
}

// The trace of a result that has a made-up operand. A larger second operand may give a smaller result.
inline const Trace* made_up_result(Operation operation, const Trace* a, const Trace* b) {
  const bool rises_with_a = operation != kSrem && operation != kUrem && operation != kXor;
  const bool rises_with_b = operation == kAdd || operation == kMul || operation == kShl;
  if (b && (!a || !rises_with_b || !is_largest(b))) return rises_with_b ? b : not_largest(b);
  return rises_with_a ? a : not_largest(a);
}

class MadeUpMemory {
 public:
  bool empty() const { return spans_.empty(); }
  void clear() { spans_.clear(); }

  // Code that is not instrumented may reuse the memory. A copy of the bytes, if they are few, shows that.
  void mark(uintptr_t start, size_t bytes, const Trace* trace) {
    if (!bytes) return;
    forget(start, bytes);
    const auto* first = reinterpret_cast<const char*>(start);
    auto copy = bytes <= kMostCopied ? std::make_shared<std::vector<char>>(first, first + bytes) : nullptr;
    spans_[start + bytes] = {start, trace, start, copy};
  }

  const Trace* find(uintptr_t address, size_t bytes) const {
    const auto found = spans_.upper_bound(address);
    if (found == spans_.end() || found->second.start > address || address + bytes > found->first) return nullptr;
    const Span& span = found->second;
    const auto* now = reinterpret_cast<const void*>(address);
    return span.copy && std::memcmp(span.copy->data() + (address - span.copied_from), now, bytes) ? nullptr : span.trace;
  }

  // The start of the first span that ends after `address`, or 0.
  uintptr_t next_start(uintptr_t address) const {
    const auto found = spans_.upper_bound(address);
    return found == spans_.end() ? 0 : found->second.start;
  }

  // After the bytes have been copied.
  void copy(uintptr_t to, uintptr_t from, size_t bytes) {
    struct Part { uintptr_t start, end; const Trace* trace; };
    std::vector<Part> parts;
    for (auto next = spans_.upper_bound(from); next != spans_.end() && next->second.start < from + bytes; ++next) {
      const uintptr_t start = std::max(from, next->second.start), end = std::min(from + bytes, next->first);
      if (const Trace* trace = find(start, end - start)) parts.push_back({start, end, trace});
    }
    forget(to, bytes);
    for (const Part& part : parts) mark(part.start - from + to, part.end - part.start, part.trace);
  }

  void forget(uintptr_t address, size_t bytes) {
    const uintptr_t end = address + bytes;
    for (auto next = spans_.upper_bound(address); next != spans_.end() && next->second.start < end;) {
      if (next->second.start < address && spans_.size() < kMostSpans) spans_.emplace_hint(next, address, next->second);
      if (next->first > end) {
        next->second.start = end;
        return;
      }
      next = spans_.erase(next);
    }
  }

 private:
  struct Span {
    uintptr_t start;
    const Trace* trace;
    uintptr_t copied_from;
    std::shared_ptr<std::vector<char>> copy;
  };
  static constexpr size_t kMostCopied = 1 << 20, kMostSpans = 1 << 16;

  std::map<uintptr_t, Span> spans_;  // by their ends; none overlap
};
