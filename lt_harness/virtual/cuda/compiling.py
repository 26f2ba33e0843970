"""Compiles whole CUDA and C++ files for the virtual GPU, and links them.

A .cu file is compiled twice, as nvcc does it. Its device side becomes LLVM IR for sim, which travels inside the host
side's object file in place of a fat binary. The host side is instrumented before it becomes machine code.
"""

import fcntl
import functools
import hashlib
import os
import re
import shutil
import subprocess
import sys
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import NamedTuple

from lt_harness.errors import CompileError, NotSupported, UsageError
from lt_harness.model.gpu_options import chosen_card
from lt_harness.sim import MODULE_FLAGS
from lt_harness.toolchain import clang
from lt_harness.toolchain.cache import cache_folder, cached, source_digest, with_headers
from lt_harness.virtual.cuda.constant_faults import WARNING_FLAGS, read_warnings
from lt_harness.virtual.cuda.device_code import COMPILE_SECONDS, DeviceCode
from lt_harness.virtual.cuda.flags import Flags
from lt_harness.virtual.cuda.headers import INCLUDE_FOLDER, toolkit_folders
from lt_harness.virtual.cuda.instrumenting import instrument

_Output = subprocess.CompletedProcess[bytes]

HERE = Path(__file__).parent
_CORES = threading.Semaphore(min(len(os.sched_getaffinity(0)), 8))  # each compiler may take a GiB

_MISSING_FROM_TOOLKIT = re.compile(
    r"^(?P<place>.*:\d+):\d+: fatal error: '(?P<header>(thrust/|cub/|cuda[/_]|cooperative_groups/|nvtx3/|mma\.h|nccl"
    r"|nvml|nvrtc|cudnn|cufft|curand|cusparse|cusolver|cublas)[^']*)' file not found",
    re.MULTILINE,
)
_INCLUDES_PYTORCH = re.compile(rb'#\s*include\s*[<"](?:torch|ATen|c10)/')
_HOST_FLAGS = (
    *(clang.HOST_TARGET, "-fPIC", "-O0", "-Xclang", "-disable-O0-optnone", "-fdiscard-value-names"),
    *("-gline-tables-only", "-fdebug-compilation-dir=/", "-fno-strict-aliasing", "-ffp-contract=off"),
)


class Mode(Enum):
    """The ways in which clang reads a file."""

    C = ("-xc", *_HOST_FLAGS)
    CPP = ("-xc++", *_HOST_FLAGS)
    HOST = (
        *("-xcuda", "--cuda-host-only", "-nogpuinc", "-nogpulib", "--cuda-path=/nonexistent", *_HOST_FLAGS),
        *("-Xclang", "-target-sdk-version=12.4"),
    )
    DEVICE = (*MODULE_FLAGS, "-Xclang", "-target-sdk-version=12.4")


@dataclass(frozen=True)
class PyTorch:
    """The installed PyTorch that an extension is built against."""

    version: str
    include_dirs: tuple[Path, ...]  # Python's own included
    library_dir: Path


@dataclass(frozen=True)
class TranslationUnit:
    path: Path
    flags: Flags

    @property
    def is_cuda(self) -> bool:
        return self.path.suffix in (".cu", ".cuh")


class _Sides(NamedTuple):
    host: str  # LLVM IR, which also carries the device's
    device: str
    warnings: str


def build_library(
    sources: Sequence[TranslationUnit], link_flags: Sequence[str], pytorch: PyTorch | None = None, name: str = "program"
) -> Path:
    """Return a shared library of `sources`, from the compile cache if it is there."""
    keys = [_source_key(source, pytorch) for source in sources]

    def build(folder: Path) -> None:
        with ThreadPoolExecutor() as pool:
            tracing = pool.submit(tracing_library)
            objects = list(pool.map(lambda source: _object_file(source, pytorch), sources))
        arguments: list[str | Path] = ["-shared", "-Wl,-Bsymbolic", *objects, tracing.result(), *link_flags]
        _run_gxx([*arguments, "-o", folder / f"{name}.so"])

    return cached([*keys, *link_flags, name], build) / f"{name}.so"


