// A reduction over a tile or coalesced threads.
#pragma once
#pragma clang system_header

#include <cooperative_groups.h>

LT_LIBRARY_BEGIN
namespace cooperative_groups {

template <class Group, class T, class Fold> LT_INLINE T reduce(const Group& group, T value, Fold fold) {
  return group.shfl(lt_scan(group, value, fold), group.size() - 1);
}

}  // namespace cooperative_groups
LT_LIBRARY_END
