// What CUB takes from libcu++, Thrust and the C++ library. cub.py puts this file in their place.
#pragma once
#pragma clang system_header

#include <functional>
#include <new>
#include <type_traits>
#include <utility>
#ifdef LT_HOSTED
#include <iterator>
#else
#include <__iterator/iterator_traits.h>
#endif

#include "cuda/cmath"
#include "lt_cccl_config.h"
#include "lt_standard.h"

#define CUB_DISABLE_NAMESPACE_MAGIC
#define CUB_IGNORE_NAMESPACE_MAGIC_ERROR

#ifdef LT_SERIAL
#define LT_IF_SERIAL(serial, parallel) serial
#else
#define LT_IF_SERIAL(serial, parallel) parallel
#endif

#ifdef LT_HOSTED
#include <thrust/type_traits/integer_sequence.h>
#else
#define THRUST_NS_QUALIFIER ::thrust

enum cudaSharedMemConfig { cudaSharedMemBankSizeDefault, cudaSharedMemBankSizeFourByte, cudaSharedMemBankSizeEightByte };

namespace lt {
template <size_t... Places>
std::index_sequence<sizeof...(Places) - 1 - Places...> reversed(std::index_sequence<Places...>);
}

namespace thrust {
using std::index_sequence;
template <size_t Count>
using make_reversed_index_sequence = decltype(lt::reversed(std::make_index_sequence<Count>()));
}  // namespace thrust
#endif