def tracing_library() -> Path:
    """The library that instrumented code calls. Whatever is linked to it finds it by its name once it is loaded."""
    name = f"liblt_tracing_{_own_key()[:12]}.so"

    def build(folder: Path) -> None:
        flags = [clang.HOST_TARGET, "-std=c++20", "-O2", "-fPIC", "-fvisibility=hidden", *_system_includes()]
        (folder / "tracing.o").write_bytes(_clang([*flags, "-c", HERE / "tracing/hooks.cpp", "-o-"]).stdout)
        _run_gxx(["-shared", f"-Wl,-soname,{name}", folder / "tracing.o", "-o", folder / name])

    return cached([_own_key(), name], build) / name


def library_folders(pytorch: PyTorch | None) -> tuple[Path, ...]:
    """The folders of headers that are not the user's, in the order in which they are searched."""
    return *toolkit_folders(), *(pytorch.include_dirs if pytorch else ()), *_system_folders()


def _source_key(source: TranslationUnit, pytorch: PyTorch | None) -> str:
    if not source.path.is_file():
        raise UsageError(f"the source file {source.path} does not exist")
    files = [source.path, *source.flags.forced_includes()]
    digests = [source_digest(file, source.flags.include_dirs) for file in files]
    return repr((_own_key(), chosen_card().arch, pytorch, source, digests))


@functools.cache
def _own_key() -> str:
    files = clang.files_digest((HERE, "*.py"), (HERE, "**/*.h"), (HERE, "**/*.cpp"))
    compiler = _gxx().resolve()
    ingredients = (
        *clang.toolchain_key(),
        files,
        toolkit_folders(),
        Mode.DEVICE.value,
        compiler,
        compiler.stat().st_mtime,
    )
    return hashlib.sha256(repr(ingredients).encode()).hexdigest()


def _object_file(source: TranslationUnit, pytorch: PyTorch | None) -> Path:
    def build(folder: Path) -> None:
        if pytorch and _uses_pytorch(source):
            try:
                module = _host_module(source, pytorch, folder, precompiled=True)
            except NotSupported:
                raise
            except CompileError:  # it may clash with headers that it does not include, or set macros for them
                module = _host_module(source, pytorch, folder, precompiled=False)
        else:
            module = _host_module(source, pytorch, folder, precompiled=False)
        # A program's own loops may be long. An extension's are short, and its headers bring far more code.
        flags = [clang.HOST_TARGET, "-fPIC", "-O0" if pytorch else "-O1", "-w", "-xir", "-c", "-", "-o-"]
        instrumented = instrument(module.host, library_folders(pytorch), read_warnings(module.warnings), module.device)
        (folder / "host.o").write_bytes(_clang(flags, instrumented).stdout)

    return cached([_source_key(source, pytorch)], build) / "host.o"


def _uses_pytorch(source: TranslationUnit) -> bool:
    files = with_headers(source.path, source.flags.include_dirs)
    return any(_INCLUDES_PYTORCH.search(file.read_bytes()) for file in files)


def _host_module(source: TranslationUnit, pytorch: PyTorch | None, folder: Path, precompiled: bool) -> _Sides:
    headers = _precompiled_headers(pytorch) if pytorch and precompiled else {}

    def arguments(mode: Mode) -> tuple[str | Path, ...]:
        if headers:  # <assert.h> is read again, for the user's NDEBUG
            start = [*_library_flags(mode, pytorch), "-include-pch", headers[mode], "-include", "assert.h"]
        else:
            start = _library_flags(mode, pytorch, source.flags.standard)
            start += ["-include", "lt_hosted.h"] if source.is_cuda else []
        return *start, *source.flags.arguments()

    def module(mode: Mode, *more: str | Path) -> _Output:
        try:
            return _clang([*arguments(mode), *more, "-S", "-emit-llvm", "-o-", source.path])
        except CompileError as error:
            if missing := _MISSING_FROM_TOOLKIT.search(str(error)):
                raise NotSupported(f"the header {missing['header']}, which {missing['place']} includes") from None
            raise

    if not source.is_cuda:
        mode = Mode.HOST if headers else Mode.C if source.path.suffix == ".c" else Mode.CPP
        host = module(mode)
        return _Sides(host.stdout.decode(), "", os.fsdecode(host.stderr))
    text, key = module(Mode.DEVICE).stdout.decode(), _source_key(source, pytorch)
    code = DeviceCode(text, library_folders(pytorch), source.path, source.flags, arguments(Mode.DEVICE), key)
    device_code = folder / "device-code"
    device_code.write_bytes(code.to_bytes())
    host = module(Mode.HOST, "-Xclang", "-fcuda-include-gpubinary", "-Xclang", device_code)
    device_code.unlink()
    return _Sides(host.stdout.decode(), text, os.fsdecode(host.stderr))


