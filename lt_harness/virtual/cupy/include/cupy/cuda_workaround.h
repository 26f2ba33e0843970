// CuPy's header of this name copies parts of libcu++ into `std`. Here they are in `std` to begin with.
#pragma once

#include <limits>
#include <tuple>
#include <type_traits>
#include <utility>
