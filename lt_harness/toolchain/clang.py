"""The clang and lld of the ziglang wheel, and how a kernel's source is put before them."""

import contextlib
import ctypes
import functools
import hashlib
import importlib.metadata
import importlib.util
import os
import platform
import re
import subprocess
from collections.abc import Sequence
from pathlib import Path

from lt_harness.errors import CompileError, UsageError
from lt_harness.model.builds import INDEX_C_TYPES, IndexType
from lt_harness.model.cards import ARCHITECTURES
from lt_harness.model.kernels import Kernel
from lt_harness.toolchain.cache import cached, with_headers
from lt_harness.toolchain.cub import cub_folder
from lt_harness.toolchain.stand_ins import including, write_headers

PRELUDE_FOLDER = Path(__file__).with_name("include")
TRAIT_HEADER = Path(__file__).with_name("signature.cuh")
HOST_TARGET = f"--target={platform.machine()}-linux-gnu"
COMPILE_SECONDS = 120
INCLUDE_VARIABLES = ("CPATH", "CPLUS_INCLUDE_PATH", "C_INCLUDE_PATH")
KERNEL_NAME_FILE = "the kernel's name"  # where clang places a mistake in it

# libc++'s own versions of these need a C library, or take longer to parse than a kernel takes to compile.
_STANDARD = (
    "assert.h cassert cfloat climits cmath cstddef cstdint cstdio cstdlib cstring inttypes.h cinttypes math.h stdio.h "
    "stdlib.h string.h cuda.h cuda_runtime.h cuda_runtime_api.h device_launch_parameters.h math_constants.h "
    "vector_types.h vector_functions.h device_functions.h cuda/functional cuda/std/cassert cuda/std/cstdlib "
    "cuda/std/cstring cuda/std/cstdint cuda/std/cstddef cuda/std/cmath cuda/std/climits cuda/std/cfloat"
)
_IN_LIBCUDACXX = "algorithm array functional initializer_list limits numeric ratio tuple type_traits utility"
STAND_INS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(_STANDARD.split(), ()),
    **{f"cuda/std/{name}": (name,) for name in _IN_LIBCUDACXX.split()},
    "cuda/std/atomic": ("cuda/atomic",),
    "cuda/std/complex": ("lt_cuda_complex.h",),
    "functional": ("__functional/operations.h",),
    "algorithm": ("__algorithm/min.h", "__algorithm/max.h", "__algorithm/clamp.h", "__utility/swap.h"),
    "utility": ("__utility/swap.h", "__utility/pair.h", "__utility/integer_sequence.h"),
}
_LIBCXX_SETTINGS = (
    "-D_LIBCPP_HARDENING_MODE=_LIBCPP_HARDENING_MODE_NONE",
    "-D_LIBCPP_ASSERTION_SEMANTIC_DEFAULT=_LIBCPP_ASSERTION_SEMANTIC_IGNORE",
    "-D_LIBCPP_ABI_NAMESPACE=__1",
    "-D_LIBCPP_ABI_VERSION=1",
    "-D_LIBCPP_REMOVE_TRANSITIVE_INCLUDES",
)
_OWN_INDEX_TYPE = re.compile(
    r"reference to 'index_t' is ambiguous|<stdin>:\d+:\d+: note: (previous definition|conflicting declaration)"
)


@functools.cache
def zig_folder() -> Path:
    found = importlib.util.find_spec("ziglang")
    if found is None or found.origin is None:
        raise UsageError("the cpu and sim devices compile with the ziglang package; run: pip install ziglang")
    return Path(found.origin).parent


@functools.cache
def compiler_version() -> str:
    zig_folder()
    return f"ziglang {importlib.metadata.version('ziglang')}"


def run_tool(tool: str, arguments: Sequence[str | Path], text: str = "") -> str:
    return _tool_output(tool, arguments, text).decode(errors="replace")


def _tool_output(tool: str, arguments: Sequence[str | Path], text: str = "") -> bytes:
    return completed(tool, arguments, text).stdout


