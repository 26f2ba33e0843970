// How far each 32-bit operation that can reach a size has been taken, for an audit to aim by.
#pragma once

#include <algorithm>
#include <mutex>

#include "traces.h"

struct Peak {  // as in host_sites.py
  const Site* site;
  Word operation, is_signed, peak, from_data;
};

class Peaks {
 public:
  void note(const Site* site, Instruction instruction, Exact meant, bool from_data) {
    const Word peak = std::min<Exact>(magnitude(meant), INT64_MAX);
    const bool is_signed = instruction.is_signed || instruction.is_read_as_signed;
    const std::lock_guard lock(mutex_);
    const Key key{site, instruction.operation};
    const auto [known, is_new] = largest_.try_emplace(key, peak);
    if (!is_new && known->second >= peak) return;
    known->second = peak;
    changed_[key] = {site, instruction.operation, is_signed, peak, from_data};
  }

  bool take_changed(Peak* result) {
    const std::lock_guard lock(mutex_);
    if (changed_.empty()) return false;
    *result = changed_.extract(changed_.begin()).mapped();
    return true;
  }

  void clear() {
    const std::lock_guard lock(mutex_);
    largest_.clear(), changed_.clear();
  }

 private:
  using Key = std::pair<const Site*, Operation>;
  std::mutex mutex_;  // autograd runs a backward pass in a thread of its own
  std::map<Key, Word> largest_;
  std::map<Key, Peak> changed_;
};
