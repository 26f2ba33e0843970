"""A kernel compiled to native code for this machine's CPU."""

import ctypes
import functools
import io
import json
import platform
import re
import struct
import threading
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from lt_harness.errors import CompileError, Fault
from lt_harness.model.builds import IndexType
from lt_harness.model.cards import ARCHITECTURES
from lt_harness.model.kernels import Kernel
from lt_harness.model.launches import Dim3
from lt_harness.model.signatures import Parameter
from lt_harness.toolchain import clang, support
from lt_harness.toolchain.cache import cached, kernel_key

_HERE = Path(__file__).parent
_DYNAMIC_SHARED = "lt_dynamic_shared"
_WAITS = {"lt_barrier", "lt_ballot", "lt_active_lanes", "lt_sync_warp", "lt_shuffle32", "lt_shuffle64"}
_NATIVE_FLAGS = {"x86_64": ("-march=native", "-mprefer-vector-width=512"), "aarch64": ("-mcpu=native",)}
_RUNTIME_LOCK = threading.Lock()


class CpuKernel:
    def __init__(self, name: str, folder: Path, serial: bool) -> None:
        with _RUNTIME_LOCK:
            self._run = _runtime()
        try:
            library = ctypes.CDLL(str(folder / "kernel.so"))
        except OSError as error:
            raise CompileError(f"{name} does not link: {str(error).partition(': ')[2]}") from None
        library.lt_signature.restype = ctypes.POINTER(ctypes.c_uint64)
        codes = library.lt_signature()  # the number of parameters, and then a code for each
        facts = json.loads((folder / "facts.json").read_text())
        self.parameters = tuple(map(Parameter.decode, codes[1 : codes[0] + 1]))
        self.static_shared_bytes: int = facts["static_shared_bytes"]
        self._name = name
        self._serial = serial
        self._thread = library.lt_thread
        self._waits = facts["waits"]  # whether its threads ever wait for each other

    def run(self, grid: Dim3, block: Dim3, shared_bytes: int, packed: list[bytes], threads: int) -> None:
        """Run a launch that is within CUDA's limits. Every block has room for the most `shared_bytes` they allow."""
        extents = struct.pack("6I", *((1, 1, 1) if self._serial else block), *grid)
        if fault := self._run(self._thread, b"".join(packed), extents, self._waits, threads):
            raise Fault(f"{self._name} stopped: {fault.decode()}")


def load_cpu_kernel(kernel: Kernel, index_type: IndexType, serial: bool) -> CpuKernel:
    """`serial` compiles it for one thread per block, so that barriers vanish and block-stride loops vectorise."""
    return _load(kernel, index_type, serial, *kernel_key(kernel))


@functools.cache
def _load(kernel: Kernel, index_type: IndexType, serial: bool, *source_key: str) -> CpuKernel:
    own_files = clang.files_digest((_HERE, "*.*"))
    key_parts = [*clang.toolchain_key(), own_files, _cpu_features(), *source_key, index_type]
    folder = cached([*key_parts, f"{serial=}"], functools.partial(_build, kernel, index_type, serial))
    return CpuKernel(kernel.name, folder, serial)


@functools.cache
def _runtime() -> Callable[..., bytes | None]:
    run = clang.load_host_library(_HERE / "runtime.cpp", ctypes.RTLD_GLOBAL).lt_run
    run.argtypes = [ctypes.c_void_p, ctypes.c_char_p, ctypes.c_char_p, ctypes.c_bool, ctypes.c_uint]
    run.restype = ctypes.c_char_p
    return run


@functools.cache
def _cpu_features() -> str:
    first_core = Path("/proc/cpuinfo").read_text().partition("\n\n")[0]
    return repr(re.findall(r"^(?:flags|Features|model name|CPU part)\s*:(.*)", first_core, re.MULTILINE))


def _build(kernel: Kernel, index_type: IndexType, serial: bool, folder: Path) -> None:
    flags = [
        *("-xc++", clang.HOST_TARGET, *_NATIVE_FLAGS[platform.machine()], "-fPIC", "-fdata-sections"),
        *("-fvisibility=hidden", "-fno-math-errno", "-fno-trapping-math", "-fno-strict-aliasing"),
        *("-fno-threadsafe-statics", f"-DLT_GLIBC_MINOR={clang.glibc_minor()}"),
        f"-DLT_MOST_SHARED_BYTES={ARCHITECTURES[kernel.arch].shared_bytes_opt_in}",
        # Hosted, or sqrtf and its like stay calls; the macro keeps the headers freestanding.
        *("-fhosted", "-U__STDC_HOSTED__", "-D__STDC_HOSTED__=0"),
        *(("-O3", "-DLT_SERIAL") if serial else ("-O2",)),
        *("-c", "-o-"),
    ]
    try:
        object_code = clang.compile_to_bytes(kernel, index_type, flags, f'#include "{_HERE / "entry.h"}"')
    except CompileError as error:
        raise support.judged_by_nvrtc(error, "cpu", kernel, index_type) from None
    symbols = _read_symbols(object_code)
    shared = [symbol for symbol in symbols if symbol.thread_local and symbol.name != _DYNAMIC_SHARED]
    facts = {
        "static_shared_bytes": sum(symbol.size for symbol in shared),
        "waits": any(symbol.name in _WAITS for symbol in symbols),
    }
    (folder / "facts.json").write_text(json.dumps(facts))
    aliases = [f"--defsym={symbol.name}={_DYNAMIC_SHARED}" for symbol in shared if not symbol.defined]
    clang.link(object_code, folder / "kernel.so", *aliases)


class _Symbol(NamedTuple):
    name: str
    size: int
    defined: bool
    thread_local: bool


def _read_symbols(object_code: bytes) -> list[_Symbol]:
    from elftools.elf.elffile import ELFFile  # only here, so that a run from the cache does not wait for it
    from elftools.elf.sections import SymbolTableSection

    table = ELFFile(io.BytesIO(object_code)).get_section_by_name(".symtab")
    assert isinstance(table, SymbolTableSection)
    return [
        _Symbol(
            name=symbol.name,
            size=symbol["st_size"],
            defined=symbol["st_shndx"] != "SHN_UNDEF",
            thread_local=symbol["st_info"]["type"] == "STT_TLS",
        )
        for symbol in table.iter_symbols()
    ]
