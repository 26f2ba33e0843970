"""Compiles one CUDA or C++ file for the virtual GPU. Every kind of build comes here.

A .cu file is compiled twice, as nvcc does it. The host side is instrumented before it becomes machine code. In place of
a fat binary it carries a `DeviceSide`, which gives LLVM IR for sim once one of the file's kernels is launched.
"""

import ctypes
import fcntl
import functools
import gzip
import hashlib
import json
import os
import pickle
import re
import shutil
import sys
import sysconfig
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from pathlib import Path
from subprocess import CompletedProcess
from typing import NamedTuple

from lt_harness.errors import CompileError, NotSupported, UsageError
from lt_harness.model.gpu_options import chosen_card
from lt_harness.toolchain import clang
from lt_harness.toolchain.cache import cache_folder, cached, source_digest, with_headers
from lt_harness.virtual.cuda.device_code import COMPILE_SECONDS, DeviceCode
from lt_harness.virtual.cuda.flags import Flags
from lt_harness.virtual.cuda.headers import INCLUDE_FOLDER, toolkit_folders
from lt_harness.virtual.cuda.leaving_out import Omissions, compile_leaving_out
from lt_harness.virtual.cuda.system_compiler import system_compiler, system_folders

HERE = Path(__file__).parent
PROJECT_VARIABLE = "LT_HARNESS_PROJECT_COPY"  # names the copy of the project in which a build runs
CORES = min(len(os.sched_getaffinity(0)), 8)  # each compiler may take a GiB

_FREE_CORES = threading.Semaphore(CORES)
_INCLUDES_PYTORCH = re.compile(rb'#\s*include\s*[<"](?:torch|ATen|c10)/')
_LENGTH_BYTES = 8
_LARGEST_OPTIMISED = 1 << 19  # bytes of IR, unless it has a main
_SHAPING_MODULES = (
    "compiling constant_faults device_code diagnostics flags headers hooks host_findings host_ir instrumenting "
    "launch_branches leaving_out missing_calls size_flow"
)
_HOST_FLAGS = (
    *(clang.HOST_TARGET, "-fPIC", "-O0", "-Xclang", "-disable-O0-optnone", "-fdiscard-value-names"),
    *("-gline-tables-only", "-fdebug-compilation-dir=/", "-fno-strict-aliasing", "-ffp-contract=off"),
)
# The precompiled headers are CUDA's, but a C++ file that asks which compiler reads it must not hear of nvcc.
_NOT_NVCC_FLAGS = ("-U__CUDACC__", "-U__NVCC__", "-U__CUDA__")
_SDK_FLAGS = ("-Xclang", "-target-sdk-version=12.4")


class Mode(Enum):
    """The ways in which clang reads a file."""

    C = auto()
    CPP = auto()
    HOST = auto()
    DEVICE = auto()

    def flags(self) -> tuple[str, ...]:
        if self is Mode.DEVICE:
            from lt_harness.sim import MODULE_FLAGS  # slow to load, and a build starts a process for each file

            return *MODULE_FLAGS, *_SDK_FLAGS, f"-D__CUDA_ARCH__={chosen_card().arch_macro}"
        if self is Mode.HOST:
            return (
                "-xcuda",
                "--cuda-host-only",
                "-nogpuinc",
                "-nogpulib",
                "--cuda-path=/nonexistent",
                *_HOST_FLAGS,
                *_SDK_FLAGS,
            )
        return "-xc" if self is Mode.C else "-xc++", *_HOST_FLAGS


@dataclass(frozen=True)
class PyTorch:
    """The installed PyTorch that an extension is built against."""

    folder: Path
    version: str

    @classmethod
    def at(cls, folder: Path) -> "PyTorch":
        return cls(folder.resolve(), hashlib.sha256((folder / "version.py").read_bytes()).hexdigest())

    @property
    def include_dirs(self) -> tuple[Path, ...]:
        python_headers = Path(sysconfig.get_path("include", scheme="posix_prefix"))
        return self.folder / "include", self.folder / "include/torch/csrc/api/include", python_headers


