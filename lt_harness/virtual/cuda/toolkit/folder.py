"""The toolkit's files, which are as many as builds look for, and the variables that lead builds to them."""

import importlib.util
import os
import re
import shlex
import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from lt_harness.children.booting import JOURNALS_VARIABLE
from lt_harness.toolchain.cache import cached
from lt_harness.virtual.cuda.compiling import CORES, HERE
from lt_harness.virtual.cuda.linking import start_library, tracing_library
from lt_harness.virtual.cuda.system_compiler import TOOLKIT_MARK, path_without_toolkit

VERSION_FOR_CPU_BUILDS = "12.8"
_COMPILERS = ("nvcc", "gcc", "g++", "cc", "c++")
_HEADERS = "cuda.h cuda_runtime.h cuda_runtime_api.h device_functions.h cublas_v2.h"
_LIBRARIES = "cuda cudart cudadevrt culibos cublas cublasLt curand cusparse cusolver cufft nvrtc nvToolsExt nvidia-ml"
# The compiler is no part of the program, so it does not start the virtual GPU.
_COMPILER = """#!/bin/sh
unset {journals}
PYTHONPATH={harness}${{PYTHONPATH:+:$PYTHONPATH}} exec {python} -P -m lt_harness.virtual.cuda.toolkit.compiler "$0" "$@"
"""
_HEADER = """#define CUDA_VERSION {number}
#define CUDART_VERSION {number}
#error "only lt-harness's own compilers can read CUDA's headers; let the build take $CC and $CXX, or g++ from PATH"
"""
# CMake learns a compiler's version from these.
_VERSION_MACROS = """#undef __CUDACC_VER_MAJOR__
#undef __CUDACC_VER_MINOR__
#undef __CUDACC_VER_BUILD__
#define __CUDACC_VER_MAJOR__ {major}
#define __CUDACC_VER_MINOR__ {minor}
#define __CUDACC_VER_BUILD__ 0
"""


def cuda_version() -> str:
    """That of the installed PyTorch, since many a build refuses any other."""
    torch = importlib.util.find_spec("torch")
    file = Path(torch.origin).with_name("version.py") if torch and torch.origin else None
    named = re.search(r"^cuda\b.*'(\d+\.\d+)", file.read_text(), re.MULTILINE) if file and file.is_file() else None
    return named[1] if named else VERSION_FOR_CPU_BUILDS


def toolkit_folder(libraries: Sequence[Path] = ()) -> Path:
    """Each of CUDA's libraries is a linker's script that stands for `libraries`."""
    version = cuda_version()
    major, minor = map(int, version.split("."))
    harness, python = shlex.quote(str(HERE.parents[2])), shlex.quote(sys.executable)
    script = _COMPILER.format(journals=JOURNALS_VARIABLE, harness=harness, python=python)
    linking = "INPUT(" + " ".join(f'"{library}"' for library in libraries) + ")\n" if libraries else ""
    files = {
        **{f"bin/{name}": script for name in _COMPILERS},
        **{f"include/{name}": _HEADER.format(number=1000 * major + 10 * minor) for name in _HEADERS.split()},
        **{f"lib64/lib{name}{end}": linking for name in _LIBRARIES.split() for end in (".so", "_static.a")},
        **dict.fromkeys(("lib64/libcudadevrt.a", "lib64/libculibos.a", "lib64/stubs/libcuda.so"), linking),
        **dict.fromkeys((f"bin/{TOOLKIT_MARK}", "nvvm/libdevice/libdevice.10.bc"), ""),
        "version.txt": f"CUDA Version {version}.0\n",
        "version.h": _VERSION_MACROS.format(major=major, minor=minor),
    }
    if ninja := shutil.which("ninja", path=path_without_toolkit()):  # no variable makes it go on after an error
        files["bin/ninja"] = f'#!/bin/sh\nexec {shlex.quote(ninja)} -k 0 "$@"\n'

    def build(folder: Path) -> None:
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text, errors="surrogateescape")
            (folder / name).chmod(0o755 if name.startswith("bin/") else 0o644)

    return cached([repr(files)], build)


def toolkit_variables(base: Mapping[str, str]) -> dict[str, str]:
    """Returns what to add to `base`. Builds then use every core, and go on after an error so that all are listed."""
    has_compiler = shutil.which("g++", path=path_without_toolkit())  # a build that compiles nothing needs none
    folder = toolkit_folder([start_library(), tracing_library()] if has_compiler else [])
    return {
        **dict.fromkeys(("CUDA_HOME", "CUDA_PATH", "CUDA_ROOT", "CUDAToolkit_ROOT", "CUDA_BIN_PATH"), str(folder)),
        **dict.fromkeys(("CUDACXX", "NVCC", "PYTORCH_NVCC"), str(folder / "bin/nvcc")),
        **{name: base.get(name, str(CORES)) for name in ("CMAKE_BUILD_PARALLEL_LEVEL", "MAX_JOBS")},
        "CC": str(folder / "bin/gcc"),
        "CXX": str(folder / "bin/g++"),
        "GNUMAKEFLAGS": f"{base.get('GNUMAKEFLAGS', '')} --keep-going".strip(),
        "PATH": os.pathsep.join([str(folder / "bin"), *os.get_exec_path(base)]),
    }
