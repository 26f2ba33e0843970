"""Device code that a program compiles with NVRTC, or loads with the driver."""

import ctypes
import os
import re
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path

from lt_harness.errors import CompileError, NotSupported
from lt_harness.toolchain.cache import cached
from lt_harness.virtual.cuda.calls import CudaStatus, text_at, write_word
from lt_harness.virtual.cuda.compiling import DeviceSide, TranslationUnit
from lt_harness.virtual.cuda.flags import Flags
from lt_harness.virtual.cuda.images import image_of, read_image
from lt_harness.virtual.cuda.kernel_calls import KernelCalls
from lt_harness.virtual.cuda.streams import Streams


class NvrtcStatus(IntEnum):
    """As in include/nvrtc.h."""

    SUCCESS = 0
    COMPILATION = 6
    NAME_EXPRESSION_NOT_VALID = 10


@dataclass
class _NvrtcProgram:
    name: str
    source: bytes
    headers: dict[str, bytes]
    lowered_names: dict[str, bytes] = field(default_factory=dict)  # by their expressions
    log: bytes = b""
    image: bytes = b""


class ModuleCalls:
    """Each public method answers the call of its name. A module's handle is the address of its `DeviceSide`."""

    def __init__(self, kernel_calls: KernelCalls, streams: Streams) -> None:
        self._kernel_calls, self._streams = kernel_calls, streams
        self._programs: dict[int, _NvrtcProgram] = {}
        self._modules: dict[int, bytes] = {}

    def cuModuleLoad(self, result: int, file: int) -> CudaStatus:
        try:
            image = Path(os.fsdecode(ctypes.string_at(file))).read_bytes()
        except OSError:
            return CudaStatus.FILE_NOT_FOUND
        return self._load(result, image)

    def cuModuleLoadData(self, result: int, image: int) -> CudaStatus:
        return self._load(result, ctypes.string_at(image))

    def cuModuleGetFunction(self, result: int, module: int, name: int) -> CudaStatus:
        if not self._has(module, rf"^define .* @{re.escape(text_at(name))}\("):
            return CudaStatus.NOT_FOUND
        write_word(result, handle := self._streams.new_handle())
        return self._kernel_calls.register_kernel(module, handle, name)

    def cuModuleGetGlobal(self, result: int, module: int, name: int) -> CudaStatus:
        if not self._has(module, rf"^@{re.escape(text_at(name))} = "):
            return CudaStatus.NOT_FOUND
        self._kernel_calls.register_variable(module, handle := self._streams.new_handle(), name)
        return self._kernel_calls.cudaGetSymbolAddress(result, handle)

    def nvrtcCreateProgram(self, handle: int, source: int, name: int, count: int, texts: int, names: int) -> int:
        headers = dict(zip(map(os.fsdecode, _strings(names, count)), _strings(texts, count), strict=True))
        self._programs[handle] = _NvrtcProgram(text_at(name) if name else "", ctypes.string_at(source), headers)
        return NvrtcStatus.SUCCESS

    def nvrtcDestroyProgram(self, handle: int) -> NvrtcStatus:
        self._programs.pop(handle, None)
        return NvrtcStatus.SUCCESS

    def nvrtcAddNameExpression(self, handle: int, expression: int) -> NvrtcStatus:
        self._programs[handle].lowered_names[text_at(expression)] = b""
        return NvrtcStatus.SUCCESS

    def nvrtcCompileProgram(self, handle: int, count: int, options: int) -> NvrtcStatus:
        program = self._programs[handle]
        file = _written(program)
        flags = Flags.read([f"-I{file.parent / 'headers'}", *map(os.fsdecode, _strings(options, count))])
        unit = TranslationUnit(file, flags, language="cu")
        side = DeviceSide(unit, unit.key())
        try:
            text = side.compiled().text
        except NotSupported:
            raise
        except CompileError as error:
            program.log = os.fsencode(str(error))
            return NvrtcStatus.COMPILATION
        for number, expression in enumerate(program.lowered_names):
            found = re.search(rf"^@lt_name_{number} = .*?@([\w$.]+)", text, re.MULTILINE)
            program.lowered_names[expression] = found[1].encode() if found else b""
        program.image = image_of(side)
        return NvrtcStatus.SUCCESS

    def nvrtcGetLoweredName(self, handle: int, expression: int, result: int) -> NvrtcStatus:
        name = self._programs[handle].lowered_names.get(text_at(expression))
        if not name:
            return NvrtcStatus.NAME_EXPRESSION_NOT_VALID
        write_word(result, _address_of(name))
        return NvrtcStatus.SUCCESS

    def program_output(self, handle: int, is_log: int, size: int, text: int) -> NvrtcStatus:
        program = self._programs[handle]
        output = (program.log if is_log else program.image) + b"\0"
        if size:
            write_word(size, len(output))
        if text:
            ctypes.memmove(text, output, len(output))
        return NvrtcStatus.SUCCESS

    def _load(self, result: int, image: bytes) -> CudaStatus:
        module = read_image(image)
        self._modules[_address_of(module)] = module
        write_word(result, _address_of(module))
        return CudaStatus.SUCCESS

    def _has(self, module: int, pattern: str) -> bool:
        if module not in self._modules:
            raise NotSupported("a module that cuModuleLoad or cuModuleLoadData did not give")
        return bool(re.search(pattern, DeviceSide.at(module).for_launch().text, re.MULTILINE))


def _written(program: _NvrtcProgram) -> Path:
    """Returns a file to compile. If the source is that of the file which it is named after, findings name that one."""
    own = Path(program.name).resolve()
    name = own.name if program.name and re.fullmatch(r"[\w.-]{1,100}", own.name) else "default_program"
    is_users_file = name == own.name and own.is_file() and own.read_bytes() == program.source
    lines = [f'#include "{own if is_users_file else Path("headers", name)}"']
    for number, expression in enumerate(program.lowered_names):
        lines.append(f"__device__ const void* lt_name_{number} = (const void*)({expression});")
    headers = {f"headers/{os.path.normpath(f'/{path}')[1:]}": text for path, text in program.headers.items()}
    files = {"unit.cu": os.fsencode("\n".join(lines)), f"headers/{name}": program.source, **headers}

    def write(folder: Path) -> None:
        for path, text in files.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(text)

    return cached([repr(files)], write) / "unit.cu"


def _strings(address: int, count: int) -> list[bytes]:
    return list((ctypes.c_char_p * count).from_address(address)) if count else []


def _address_of(data: bytes) -> int:
    return ctypes.cast(ctypes.c_char_p(data), ctypes.c_void_p).value or 0
