"""The headers that kernels include and NVRTC lacks, written in terms of those that it has."""

from pathlib import Path

from lt_harness.toolchain.cache import cached
from lt_harness.toolchain.stand_ins import including, write_headers

# The prelude declares what kernels take from these.
_EMPTY = (
    "assert.h cassert cfloat cinttypes climits cmath cstddef cstdint cstdio cstdlib cstring float.h inttypes.h "
    "limits.h math.h stdalign.h stdbool.h stddef.h stdint.h stdio.h stdlib.h string.h "
    "cuda.h cuda_runtime.h cuda_runtime_api.h device_functions.h device_launch_parameters.h"
)
# These compile on cpu and sim, and hold nothing that a C++17 kernel can use.
_UNUSED = (
    "bit ciso646 compare concepts cstdalign cstdarg cstdbool ctype.h errno.h exception fenv.h new numbers stdexcept "
    "typeinfo version"
)
# These declare uint64_t and uintptr_t for themselves, as `long long`.
_WITH_OWN_INTEGERS = "cuda_awbarrier.h cuda_awbarrier_primitives.h cuda_pipeline.h cuda_pipeline_primitives.h"
_RENAMING = """#define uint64_t lt_unused_uint64_t
#define uintptr_t lt_unused_uintptr_t
#include <{header}>
#undef uint64_t
#undef uintptr_t
"""
# libcu++ has these under cuda/std, with their names in cuda::std.
_FORWARDED = "array functional initializer_list limits numeric ratio tuple type_traits utility"
# Releases of CUB since 3.0 lack these, which cpu and sim have.
_CUB_OPERATORS = """
#if CUB_VERSION >= 300000
namespace cub {
#define LT_CUB_OPERATOR(name, result) \\
  struct name { template <class T> constexpr T operator()(const T& a, const T& b) const { return result; } };
LT_CUB_OPERATOR(Sum, a + b) LT_CUB_OPERATOR(Max, b > a ? b : a) LT_CUB_OPERATOR(Min, b < a ? b : a)
}
#endif
"""
# CUB's own cub.cuh has host code, and refuses NVRTC.
_CUB_FOR_KERNELS = (
    "block/block_adjacent_difference block/block_discontinuity block/block_exchange block/block_histogram "
    "block/block_load block/block_merge_sort block/block_radix_sort block/block_reduce block/block_scan "
    "block/block_store warp/warp_exchange warp/warp_load warp/warp_merge_sort warp/warp_reduce warp/warp_scan "
    "warp/warp_store"
)


def stand_in_folder(cccl: Path, cuda_headers: Path) -> Path:
    """Return a folder to search before `cuda_headers` and `cccl`, which holds libcu++ and CUB."""
    texts = dict.fromkeys([*_EMPTY.split(), *_UNUSED.split()], "")
    texts |= {name: _RENAMING.format(header=cuda_headers / name) for name in _WITH_OWN_INTEGERS.split()}
    texts |= {name: _in_std(name) for name in _FORWARDED.split()}
    texts["algorithm"] = _in_std("__algorithm/min.h", "__algorithm/max.h", "__algorithm/clamp.h", "utility")
    texts["cub/config.cuh"] = including(str(cccl / "cub/cub/config.cuh")) + _CUB_OPERATORS
    texts["thrust/detail/complex/stream.h"] = ""  # it prints complex numbers on the host
    parts = (f"cub/{name}.cuh" for name in _CUB_FOR_KERNELS.split())
    texts["cub/cub.cuh"] = including(*parts, "cuda/functional", "functional", "limits", "type_traits")
    guarded = {name: f"#pragma once\n{text}" for name, text in texts.items()}
    return cached([repr(texts)], lambda folder: write_headers(folder, guarded))


def _in_std(*headers: str) -> str:
    return including(*(f"cuda/std/{header}" for header in headers)) + "namespace std { using namespace cuda::std; }\n"
