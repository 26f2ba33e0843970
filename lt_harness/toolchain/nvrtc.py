"""Compiles a kernel to a cubin, which needs no GPU.

CuPy's own compiler is bypassed: it flushes subnormals whatever the options say, and its cache misses header changes.
"""

import functools
import importlib.util
import json
import re
from dataclasses import dataclass
from pathlib import Path

from lt_harness.errors import CompileError, UsageError
from lt_harness.model.builds import IndexType
from lt_harness.model.kernels import Kernel, KernelUse
from lt_harness.model.signatures import Parameter
from lt_harness.toolchain import machine_code
from lt_harness.toolchain.cache import cached, kernel_key, source_digest
from lt_harness.toolchain.clang import TRAIT_HEADER, failure_heading, index_definition
from lt_harness.toolchain.nvrtc_headers import stand_in_folder

DEFAULT_ARCH = "sm_90"  # for resource figures where there is no card to ask
_PRELUDE = Path(__file__).with_name("nvrtc_prelude.cuh")
_OWN_INDEX_TYPE = re.compile(r'redeclaration of type name "index_t"|"index_t" (is ambiguous|has already been)')
_NO_CURAND = re.compile(r'cannot open source file "curand\w*\.h"')


@dataclass(frozen=True)
class Cubin:
    path: Path
    symbol: str
    parameters: tuple[Parameter, ...]
    use: KernelUse


def compile_cubin(kernel: Kernel, index_type: IndexType, *, arch: str = DEFAULT_ARCH) -> Cubin:
    return _load(kernel, index_type, arch, *kernel_key(kernel))


@functools.cache
def has_nvrtc() -> bool:
    try:
        toolkit()
    except UsageError:
        return False
    return True


@functools.cache
def _load(kernel: Kernel, index_type: IndexType, arch: str, *source_key: str) -> Cubin:
    library, cccl, cuda_headers = toolkit()
    libraries = (cccl / "libcudacxx", cccl / "cub", cccl / "thrust", cuda_headers, *curand_folders())
    folders = (*kernel.include_dirs, stand_in_folder(cccl, cuda_headers), *libraries)
    options = [f"-arch={arch}", "--std=c++17", "--device-as-default-execution-space", "--ptxas-options=-v"]
    options += [f"-I{folder}" for folder in folders]
    options += [f"-D{name}={value}" for name, value in kernel.defines]
    ours = [source_digest(file) for file in (Path(__file__), Path(machine_code.__file__), _PRELUDE, TRAIT_HEADER)]
    key_parts = ["nvrtc", library, index_type, *options, *ours, *source_key]
    entry = cached(key_parts, lambda folder: _build(folder, kernel, index_type, options))
    facts = json.loads((entry / "facts.json").read_text())
    use = KernelUse(
        kernel.name,
        arch,
        facts["registers"],
        facts["shared"],
        facts["local"],
        facts["instructions"],
        facts["divisions"],
    )
    return Cubin(entry / "kernel.cubin", facts["symbol"], tuple(map(Parameter.decode, facts["codes"])), use)


@functools.cache
def toolkit() -> tuple[str, Path, Path]:
    """Return what identifies this NVRTC, and the folders of CCCL and CUDA. Raises UsageError if a part is missing."""
    cupy = importlib.util.find_spec("cupy")
    if not cupy or not cupy.origin:
        raise UsageError("CuPy is not installed; install lt-harness with the extra [cuda12] or [cuda13]")
    from cuda import pathfinder

    try:
        library = Path(pathfinder.load_nvidia_dynamic_lib("nvrtc").abs_path)
    except (pathfinder.DynamicLibNotFoundError, RuntimeError):
        raise UsageError("NVRTC is not installed; install lt-harness with the extra [cuda12] or [cuda13]") from None
    if not (headers := pathfinder.find_nvidia_header_directory("cudart")):
        raise UsageError("CUDA's headers are not installed; install lt-harness with the extra [cuda12] or [cuda13]")
    cccl = Path(cupy.origin).parent / "_core/include/cupy/_cccl"
    cupy_version = source_digest(Path(cupy.origin).with_name("_version.py"))  # which decides that of CCCL
    return f"{library.name} {library.stat().st_size} {cupy_version}", cccl, Path(headers)


@functools.cache
def curand_folders() -> tuple[Path, ...]:
    """Return the folder of NVIDIA's cuRAND headers, if they are installed. A GPU never gets those of cpu and sim."""
    from cuda import pathfinder

    folder = pathfinder.find_nvidia_header_directory("curand")
    return (Path(folder),) if folder else ()


def nvrtc_version() -> tuple[int, int]:
    toolkit()
    from cupy_backends.cuda.libs import nvrtc

    major, minor = nvrtc.getVersion()
    return major, minor


def _build(folder: Path, kernel: Kernel, index_type: IndexType, options: list[str]) -> None:
    try:
        _compile(folder, kernel, index_type, options, index_definition(kernel, index_type))
    except CompileError as error:
        if not _OWN_INDEX_TYPE.search(str(error)):
            raise
        _compile(folder, kernel, index_type, options, "")


def _compile(folder: Path, kernel: Kernel, index_type: IndexType, options: list[str], opening: str) -> None:
    from cupy_backends.cuda.libs import nvrtc

    if nvrtc_version() >= (12, 9):  # a hit in NVRTC's own cache would leave the log empty
        options = [*options, "--no-cache"]
    # The parameters' codes end up in the probe's mangled name, where they can be read with no GPU.
    probe = f"lt::probe<lt::Signature<decltype(&{kernel.name})>::codes>"
    includes = "".join(f'#include "{file}"\n' for file in (_PRELUDE, TRAIT_HEADER, kernel.source))
    program = nvrtc.createProgram(opening + includes, "kernel.cu", [], [])
    try:
        for expression in (kernel.name, probe):
            nvrtc.addNameExpression(program, expression)
        try:
            nvrtc.compileProgram(program, options)
        except nvrtc.NVRTCError as error:
            log = nvrtc.getProgramLog(program).strip() or str(error)
            if _NO_CURAND.search(log):
                wheel = "nvidia-curand-cu12" if nvrtc_version() < (13, 0) else "nvidia-curand"
                log += f"\nNVRTC needs NVIDIA's own cuRAND headers; run: pip install {wheel}"
            raise CompileError(failure_heading(kernel, index_type) + log) from None
        symbol = nvrtc.getLoweredName(program, kernel.name)
        codes = [int(code) for code in re.findall(r"Ly(\d+)E", nvrtc.getLoweredName(program, probe))]
        cubin = nvrtc.getCUBIN(program) + b"\0"  # CuPy drops the last byte
        (folder / "kernel.cubin").write_bytes(cubin)
        facts = {"symbol": symbol, "codes": codes, **_resources(nvrtc.getProgramLog(program), symbol)}
        facts["instructions"] = machine_code.instructions(cubin, symbol)
        facts["divisions"] = machine_code.wide_divisions(nvrtc.getPTX(program).decode(), symbol)
        (folder / "facts.json").write_text(json.dumps(facts))
    finally:
        nvrtc.destroyProgram(program)


def _resources(log: str, symbol: str) -> dict[str, int]:
    found = re.search(
        rf"Function properties for {re.escape(symbol)}\n.*?(\d+) bytes stack frame.*\n.*Used (\d+) registers(.*)", log
    )
    if not found:
        raise CompileError(f"NVRTC's log does not give the resources of {symbol}:\n{log}")
    shared = re.search(r"(\d+) bytes smem", found[3])
    return {"local": int(found[1]), "registers": int(found[2]), "shared": int(shared[1]) if shared else 0}