def completed(
    tool: str, arguments: Sequence[str | Path], text: str = "", seconds: int | None = None
) -> subprocess.CompletedProcess[bytes]:
    """Run a tool that writes to standard output. One that wrote its own file would crash on a full disk."""
    seconds = seconds or COMPILE_SECONDS
    command = [zig_folder() / "zig", tool, *arguments]
    source = text.encode(errors="surrogateescape")  # it holds paths
    try:
        done = subprocess.run(command, input=source, capture_output=True, timeout=seconds, env=compilers_environment())
    except subprocess.TimeoutExpired:
        raise CompileError(f"{tool} did not finish in {seconds} s") from None
    if done.returncode:
        raise CompileError(
            done.stderr.decode(errors="replace").strip() or f"{tool} ended with status {done.returncode}"
        )
    return done


def compilers_environment() -> dict[str, str]:
    """Lacks the variables that name folders of headers. Those must come as flags, which the compile cache knows of."""
    return {name: value for name, value in os.environ.items() if name not in INCLUDE_VARIABLES}


def files_digest(*patterns: tuple[Path, str]) -> str:
    files = sorted(file for folder, pattern in patterns for file in folder.glob(pattern) if file.is_file())
    return hashlib.sha256(b"\0".join(file.read_bytes() for file in files)).hexdigest()


@functools.cache
def toolchain_key() -> tuple[str, ...]:
    """What every compiled kernel depends on, for its cache key."""
    here = Path(__file__).parent
    own_files = files_digest((here, "*.*"), (PRELUDE_FOLDER, "**/*"))
    return compiler_version(), own_files, platform.machine(), *platform.libc_ver()


def library_folders() -> tuple[Path, ...]:
    """The headers that are not the user's."""
    library = zig_folder() / "lib"
    stand_ins = cached([repr(STAND_INS)], _write_stand_ins)
    return PRELUDE_FOLDER, stand_ins, cub_folder(), library / "include", library / "libcxx/include"


def is_c_library_header(name: str) -> bool:
    return (zig_folder() / "lib/libc/include/generic-glibc" / name).is_file()


def _write_stand_ins(folder: Path) -> None:
    write_headers(folder, {name: including("lt_standard.h", *included) for name, included in STAND_INS.items()})


def clang_arguments(kernel: Kernel, flags: Sequence[str | Path]) -> list[str | Path]:
    """For a translation unit on standard input. Folders in `flags` are searched before the library's."""
    return [
        *("-std=c++17", "-nostdinc", "-ffreestanding", "-fdeclspec", "-fno-exceptions", "-fno-rtti", "-fsigned-char"),
        *("-w", "-Wno-c++11-narrowing", "-Wno-register", "-ferror-limit=5", *_LIBCXX_SETTINGS),
        f"-D__CUDA_ARCH__={ARCHITECTURES[kernel.arch].arch_macro}",
        *(f"-I{folder}" for folder in kernel.include_dirs),
        *(f"-D{name}={value}" for name, value in kernel.defines),
        *flags,
        *(f"-isystem{folder}" for folder in library_folders()),
        "-",
    ]


def index_definition(kernel: Kernel, index_type: IndexType) -> str:
    return "" if "index_t" in dict(kernel.defines) else f"typedef {INDEX_C_TYPES[index_type]} index_t;\n"


def translation_unit(kernel: Kernel, opening: str, ending: str) -> str:
    """The prelude, `opening`, the source and `ending`, in which `lt_kernel` points to the kernel."""
    return (
        f'#include <lt_prelude.h>\n{opening}#include "{kernel.source}"\n#include "{TRAIT_HEADER}"\n'
        f'#line 1 "{KERNEL_NAME_FILE}"\nconstexpr auto lt_kernel = &{kernel.name};\n#line 1 "<stdin>"\n{ending}\n'
    )


