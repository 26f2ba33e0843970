"""Answers CuPy's calls of CUDA. Memory and kernels go to the table that extensions and plain programs use."""

import ctypes
import functools
import itertools
import threading
import time
from collections.abc import Sequence
from typing import Any

from lt_harness.errors import NotSupported
from lt_harness.verdicts.findings import Finding
from lt_harness.virtual.cuda.calls import CudaStatus, InvalidCall, current_call, text_at, write_word
from lt_harness.virtual.cuda.memory_calls import MemoryType
from lt_harness.virtual.cupy import card
from lt_harness.virtual.cupy.driver import DriverCalls, write_int
from lt_harness.virtual.cupy.memory import CupyMemoryCalls
from lt_harness.virtual.gpu import CARD, VirtualGpu, python_call, the_gpu

# Everything runs at once and in order, so these have nothing to do.
_DONE_ALREADY = {
    *("cudaDeviceSynchronize", "cudaStreamSynchronize", "cudaStreamQuery", "cudaStreamWaitEvent"),
    *("cudaEventSynchronize", "cudaEventQuery", "cudaGetLastError", "cudaPeekAtLastError"),
    *("cudaMemAdvise", "cudaMemPrefetchAsync", "cudaProfilerStart", "cudaProfilerStop"),
    *("cudaMemPoolSetAttribute", "cudaMemPoolTrimTo", "cudaMemPoolDestroy", "cudaDeviceSetMemPool"),
    *("cuInit", "cuCtxSetCurrent", "cuModuleUnload"),
}
# Each is another call, with further arguments that make no difference: its name, and how many it takes.
_SAME_AS = {
    "cudaMemcpyAsync": ("cudaMemcpy", 4),
    "cudaMemcpy2DAsync": ("cudaMemcpy2D", 7),
    "cudaMemsetAsync": ("cudaMemset", 3),
    "cudaMallocAsync": ("cudaMalloc", 2),
    "cudaMallocFromPoolAsync": ("cudaMalloc", 2),
    "cudaMallocManaged": ("cudaMallocManaged", 2),
    "cudaFreeAsync": ("cudaFree", 1),
    "cudaHostAlloc": ("cudaMallocHost", 2),
    "cudaHostRegister": ("cudaHostRegister", 2),
    "cudaEventCreateWithFlags": ("cudaEventCreate", 1),
    "cuLaunchCooperativeKernel": ("cuLaunchKernel", 10),
    "cuLaunchKernel": ("cuLaunchKernel", 10),
    "cudaDriverGetVersion": ("cudaRuntimeGetVersion", 1),
}
_THE_ONLY_ONE = ("cuCtxGetCurrent", "cudaDeviceGetDefaultMemPool", "cudaDeviceGetMemPool", "cudaMemPoolCreate")
_INVALID_DEVICE = 101
_ERRORS = {  # CuPy's own code tells errors by these words
    1: (b"cudaErrorInvalidValue", b"CUDA_ERROR_INVALID_VALUE", b"invalid argument"),
    2: (b"cudaErrorMemoryAllocation", b"CUDA_ERROR_OUT_OF_MEMORY", b"out of memory"),
    _INVALID_DEVICE: (b"cudaErrorInvalidDevice", b"CUDA_ERROR_INVALID_DEVICE", b"invalid device ordinal"),
    500: (b"cudaErrorSymbolNotFound", b"CUDA_ERROR_NOT_FOUND", b"named symbol not found"),
    701: (b"cudaErrorLaunchOutOfResources", b"CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES", b"too many resources requested"),
    801: (b"cudaErrorNotSupported", b"CUDA_ERROR_NOT_SUPPORTED", b"the virtual GPU does not support this"),
}
_DEFAULT_LIMITS = {0: 1024, 1: 2**20, 2: 2**23}  # the stack, printf's buffer and the heap, by cudaLimit
_POOL_SIZES = range(5, 9)  # the attributes that give a pool's reserved and used bytes
_FIRST_HANDLE = 0x100  # the default streams have lower ones


class _PointerAttributes(ctypes.Structure):
    _fields_ = (
        ("type", ctypes.c_int),
        ("device", ctypes.c_int),
        ("on_device", ctypes.c_uint64),
        ("on_host", ctypes.c_uint64),
    )


