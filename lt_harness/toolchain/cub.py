"""NVIDIA's own CUB, from its wheel, made fit for cpu and sim.

Only the parts for blocks, warps and threads are taken, so a kernel has CUB's real storage, barriers and order of sums.
They get the light standard headers that every kernel has: libcu++ and Thrust would need a C library, and a second to
parse. cpu has no PTX, so each function that is written in it gives way to CUB's general one, or to include/cub/.
"""

import importlib.metadata
import re
from pathlib import Path

from lt_harness.errors import UsageError
from lt_harness.toolchain.cache import cached

_WHEEL = "nvidia-cuda-cccl-cu12"
_VERSION = "12.4.127.post1"  # of the toolkit that sim stands for; the edits below are made for its text
_COLLECTIVES = ("cub/block/*.cuh", "cub/warp/*.cuh")
_THEIR_PARTS = (
    "cub/block/specializations/*.cuh cub/warp/specializations/*.cuh cub/config.cuh cub/version.cuh cub/util_arch.cuh "
    "cub/util_compiler.cuh cub/util_cpp_dialect.cuh cub/util_deprecated.cuh cub/util_macro.cuh cub/util_math.cuh "
    "cub/util_namespace.cuh cub/util_type.cuh cub/thread/thread_operators.cuh cub/thread/thread_reduce.cuh "
    "cub/thread/thread_scan.cuh cub/thread/thread_search.cuh cub/thread/thread_sort.cuh cub/detail/type_traits.cuh "
    "cub/detail/cpp_compatibility.cuh cub/detail/detect_cuda_runtime.cuh cub/detail/uninitialized_copy.cuh "
    "nv/target nv/detail/__preprocessor nv/detail/__target_macros"
)
_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_METHOD_IN_PTX = re.compile(r"__device__ __forceinline__[^{};]*\{[^{}]*\basm volatile\(.*?return output;\s*\}", re.S)
_EDITS = {
    **{f"<{name}>": "<lt_cub.h>" for name in ("iostream", "iterator", "cuda/__cccl_config", "cuda/version")},
    "<cub/util_debug.cuh>": "<lt_cub.h>",
    "<thrust/type_traits/integer_sequence.h>": "<lt_cub.h>",
    # Where cpu runs a kernel with one thread per block, that thread is the whole collective.
    "BLOCK_DIM_X * BLOCK_DIM_Y * BLOCK_DIM_Z": "LT_IF_SERIAL(1, BLOCK_DIM_X * BLOCK_DIM_Y * BLOCK_DIM_Z)",
    "Internal<ALGORITHM,": "Internal<LT_IF_SERIAL(decltype(ALGORITHM)(0), ALGORITHM),",
    "(offset + lane_id <= last_lane)": "(offset + lane_id <= last_lane && LT_IF_SERIAL(false, true))",
    # As the PTX does, this leaves out the sums that are thrown away, which could overflow.
    "_T output = scan_op(temp, input);": (
        "_T output = input; if (int(lane_id) >= first_lane + offset) output = scan_op(temp, input);"
    ),
    # The C++ library asks from a host function, which cannot call a __device__ operator.
    "::cuda::std::invoke_result_t<Invokable, Args...>": "decltype(std::declval<Invokable>()(std::declval<Args>()...))",
    # Five shuffles are quicker here than the instruction that reduces a warp.
    "NV_IF_TARGET(NV_PROVIDES_SM_80": "NV_IF_TARGET(NV_NO_TARGET",
}


def cub_folder() -> Path:
    return cached([_VERSION, Path(__file__).read_text()], _write)


def _write(folder: Path) -> None:
    wheel = _wheel_headers()
    collectives = [file.relative_to(wheel) for pattern in _COLLECTIVES for file in sorted(wheel.glob(pattern))]
    parts = [file.relative_to(wheel) for pattern in _THEIR_PARTS.split() for file in wheel.glob(pattern)]
    for name in (*collectives, *parts):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(_edited((wheel / name).read_text("utf-8")), "utf-8")
    (folder / "cub/cub.cuh").write_text("".join(f"#include <{name}>\n" for name in collectives))


def _edited(text: str) -> str:
    """Every line keeps its number, so that a compiler's message can be looked up in CUB."""
    for cut in (_COMMENT, _METHOD_IN_PTX):
        text = cut.sub(lambda found: " " + "".join(re.findall(r"\\?\n", found[0])), text)
    for old, new in _EDITS.items():
        text = text.replace(old, new)
    return text


def _wheel_headers() -> Path:
    found = next(iter(importlib.metadata.distributions(name=_WHEEL)), None)
    if found is None or found.version != _VERSION:
        raise UsageError(f"the cpu and sim devices need CUB's headers; run: pip install {_WHEEL}=={_VERSION}")
    return Path(str(found.locate_file("nvidia/cuda_cccl/include")))