@dataclass(frozen=True)
class TranslationUnit:
    path: Path
    flags: Flags
    pytorch: PyTorch | None = None
    language: str = ""  # as the option -x names it, in place of what the suffix says

    @property
    def mode(self) -> Mode:
        modes = {"cu": Mode.HOST, "cuh": Mode.HOST, "c": Mode.C}
        return modes.get(self.language or self.path.suffix[1:], Mode.CPP)

    @property
    def library_folders(self) -> tuple[Path, ...]:
        """The folders of headers that are not the user's, in the order in which they are searched."""
        return *_library_folders(self.pytorch), *self.flags.library_dirs, *self.flags.vendored_dirs

    def users_files(self) -> list[Path]:
        files = (self.path, *self.flags.forced_includes())
        return list(dict.fromkeys(each for file in files for each in with_headers(file, self.flags.include_dirs)))

    def key(self) -> str:
        if not self.path.is_file():
            raise UsageError(f"the source file {self.path} does not exist")
        digests = [source_digest(file, self.flags.include_dirs) for file in (self.path, *self.flags.forced_includes())]
        return repr((compiler_key(), chosen_card().arch, self, digests))


class ObjectFile(NamedTuple):
    path: Path
    lacking: list[str]  # what is unsupported in the functions that were left out


@dataclass
class _Reading:
    """How clang reads one file. It changes until the file compiles."""

    source: TranslationUnit
    is_precompiled: bool
    omissions: Omissions = field(default_factory=Omissions)

    def arguments(self, mode: Mode) -> tuple[str | Path, ...]:
        source = self.source
        if self.is_precompiled and source.pytorch:  # <assert.h> is read again, for the user's NDEBUG
            mode = mode if mode is Mode.DEVICE else Mode.HOST
            headers = _precompiled_headers(source.pytorch)[mode]
            start = [*_library_flags(mode, source.pytorch), "-include-pch", headers, "-include", "assert.h"]
            start += [] if source.mode is Mode.HOST else _NOT_NVCC_FLAGS
        else:
            start = _library_flags(mode, source.pytorch, source.flags.standard)
            start += ["-include", "lt_hosted.h"] if source.mode is Mode.HOST else []
        return *start, *source.flags.arguments()

    def module(self, mode: Mode, *more: str | Path, may_omit: bool = True) -> CompletedProcess[bytes]:
        """Returns its LLVM IR. Raises NotSupported if the file cannot do without something unsupported."""

        def compile_with(omitting: Sequence[str | Path]) -> CompletedProcess[bytes]:
            try:
                return run_clang([*self.arguments(mode), *omitting, "-S", "-emit-llvm", "-o-", *more, self.source.path])
            except CompileError as error:
                if not self.is_precompiled or omitting or "file not found" in str(error):
                    raise
            self.is_precompiled = False  # it may clash with headers that it does not include, or set macros for them
            return compile_with(omitting)

        if not may_omit:
            return compile_with(())
        return compile_leaving_out(compile_with, self.omissions, self.source.library_folders)