def failure_heading(kernel: Kernel, index_type: IndexType) -> str:
    """Return the first line of a compile error, which names the build only if that can matter."""
    texts = [f"{kernel.name} {kernel.defines}".encode()]
    for file in with_headers(kernel.source, kernel.include_dirs):
        with contextlib.suppress(OSError):
            texts.append(file.read_bytes())
    build = f" in the {index_type} build" if any(re.search(rb"\bindex_t\b", text) for text in texts) else ""
    return f"{kernel.name} does not compile{build}:\n"


def compile_kernel(kernel: Kernel, index_type: IndexType, flags: Sequence[str | Path], ending: str) -> str:
    return compile_to_bytes(kernel, index_type, flags, ending).decode(errors="replace")


def compile_to_bytes(kernel: Kernel, index_type: IndexType, flags: Sequence[str | Path], ending: str) -> bytes:
    arguments = clang_arguments(kernel, flags)
    try:
        try:
            opening = index_definition(kernel, index_type)
            return _tool_output("clang", arguments, translation_unit(kernel, opening, ending))
        except CompileError as error:
            if not _OWN_INDEX_TYPE.search(str(error)):
                raise
            return _tool_output("clang", arguments, translation_unit(kernel, "", ending))
    except CompileError as error:
        diagnostics = re.sub(r"In file included from <stdin>.*\n", "", str(error))
        raise CompileError(failure_heading(kernel, index_type) + diagnostics) from None


@functools.cache
def _system_libraries() -> list[str]:
    """The paths of this process's own C libraries. Linking to them binds each symbol to its newest version."""
    paths = []
    for name in ("libc.so.6", "libm.so.6", "libmvec.so.1", "libpthread.so.0", "libgcc_s.so.1"):
        try:
            handle = ctypes.CDLL(name)._handle
        except OSError:
            continue
        # glibc's handle is its `struct link_map`, whose second word is the path.
        paths.append(ctypes.cast(handle, ctypes.POINTER(ctypes.c_char_p))[1].decode())
    return paths


def link(object_code: bytes, library: Path, *flags: str) -> None:
    object_file = library.with_suffix(".o")
    object_file.write_bytes(object_code)
    arguments = ["-shared", "--gc-sections", "--threads=1", *flags, "--as-needed", *_system_libraries()]
    library.write_bytes(_tool_output("ld.lld", [object_file, "-o", "-", *arguments]))
    object_file.unlink()


def load_host_library(source: Path, mode: int = ctypes.RTLD_LOCAL, ending: str = "") -> ctypes.CDLL:
    """Compiles one of the harness's own C++ files, with `ending` after it.

    It may include the headers beside it and the C library's.
    """

    def build(folder: Path) -> None:
        family = "x86" if platform.machine() == "x86_64" else platform.machine()
        c_headers = (f"{family}-linux-gnu", "generic-glibc", f"{family}-linux-any", "any-linux-any")
        headers = [zig_folder() / "lib" / name for name in ("include", *(f"libc/include/{c}" for c in c_headers))]
        flags = [HOST_TARGET, "-std=c++20", "-O2", "-fPIC", "-fvisibility=hidden", "-fno-exceptions", "-fno-rtti"]
        flags += ["-fno-strict-aliasing", "-fno-math-errno", "-ffp-contract=off", f"-D__GLIBC_MINOR__={glibc_minor()}"]
        flags += ["-nostdinc", *(f"-isystem{path}" for path in headers)]
        unit = f'#include "{source}"\n{ending}'
        link(_tool_output("clang", [*flags, "-xc++", "-c", "-", "-o-"], unit), folder / "library.so")

    own_files = files_digest((source.parent, source.name), (source.parent, "*.h"))
    return ctypes.CDLL(str(cached([*toolchain_key(), own_files, ending], build) / "library.so"), mode)


def demangled(symbol: str) -> str:
    demangle = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
    demangle.restype = ctypes.c_char_p
    name: bytes | None = demangle(symbol.encode(), None, None, None) if symbol.startswith("_Z") else None
    return name.decode() if name else symbol


def glibc_minor() -> int:
    name, version = platform.libc_ver()
    if name != "glibc":
        raise UsageError("the cpu and sim devices need Linux with glibc")
    return int(version.split(".")[1])
