// The traces of values that lie in memory.
#pragma once

#include <bitset>
#include <cstring>
#include <vector>

#include "traces.h"

class ShadowMemory {
 public:
  bool empty() const { return entries_.empty(); }

  static Word value_at(uintptr_t address, size_t bytes) {
    Word value = 0;
    std::memcpy(&value, reinterpret_cast<void*>(address), bytes);
    return as_signed(value, 8 * bytes);
  }

  const Trace* load(uintptr_t address, size_t bytes) const {
    if (is_surely_plain(address, bytes)) return nullptr;
    const auto found = entries_.upper_bound(address);
    if (found == entries_.end() || found->second.start >= address + bytes) return nullptr;
    const auto& [end, entry] = *found;
    if (entry.start != address || end != address + bytes) return as_trace(address);
    return entry.value == value_at(address, bytes) ? entry.trace : nullptr;
  }

  void store(uintptr_t address, size_t bytes, const Trace* trace) {
    if (address_in(trace)) return copy(address, address_in(trace), bytes);
    forget(address, bytes);
    if (trace && bytes <= sizeof(Word)) add(address + bytes, {address, trace, value_at(address, bytes)});
  }

  // The start of the first value with a trace that ends after `address`, or 0.
  uintptr_t next_start(uintptr_t address) const {
    const auto found = entries_.upper_bound(address);
    return found == entries_.end() ? 0 : found->second.start;
  }

 private:
  struct Entry {
    uintptr_t start;
    const Trace* trace;
    Word value;  // code that is not instrumented may overwrite it, and then it no longer matches
  };
  static constexpr size_t kMostEntries = 1 << 16, kPageBytes = 4096, kPages = 1 << 14;
  static constexpr uintptr_t kStackBytes = 8 << 20;

  // A loop may fill a whole array with wrong values. Past a limit, only those on the stack are kept.
  void add(uintptr_t end, const Entry& entry) {
    const bool is_on_stack = entry.start - reinterpret_cast<uintptr_t>(__builtin_frame_address(0)) < kStackBytes;
    if (entries_.size() >= kMostEntries && !is_on_stack) return;
    entries_[end] = entry;
    has_had_entries_[page_of(entry.start)] = has_had_entries_[page_of(end - 1)] = true;
  }

  static size_t page_of(uintptr_t address) { return address / kPageBytes % kPages; }
  bool is_surely_plain(uintptr_t address, size_t bytes) const {
    return bytes <= kPageBytes && !has_had_entries_[page_of(address)] && !has_had_entries_[page_of(address + bytes - 1)];
  }

  void forget(uintptr_t address, size_t bytes) {
    if (is_surely_plain(address, bytes)) return;
    auto next = entries_.upper_bound(address);
    while (next != entries_.end() && next->second.start < address + bytes) next = entries_.erase(next);
  }

  void copy(uintptr_t to, uintptr_t from, size_t bytes) {
    std::vector<std::pair<uintptr_t, Entry>> copied;
    for (auto next = entries_.upper_bound(from); next != entries_.end() && next->first <= from + bytes; ++next) {
      if (next->second.start >= from) copied.push_back(*next);
    }
    forget(to, bytes);
    for (const auto& [end, entry] : copied) add(end - from + to, {entry.start - from + to, entry.trace, entry.value});
  }

  std::map<uintptr_t, Entry> entries_;  // by their ends; none overlap
  std::bitset<kPages> has_had_entries_;
};
