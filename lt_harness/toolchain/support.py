"""Tells a mistake in a kernel from a part of CUDA that cpu and sim lack. To clang, both are errors."""

import re

from lt_harness.errors import CompileError, NotSupported
from lt_harness.model.builds import IndexType
from lt_harness.model.kernels import Kernel
from lt_harness.toolchain.nvrtc import compile_cubin, has_nvrtc

_TOOLKIT_HEADER = (
    r"(?:cub|cuda|cooperative_groups|thrust|crt|nv)/[\w/.]+"
    r"|(?:mma|cuda_(?:fp[46]|pipeline|awbarrier)\w*|(?:curand|cublas|cufft|cusparse|cusolver)\w*)\.h"
)
_SIGNS_OF_A_MISSING_PART = (
    rf"'(?:{_TOOLKIT_HEADER})' file not found",
    r"named '\w+' in (?:namespace )?'(?:cub|cuda|cooperative_groups)\b",
    r"'(?:nvcuda|wmma|__nv_(?:fp[468]|cvt)\w*|__pipeline_\w+|curand\w*|(?:tex|surf)[123]D\w*)'",
    r"'(?:cuda(?:Texture|Surface)Object_t|__cvta_\w+|__\w+_r[zud])'",
    r"constraint '.*' in asm|invalid instruction mnemonic|'lt_not_supported'",
)
_MISSING_PART = re.compile(rf"error: .*(?:{'|'.join(_SIGNS_OF_A_MISSING_PART)})")


def is_toolkit_header(name: str) -> bool:
    return re.fullmatch(_TOOLKIT_HEADER, name) is not None


def judged_by_nvrtc(error: CompileError, device: str, kernel: Kernel, index_type: IndexType) -> CompileError:
    """Return the error to raise for a whole file. If NVRTC takes the file, the file is right."""
    if not has_nvrtc():
        return judged_by_name(error, device, kernel)
    try:
        compile_cubin(kernel, index_type)
    except CompileError as refusal:
        # NVRTC's wheels lack some of the toolkit's headers too, which says nothing about the kernel.
        return judged_by_name(error, device, kernel) if "cannot open source file" in str(refusal) else error
    return _not_supported(error, f"{device} does not support something that {kernel.name} uses; NVRTC compiles it")


def judged_by_name(error: CompileError, device: str, kernel: Kernel) -> CompileError:
    """Return the error to raise where NVRTC cannot be asked, from the names that clang did not know."""
    if _MISSING_PART.search(str(error)):
        return _not_supported(error, f"{device} does not support a part of CUDA that {kernel.name} uses")
    return error


def _not_supported(error: CompileError, heading: str) -> NotSupported:
    diagnostics = str(error).partition("\n")[2]
    return NotSupported(f"{heading}:\n{diagnostics}\nThe kernel has not been checked.")
