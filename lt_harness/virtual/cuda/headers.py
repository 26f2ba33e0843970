"""The headers of the CUDA toolkit, as a whole program sees them."""

from pathlib import Path

from lt_harness.toolchain import clang
from lt_harness.toolchain.cache import cached
from lt_harness.toolchain.cub import cub_folder

INCLUDE_FOLDER = Path(__file__).with_name("include")

_RUNTIME_HEADERS = (
    "cuda.h cuda_runtime.h cuda_runtime_api.h cuda_profiler_api.h device_launch_parameters.h device_functions.h "
    "driver_types.h library_types.h math_constants.h vector_types.h vector_functions.h"
)
_LIBRARY_HEADERS = (
    "cublas_v2.h cublasLt.h cusparse.h cusolverDn.h cusolver_common.h nvToolsExt.h nvtx3/nvToolsExt.h "
    "nvtx3/nvToolsExtCudaRt.h"
)
_STAND_INS = {
    **{name: headers for name, headers in clang.STAND_INS.items() if name.startswith("cuda/")},
    **dict.fromkeys(_RUNTIME_HEADERS.split(), ()),
    **dict.fromkeys(_LIBRARY_HEADERS.split(), ("lt_libraries.h",)),
    **dict.fromkeys(("thrust/pair.h", "thrust/swap.h"), ("thrust/tuple.h",)),
    # Only PyTorch's CUDA builds have these two.
    "THC/THCAtomics.cuh": ("ATen/cuda/Atomic.cuh",),
    "THC/THCDeviceUtils.cuh": ("ATen/cuda/DeviceUtils.cuh", "ATen/ceil_div.h"),
}


def toolkit_folders() -> tuple[Path, ...]:
    """Returns them in the order in which they are searched."""
    return INCLUDE_FOLDER, cached([repr(_STAND_INS)], _write_stand_ins), clang.PRELUDE_FOLDER, cub_folder()


def _write_stand_ins(folder: Path) -> None:
    for name, included in _STAND_INS.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("".join(f"#include <{header}>\n" for header in ("lt_hosted.h", *included)))
