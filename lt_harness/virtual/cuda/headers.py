"""The headers of the CUDA toolkit, as a whole program sees them.

NVIDIA's own declare the runtime, the driver and Thrust, so every name that CUDA has compiles. include/ defines the
calls that the virtual GPU answers, and stands in for the parts of Thrust and CUB that launch kernels.
"""

import importlib.metadata
import re
import shutil
from pathlib import Path

from lt_harness.errors import UsageError
from lt_harness.toolchain import clang
from lt_harness.toolchain.cache import cached
from lt_harness.toolchain.cub import cub_folder, wheel_headers
from lt_harness.toolchain.stand_ins import including, write_headers

INCLUDE_FOLDER = Path(__file__).with_name("include")

_RUNTIME_WHEEL = "nvidia-cuda-runtime-cu12"
# These are copied into lt_nvidia/, where their own includes find each other. Any other name finds a stand-in.
_OF_THE_RUNTIME = (
    "builtin_types.h channel_descriptor.h cuda_runtime.h cuda_runtime_api.h device_types.h driver_functions.h "
    "driver_types.h library_types.h surface_types.h texture_types.h"
)
_BESIDE_THE_RUNTIME = "cuda.h cudaTypedefs.h cuda_occupancy.h math_constants.h"
_CUB_ITERATORS = "arg_index_input constant_input counting_input discard_output transform_input"
_CUB_ALGORITHMS = (
    "adjacent_difference histogram merge_sort partition radix_sort reduce run_length_encode scan segmented_radix_sort "
    "segmented_reduce segmented_sort select"
)

_GIVEN_TO_EVERY_FILE = (
    f"{_OF_THE_RUNTIME} cuda_profiler_api.h cuda_device_runtime_api.h device_launch_parameters.h host_defines.h "
    "device_functions.h device_atomic_functions.h math_functions.h common_functions.h vector_types.h "
    "vector_functions.h texture_fetch_functions.h texture_indirect_functions.h surface_functions.h "
    "crt/host_config.h crt/host_defines.h crt/common_functions.h crt/device_functions.h crt/math_functions.h "
    "sm_20_atomic_functions.h sm_20_intrinsics.h sm_30_intrinsics.h sm_32_atomic_functions.h sm_32_intrinsics.h "
    "sm_35_atomic_functions.h sm_35_intrinsics.h sm_60_atomic_functions.h sm_61_intrinsics.h"
)
_OF_CLOSED_LIBRARIES = (
    "cublas_v2.h cublas_api.h cublasLt.h cusparse.h cusparse_v2.h cusolverDn.h cusolver_common.h nvToolsExt.h "
    "nvtx3/nvToolsExt.h nvtx3/nvToolsExtCudaRt.h"
)
_CUB_UTILITIES = "util_debug util_device util_allocator detail/device_synchronize"
# Thrust's own kernels wait for each other's blocks, so no sample of them would end. Where lt_thrust_backend.h has no
# function in their place, Thrust falls back on its generic one.
_THRUST_KERNELS = (
    "adjacent_difference copy_if extrema fill find merge parallel_for partition reduce reduce_by_key scan scan_by_key "
    "sequence set_operations sort uninitialized_fill unique unique_by_key"
)
# Each stand-in includes lt_hosted.h, and then the headers that are listed for it.
_STAND_INS = {
    **dict.fromkeys(_GIVEN_TO_EVERY_FILE.split(), ()),
    "cuda.h": ("lt_driver_api.h",),
    "math_constants.h": ("lt_nvidia/math_constants.h",),
    **{name: ("cuda.h", f"lt_nvidia/{name}") for name in ("cudaTypedefs.h", "cuda_occupancy.h")},
    **dict.fromkeys(_OF_CLOSED_LIBRARIES.split(), ("lt_libraries.h",)),
    **{name: headers for name, headers in clang.STAND_INS.items() if name.startswith("cuda/")},
    **{f"cuda/std/{name}": (name,) for name in ("chrono", "iterator", "optional", "span", "string_view", "variant")},
    **dict.fromkeys(("cuda/__cccl_config", "cuda/version"), ("lt_thrust_config.h",)),
    **{f"cub/device/device_{name}.cuh": ("lt_cub_algorithms.h",) for name in _CUB_ALGORITHMS.split()},
    **{f"cub/{name}.cuh": ("lt_cub_utilities.h",) for name in _CUB_UTILITIES.split()},
    **{f"thrust/system/cuda/detail/{name}.h": ("lt_thrust_backend.h",) for name in _THRUST_KERNELS.split()},
    # Only PyTorch's CUDA builds have these two.
    "THC/THCAtomics.cuh": ("ATen/cuda/Atomic.cuh",),
    "THC/THCDeviceUtils.cuh": ("ATen/cuda/DeviceUtils.cuh", "ATen/ceil_div.h"),
}


def toolkit_folders() -> tuple[Path, ...]:
    """Returns them in the order in which they are searched."""
    key = [Path(__file__).read_text(), repr(_STAND_INS), _runtime_wheel().version, str(cub_folder())]
    return INCLUDE_FOLDER, cached(key, _write), clang.PRELUDE_FOLDER, cub_folder()


def _write(folder: Path) -> None:
    runtime = Path(str(_runtime_wheel().locate_file("nvidia/cuda_runtime/include")))
    texts = {f"lt_nvidia/{name}": _read(runtime / name) for name in f"{_OF_THE_RUNTIME} {_BESIDE_THE_RUNTIME}".split()}
    # Older releases take a kernel as a pointer to const, which clang does not deduce from a function.
    texts["lt_nvidia/cuda_runtime.h"] = re.sub(r"const (T +\*func)", r"\1", texts["lt_nvidia/cuda_runtime.h"])
    texts["lt_error_names.h"] = _error_names(texts["lt_nvidia/driver_types.h"], texts["lt_nvidia/cuda.h"])
    for name in (f"cub/iterator/{kind}_iterator.cuh" for kind in _CUB_ITERATORS.split()):
        texts[name] = "#include <thrust/version.h>\n" + _read(wheel_headers() / name)
    for name, included in _STAND_INS.items():
        texts[name] = including("lt_hosted.h", *included)

    shutil.copytree(wheel_headers() / "thrust", folder / "thrust", ignore=shutil.ignore_patterns("*.py*", "complex.h"))
    write_headers(folder, texts)


def _read(header: Path) -> str:
    return header.read_text("utf-8", errors="replace")


def _error_names(runtime_types: str, driver_api: str) -> str:
    def listed(pattern: str, text: str) -> str:
        return " ".join(f"X({name})" for name in re.findall(rf"^\s*({pattern})\s*=", text, re.MULTILINE))

    runtime = listed(r"cudaSuccess|cudaError\w+", runtime_types)
    driver = listed(r"CUDA_SUCCESS|CUDA_ERROR_\w+", driver_api)
    return f"#define LT_RUNTIME_ERRORS(X) {runtime}\n#define LT_DRIVER_ERRORS(X) {driver}\n"


def _runtime_wheel() -> importlib.metadata.Distribution:
    try:
        return importlib.metadata.distribution(_RUNTIME_WHEEL)
    except importlib.metadata.PackageNotFoundError:
        raise UsageError(f"CUDA host code needs the runtime's headers; run: pip install {_RUNTIME_WHEEL}") from None