@dataclass(frozen=True)
class DeviceSide:
    """What it takes to compile a file's device code."""

    source: TranslationUnit
    key: str

    def to_bytes(self) -> bytes:
        packed = pickle.dumps(self)
        return len(packed).to_bytes(_LENGTH_BYTES, "little") + packed

    @staticmethod
    def at(address: int) -> "DeviceSide":
        length = int.from_bytes(ctypes.string_at(address, _LENGTH_BYTES), "little")
        side: DeviceSide = pickle.loads(ctypes.string_at(address + _LENGTH_BYTES, length))
        return side

    def compiled(self) -> DeviceCode:
        """Raises CompileError. That is kept too, since each process that launches a kernel asks again."""
        folder = cached([self.key, "device side"], self._build)
        outcome: DeviceCode | CompileError = pickle.loads((folder / "outcome.pickle").read_bytes())
        if isinstance(outcome, CompileError):
            raise outcome
        return replace(outcome, ir=folder / "module.ll.gz")

    def for_launch(self) -> DeviceCode:
        """Raises NotSupported, whatever is wrong: the program is under way, and its other kernels can be checked."""
        try:
            return self.compiled()
        except NotSupported:
            raise
        except (CompileError, UsageError) as error:
            raise NotSupported(f"its device code does not compile here: {first_error(error)}") from None

    def _build(self, folder: Path) -> None:
        source, reading = self.source, _first_reading(self.source)
        if source.key() != self.key:
            raise UsageError(f"{source.path}, a header of it or the card has changed since it was built")
        outcome: DeviceCode | CompileError
        try:
            reading.module(Mode.DEVICE, "-o", ir := folder / "module.ll")  # too large, at times, to hold in memory
            with ir.open("rb") as plain, gzip.open(folder / "module.ll.gz", "wb", compresslevel=1) as packed:
                shutil.copyfileobj(plain, packed)
            ir.unlink()
            arguments = (*reading.arguments(Mode.DEVICE), *reading.omissions.arguments())
            outcome = DeviceCode("", source.library_folders, source.path, source.flags, arguments, self.key)
        except CompileError as error:
            if not isinstance(error, NotSupported) and " error: " not in str(error):  # the compiler was stopped
                raise
            outcome = error
        (folder / "outcome.pickle").write_bytes(pickle.dumps(outcome))


def object_file(source: TranslationUnit, may_omit: bool = True) -> ObjectFile:
    """Returns it from the compile cache if it is there. Raises CompileError, or NotSupported for the whole file."""
    key = source.key()

    def build(folder: Path) -> None:
        try:
            lacking = _build_object(source, DeviceSide(source, key), folder, may_omit)
        except NotSupported as error:
            lacking = [str(error)]
        (folder / "lacking.json").write_text(json.dumps(lacking))

    folder = cached([key, f"{may_omit=}"], build)
    lacking: list[str] = json.loads((folder / "lacking.json").read_text())
    if not (folder / "host.o").exists():
        raise NotSupported(lacking[0])
    # The files of a project's copy stay as they are. Any other may be gone by the time of a launch.
    if source.mode is Mode.HOST and not is_in_project_copy(source.path):
        DeviceSide(source, key).compiled()
    return ObjectFile(folder / "host.o", lacking)


def _build_object(source: TranslationUnit, device: DeviceSide, folder: Path, may_omit: bool) -> list[str]:
    # Only here, since they take longer to load than the cache takes to answer.
    from lt_harness.virtual.cuda.constant_faults import read_warnings
    from lt_harness.virtual.cuda.instrumenting import instrument

    reading, is_cuda = _first_reading(source), source.mode is Mode.HOST
    (folder / "device-side").write_bytes(device.to_bytes())
    carrying = ("-Xclang", "-fcuda-include-gpubinary", "-Xclang", folder / "device-side") if is_cuda else ()
    host = reading.module(source.mode, *carrying, may_omit=may_omit)
    faults = read_warnings(os.fsdecode(host.stderr))
    device_text = device.compiled().text if faults and is_cuda else ""
    instrumented = instrument(host.stdout.decode(), source.library_folders, faults, device_text)
    # A program's own loops may be long. A library's are short, and its templates bring far more code.
    may_loop_long = len(host.stdout) <= _LARGEST_OPTIMISED or b" @main(" in host.stdout
    level = "-O1" if may_loop_long and not source.pytorch else "-O0"
    (folder / "host.o").write_bytes(assemble(instrumented, level))
    return reading.omissions.lacking