class CupyRuntime:
    """Each method that is named after a call answers it."""

    def __init__(self, gpu: VirtualGpu) -> None:
        self._gpu = gpu
        self.memory = CupyMemoryCalls(gpu)
        self.driver = DriverCalls(gpu, self.memory)
        self._handles = itertools.count(_FIRST_HANDLE)
        self._streams: dict[int, tuple[int, int]] = {}  # the flags and the priority of each
        self._event_times: dict[int, float] = {}
        self._limits = dict(_DEFAULT_LIMITS)
        self._thread = threading.local()

    def answer(self, name: str, words: Sequence[int]) -> int:
        """No exception can pass through CuPy's C code. One waits here until CuPy reports the call's status."""
        if name in _DONE_ALREADY:
            return CudaStatus.SUCCESS
        try:
            return self._dispatch(name, words)
        except BaseException as error:
            self._thread.error = error
            return CudaStatus.UNKNOWN

    def raise_waiting_error(self) -> None:
        if error := vars(self._thread).pop("error", None):
            raise error

    def _dispatch(self, name: str, words: Sequence[int]) -> int:
        if name in _THE_ONLY_ONE:
            write_word(words[0], _FIRST_HANDLE - 1)
            return CudaStatus.SUCCESS
        current_call.set(None)  # so that records name the line of Python
        known_as, count = _SAME_AS.get(name, (name, len(words)))
        method = next((getattr(each, known_as) for each in self._tables if hasattr(each, known_as)), None)
        try:
            if method is None:
                raise NotSupported(f"CUDA's {name}")
            return int(method(*words[:count]) or CudaStatus.SUCCESS)
        except InvalidCall as error:
            self._gpu.host_finding(Finding(error.kind, python_call(), error.headline))
            return CudaStatus.INVALID_VALUE
        except NotSupported as error:
            raise refusal(str(error)) from None

    @property
    def _tables(self) -> tuple[Any, ...]:
        return self, self.memory, self.driver

    def cudaGetErrorName(self, status: int) -> int:
        return _error_text(status, 0)

    def cudaGetErrorString(self, status: int) -> int:
        return _error_text(status, 2)

    def cuGetErrorName(self, status: int, result: int) -> None:
        write_word(result, _error_text(status, 1))

    def cuGetErrorString(self, status: int, result: int) -> None:
        write_word(result, _error_text(status, 2))

    def cudaRuntimeGetVersion(self, result: int) -> None:
        from cupy_backends.cuda.api import driver

        write_int(result, driver.get_build_version())

    def cudaGetDeviceCount(self, result: int) -> None:
        write_int(result, 1)

    def cudaGetDevice(self, result: int) -> None:
        write_int(result, 0)

    cuCtxGetDevice = cudaGetDevice

    def cudaSetDevice(self, device: int) -> int:
        if device:
            the_gpu().note_second_gpu()
        return _INVALID_DEVICE if device else CudaStatus.SUCCESS

    def cudaGetDeviceProperties(self, result: int, device: int) -> int:
        card.write_properties(result)
        return self.cudaSetDevice(device)

    def cudaDeviceGetAttribute(self, result: int, attribute: int, device: int) -> int:
        write_int(result, card.attribute(attribute))
        return self.cudaSetDevice(device)

    def cudaDeviceGetPCIBusId(self, result: int, length: int, device: int) -> int:
        ctypes.memmove(result, card.PCI_BUS_ID.encode(), min(length, len(card.PCI_BUS_ID) + 1))
        return self.cudaSetDevice(device)

    def cudaDeviceGetByPCIBusId(self, result: int, bus_id: int) -> int:
        write_int(result, 0)
        return CudaStatus.SUCCESS if text_at(bus_id).endswith(card.PCI_BUS_ID) else _INVALID_DEVICE

    def cudaDeviceGetLimit(self, result: int, limit: int) -> None:
        write_word(result, self._limits.get(limit, 0))

    def cudaDeviceSetLimit(self, limit: int, value: int) -> None:
        self._limits[limit] = value

    def cudaMemGetInfo(self, free: int, total: int) -> None:
        write_word(free, self.memory.free_bytes())
        write_word(total, CARD.memory_bytes)

    def cudaMemPoolGetAttribute(self, pool: int, attribute: int, result: int) -> None:
        if attribute in _POOL_SIZES:
            write_word(result, self.memory.pooled_bytes)
        else:
            write_int(result, 1)

    def cudaPointerGetAttributes(self, result: int, address: int) -> None:
        kind = self.memory.memory_type(address)
        filled = _PointerAttributes.from_address(result)
        filled.type, filled.device = kind, -2 if kind is MemoryType.UNREGISTERED else 0
        filled.on_device = 0 if kind is MemoryType.UNREGISTERED else address
        filled.on_host = 0 if kind is MemoryType.DEVICE else address

    def cudaStreamCreateWithPriority(self, result: int, flags: int = 0, priority: int = 0) -> None:
        self._streams[stream := next(self._handles)] = flags, priority
        write_word(result, stream)

    cudaStreamCreate = cudaStreamCreateWithFlags = cudaStreamCreateWithPriority

    def cudaStreamDestroy(self, stream: int) -> None:
        self._streams.pop(stream, None)

    def cudaStreamGetFlags(self, stream: int, result: int) -> None:
        write_int(result, self._streams.get(stream, (0, 0))[0])

    def cudaStreamGetPriority(self, stream: int, result: int) -> None:
        write_int(result, self._streams.get(stream, (0, 0))[1])

    def cudaStreamIsCapturing(self, stream: int, result: int) -> None:
        write_int(result, 0)

    def cudaStreamAddCallback(self, stream: int, function: int, data: int, flags: int) -> None:
        ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p)(function)(stream, 0, data)

    def cudaLaunchHostFunc(self, stream: int, function: int, data: int) -> None:
        ctypes.CFUNCTYPE(None, ctypes.c_void_p)(function)(data)

    def cudaEventCreate(self, result: int) -> None:
        write_word(result, next(self._handles))

    def cudaEventRecord(self, event: int, stream: int) -> None:
        self._event_times[event] = time.perf_counter()

    def cudaEventDestroy(self, event: int) -> None:
        self._event_times.pop(event, None)

    def cudaEventElapsedTime(self, result: int, start: int, end: int) -> CudaStatus:
        """This is the time that the simulation took, which says nothing about a card."""
        if start not in self._event_times or end not in self._event_times:
            return CudaStatus.INVALID_VALUE
        ctypes.c_float.from_address(result).value = 1000 * (self._event_times[end] - self._event_times[start])
        return CudaStatus.SUCCESS


def _error_text(status: int, which: int) -> int:
    text = _ERRORS.get(status, _ERRORS[CudaStatus.INVALID_VALUE])[which]
    return ctypes.cast(ctypes.c_char_p(text), ctypes.c_void_p).value or 0


def refusal(what: str) -> NotSupported:
    """Rules out a clean verdict, and returns the error to raise."""
    the_gpu().unsupported(what)
    return NotSupported(f"the virtual GPU does not support {what}")


@functools.cache
def the_runtime() -> CupyRuntime:
    return CupyRuntime(the_gpu())
