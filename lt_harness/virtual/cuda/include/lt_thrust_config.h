// What Thrust takes from libcu++, in terms of libstdc++.
#pragma once
#pragma clang system_header

#include <lt_cccl_config.h>

#define THRUST_DISABLE_ABI_NAMESPACE
#define THRUST_IGNORE_ABI_NAMESPACE_ERROR
#define _CCCL_ATTRIBUTE_HIDDEN __attribute__((visibility("hidden")))
#define _CUDA_VSTD ::cuda::std
#define _LIBCUDACXX_BEGIN_NAMESPACE_STD namespace cuda::std {
#define _LIBCUDACXX_END_NAMESPACE_STD }

namespace cuda::std {
// Thrust specialises these two both here and in std, so they must be templates of their own.
template <class Tuple> struct tuple_size : ::std::tuple_size<Tuple> {};
template <size_t Index, class Tuple> struct tuple_element : ::std::tuple_element<Index, Tuple> {};

template <size_t... Indices> using __tuple_indices = ::std::index_sequence<Indices...>;
template <size_t Count> struct __make_tuple_indices { using type = ::std::make_index_sequence<Count>; };

// libstdc++ asks from a host function, which cannot call a __device__ operator.
template <class Callable, class... Argument>
using invoke_result_t = decltype(::std::declval<Callable>()(::std::declval<Argument>()...));
}  // namespace cuda::std