def assemble(ir: str, level: str = "-O0") -> bytes:
    return run_clang([clang.HOST_TARGET, "-fPIC", level, "-w", "-xir", "-c", "-", "-o-"], ir).stdout


def preprocessed(source: TranslationUnit) -> bytes:
    return run_clang([*_Reading(source, is_precompiled=False).arguments(source.mode), "-E", source.path]).stdout


def is_in_project_copy(file: Path) -> bool:
    copy = os.environ.get(PROJECT_VARIABLE)
    return bool(copy and file.is_relative_to(copy))


def first_error(error: Exception) -> str:
    lines = str(error).splitlines()
    return next((line for line in lines if " error: " in line and "collect2" not in line), lines[0])


def run_clang(arguments: Sequence[str | Path], text: str = "") -> CompletedProcess[bytes]:
    with _FREE_CORES:
        return clang.completed("clang", arguments, text, COMPILE_SECONDS)


@functools.cache
def compiler_key() -> str:
    """Changes with anything of the harness's or the system's that shapes an object file."""
    modules = ((HERE, f"{name}.py") for name in _SHAPING_MODULES.split())
    sim = HERE.parents[1] / "sim/cuda"
    device_flags = (sim, "compiler.py"), (sim, "modules.py"), (sim, "constants/sanitizer.py")
    files = clang.files_digest(*modules, *device_flags, (INCLUDE_FOLDER, "**/*.*"))
    compiler = system_compiler().resolve()
    ingredients = (*clang.toolchain_key(), files, toolkit_folders(), compiler, compiler.stat().st_mtime)
    return hashlib.sha256(repr(ingredients).encode()).hexdigest()


def _first_reading(source: TranslationUnit) -> _Reading:
    files = source.users_files() if source.pytorch else []
    return _Reading(source, any(_INCLUDES_PYTORCH.search(file.read_bytes()) for file in files))


def _library_folders(pytorch: PyTorch | None) -> tuple[Path, ...]:
    return *toolkit_folders(), *(pytorch.include_dirs if pytorch else ()), *system_folders()


def _library_flags(mode: Mode, pytorch: PyTorch | None, standard: str = "") -> list[str | Path]:
    default = "gnu17" if mode is Mode.C else "c++20" if pytorch else "gnu++17"
    # The toolkit's headers need C++17.
    standard = re.sub(r"^(c|gnu)\+\+(98|03|0x|11|1y|14)$", default, standard) if mode is not Mode.CPP else standard
    return [
        *(*mode.flags(), f"-std={standard or default}", "-nostdinc", "-fdeclspec", "-ferror-limit=100"),
        *("-Wno-everything", "-Winteger-overflow", "-Wconstant-conversion"),  # constant_faults.py reads these two
        *("-Wno-c++11-narrowing", "-Wno-register", "-Wno-missing-template-arg-list-after-template-kw"),
        *(["-DTORCH_API_INCLUDE_EXTENSION_H", "-DC10_CUDA_NO_CMAKE_CONFIGURE_FILE"] if pytorch else []),
        *(f"-isystem{folder}" for folder in _library_folders(pytorch)),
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
            (folder / "pytorch.pch").write_bytes(run_clang(arguments).stdout)

        headers = clang.files_digest((INCLUDE_FOLDER, "**/*.h"), (clang.PRELUDE_FOLDER, "**/*"))
        made = system_compiler().stat().st_mtime
        key = (clang.compiler_version(), pytorch, headers, _library_flags(mode, pytorch), made)
        return cached([repr(key)], build) / "pytorch.pch"

    modes = (Mode.HOST, Mode.DEVICE)
    release = hashlib.sha256(repr((pytorch, HERE)).encode()).hexdigest()[:16]
    with (cache_folder() / f"precompiling-{release}.lock").open("w") as lock, ThreadPoolExecutor() as pool:
        fcntl.flock(lock, fcntl.LOCK_EX)
        return dict(zip(modes, pool.map(entry, modes), strict=True))