def _library_flags(mode: Mode, pytorch: PyTorch | None, standard: str = "") -> list[str | Path]:
    default = "gnu17" if mode is Mode.C else "c++20" if pytorch else "gnu++17"
    return [
        *(*mode.value, f"-std={standard or default}", "-nostdinc", "-fdeclspec", "-ferror-limit=5"),
        *([f"-D__CUDA_ARCH__={chosen_card().arch_macro}"] if mode is Mode.DEVICE else []),
        *("-Wno-everything", *WARNING_FLAGS),
        *("-Wno-c++11-narrowing", "-Wno-register", "-Wno-missing-template-arg-list-after-template-kw"),
        *(["-DTORCH_API_INCLUDE_EXTENSION_H", "-DC10_CUDA_NO_CMAKE_CONFIGURE_FILE"] if pytorch else []),
        *(f"-isystem{folder}" for folder in library_folders(pytorch)),
    ]


@functools.cache
def _precompiled_headers(pytorch: PyTorch) -> dict[Mode, Path]:
    """One for each side. Other threads and processes wait for them, which is quicker than building their own."""

    def entry(mode: Mode) -> Path:
        def build(folder: Path) -> None:
            if mode is Mode.HOST:
                print("lt-harness: precompiling PyTorch's headers, which is done once ...", file=sys.stderr)
            flags = [*_library_flags(mode, pytorch), "-fpch-instantiate-templates", "-Xclang", "-fno-pch-timestamp"]
            arguments = [*flags, "-S", "-Xclang", "-emit-pch", INCLUDE_FOLDER / "lt_pytorch.h", "-o-"]
            (folder / "pytorch.pch").write_bytes(_clang(arguments).stdout)

        headers = clang.files_digest((INCLUDE_FOLDER, "**/*.h"), (clang.PRELUDE_FOLDER, "**/*.*"))
        key = (clang.compiler_version(), pytorch, headers, _library_flags(mode, pytorch), _gxx().stat().st_mtime)
        return cached([repr(key)], build) / "pytorch.pch"

    modes = (Mode.HOST, Mode.DEVICE)
    release = hashlib.sha256(repr(pytorch).encode()).hexdigest()[:16]
    with (cache_folder() / f"precompiling-{release}.lock").open("w") as lock, ThreadPoolExecutor() as pool:
        fcntl.flock(lock, fcntl.LOCK_EX)
        return dict(zip(modes, pool.map(entry, modes), strict=True))


def _clang(arguments: Sequence[str | Path], text: str = "") -> _Output:
    with _CORES:
        return clang.completed("clang", arguments, text, COMPILE_SECONDS)


def _gxx() -> Path:
    found = shutil.which("g++")
    if found is None:
        raise UsageError(
            "host code is built with the system's C++ library, so it needs g++, which was not found. "
            "Install it, for example with: apt install g++"
        )
    return Path(found)


def _run_gxx(arguments: Sequence[str | Path]) -> str:
    """Return what it wrote to standard error."""
    done = subprocess.run([_gxx(), *arguments], capture_output=True, text=True, env={**os.environ, "LC_ALL": "C"})
    if done.returncode:
        raise CompileError(done.stderr.strip())
    return done.stderr


@functools.cache
def _system_folders() -> tuple[Path, ...]:
    """libstdc++'s headers, then clang's own, then the C library's."""
    listing = _run_gxx(["-xc++", "-E", "-v", os.devnull]).partition("<...> search starts here:")[2]
    folders = [Path(line.strip()).resolve() for line in listing.partition("End of search list")[0].strip().splitlines()]
    of_cpp = [folder for folder in folders if "c++" in folder.parts]
    of_gcc = [folder for folder in folders if "gcc" in folder.parts and folder not in of_cpp]
    of_c = [folder for folder in folders if folder not in (*of_cpp, *of_gcc)]
    return *of_cpp, clang.zig_folder() / "lib/include", *of_c


def _system_includes() -> list[str]:
    return ["-nostdinc", *(f"-isystem{folder}" for folder in _system_folders())]
