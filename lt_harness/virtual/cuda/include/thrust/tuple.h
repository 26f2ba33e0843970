// Thrust's pair and tuple, which PyTorch's kernel headers use.
#pragma once
#pragma clang system_header

#include <tuple>
#include <utility>

namespace thrust {
using std::get, std::make_pair, std::make_tuple, std::pair, std::swap, std::tie, std::tuple, std::tuple_element;
using std::tuple_size;
}  // namespace thrust
