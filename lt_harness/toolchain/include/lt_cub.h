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

#include "lt_standard.h"

#define CCCL_MAJOR_VERSION 2
#define CCCL_MINOR_VERSION 3
#define CCCL_PATCH_VERSION 2
#define _CCCL_IMPLICIT_SYSTEM_HEADER_CLANG
#define _CCCL_DIAG_SUPPRESS_CLANG(warning)
#define _CCCL_DIAG_SUPPRESS_GCC(warning)
#define _CCCL_DIAG_SUPPRESS_NVHPC(warning)
#define _CCCL_DIAG_SUPPRESS_DEPRECATED_PUSH
#define _CCCL_DIAG_SUPPRESS_DEPRECATED_POP
#define CUB_DISABLE_NAMESPACE_MAGIC
#define CUB_IGNORE_NAMESPACE_MAGIC_ERROR
#define THRUST_NS_QUALIFIER ::thrust

#ifdef LT_SERIAL
#define LT_IF_SERIAL(serial, parallel) serial
#else
#define LT_IF_SERIAL(serial, parallel) parallel
#endif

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
