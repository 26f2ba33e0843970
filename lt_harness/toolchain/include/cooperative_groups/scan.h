// Scans over a tile or coalesced threads.
#pragma once
#pragma clang system_header

#include <cooperative_groups.h>

LT_LIBRARY_BEGIN
namespace cooperative_groups {

template <class Group, class T, class Fold = plus<T>>
LT_INLINE T inclusive_scan(const Group& group, T value, Fold fold = {}) {
  return lt_scan(group, value, fold);
}
template <class Group, class T, class Fold = plus<T>>
LT_INLINE T exclusive_scan(const Group& group, T value, Fold fold = {}) {
  const T earlier = group.shfl_up(inclusive_scan(group, value, fold), 1);
  return group.thread_rank() ? earlier : T{};
}

}  // namespace cooperative_groups
LT_LIBRARY_END
