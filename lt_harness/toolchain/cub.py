"""NVIDIA's own CUB, from its wheel, made fit for cpu and sim.

Only the parts for blocks, warps and threads are taken, so a kernel has CUB's real storage, barriers and order of sums.
They get the light standard headers that every kernel has: libcu++ and Thrust would need a C library, and a second to
parse. cpu has no PTX, so each function that is written in it gives way to CUB's general one, or to include/cub/.
"""

import importlib.metadata
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from lt_harness.errors import UsageError
from lt_harness.model.cpp_text import COMMENT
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


class _Edit(NamedTuple):
    """A change to CUB's text. Every line keeps its number, so that a compiler's message can be looked up in CUB."""

    target: str | re.Pattern[str]
    replacement: str = " "

    def apply(self, text: str) -> tuple[str, int]:
        """Also returns how often the target was there."""
        pattern = re.compile(re.escape(self.target)) if isinstance(self.target, str) else self.target
        return pattern.subn(lambda found: self.replacement + "".join(re.findall(r"\\?\n", found[0])), text)


_EDITS = (
    _Edit(re.compile(COMMENT)),
    _Edit(re.compile(r"__device__ __forceinline__[^{};]*\{[^{}]*\basm volatile\(.*?return output;\s*\}", re.DOTALL)),
    *(_Edit(f"<{name}>", "<lt_cub.h>") for name in ("iostream", "iterator", "cuda/__cccl_config", "cuda/version")),
    _Edit("<cub/util_debug.cuh>", "<lt_cub.h>"),
    _Edit("<thrust/type_traits/integer_sequence.h>", "<lt_cub.h>"),
    # Where cpu runs a kernel with one thread per block, that thread is the whole collective.
    _Edit("BLOCK_DIM_X * BLOCK_DIM_Y * BLOCK_DIM_Z", "LT_IF_SERIAL(1, BLOCK_DIM_X * BLOCK_DIM_Y * BLOCK_DIM_Z)"),
    _Edit("Internal<ALGORITHM,", "Internal<LT_IF_SERIAL(decltype(ALGORITHM)(0), ALGORITHM),"),
    _Edit("(offset + lane_id <= last_lane)", "(offset + lane_id <= last_lane && LT_IF_SERIAL(false, true))"),
    # As the PTX does, this leaves out the sums that are thrown away, which could overflow.
    _Edit(
        "_T output = scan_op(temp, input);",
        "_T output = input; if (int(lane_id) >= first_lane + offset) output = scan_op(temp, input);",
    ),
    # The C++ library asks from a host function, which cannot call a __device__ operator.
    _Edit(
        "::cuda::std::invoke_result_t<Invokable, Args...>",
        "decltype(std::declval<Invokable>()(std::declval<Args>()...))",
    ),
    # Five shuffles are quicker here than the instruction that reduces a warp.
    _Edit("NV_IF_TARGET(NV_PROVIDES_SM_80", "NV_IF_TARGET(NV_NO_TARGET"),
)


def cub_folder() -> Path:
    return cached([_VERSION, Path(__file__).read_text()], _write)


def _write(folder: Path) -> None:
    wheel = wheel_headers()
    collectives = _files(wheel, _COLLECTIVES)
    texts = {name: (wheel / name).read_text("utf-8") for name in (*collectives, *_files(wheel, _THEIR_PARTS.split()))}
    for name, text in _edited(texts).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, "utf-8")
    (folder / "cub/cub.cuh").write_text("".join(f"#include <{name}>\n" for name in collectives))


def _files(wheel: Path, patterns: Iterable[str]) -> list[Path]:
    names = []
    for pattern in patterns:
        files = sorted(wheel.glob(pattern))
        if not files:
            raise _missing(f"the file {pattern}")
        names += [file.relative_to(wheel) for file in files]
    return names


def _edited(texts: dict[Path, str]) -> dict[Path, str]:
    for edit in _EDITS:
        results = {name: edit.apply(text) for name, text in texts.items()}
        if not any(count for _, count in results.values()):
            raise _missing(f"the text {edit.target!r}")
        texts = {name: text for name, (text, _) in results.items()}
    return texts


def _missing(what: str) -> UsageError:
    return UsageError(
        f"CUB's headers lack {what}, which the cpu and sim devices rely on; "
        f"run: pip install --force-reinstall {_WHEEL}=={_VERSION}"
    )


def wheel_headers() -> Path:
    found = next(iter(importlib.metadata.distributions(name=_WHEEL)), None)
    if found is None or found.version != _VERSION:
        raise UsageError(f"the cpu and sim devices need CUB's headers; run: pip install {_WHEEL}=={_VERSION}")
    return Path(str(found.locate_file("nvidia/cuda_cccl/include")))
