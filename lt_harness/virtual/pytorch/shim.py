"""Builds and loads shim.cpp. This runs while `torch` is still being imported, so it cannot use PyTorch."""

import ctypes
import functools
import importlib
import platform
import shutil
import subprocess
import sys
from pathlib import Path

from lt_harness.errors import UsageError
from lt_harness.toolchain.cache import cached
from lt_harness.virtual import releases

Reserve = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t, ctypes.c_char, ctypes.c_size_t)

_SOURCE = Path(__file__).with_name("shim.cpp")


@functools.cache
def shim() -> ctypes.CDLL:
    version = importlib.import_module("torch.version")
    releases.admit("torch")
    torch_folder = Path(str(version.__file__)).parent
    key = [_SOURCE.read_text(), version.__version__, version.git_version, str(torch_folder), platform.machine()]
    # PyDLL keeps the GIL, which these short calls have no reason to give up.
    library = ctypes.PyDLL(str(cached(key, functools.partial(_build, torch_folder)) / "shim.so"))
    library.lt_take_freed.restype = ctypes.c_void_p
    library.lt_current_operator.restype = ctypes.c_char_p
    library.lt_swap_storages.argtypes = [ctypes.c_void_p, ctypes.c_void_p]
    return library


def install_hooks() -> None:
    shim().lt_install_hooks()


def _build(torch_folder: Path, folder: Path) -> None:
    if shutil.which("g++") is None:
        raise UsageError(
            "the virtual GPU needs g++ to attach itself to PyTorch, and there is none on PATH; "
            "install it, for example with: apt-get install g++"
        )
    print("lt-harness: attaching the virtual GPU to this PyTorch, which is done once ...", file=sys.stderr)
    libraries = torch_folder / "lib"
    command: list[str | Path] = ["g++", "-std=c++20", "-w", "-shared", "-fPIC", "-fvisibility=hidden", _SOURCE]
    command += [f"-I{torch_folder / 'include'}", f"-L{libraries}", "-Xlinker", f"-rpath={libraries}"]
    # libtorch brings in a CUDA build's own hooks first. Coming after ours, they would print a complaint.
    command += ["-Wl,--no-as-needed", "-ltorch", "-ltorch_cpu", "-lc10", "-o", folder / "shim.so"]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise UsageError(
            f"g++ could not build the virtual GPU's part of PyTorch, which needs C++20:\n{done.stderr[-2000:]}"
        )
