"""The driver's calls that load modules and launch their kernels, on top of those that extensions use."""

import ctypes
import functools
import itertools
import re
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Protocol

from lt_harness.errors import NotSupported
from lt_harness.model.launches import Dim3
from lt_harness.sim import CompiledKernel, Field
from lt_harness.verdicts.records import Launched
from lt_harness.virtual.cuda.calls import CudaStatus, text_at, write_word
from lt_harness.virtual.cuda.host_findings import Sink
from lt_harness.virtual.cuda.kernel_calls import KernelCalls, LoadedFile, LoadedKernel
from lt_harness.virtual.cuda.memory_calls import MemoryCalls
from lt_harness.virtual.cupy import arguments as python_arguments
from lt_harness.virtual.gpu import CARD, VirtualGpu

_NOT_FOUND = 500
_IMAGE = b"lt-harness module %d"
_MAX_THREADS, _SHARED_BYTES, _PTX_VERSION, _BINARY_VERSION, _MAX_DYNAMIC_BYTES = 0, 1, 5, 6, 8  # CUfunction_attribute
_OCCUPANCY_STEP = 32


class DriverModule(Protocol):
    @property
    def file(self) -> LoadedFile: ...

    def kernel(self, mangled_name: str) -> LoadedKernel | None: ...


Runner = Callable[[CompiledKernel, Callable[..., Launched]], Launched]


@dataclass(frozen=True)
class PythonLaunch:
    """What Python knew of a launch before CuPy cut it down to 32-bit numbers and bytes."""

    arguments: Sequence[Any] = ()
    grid: Dim3 | None = None
    runner: Runner | None = None  # is given the kernel and `VirtualGpu.launch`, with all but the program filled in


python_launch: ContextVar[PythonLaunch] = ContextVar("python_launch", default=PythonLaunch())  # noqa: B039 - frozen


def write_int(address: int, value: int) -> None:
    ctypes.c_uint32.from_address(address).value = value


class DriverCalls(KernelCalls):
    def __init__(self, gpu: VirtualGpu, memory_calls: MemoryCalls) -> None:
        super().__init__(gpu, memory_calls)
        self.find_cubin: Callable[[int], DriverModule | None] = lambda address: None  # by the address of its image
        self._modules: dict[int, DriverModule] = {}
        self._handles = itertools.count(1)
        self._functions: dict[tuple[int, str], int] = {}
        self._hints: dict[tuple[int, int], int] = {}

    def image_of(self, module: DriverModule) -> bytes:
        """Returns what stands for its cubin."""
        self._modules[handle := next(self._handles)] = module
        return _IMAGE % handle

    def cuModuleLoadData(self, result: int, image: int) -> None:
        if own := re.fullmatch(_IMAGE.replace(b"%d", rb"(\d+)"), ctypes.string_at(image)):
            write_word(result, int(own[1]))
        elif module := self.find_cubin(image):
            self._modules[handle := next(self._handles)] = module
            write_word(result, handle)
        else:
            self.cuModuleLoad(result, image)

    def cuModuleLoad(self, result: int, path: int) -> None:
        raise NotSupported("kernels that are given as PTX or as a cubin, without their source")

    def cuModuleGetFunction(self, result: int, module: int, name: int) -> int:
        if (key := (module, text_at(name))) not in self._functions:
            if (kernel := self._modules[module].kernel(text_at(name))) is None:
                return _NOT_FOUND
            self._functions[key] = next(self._handles)
            self._kernels[self._functions[key]] = kernel
        write_word(result, self._functions[key])
        return CudaStatus.SUCCESS

    def cuModuleGetGlobal(self, result: int, size: int, module: int, name: int) -> int:
        file = self._modules[module].file
        if not re.search(rf"^@{re.escape(text_at(name))} = ", file.code.text, re.MULTILINE):
            return _NOT_FOUND
        write_word(result, self._variable_address(file, text_at(name)))
        write_word(size, file.module.variable(text_at(name))[0])
        return CudaStatus.SUCCESS

    def cuFuncGetAttribute(self, result: int, attribute: int, kernel: int) -> None:
        """Only NVRTC knows a kernel's registers and local memory, so those read as 0."""
        answers: dict[int, Callable[[int], int]] = {
            _MAX_THREADS: self.most_threads,
            _SHARED_BYTES: self.static_shared_bytes,
            _MAX_DYNAMIC_BYTES: self.most_dynamic_shared_bytes,
            **dict.fromkeys((_PTX_VERSION, _BINARY_VERSION), lambda kernel: CARD.arch_macro // 10),
        }
        asked = answers.get(attribute)
        write_int(result, asked(kernel) if asked else self._hints.get((kernel, attribute), 0))

    def cuFuncSetAttribute(self, kernel: int, attribute: int, value: int) -> CudaStatus:
        if attribute == _MAX_DYNAMIC_BYTES:
            return self.cudaFuncSetAttribute(kernel, value)
        self._hints[kernel, attribute] = value
        return CudaStatus.SUCCESS

    def cuOccupancyMaxActiveBlocksPerMultiprocessor(self, result: int, kernel: int, threads: int, shared: int) -> None:
        write_int(result, self.resident_blocks(kernel, threads, shared))

    def cuOccupancyMaxPotentialBlockSize(
        self, grid: int, block: int, kernel: int, callback: int, shared_bytes: int, limit: int
    ) -> None:
        most = self.most_threads(kernel)
        sizes = range(min(limit or most, most), 0, -_OCCUPANCY_STEP)
        threads = max(sizes, key=lambda size: size * self.resident_blocks(kernel, size, shared_bytes))
        write_int(block, threads)
        write_int(grid, self.resident_blocks(kernel, threads, shared_bytes) * CARD.multiprocessors)

    def cuLaunchKernel(self, kernel: int, *words: int) -> CudaStatus:
        x, y, z, block_x, block_y, block_z, shared_bytes, _stream, table = words
        grid = python_launch.get().grid or (x, y, z)
        status = self.launch(kernel, grid, (block_x, block_y, block_z), shared_bytes, table)
        return CudaStatus.INVALID_VALUE if status is CudaStatus.INVALID_CONFIGURATION else status

    def _check_argument(self, parameter: Field, start: int, sink: Sink, kernel: str) -> None:
        """Python's integers do not wrap, so nothing traces them. `_run` compares them with what the kernel gets."""

    def _run(
        self, kernel: LoadedKernel, grid: Dim3, block: Dim3, shared_bytes: int, arguments: list[bytes]
    ) -> Launched:
        given = python_launch.get()
        launch = functools.partial(
            self._gpu.launch,
            grid=grid,
            block=block,
            shared_bytes=shared_bytes,
            arguments=arguments,
            name=kernel.compiled.name,
            max_shared_bytes=kernel.opted_in_bytes,
            misreads=python_arguments.misreads(self._gpu, kernel.compiled, given.arguments, arguments),
        )
        if given.runner:
            return given.runner(kernel.compiled, launch)
        launched = launch(kernel.compiled.program)
        for finding in python_arguments.wrapped_sizes(launched, kernel.compiled, arguments):
            self._gpu.host_finding(finding)
        return launched
